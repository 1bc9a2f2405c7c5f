/* One side of a soak connection: what it sends, how it receives, and how it ends. */
#ifndef TEST_SOAK_END_H
#define TEST_SOAK_END_H

#include <sys/queue.h>
#include <weft.h>

#include "records.h"
#include "support/random.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define MS_NS UINT64_C(1000000)

#define SHORT_MESSAGE_BYTES (64 * KIB)
#define MESSAGE_LIMIT_BYTES (4 * MIB)
/* Bounds long or direct messages that are under way, together with supplied buffers. */
#define LOAN_LIMIT_BYTES (16 * MIB)

struct inflow {
	uint64_t resume_ns; /* 0 unless paused */
	uint64_t release_ns;
	struct weft_event retained; /* if release_ns is not 0 */
	void *supplied;
	uint32_t supplied_bytes;
	uint32_t next_offset;
};

struct end {
	LIST_ENTRY(end) entry;
	struct peer *peer;
	struct weft_endpoint *endpoint;
	volatile struct end_record *record;
	struct inflow inflows[2];
	uint64_t send_ns;
	uint64_t close_ns;
	uint64_t answer_ns; /* when to answer the other side's close, or 0 */
	bool closed;
};

struct peer {
	LIST_HEAD(, end) ends;
	volatile struct records *records;
	struct random random;
	uint64_t timeout_ns;
	uint64_t until_ns;
	uint64_t lent_bytes;
	unsigned open_count;
	unsigned outgoing_count;
};

/* Once, before any message. */
void make_pattern(void);

/* Takes the endpoint over, until its last event. `target_host` is -1 for an accepted one. */
void end_open(struct peer *peer, struct weft_endpoint *endpoint, uint64_t connection,
	      int target_host);

/* Does what is due. Between polls only. */
void end_act(struct end *end, uint64_t now_ns);

/* Any event but WEFT_EVENT_ACCEPTED. */
void end_handle(const struct weft_event *event);

#endif
