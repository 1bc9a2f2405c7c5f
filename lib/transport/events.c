#include "transport/events.h"

#include "transport/rx/delivery.h"
#include "transport/tx/send.h"

/* The number of the first message that is not yet known to have arrived or failed. */
static uint64_t
decided(const struct connection *connection, const struct send_queue *queue)
{
	return connection->state == CONNECTION_FAILED ? queue->accepted : queue->received;
}

static bool
flow_has_events(const struct connection *connection, unsigned priority)
{
	const struct send_flow *send = &connection->send[priority];

	return (send->queue.notifications &&
		send->queue.reported != decided(connection, &send->queue)) ||
	       send_owes_writable(connection, send) ||
	       delivery_is_due(&connection->receive[priority]);
}

/* Returns the bit of the owed event that may go next once the flows have none, or 0. */
static uint8_t
next_owed(const struct connection *connection)
{
	const struct receive_flow *low = &connection->receive[WEFT_LOW];
	const struct receive_flow *high = &connection->receive[WEFT_HIGH];

	if (connection->events_owed & OWED_CONFIRMED)
		return OWED_CONFIRMED;
	if (connection->events_owed & OWED_END)
		return delivery_is_empty(low) && delivery_is_empty(high) ? OWED_END : 0;
	if (delivery_resumes_next_poll(low) || delivery_resumes_next_poll(high))
		return 0;
	return connection->events_owed & OWED_LAST;
}

bool
events_are_due(const struct connection *connection)
{
	if (unlikely(connection->events_owed)) {
		if (connection->events_owed & OWED_FIRST)
			return connection->events_owed & OWED_OPENED;
		if (next_owed(connection))
			return true;
	}
	return flow_has_events(connection, WEFT_LOW) || flow_has_events(connection, WEFT_HIGH);
}

void
events_emit_sent(struct connection *connection, unsigned priority, struct event_sink *sink)
{
	struct send_queue *queue = &connection->send[priority].queue;
	/* A copy, since any store to an event could otherwise have changed it. */
	const struct send_queue before = *queue;
	uint64_t end = decided(connection, queue);
	uint64_t number = queue->reported;
	struct weft_event *event = sink->next;
	int16_t error = connection->failure.error;

	for (const struct weft_event *full = sink->end; number != end && event != full; number++) {
		const struct queued_message *message = send_queue_at(&before, number);

		if (message->flags & WEFT_NOTIFY)
			*event++ = (struct weft_event){
				.endpoint = event_endpoint(connection),
				.context = message->context,
				.number = number,
				.total = message->length,
				.type = WEFT_EVENT_SENT,
				.priority = priority,
				.status = number < before.received ? 0 : error,
			};
	}
	queue->notifications -= event - sink->next;
	queue->reported = queue->notifications ? number : end;
	sink->next = event;
}

/* Returns true if it has delivered anything. */
static inline bool
emit_flow(struct connection *connection, unsigned priority, struct event_sink *sink)
{
	struct send_flow *send = &connection->send[priority];

	if (send->queue.notifications)
		events_emit_sent(connection, priority, sink);
	if (send_owes_writable(connection, send) && event_room(sink)) {
		send->wants_writable = false;
		*sink->next++ = event_about(connection, WEFT_EVENT_WRITABLE, priority);
	}
	if (!delivery_is_due(&connection->receive[priority]))
		return false;
	delivery_run(connection, &connection->receive[priority], sink);
	return true;
}

static struct weft_event
last_event(struct connection *connection)
{
	if (connection->state == CONNECTION_CLOSED)
		return event_about(connection, WEFT_EVENT_CLOSED, WEFT_LOW);

	struct weft_event event = event_about(connection, WEFT_EVENT_FAILED, WEFT_LOW);

	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		delivery_stop(connection, &connection->receive[priority]);
	event.status = connection->failure.error;
	event.data = connection->failure.reason;
	event.length = strlen(connection->failure.reason);
	return event;
}

static void
emit_owed(struct connection *connection, struct event_sink *sink)
{
	uint8_t bit;

	/* Delivery can itself fail the connection, and so decide more sends. */
	while (event_room(sink) && !flow_has_events(connection, WEFT_LOW) &&
	       !flow_has_events(connection, WEFT_HIGH) && (bit = next_owed(connection))) {
		connection->events_owed &= ~bit;
		if (bit == OWED_LAST)
			*sink->next++ = last_event(connection);
		else
			*sink->next++ = event_about(
				connection, bit == OWED_END ? WEFT_EVENT_END : WEFT_EVENT_CONFIRMED,
				WEFT_LOW);
	}
}

bool
events_emit(struct connection *connection, struct event_sink *sink)
{
	if (unlikely(connection->events_owed & OWED_OPENED)) {
		if (!event_room(sink))
			return true;
		connection->events_owed &= ~OWED_OPENED;
		*sink->next++ = event_about(
			connection,
			connection->passive ? WEFT_EVENT_ACCEPTED : WEFT_EVENT_CONNECTED, WEFT_LOW);
		if (connection->passive)
			connection->events_owed |= AWAITING_CONTEXT;
	}
	if (unlikely(connection->events_owed & AWAITING_CONTEXT))
		return true;

	bool has_delivered = emit_flow(connection, WEFT_HIGH, sink);

	has_delivered |= emit_flow(connection, WEFT_LOW, sink);
	if (likely(!connection->events_owed))
		return has_delivered || !event_room(sink);
	emit_owed(connection, sink);
	return true;
}
