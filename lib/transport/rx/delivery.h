/* Handing a flow's in-order segments to the application, and taking back what it was lent. */
#ifndef TRANSPORT_RX_DELIVERY_H
#define TRANSPORT_RX_DELIVERY_H

#include "transport/events.h"

/* Whether delivery_run() has an event to emit. */
static inline bool
delivery_is_due(const struct receive_flow *flow)
{
	uint8_t state = flow->extra->incoming.state;

	if (TAILQ_EMPTY(&flow->backlog))
		return state == LONG_COMPLETE && !flow->paused;
	return state != LONG_ANNOUNCED && state != LONG_WAITING && !flow->paused;
}

/* A flow that retains all that it may is given no room for more. */
static inline bool
delivery_resumes_next_poll(const struct receive_flow *flow)
{
	return flow->extra->incoming.state == LONG_ANNOUNCED && !flow->paused &&
	       !receive_flow_is_all_retained(flow);
}

static inline void
delivery_set_paused(struct receive_flow *flow, bool paused)
{
	flow->paused = paused;
}

static inline bool
delivery_is_empty(const struct receive_flow *flow)
{
	return TAILQ_EMPTY(&flow->backlog) && flow->extra->incoming.state == LONG_NONE;
}

/* The low half of the count of messages that the application is done with. */
static inline uint32_t
delivery_consumed(const struct receive_flow *flow)
{
	const struct buffered_segment *oldest = TAILQ_FIRST(&flow->extra->retained);

	return oldest && wrapped_before(oldest->number, flow->settled) ? oldest->number
								       : flow->settled;
}

/*
 * Emits `count` messages, for which the sink has room, from a WHOLE body that ends at `end`.
 * Returns where the next one starts, or NULL, emitting nothing, if they break the format.
 */
const uint8_t *delivery_emit_messages(struct connection *connection, struct receive_flow *flow,
				      struct event_sink *sink, const uint8_t *at,
				      const uint8_t *end, uint32_t count);

/* Emits the next bytes of a long message that is taken in pieces. */
void delivery_emit_piece(struct connection *connection, struct receive_flow *flow,
			 struct event_sink *sink, const uint8_t *data, uint32_t bytes);

/* Works through the backlog as far as the sink and the flow's state allow. */
void delivery_run(struct connection *connection, struct receive_flow *flow,
		  struct event_sink *sink);

/* A new poll begins: what the last one delivered has been consumed. */
void delivery_settle(struct connection *connection);

/* The peer sent what it must not. Nothing more is delivered. */
void delivery_reject(struct connection *connection);

/* Drops what is not yet delivered, and lets go of the application's buffer. */
void delivery_stop(struct connection *connection, struct receive_flow *flow);

int delivery_retain(struct connection *connection, struct weft_event *event);
void delivery_release(struct connection *connection, const void *data);

/* Retained messages go at the next settling, still counted as unconsumed. */
void delivery_forget_retained(struct receive_flow *flow);

#endif
