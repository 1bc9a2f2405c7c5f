#include "transport/tx/stalls.h"

#include "transport/tx/send.h"

static enum stall
stall_of(const struct connection *connection, const struct send_flow *flow)
{
	if (!send_has_unsent(flow) || connection->state != CONNECTION_CONNECTED)
		return STALL_APPLICATION;
	if (!send_can_cut(connection, flow))
		return STALL_CREDIT;
	return congestion_allows(&connection_recovery(connection, flow)->congestion,
				 flow->flight.bytes, connection->transport->now_ns)
		       ? STALL_HOST
		       : STALL_CONGESTION;
}

/* While both flows are stalled, the low one's cause counts. */
static __rte_noinline void
update(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;
	bool high = !send_has_unsent(&connection->send[WEFT_LOW]);
	enum stall stall = stall_of(connection, &connection->send[high]);

	if (stall == connection->stalls.cause && high == connection->stalls.priority)
		return;
	if (connection->stalls.cause != STALL_APPLICATION) {
		struct stall_times *times =
			&connection->path.recovery[connection->stalls.priority]->stalls;

		times->total_ns[connection->stalls.cause - 1] += now_ns - times->since_ns;
	}
	if (stall != STALL_APPLICATION)
		connection->path.recovery[high]->stalls.since_ns = now_ns;
	connection->stalls.cause = stall;
	connection->stalls.priority = high;
}

void
stalls_note(struct connection *connection)
{
	if (connection->stalls.cause != STALL_APPLICATION ||
	    send_has_unsent(&connection->send[WEFT_LOW]) ||
	    send_has_unsent(&connection->send[WEFT_HIGH]))
		update(connection);
}

void
stalls_keep(struct connection *connection, unsigned priority)
{
	const struct stall_times *times = &connection->path.recovery[priority]->stalls;

	stalls_note(connection);
	for (unsigned i = 0; i < STALLS_TIMED; i++)
		connection->stalls.earlier_ms[i] = saturate32(connection->stalls.earlier_ms[i] +
							      howmany(times->total_ns[i], MS_NS));
}

static uint64_t
timed_ns(const struct connection *connection, enum stall stall)
{
	uint64_t total_ns = connection->stalls.earlier_ms[stall - 1] * MS_NS;

	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (connection->path.recovery[priority])
			total_ns += connection->path.recovery[priority]->stalls.total_ns[stall - 1];
	if (stall == connection->stalls.cause)
		total_ns += connection->transport->now_ns -
			    connection->path.recovery[connection->stalls.priority]->stalls.since_ns;
	return total_ns;
}

uint64_t
stalls_total_ns(const struct connection *connection, enum stall stall)
{
	if (stall != STALL_APPLICATION)
		return timed_ns(connection, stall);

	uint64_t rest_ns = connection->stalls.has_connected
				   ? connection->transport->now_ns - connection->stalls.connected_ns
				   : 0;

	for (unsigned other = 1; other <= STALLS_TIMED; other++)
		rest_ns -= MIN(rest_ns, timed_ns(connection, other));
	return rest_ns;
}
