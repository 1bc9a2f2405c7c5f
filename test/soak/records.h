/*
 * What one peer process did, in a shared mapping that outlives it. scripts/soak reads this layout.
 *
 * The process may be killed between any two stores. So whatever permits a claim by the other side
 * is written before the call that acts on it, and a claim only after the library has made it.
 * Times are the machine's monotonic clock, and 0 for what has not happened.
 */
#ifndef TEST_SOAK_RECORDS_H
#define TEST_SOAK_RECORDS_H

#include <stdint.h>

#define RECORDS_MAX 65536

struct flow_record {
	/* Messages from this side. */
	int64_t offered; /* counts a message before it is sent */
	int64_t accepted;
	int64_t known_received; /* by the library's word, as is the next */
	int64_t known_consumed;
	/* Messages to this side. */
	int64_t delivered;
	int64_t consumed; /* those before the first that is retained */
	int64_t drained; /* 1 if nothing held the flow back at the last event */
	int64_t wrong; /* events with the wrong number, length or bytes */
};

struct end_record {
	int64_t connection;
	int64_t target_host; /* -1 on the side that accepted */
	int64_t peer_process; /* 0 until it is known */
	int64_t opened_ns;
	int64_t reset_ns;
	int64_t confirming_ns; /* this side confirmed the other's close */
	int64_t confirmed_ns; /* it heard that the other confirmed its own */
	int64_t status;
	int64_t ended_ns;
	struct flow_record flows[2];
};

/* A time in which the process did not poll, because it was stopped or descheduled. */
struct stall_record {
	int64_t from_ns;
	int64_t to_ns;
};

enum tally {
	TALLY_BYTES,
	TALLY_EMPTY,
	TALLY_MULTI_MIB,
	TALLY_COPIED,
	TALLY_BUFFERED,
	TALLY_DIRECT,
	TALLY_QUEUE_FULL,
	TALLY_PIECES,
	TALLY_SUPPLIED,
	TALLY_RETAINED,
	TALLY_PAUSES_OUTLIVED,
	TALLY_COUNT,
};

struct records {
	int64_t ready_ns;
	int64_t polled_ns;
	int64_t finished_ns; /* it connects no more, and has had no endpoint left */
	int64_t grown_bytes; /* its peak resident memory, above that at ready_ns */
	int64_t allowed_bytes;
	int64_t end_count;
	int64_t stall_count;
	int64_t tallies[TALLY_COUNT];
	struct stall_record stalls[RECORDS_MAX];
	struct end_record ends[RECORDS_MAX];
};

#endif
