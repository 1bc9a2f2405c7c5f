/*
 * A worker's bound on received data. Credit is promised freely, so this is what really holds the
 * bound: a segment that does not fit is left unacknowledged.
 *
 * Room for one longest message is kept for long messages, and some may be promised to lossless
 * connections. All the rest is shared.
 */
#ifndef TRANSPORT_RX_BUDGET_H
#define TRANSPORT_RX_BUDGET_H

#include "support/util.h"

/*
 * How many steps of the budget something must leave free. What waits can never take the room that
 * the segment it waits for will need, so a full budget always drains. And flows that have stopped
 * cannot take the room in which the others repair their losses.
 */
enum budget_rank {
	BUDGET_PASSES = 0, /* handed over in place, and charged only if it is retained */
	BUDGET_NEXT = 2, /* the next that its flow will deliver */
	BUDGET_EARLY = 4, /* behind a gap */
	BUDGET_QUEUES = 5, /* in order, behind others that are not yet delivered */
	BUDGET_STOPPED = 6, /* of a flow that is paused */
	BUDGET_LONG = 8, /* a long message, beyond the room that is kept */
};

struct budget {
	uint64_t total_bytes;
	uint64_t reserved_bytes; /* for long messages */
	uint64_t step_bytes;
	uint64_t short_bytes;
	uint64_t long_bytes;
	uint64_t promised_bytes; /* to the flows of lossless connections, for all their credit */
	uint64_t promised_used_bytes;
};

enum budget_account {
	ACCOUNT_SHORT,
	ACCOUNT_LONG,
	ACCOUNT_PROMISED,
};

/* Two steps have to hold a large segment even in the smallest budget. */
#define BUDGET_STEPS 32
#define BUDGET_STEP_MIN_BYTES (16 * KIB)

static inline struct budget
budget_make(uint64_t total_bytes, uint32_t message_limit_bytes)
{
	return (struct budget){
		.total_bytes = total_bytes,
		.reserved_bytes = message_limit_bytes,
		.step_bytes = MAX(total_bytes / BUDGET_STEPS, BUDGET_STEP_MIN_BYTES),
	};
}

static inline uint64_t *
budget_account_bytes(struct budget *budget, enum budget_account account)
{
	if (account == ACCOUNT_SHORT)
		return &budget->short_bytes;
	return account == ACCOUNT_LONG ? &budget->long_bytes : &budget->promised_used_bytes;
}

static inline uint64_t
budget_used_bytes(const struct budget *budget)
{
	return budget->short_bytes + budget->long_bytes + budget->promised_used_bytes;
}

static inline uint64_t
budget_taken_bytes(const struct budget *budget)
{
	return budget->short_bytes + budget->promised_bytes +
	       MAX(budget->long_bytes, budget->reserved_bytes);
}

static inline bool
budget_admits(const struct budget *budget, enum budget_rank rank, uint64_t bytes)
{
	return budget_taken_bytes(budget) + bytes + rank * budget->step_bytes <=
	       budget->total_bytes;
}

static inline bool
budget_admits_long(const struct budget *budget, uint64_t bytes)
{
	uint64_t long_bytes = budget->long_bytes + bytes;

	return long_bytes <= budget->reserved_bytes ||
	       budget->short_bytes + budget->promised_bytes + long_bytes +
			       BUDGET_LONG * budget->step_bytes <=
		       budget->total_bytes;
}

/*
 * Whether a flow that waits for room for a long message may buffer more. Such flows must not take
 * that room.
 */
static inline bool
budget_admits_waiting(const struct budget *budget, uint64_t bytes)
{
	return budget->short_bytes + bytes <= budget->total_bytes / 4 &&
	       budget_admits(budget, BUDGET_STOPPED, bytes);
}

/* A message of a few packets need not queue behind the longest ones: it can pass as a short one. */
static inline bool
budget_admits_modest(const struct budget *budget, uint64_t bytes)
{
	return bytes <= budget->total_bytes / 128 && budget_admits(budget, BUDGET_EARLY, bytes);
}

static inline uint64_t
budget_room_bytes(const struct budget *budget, enum budget_rank rank)
{
	uint64_t taken_bytes = budget_taken_bytes(budget) + rank * budget->step_bytes;

	return budget->total_bytes - MIN(taken_bytes, budget->total_bytes);
}

#endif
