/* The public calls that send and receive. */
#include <errno.h>

#include "engine/endpoint.h"
#include "transport/rx/delivery.h"
#include "transport/rx/long_message.h"
#include "transport/tx/send.h"

static inline int
send_messages(struct weft_endpoint *endpoint, const struct weft_message *messages, unsigned count,
	      unsigned flows)
{
	/* The connect's timeout starts here. */
	if (unlikely(endpoint->connection.state == CONNECTION_IDLE))
		worker_read_clock(endpoint_worker(endpoint));
	endpoint_touch_flows(endpoint, flows);
	return send_accept(&endpoint->connection, messages, count);
}

/* A single message is the usual case, and its copy of the code has no loops. */
FLATTEN int
weft_send_burst(struct weft_endpoint *endpoint, const struct weft_message *messages, unsigned count)
{
	return count == 1
		       ? send_messages(endpoint, messages, 1, FLOWS_OF(messages->flags & WEFT_HIGH))
		       : send_messages(endpoint, messages, count, FLOWS_ALL);
}

FLATTEN int
weft_send(struct weft_endpoint *endpoint, const void *data, size_t length, unsigned flags)
{
	const struct iovec part = { (void *)data, length };
	const struct weft_message message = { &part, 1, flags, (void *)data };
	int accepted = send_messages(endpoint, &message, 1, FLOWS_OF(flags & WEFT_HIGH));

	return accepted < 0 ? accepted : 0;
}

static struct receive_flow *
flow_of(struct weft_endpoint *endpoint, enum weft_priority priority)
{
	return &endpoint->connection.receive[priority == WEFT_HIGH];
}

int
weft_receive_into(struct weft_endpoint *endpoint, enum weft_priority priority, void *buffer)
{
	return buffer ? long_message_answer(flow_of(endpoint, priority), buffer) : -EINVAL;
}

int
weft_receive_pieces(struct weft_endpoint *endpoint, enum weft_priority priority)
{
	return long_message_answer(flow_of(endpoint, priority), NULL);
}

int
weft_retain(struct weft_event *event)
{
	if (event->type != WEFT_EVENT_MESSAGE && event->type != WEFT_EVENT_PIECE)
		return -EINVAL;
	if (event->endpoint->connection.abandoned)
		return -ENOTCONN;
	return delivery_retain(&event->endpoint->connection, event);
}

void
weft_release(struct weft_endpoint *endpoint, const void *data)
{
	if (endpoint->connection.abandoned)
		return;
	delivery_release(&endpoint->connection, data);
	endpoint_touch(endpoint);
}

void
weft_pause(struct weft_endpoint *endpoint, enum weft_priority priority)
{
	delivery_set_paused(flow_of(endpoint, priority), true);
	endpoint_touch(endpoint);
}

void
weft_resume(struct weft_endpoint *endpoint, enum weft_priority priority)
{
	delivery_set_paused(flow_of(endpoint, priority), false);
	endpoint_touch(endpoint);
}
