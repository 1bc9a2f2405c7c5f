#include "transport/rx/input.h"

#include <errno.h>

#include "link/link.h"
#include "transport/rx/delivery.h"
#include "transport/rx/parts.h"
#include "transport/rx/receive.h"
#include "transport/tx/acknowledge.h"
#include "transport/wire/seal.h"

static enum input_result
drop(struct connection *connection, enum worker_counter reason)
{
	transport_count(connection->transport, reason);
	return INPUT_DONE;
}

static inline bool
is_fresh(const struct connection *connection, const struct wire_packet *packet, uint64_t number,
	 unsigned priority)
{
	return packet->acks[priority] && number > connection->send[priority].ack_number;
}

/* Returns false, changing nothing, if one of the packet's acks is not plausible. */
static bool
take_acks(struct connection *connection, const struct wire_packet *packet, uint64_t number,
	  struct arrival arrival)
{
	if (connection->transport->deferred.connection == connection)
		acknowledge_deferred(connection->transport);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (is_fresh(connection, packet, number, priority) &&
		    !acknowledge_is_plausible(&connection->send[priority], packet->acks[priority]))
			return false;
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		if (!is_fresh(connection, packet, number, priority))
			continue;
		connection->send[priority].ack_number = number;
		acknowledge(connection, priority, packet->acks[priority], &arrival);
	}
	return true;
}

/*
 * The steps that every packet of an open connection shares. Returns false for an implausible ack.
 */
static inline bool
accept_header(struct connection *connection, const struct wire_packet *packet,
	      struct arrival arrival)
{
	uint64_t number = wire_full_number(connection->highest_number, packet->header.number);

	if ((packet->header.flags & DUE_ACKS) && !take_acks(connection, packet, number, arrival))
		return false;
	if (unlikely(connection->state == CONNECTION_CONNECT_ACK))
		handshake_complete(connection);
	connection->highest_number = MAX(connection->highest_number, number);
	connection->timers.heard_ns = connection->transport->now_ns;
	if (unlikely(packet->header.flags & WIRE_FLAG_ASK)) {
		control_owe_packet(&connection->control);
		control_owe_acks(&connection->control);
	}
	return true;
}

static enum input_result
input_segment(struct connection *connection, const struct wire_packet *packet, bool congested,
	      struct arrival arrival, struct event_sink *sink)
{
	struct receive_plan plan;

	receive_plan(connection, packet, sink, &plan);
	if (plan.route == RECEIVE_LATER)
		return INPUT_LATER;

	bool intact =
		plan.destination ? seal_verify_into(packet, plan.destination) : seal_verify(packet);

	if (unlikely(!intact || !accept_header(connection, packet, arrival) ||
		     connection_has_ended(connection))) {
		receive_cancel(connection, &plan);
		if (!intact)
			return drop(connection, DROP_CORRUPT);
		return drop(connection,
			    connection_has_ended(connection) ? DROP_UNEXPECTED : DROP_BAD_ACK);
	}
	plan.flow->congested += congested;
	receive_commit(connection, packet, &plan, sink, arrival);
	return INPUT_DONE;
}

static enum input_result
input_status(struct connection *connection, const struct wire_packet *packet,
	     struct arrival arrival)
{
	if (!closing_bits_are_plausible(connection, packet->header.detail) ||
	    !accept_header(connection, packet, arrival))
		return drop(connection, DROP_BAD_ACK);
	if (unlikely(packet->header.type == WIRE_STATUS &&
		     (packet->header.sequence || packet->body_bytes))) {
		pmtu_on_answer(connection, packet->header.sequence);
		if (packet->body_bytes)
			connection->path.pmtu.heard_bytes =
				packet->body + packet->body_bytes + WIRE_TRAILER_BYTES +
				connection_encryption_bytes(connection) - packet->start;
	}
	if (packet->header.detail && connection->state != CONNECTION_FAILED)
		closing_on_bits(connection, packet->header.detail);
	return INPUT_DONE;
}

