/* Telling the application. Events are made when there is room for them, so none is ever queued. */
#ifndef TRANSPORT_EVENTS_H
#define TRANSPORT_EVENTS_H

#include "transport/connection.h"

/* The bits of a connection's `events_owed`. */
#define OWED_OPENED 0x01
#define OWED_END 0x02
#define OWED_CONFIRMED 0x04
#define OWED_LAST 0x08
/* No event: after ACCEPTED the application has until the next poll to set the context. */
#define AWAITING_CONTEXT 0x10
#define OWED_FIRST (OWED_OPENED | AWAITING_CONTEXT)

/* The caller's array. A progress-only call has an empty one. */
struct event_sink {
	struct weft_event *next;
	struct weft_event *end;
	uint32_t capacity;
	bool may_defer; /* a packet that this poll cannot deliver may wait for the next */
};

static inline uint32_t
event_room(const struct event_sink *sink)
{
	return sink->end - sink->next;
}

static inline bool
event_has_room(const struct event_sink *sink, size_t count)
{
	return (uintptr_t)sink->end - (uintptr_t)sink->next >= count * sizeof(*sink->next);
}

/* The engine's endpoint starts with its connection. */
static inline struct weft_endpoint *
event_endpoint(struct connection *connection)
{
	return (struct weft_endpoint *)connection;
}

static inline struct weft_event
event_about(struct connection *connection, enum weft_event_type type, unsigned priority)
{
	return (struct weft_event){
		.endpoint = event_endpoint(connection),
		.context = connection->context,
		.type = type,
		.priority = priority,
	};
}

bool events_are_due(const struct connection *connection);

/* Emits the flow's WEFT_EVENT_SENT events, and no others. */
void events_emit_sent(struct connection *connection, unsigned priority, struct event_sink *sink);

/* A reply's ack completes one request. Saying so at once spares the endpoint a full review. */
static inline void
events_emit_lone_sent(struct connection *connection, unsigned priority, struct event_sink *sink)
{
	const struct send_queue *queue = &connection->send[priority].queue;

	if (queue->received - queue->reported == 1)
		events_emit_sent(connection, priority, sink);
}

/*
 * Emits what is due, as far as there is room. Returns false if that leaves nothing to do: all have
 * been emitted, and they lend the application nothing.
 */
bool events_emit(struct connection *connection, struct event_sink *sink);

#endif
