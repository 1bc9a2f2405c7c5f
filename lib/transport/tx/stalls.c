#include "transport/tx/stalls.h"

static enum hold
hold_on(const struct connection *connection, const struct send_flow *flow)
{
	if (!send_has_unsent(flow) || connection->state != CONNECTION_CONNECTED)
		return HOLD_APPLICATION;
	if (!send_can_cut(connection, flow))
		return HOLD_CREDIT;
	return congestion_allows(&flow->sending->congestion, flow->flight.bytes,
				 connection->transport->now_ns)
		       ? HOLD_HOST
		       : HOLD_CONGESTION;
}

/* While both flows are held, the low one's cause counts. */
void
holds_update(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;
	bool high = !send_has_unsent(&connection->send[WEFT_LOW]);
	enum hold hold = hold_on(connection, &connection->send[high]);

	if (hold == connection->held_by && high == connection->held_high)
		return;
	if (connection->held_by != HOLD_APPLICATION) {
		struct sending *sending = connection->send[connection->held_high].sending;

		sending->held_ns[connection->held_by - 1] += now_ns - sending->held_since_ns;
	}
	if (hold != HOLD_APPLICATION)
		connection->send[high].sending->held_since_ns = now_ns;
	connection->held_by = hold;
	connection->held_high = high;
}

void
holds_keep(struct connection *connection, const struct send_flow *flow)
{
	holds_note(connection);
	for (unsigned i = 0; i < HOLDS_TIMED; i++)
		connection->held_earlier_ms[i] = saturate32(
			connection->held_earlier_ms[i] + howmany(flow->sending->held_ns[i], MS_NS));
}

static uint64_t
timed_ns(const struct connection *connection, enum hold hold)
{
	uint64_t total_ns = connection->held_earlier_ms[hold - 1] * MS_NS;

	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (connection->send[priority].sending)
			total_ns += connection->send[priority].sending->held_ns[hold - 1];
	if (hold == connection->held_by)
		total_ns += connection->transport->now_ns -
			    connection->send[connection->held_high].sending->held_since_ns;
	return total_ns;
}

uint64_t
holds_total_ns(const struct connection *connection, enum hold hold)
{
	if (hold != HOLD_APPLICATION)
		return timed_ns(connection, hold);

	uint64_t rest_ns = connection->has_connected
				   ? connection->transport->now_ns - connection->connected_ns
				   : 0;

	for (unsigned other = 1; other <= HOLDS_TIMED; other++)
		rest_ns -= MIN(rest_ns, timed_ns(connection, other));
	return rest_ns;
}
