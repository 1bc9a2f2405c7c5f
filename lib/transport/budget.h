/*
 * A worker's bound on received data. Credit is promised freely, so this is what really holds the
 * bound: a segment that does not fit is left unacknowledged.
 *
 * One half is for putting long messages together, and the other for everything else.
 */
#ifndef TRANSPORT_BUDGET_H
#define TRANSPORT_BUDGET_H

#include "base/util.h"

/*
 * How many quarters of the short half a segment may fill. What must wait can never take the room
 * that the segment it waits for will need, so a full budget always drains.
 */
enum budget_rank {
	BUDGET_WAITS = 2, /* early, or a fragment of a message that has no room yet */
	BUDGET_QUEUES = 3, /* in order, behind the application */
	BUDGET_PASSES = 4, /* handed over in place, and charged only if it is retained */
};

struct budget {
	uint64_t half_bytes;
	uint64_t short_bytes;
	uint64_t long_bytes;
};

static inline bool
budget_admits(const struct budget *budget, enum budget_rank rank, uint64_t bytes)
{
	return budget->short_bytes + bytes <= budget->half_bytes / 4 * rank;
}

static inline bool
budget_admits_long(const struct budget *budget, uint64_t bytes)
{
	return budget->long_bytes + bytes <= budget->half_bytes;
}

/* A message of a few packets need not queue behind the longest ones: it can pass as a short one. */
static inline bool
budget_admits_modest(const struct budget *budget, uint64_t bytes)
{
	return bytes <= budget->half_bytes / 64 && budget_admits(budget, BUDGET_QUEUES, bytes);
}

static inline uint64_t
budget_free_bytes(const struct budget *budget)
{
	return budget->half_bytes - MIN(budget->short_bytes, budget->half_bytes);
}

#endif
