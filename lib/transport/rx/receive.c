#include "transport/rx/receive.h"

#include "transport/lossless.h"
#include "transport/rx/delivery.h"
#include "transport/rx/long_message.h"

static enum receive_route
refuse(struct receive_plan *plan, enum worker_counter reason)
{
	plan->drop = reason;
	return RECEIVE_DROP;
}

/* Whether the flow will free nothing until the application acts. */
static bool
has_stopped(const struct receive_flow *flow)
{
	return flow->paused || (flow->extra->incoming.state == LONG_ANNOUNCED &&
				receive_flow_is_all_retained(flow));
}

/*
 * A flow that runs must leave as much free as it holds, so that those which hold little find room
 * behind any number that hold much. The segment that all its others wait for is exempt.
 */
static bool
has_room(const struct budget *budget, const struct receive_flow *flow, uint32_t sequence,
	 uint32_t charge)
{
	uint64_t buffered_bytes = flow->credit.arrived - flow->credit.drained;

	if (flow->extra->incoming.state == LONG_WAITING)
		return budget_admits_waiting(budget, charge);
	if (has_stopped(flow))
		return budget_admits(budget, BUDGET_STOPPED, charge);
	if (sequence != flow->window.next)
		return budget_admits(budget, BUDGET_EARLY, buffered_bytes + charge);
	if (!TAILQ_EMPTY(&flow->backlog))
		return budget_admits(budget, BUDGET_QUEUES, buffered_bytes + charge);
	return budget_admits(budget, BUDGET_NEXT, charge);
}

static enum receive_route
buffer_segment(struct connection *connection, const struct wire_packet *packet,
	       struct receive_plan *plan)
{
	struct transport *transport = connection->transport;
	enum budget_account account =
		connection_is_lossless(connection) ? ACCOUNT_PROMISED : ACCOUNT_SHORT;

	if (account != ACCOUNT_PROMISED &&
	    !has_room(&transport->budget, plan->flow, packet->header.sequence, plan->charge))
		return refuse(plan, DROP_NO_BUDGET);
	plan->buffered =
		buffered_segment_create(transport, packet->body_bytes, plan->charge, account);
	if (unlikely(!plan->buffered))
		return refuse(plan, DROP_NO_MEMORY);
	plan->destination = plan->buffered->data;
	return RECEIVE_BUFFER;
}

/* Whether the packet is the fragment of the current long message that its number says. */
static bool
is_fragment(const struct long_message *incoming, const struct wire_packet *packet, uint64_t offset)
{
	return packet->header.type == WIRE_MORE && offset < incoming->total_bytes &&
	       packet->body_bytes == long_message_bytes_at(incoming, offset);
}

/* How many events the next segment makes if it can skip the backlog, otherwise 0. */
static uint32_t
events_in_place(const struct receive_flow *flow, const struct wire_packet *packet)
{
	const struct long_message *incoming = &flow->extra->incoming;

	if (incoming->state == LONG_NONE)
		return packet->header.type == WIRE_WHOLE ? packet->header.detail : 0;
	return incoming->state == LONG_PIECES &&
	       is_fragment(incoming, packet, incoming->passed_bytes);
}

static enum receive_route
route_next(struct connection *connection, const struct wire_packet *packet,
	   const struct event_sink *sink, struct receive_plan *plan)
{
	struct transport *transport = connection->transport;
	const struct receive_flow *flow = plan->flow;
	bool announced = connection->state == CONNECTION_CONNECTED &&
			 !(connection->events_owed & OWED_FIRST);

	if (likely(announced && !flow->paused && TAILQ_EMPTY(&flow->backlog))) {
		uint32_t events = events_in_place(flow, packet);

		if (likely(events && events <= event_room(sink)))
			return budget_admits(&transport->budget, BUDGET_PASSES, plan->charge) ||
					       connection_is_lossless(connection)
				       ? RECEIVE_IN_PLACE
				       : refuse(plan, DROP_NO_BUDGET);
		if (events && events <= sink->capacity && sink->may_defer)
			return RECEIVE_LATER;
	}
	if (sink->may_defer && announced &&
	    (delivery_resumes_next_poll(flow) || delivery_is_due(flow)))
		return RECEIVE_LATER;
	return buffer_segment(connection, packet, plan);
}

static enum receive_route
route(struct connection *connection, const struct wire_packet *packet,
      const struct event_sink *sink, struct receive_plan *plan)
{
	const struct wire_header *header = &packet->header;
	const struct receive_flow *flow = plan->flow;
	const struct long_message *incoming = &flow->extra->incoming;
	enum window_verdict verdict = window_classify(&flow->window, header->sequence);

	if (unlikely(verdict == WINDOW_DUPLICATE))
		return refuse(plan, DROP_DUPLICATE);
	if (unlikely(!connection_expects_segment(connection, flow, header->sequence)))
		return refuse(plan, DROP_OUTSIDE_WINDOW);
	if (unlikely(connection->closing.received & WIRE_END))
		return refuse(plan, DROP_UNEXPECTED);
	if (unlikely(!credit_covers(&flow->credit, plan->charge)))
		return refuse(plan, DROP_NO_CREDIT);

	if (incoming->state == LONG_PLACING) {
		uint64_t offset = long_message_offset(incoming, header->sequence);

		if (likely(is_fragment(incoming, packet, offset))) {
			plan->destination = incoming->buffer + offset;
			return RECEIVE_PLACE;
		}
	}
	if (likely(verdict == WINDOW_NEXT))
		return route_next(connection, packet, sink, plan);
	if (sink->may_defer && delivery_resumes_next_poll(flow))
		return RECEIVE_LATER;
	return buffer_segment(connection, packet, plan);
}

