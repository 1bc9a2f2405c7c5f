#include "transport/lossless.h"

/* All connections together are promised at most this much, and a quarter of the budget. */
#define PROMISED_MAX_BYTES (64 * MIB)
#define PROMISED_FRACTION 4

/* More credit would only move a flow's packets out of the cache. */
#define CREDIT_MAX_BYTES (512 * KIB)

/* `parts` of 2 leaves half of what may be promised to others. */
static bool
promise(struct budget *budget, uint32_t bytes, unsigned parts)
{
	uint64_t most_bytes = MIN(budget->total_bytes / PROMISED_FRACTION, PROMISED_MAX_BYTES);

	if (budget->promised_bytes + bytes > most_bytes / parts ||
	    !budget_admits(budget, BUDGET_LONG, bytes))
		return false;
	budget->promised_bytes += bytes;
	return true;
}

void
lossless_offer(struct connection *connection)
{
	if (!promise(&connection->transport->budget, PRIORITIES * WIRE_CREDIT_MIN, 1))
		return;
	connection->terms.features |= WIRE_FEATURE_LOSSLESS;
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct credit *credit = &connection->receive[priority].credit;

		credit->high_watermark_bytes = WIRE_CREDIT_MIN;
		credit->limit = credit->drained + WIRE_CREDIT_MIN;
	}
}

uint32_t
lossless_promised_bytes(const struct connection *connection)
{
	if (!connection_is_lossless(connection))
		return 0;
	return connection->receive[WEFT_LOW].credit.high_watermark_bytes +
	       connection->receive[WEFT_HIGH].credit.high_watermark_bytes;
}

void
lossless_withdraw(struct connection *connection)
{
	connection->transport->budget.promised_bytes -= lossless_promised_bytes(connection);
	connection->terms.features &= ~WIRE_FEATURE_LOSSLESS;
}

void
lossless_widen(struct budget *budget, struct credit *credit)
{
	uint32_t wider_bytes = RTE_MIN(2 * credit->high_watermark_bytes,
				       MIN(credit->most_bytes, CREDIT_MAX_BYTES));

	if (promise(budget, wider_bytes - credit->high_watermark_bytes, 2))
		credit->high_watermark_bytes = wider_bytes;
}

/* The credit with which the sender ends the long message that is being placed, and then starves. */
static uint64_t
credit_to_finish(const struct connection *connection, const struct long_message *incoming)
{
	uint64_t left_bytes = incoming->total_bytes - incoming->passed_bytes;

	if (incoming->state != LONG_PLACING)
		return 0;
	return left_bytes + howmany(left_bytes, incoming->stride) * WIRE_CHARGE_BYTES +
	       connection->path.pmtu.limit_bytes;
}

/* Retained messages move from the promised room to the rest of the budget, and can fill that. */
__rte_noinline void
lossless_top_up(const struct connection *connection, struct receive_flow *flow)
{
	struct credit *credit = &flow->credit;
	uint32_t bytes = credit_wanted_bytes(credit, receive_flow_withheld_bytes(flow));

	if (!budget_admits(&connection->transport->budget, BUDGET_PASSES, 0))
		bytes = RTE_MIN(bytes, credit_to_finish(connection, &flow->extra->incoming));
	if (bytes > credit_open_bytes(credit))
		credit->limit = credit->drained + bytes;
}
