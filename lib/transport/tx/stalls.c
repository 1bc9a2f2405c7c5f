#include "transport/tx/stalls.h"

static enum stall
stall_of(const struct connection *connection, const struct send_flow *flow)
{
	if (!send_has_unsent(flow) || connection->state != CONNECTION_CONNECTED)
		return STALL_APPLICATION;
	if (!send_can_cut(connection, flow))
		return STALL_CREDIT;
	return congestion_allows(&flow->sending->congestion, flow->flight.bytes,
				 connection->transport->now_ns)
		       ? STALL_HOST
		       : STALL_CONGESTION;
}

/* While both flows are held, the low one's cause counts. */
void
stalls_update(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;
	bool high = !send_has_unsent(&connection->send[WEFT_LOW]);
	enum stall stall = stall_of(connection, &connection->send[high]);

	if (stall == connection->held_by && high == connection->held_high)
		return;
	if (connection->held_by != STALL_APPLICATION) {
		struct sending *sending = connection->send[connection->held_high].sending;

		sending->held_ns[connection->held_by - 1] += now_ns - sending->held_since_ns;
	}
	if (stall != STALL_APPLICATION)
		connection->send[high].sending->held_since_ns = now_ns;
	connection->held_by = stall;
	connection->held_high = high;
}

void
stalls_keep(struct connection *connection, const struct send_flow *flow)
{
	stalls_note(connection);
	for (unsigned i = 0; i < STALLS_TIMED; i++)
		connection->held_earlier_ms[i] = saturate32(
			connection->held_earlier_ms[i] + howmany(flow->sending->held_ns[i], MS_NS));
}

static uint64_t
timed_ns(const struct connection *connection, enum stall stall)
{
	uint64_t total_ns = connection->held_earlier_ms[stall - 1] * MS_NS;

	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (connection->send[priority].sending)
			total_ns += connection->send[priority].sending->held_ns[stall - 1];
	if (stall == connection->held_by)
		total_ns += connection->transport->now_ns -
			    connection->send[connection->held_high].sending->held_since_ns;
	return total_ns;
}

uint64_t
stalls_total_ns(const struct connection *connection, enum stall stall)
{
	if (stall != STALL_APPLICATION)
		return timed_ns(connection, stall);

	uint64_t rest_ns = connection->has_connected
				   ? connection->transport->now_ns - connection->connected_ns
				   : 0;

	for (unsigned other = 1; other <= STALLS_TIMED; other++)
		rest_ns -= MIN(rest_ns, timed_ns(connection, other));
	return rest_ns;
}
