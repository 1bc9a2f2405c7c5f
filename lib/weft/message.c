/* The public calls that send and receive. */
#include <errno.h>

#include "engine/endpoint.h"
#include "transport/rx/delivery.h"
#include "transport/rx/long_message.h"
#include "transport/tx/send.h"

static FLATTEN __rte_noinline int
send_any(struct weft_endpoint *endpoint, const struct weft_message *messages, unsigned count)
{
	/* The connect's timeout starts here. */
	if (unlikely(endpoint->connection.state == CONNECTION_IDLE))
		worker_read_clock(endpoint_worker(endpoint));
	endpoint_touch_flows(endpoint, FLOWS_ALL);
	return send_accept(&endpoint->connection, messages, count);
}

static __rte_noinline int
send_span(struct weft_endpoint *endpoint, const void *data, size_t length, unsigned flags,
	  void *context)
{
	const struct iovec part = { (void *)data, length };

	return send_any(endpoint, &(struct weft_message){ &part, 1, flags, context }, 1);
}

/* Returns 1 or an error. */
static inline int
send_one(struct weft_endpoint *endpoint, const void *data, size_t length, unsigned flags,
	 void *context)
{
	endpoint_touch_flows(endpoint, FLOWS_OF(flags & WEFT_HIGH));
	if (steady_send(&endpoint->connection, data, length, flags, context))
		return 1;
	return send_span(endpoint, data, length, flags, context);
}

FLATTEN int
weft_send_burst(struct weft_endpoint *endpoint, const struct weft_message *messages, unsigned count)
{
	if (count != 1 || messages->part_count != 1)
		return send_any(endpoint, messages, count);
	return send_one(endpoint, messages->parts->iov_base, messages->parts->iov_len,
			messages->flags, messages->context);
}

FLATTEN int
weft_send(struct weft_endpoint *endpoint, const void *data, size_t length, unsigned flags)
{
	/* The usual flags get a copy of the code in which they are constant. */
	int accepted = likely(flags == WEFT_COPY)
			       ? send_one(endpoint, data, length, WEFT_COPY, (void *)data)
			       : send_one(endpoint, data, length, flags, (void *)data);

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