void
receive_plan(struct connection *connection, const struct wire_packet *packet,
	     const struct event_sink *sink, struct receive_plan *plan)
{
	const struct wire_header *header = &packet->header;

	*plan = (struct receive_plan){
		.charge = wire_charge(header->type, packet->body_bytes, header->detail),
		.flow = &connection->receive[header->flags & WIRE_FLAG_HIGH],
	};
	plan->route = route(connection, packet, sink, plan);
}

static void
pass_in_place(struct connection *connection, struct receive_flow *flow,
	      const struct wire_packet *packet, struct event_sink *sink)
{
	const uint8_t *end = packet->body + packet->body_bytes;

	if (packet->header.type == WIRE_MORE)
		delivery_emit_piece(connection, flow, sink, packet->body, packet->body_bytes);
	else if (unlikely(delivery_emit_messages(connection, flow, sink, packet->body, end,
						 packet->header.detail) != end))
		delivery_reject(connection);
}

/* Takes a buffered or placed segment whose turn has come. */
static void
pass(struct connection *connection, struct receive_flow *flow, struct buffered_segment *buffered)
{
	if (buffered == LONG_MESSAGE_PLACED) {
		long_message_pass_placed(flow);
		return;
	}
	TAILQ_INSERT_TAIL(&flow->backlog, buffered, link);
	long_message_place_backlog(connection, flow);
}

static void
take_next(struct connection *connection, const struct wire_packet *packet,
	  const struct receive_plan *plan, struct event_sink *sink)
{
	struct receive_flow *flow = plan->flow;

	window_advance(&flow->window);
	if (plan->route == RECEIVE_IN_PLACE) {
		flow->credit.drained += plan->charge;
		pass_in_place(connection, flow, packet, sink);
	} else {
		pass(connection, flow, plan->buffered ? plan->buffered : LONG_MESSAGE_PLACED);
	}
	for (struct buffered_segment *buffered;
	     unlikely(flow->window.stored) && (buffered = window_pop(&flow->window));)
		pass(connection, flow, buffered);
	if (delivery_is_due(flow))
		delivery_run(connection, flow, sink);
}

static bool
take_early(struct connection *connection, const struct wire_packet *packet,
	   const struct receive_plan *plan)
{
	struct transport *transport = connection->transport;

	if (window_store(&plan->flow->window, packet->header.sequence,
			 plan->buffered ? plan->buffered : LONG_MESSAGE_PLACED,
			 &transport->window_allocator)) {
		receive_cancel(connection, plan);
		transport_count(transport, DROP_NO_BUDGET);
		return false;
	}
	transport_count(transport, COUNT_SEGMENTS_EARLY);
	return true;
}

static void
echo(const struct connection *connection, struct receive_flow *flow,
     const struct wire_header *header, struct arrival arrival)
{
	uint32_t highest = connection->highest_number;

	/* Compared by age, which stays right however long the flow has been idle. */
	if (highest - header->number < highest - flow->echo) {
		flow->echo = header->number;
		flow->echo_ns = arrival.at_ns;
		flow->echo_wait_us = wire_microseconds(arrival.wait_ns);
	}
}

void
receive_commit(struct connection *connection, const struct wire_packet *packet,
	       const struct receive_plan *plan, struct event_sink *sink, struct arrival arrival)
{
	const struct wire_header *header = &packet->header;
	struct receive_flow *flow = plan->flow;

	control_owe_ack(&connection->control, flow->priority);
	if (unlikely(plan->route == RECEIVE_DROP)) {
		transport_count(connection->transport, plan->drop);
		if (plan->drop == DROP_DUPLICATE) {
			flow->duplicates++;
			echo(connection, flow, header, arrival);
		}
		/* Nothing would repair it. */
		if (connection_is_lossless(connection))
			connection_reset(connection,
					 plan->drop == DROP_NO_MEMORY ? WIRE_REASON_MEMORY
								      : WIRE_REASON_PROTOCOL,
					 NULL);
		return;
	}
	if (plan->buffered) {
		plan->buffered->number = header->sequence;
		plan->buffered->type = header->type;
		plan->buffered->messages = header->detail;
	}
	if (unlikely(header->flags & WIRE_FLAG_STARVED) && TAILQ_EMPTY(&flow->backlog) &&
	    !flow->paused) {
		if (connection_is_lossless(connection))
			lossless_widen(&connection->transport->budget, &flow->credit);
		else
			credit_widen(&flow->credit);
	}

	if (likely(header->sequence == flow->window.next))
		take_next(connection, packet, plan, sink);
	else if (!take_early(connection, packet, plan))
		return;
	flow->credit.arrived += plan->charge;
	echo(connection, flow, header, arrival);
	connection->timers.active_ns = arrival.at_ns;
	transport_count(connection->transport, COUNT_SEGMENTS_RECEIVED);
}
