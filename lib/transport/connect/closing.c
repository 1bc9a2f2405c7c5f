#include "transport/connect/closing.h"

#include <errno.h>

#include "transport/events.h"

static void
send_bit(struct connection *connection, uint8_t bit)
{
	connection->closing.sent |= bit;
	control_start_asking(&connection->control);
}

void
closing_start_lingering(struct connection *connection)
{
	connection->closing.lingering = true;
	connection->timers.heard_ns = connection->transport->now_ns;
	control_start_asking(&connection->control);
}

void
closing_stop_lingering(struct connection *connection)
{
	connection->closing.lingering = false;
	control_clear(&connection->control);
}

static void
close_if_both_confirmed(struct connection *connection)
{
	if (connection->state != CONNECTION_CONNECTED ||
	    !(connection->closing.sent & connection->closing.received & WIRE_CONFIRM))
		return;
	connection->state = CONNECTION_CLOSED;
	connection->events_owed |= OWED_LAST;
	if (closing_awaits_answer(&connection->closing))
		closing_start_lingering(connection);
}

int
closing_close(struct connection *connection)
{
	if (connection->state == CONNECTION_FAILED)
		return -ENOTCONN;
	connection->closing.requested = true;
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		connection->send[priority].wants_writable = false;
	if (connection->state == CONNECTION_IDLE)
		handshake_connect(connection);
	closing_advance(connection);
	return 0;
}

__rte_noinline void
closing_advance(struct connection *connection)
{
	if (!connection->closing.requested || connection->state != CONNECTION_CONNECTED ||
	    (connection->closing.sent & WIRE_END))
		return;
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct send_queue *queue = &connection->send[priority].queue;

		if (queue->received != queue->accepted)
			return;
	}
	send_bit(connection, WIRE_END);
}

int
closing_confirm(struct connection *connection)
{
	if (connection->state == CONNECTION_FAILED)
		return -ENOTCONN;
	if (!(connection->closing.received & WIRE_END) || (connection->events_owed & OWED_END))
		return -EINVAL;
	if (connection->closing.sent & WIRE_CONFIRM)
		return 0;
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (!TAILQ_EMPTY(&connection->receive[priority].extra->retained))
			return -EBUSY;
	send_bit(connection, WIRE_CONFIRM);
	close_if_both_confirmed(connection);
	return 0;
}

bool
closing_bits_are_plausible(const struct connection *connection, uint16_t bits)
{
	uint16_t possible = WIRE_END;

	if (connection->closing.sent & WIRE_END)
		possible |= WIRE_END_SEEN | WIRE_CONFIRM;
	if (connection->closing.sent & WIRE_CONFIRM)
		possible |= WIRE_CONFIRM_SEEN;
	return !(bits & ~possible);
}

void
closing_on_bits(struct connection *connection, uint16_t bits)
{
	uint8_t fresh = bits & ~connection->closing.received;

	connection->closing.received |= fresh;
	if (fresh & WIRE_END) {
		connection->closing.sent |= WIRE_END_SEEN;
		connection->events_owed |= OWED_END;
		control_owe_packet(&connection->control);
	}
	if (fresh & WIRE_CONFIRM) {
		connection->closing.sent |= WIRE_CONFIRM_SEEN;
		connection->events_owed |= OWED_CONFIRMED;
		control_owe_packet(&connection->control);
		for (unsigned priority = 0; priority < PRIORITIES; priority++)
			connection->send[priority].consumed =
				connection->send[priority].queue.accepted;
		close_if_both_confirmed(connection);
	}
	if (connection->state == CONNECTION_CLOSED && !closing_awaits_answer(&connection->closing))
		connection->closing.lingering = false;
}
