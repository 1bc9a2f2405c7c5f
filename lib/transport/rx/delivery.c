#include "transport/rx/delivery.h"

#include <errno.h>

#include "transport/rx/long_message.h"

/* Events may point into the segment, so it lives until the next poll. */
static void
lend(struct receive_flow *flow, struct buffered_segment *buffered)
{
	TAILQ_NEXT(buffered, link) = flow->lent;
	flow->lent = buffered;
}

static void
lend_all(struct receive_flow *flow, struct buffered_segment_list *list)
{
	for (struct buffered_segment *buffered; (buffered = TAILQ_FIRST(list));) {
		TAILQ_REMOVE(list, buffered, link);
		lend(flow, buffered);
	}
}

const uint8_t *
delivery_emit_messages(struct connection *connection, struct receive_flow *flow,
		       struct event_sink *sink, const uint8_t *at, const uint8_t *end,
		       uint32_t count)
{
	struct weft_endpoint *endpoint = event_endpoint(connection);
	void *context = connection->context;
	uint8_t priority = flow->priority;
	uint32_t limit_bytes = connection->terms.message_limit_bytes;
	struct weft_event *event = sink->next;
	uint64_t number = flow->delivered;

	for (; count; count--, event++) {
		if (unlikely(end - at < WIRE_LENGTH_BYTES))
			return NULL;

		uint32_t length = load16(at);

		at += WIRE_LENGTH_BYTES;
		if (unlikely(length > end - at || length > limit_bytes))
			return NULL;
		*event = (struct weft_event){
			.endpoint = endpoint,
			.context = context,
			.data = at,
			.number = number++,
			.length = length,
			.total = length,
			.type = WEFT_EVENT_MESSAGE,
			.priority = priority,
		};
		at += length;
	}
	flow->delivered = number;
	sink->next = event;
	return at;
}

static void
emit_long(struct connection *connection, struct receive_flow *flow, struct event_sink *sink,
	  enum weft_event_type type, const uint8_t *data, uint32_t offset, uint32_t bytes)
{
	struct weft_event *event = sink->next++;

	*event = event_about(connection, type, flow->priority);
	event->data = data;
	event->number = flow->delivered;
	event->length = bytes;
	event->offset = offset;
	event->total = flow->extra->incoming.total_bytes;
}

static void
finish_long(struct receive_flow *flow)
{
	flow->extra->incoming = (struct long_message){ .state = LONG_NONE };
	flow->delivered++;
}

void
delivery_emit_piece(struct connection *connection, struct receive_flow *flow,
		    struct event_sink *sink, const uint8_t *data, uint32_t bytes)
{
	struct long_message *incoming = &flow->extra->incoming;

	emit_long(connection, flow, sink, WEFT_EVENT_PIECE, data, incoming->passed_bytes, bytes);
	incoming->passed_bytes += bytes;
	if (incoming->passed_bytes == incoming->total_bytes)
		finish_long(flow);
}

/* The next long message stops the flow until the next poll, so a poll has at most one of these. */
static void
emit_complete(struct connection *connection, struct receive_flow *flow, struct event_sink *sink)
{
	const struct long_message *incoming = &flow->extra->incoming;

	emit_long(connection, flow, sink, WEFT_EVENT_MESSAGE, incoming->buffer, 0,
		  incoming->total_bytes);
	flow->extra->long_delivered = incoming->buffer;
	flow->extra->long_delivered_is_own = incoming->own_buffer;
	finish_long(flow);
}

static void
pass(struct receive_flow *flow, struct buffered_segment *segment)
{
	TAILQ_REMOVE(&flow->backlog, segment, link);
	flow->credit.drained += segment->charge;
	lend(flow, segment);
}

/* Emits from the backlog's first segment. Returns false if the segment breaks the protocol. */
static bool
emit_from(struct connection *connection, struct receive_flow *flow, struct event_sink *sink,
	  struct buffered_segment *segment)
{
	const uint8_t *end = segment->data + segment->bytes;

	if (flow->extra->incoming.state == LONG_PIECES) {
		const uint8_t *data = long_message_fragment(&flow->extra->incoming, segment);

		if (!data)
			return false;
		delivery_emit_piece(connection, flow, sink, data, end - data);
		pass(flow, segment);
		return true;
	}
	if (segment->type != WIRE_WHOLE) {
		if (!receive_extra_claim(connection->transport, flow)) {
			connection_reset(connection, WIRE_REASON_MEMORY, NULL);
			delivery_stop(connection, flow);
			return true;
		}
		if (!long_message_begin(connection, flow, segment))
			return false;
		emit_long(connection, flow, sink, WEFT_EVENT_INCOMING,
			  segment->data + WIRE_TOTAL_BYTES, 0, segment->bytes - WIRE_TOTAL_BYTES);
		return true;
	}

	uint32_t count = MIN(segment->messages, event_room(sink));
	const uint8_t *at = delivery_emit_messages(connection, flow, sink,
						   segment->data + segment->cursor, end, count);

	if (!at)
		return false;
	segment->cursor = at - segment->data;
	segment->messages -= count;
	if (segment->messages)
		return true;
	pass(flow, segment);
	return at == end;
}