static enum input_result
input_part(struct connection *connection, const struct wire_packet *packet, bool congested,
	   struct arrival arrival)
{
	if (!accept_header(connection, packet, arrival))
		return drop(connection, DROP_BAD_ACK);
	if (connection_has_ended(connection))
		return drop(connection, DROP_UNEXPECTED);
	connection->receive[packet->header.flags & WIRE_FLAG_HIGH].congested += congested;
	parts_receive(connection, packet, arrival);
	return INPUT_DONE;
}

static enum input_result
input_reset(struct connection *connection, const struct wire_packet *packet, struct arrival arrival)
{
	/* The RESET carries the peer's final counts and closing bits. */
	if (connection->state == CONNECTION_CONNECTED)
		input_status(connection, packet, arrival);
	connection_fail_by_peer(connection, packet);
	return INPUT_ANSWER_UNKNOWN;
}

__rte_noinline enum input_result
input_packet(struct connection *connection, const struct wire_packet *packet, bool congested,
	     struct arrival arrival, struct event_sink *sink)
{
	uint8_t type = packet->header.type;
	bool well_formed = wire_is_well_formed(&packet->header);
	bool open = connection->state == CONNECTION_CONNECTED ||
		    connection->state == CONNECTION_CONNECT_ACK;

	if (likely(wire_is_segment(type) && well_formed && open))
		return input_segment(connection, packet, congested, arrival, sink);
	if (!seal_verify(packet))
		return drop(connection, DROP_CORRUPT);
	if (!well_formed)
		return drop(connection, DROP_MALFORMED);
	if (type >= WIRE_CONNECT) {
		handshake_on_answer(connection, packet);
		return INPUT_DONE;
	}
	if (type >= WIRE_CHALLENGE && !connection_has_feature(connection, WIRE_FEATURE_MIGRATION))
		return drop(connection, DROP_MALFORMED);
	if (type >= WIRE_CHALLENGE && migration_is_possible(connection))
		return INPUT_PATH_PROBE;
	if (type == WIRE_PART && open && !connection_is_lossless(connection))
		return input_part(connection, packet, congested, arrival);
	if (type == WIRE_RESET && connection->state != CONNECTION_IDLE)
		return input_reset(connection, packet, arrival);
	if (type == WIRE_STATUS && (open || connection->state == CONNECTION_CLOSED))
		return input_status(connection, packet, arrival);
	/* The peer has not heard the reset. */
	if (connection->state == CONNECTION_FAILED)
		control_owe_packet(&connection->control);
	return drop(connection, DROP_UNEXPECTED);
}

void
input_report(struct connection *connection, const struct link_datagram *report, uint8_t type)
{
	uint8_t marks = report->marks;

	if (marks & LINK_MARK_TOO_BIG) {
		if (connection->state == CONNECTION_CONNECTED && type < WIRE_STATUS &&
		    !connection_is_lossless(connection))
			pmtu_on_too_big(connection);
	} else if (marks & LINK_MARK_REFUSED && report->error == EINPROGRESS) {
		/* The peer has had no chance to answer, so the connect's timeout starts again. */
		if (connection->state == CONNECTION_CONNECTING)
			connection->timers.heard_ns = connection->transport->now_ns;
	} else if (!connection_has_ended(connection)) {
		if (marks & LINK_MARK_REFUSED)
			failure_on_send_error(connection, report->error);
		else
			failure_on_report(connection, marks);
		if (connection->state == CONNECTION_CONNECTING)
			connection->handshake->attempts.rejected = true;
	} else if (marks & LINK_MARK_PORT_CLOSED) {
		connection_forgotten(connection);
	}
}

void
input_hangup(struct connection *connection)
{
	if (connection->state == CONNECTION_CONNECT_ACK && !connection->passive)
		handshake_on_unknown(connection);
	else if (connection->state >= CONNECTION_CONNECT_ACK)
		connection_fail_by_hangup(connection);
	else if (connection->state == CONNECTION_CONNECTING)
		failure_on_report(connection, LINK_MARK_PORT_CLOSED);
}
