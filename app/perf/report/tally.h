/* Counts of an end's messages. */
#ifndef PERF_TALLY_H
#define PERF_TALLY_H

#include <stdint.h>

struct tally {
	uint64_t sent;
	uint64_t received;
	uint64_t wrong;
	uint64_t sent_bytes;
	uint64_t received_bytes;
};

static inline void
tally_add(struct tally *sum, struct tally part)
{
	sum->sent += part.sent;
	sum->received += part.received;
	sum->wrong += part.wrong;
	sum->sent_bytes += part.sent_bytes;
	sum->received_bytes += part.received_bytes;
}

static inline struct tally
tally_since(struct tally now, struct tally before)
{
	return (struct tally){
		.sent = now.sent - before.sent,
		.received = now.received - before.received,
		.wrong = now.wrong - before.wrong,
		.sent_bytes = now.sent_bytes - before.sent_bytes,
		.received_bytes = now.received_bytes - before.received_bytes,
	};
}

#endif