void
delivery_run(struct connection *connection, struct receive_flow *flow, struct event_sink *sink)
{
	if (unlikely(connection->events_owed & OWED_FIRST))
		return;
	while (event_room(sink) && delivery_is_due(flow)) {
		if (flow->extra->incoming.state == LONG_COMPLETE)
			emit_complete(connection, flow, sink);
		else if (!emit_from(connection, flow, sink, TAILQ_FIRST(&flow->backlog)))
			delivery_reject(connection);
	}
}

/* The sender hears of new credit, and of the application having caught up. */
static void
report_progress(struct connection *connection, const struct receive_flow *flow, bool consumed)
{
	bool caught_up = consumed && TAILQ_EMPTY(&flow->extra->retained) && !delivery_is_due(flow);

	if ((caught_up || credit_is_low(&flow->credit, receive_flow_withheld_bytes(flow))) &&
	    connection->state == CONNECTION_CONNECTED)
		control_owe_ack(&connection->control, flow->priority);
}

static __rte_noinline void
take_back(struct connection *connection, struct receive_flow *flow)
{
	for (struct buffered_segment *buffered; (buffered = flow->lent);) {
		flow->lent = TAILQ_NEXT(buffered, link);
		buffered_segment_destroy(connection->transport, buffered);
	}
	if (flow->extra->long_delivered) {
		if (flow->extra->long_delivered_is_own)
			buffered_segment_destroy(connection->transport,
						 buffered_segment_of(flow->extra->long_delivered));
		flow->extra->long_delivered = NULL;
	}
	if (delivery_resumes_next_poll(flow))
		long_message_proceed(connection, flow);
}

static inline void
settle_flow(struct connection *connection, struct receive_flow *flow)
{
	bool consumed = flow->settled != (uint32_t)flow->delivered;

	if (unlikely(flow->lent || flow->extra->long_delivered ||
		     flow->extra->incoming.state != LONG_NONE))
		take_back(connection, flow);
	else if (!consumed)
		return;
	/* What the application was looking at when it gave up is not consumed. */
	if (unlikely(connection->state == CONNECTION_FAILED))
		return;
	flow->settled = flow->delivered;
	if (!(connection->control.due & DUE_ACK(flow->priority)))
		report_progress(connection, flow, consumed);
}

void
delivery_settle(struct connection *connection)
{
	connection->events_owed &= ~AWAITING_CONTEXT;
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		settle_flow(connection, &connection->receive[priority]);
}

__rte_noinline void
delivery_reject(struct connection *connection)
{
	transport_count(connection->transport, DROP_MALFORMED);
	connection_reset(connection, WIRE_REASON_PROTOCOL, NULL);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		delivery_stop(connection, &connection->receive[priority]);
}

void
delivery_stop(struct connection *connection, struct receive_flow *flow)
{
	for (struct buffered_segment *buffered; (buffered = window_evict(&flow->window));)
		if (buffered != LONG_MESSAGE_PLACED)
			buffered_segment_destroy(connection->transport, buffered);
	if (flow->extra->parts) {
		buffered_segment_destroy(connection->transport, flow->extra->parts);
		flow->extra->parts = NULL;
	}
	lend_all(flow, &flow->backlog);
	long_message_cancel(connection, flow);
}

int
delivery_retain(struct connection *connection, struct weft_event *event)
{
	struct receive_flow *flow = &connection->receive[event->priority];
	struct buffered_segment *buffered;

	if (!receive_extra_claim(connection->transport, flow))
		return -ENOMEM;
	if (event->data == flow->extra->long_delivered) {
		if (!flow->extra->long_delivered_is_own)
			return -EINVAL;
		buffered = buffered_segment_of(flow->extra->long_delivered);
		flow->extra->long_delivered = NULL;
	} else {
		/* The budget had room for this when the segment was taken. */
		buffered =
			buffered_segment_create(connection->transport, event->length,
						event->length + WIRE_CHARGE_BYTES, ACCOUNT_SHORT);
		if (!buffered)
			return -ENOMEM;
		event->data = memcpy(buffered->data, event->data, event->length);
	}
	buffered->number = event->number;
	buffered->priority = event->priority;
	flow->extra->retained_bytes += buffered->charge;

	struct buffered_segment *before = TAILQ_LAST(&flow->extra->retained, buffered_segment_list);

	while (before && before->number > buffered->number)
		before = TAILQ_PREV(before, buffered_segment_list, link);
	if (before)
		TAILQ_INSERT_AFTER(&flow->extra->retained, before, buffered, link);
	else
		TAILQ_INSERT_HEAD(&flow->extra->retained, buffered, link);
	return 0;
}

void
delivery_release(struct connection *connection, const void *data)
{
	struct buffered_segment *buffered = buffered_segment_of(data);
	struct receive_flow *flow = &connection->receive[buffered->priority];

	TAILQ_REMOVE(&flow->extra->retained, buffered, link);
	flow->extra->retained_bytes -= buffered->charge;
	buffered_segment_destroy(connection->transport, buffered);
	report_progress(connection, flow, true);
}

void
delivery_forget_retained(struct receive_flow *flow)
{
	flow->settled = delivery_consumed(flow);
	lend_all(flow, &flow->extra->retained);
}
