/* The ports that a queue's worker wants, and how far the server has been told of them. */
#include <errno.h>
#include <poll.h>

#include "drivers/shared/queue.h"
#include "support/error.h"

#define AWAIT_EVERY_MS 1
#define REBIND_EVERY_NS SECOND_NS

/* The server may hear of a new owner before it hears that the last one has gone. */
#define IN_USE_TRIES 3
#define IN_USE_PAUSE_MS 10

#define FREE_PORT_TRIES 256

static struct shared_port *
find_port(struct shared_queue *queue, uint16_t number)
{
	for (struct shared_port *port = queue->ports; port < queue->ports + queue->port_count;
	     port++)
		if (port->number == number)
			return port;
	return NULL;
}

static void
forget_port(struct shared_queue *queue, struct shared_port *port)
{
	*port = queue->ports[--queue->port_count];
}

/* A request must not overtake the datagrams that wait in the slots. */
static bool
write_request(struct shared_queue *queue, enum shared_label label, uint16_t number)
{
	const struct shared_request request = { queue->link->id, number, queue->base.id };
	struct channel *channel = &queue->server->channel;
	uint8_t *at = queue->unsent_end ? NULL : channel_reserve(channel, sizeof(request));

	if (!at)
		return false;
	memcpy(at, &request, sizeof(request));
	channel_commit(channel, sizeof(request), label);
	channel_set_flush(&queue->channels, queue->server);
	return true;
}

uint64_t
shared_send_requests(struct shared_queue *queue, uint64_t now_ns)
{
	uint64_t next_ns = NEVER;

	/* Backwards, because forgetting a port moves the last one. */
	for (unsigned i = queue->port_count; i-- > 0;) {
		struct shared_port *port = &queue->ports[i];

		if (port->state == PORT_REFUSED && now_ns >= queue->rebind_ns)
			port->state = PORT_TO_BIND;
		if (port->state == PORT_TO_BIND && write_request(queue, SHARED_BIND, port->number))
			port->state = PORT_ASKED;
		if (port->state == PORT_TO_UNBIND &&
		    write_request(queue, SHARED_UNBIND, port->number))
			forget_port(queue, port);
		else if (port->state != PORT_BOUND)
			next_ns = RTE_MIN(next_ns, port->state == PORT_REFUSED
							   ? queue->rebind_ns
							   : now_ns + AWAIT_EVERY_MS * MS_NS);
	}
	return next_ns;
}

/* A port that has been asked for stays until the answer comes. */
static void
let_go(struct shared_queue *queue, struct shared_port *port)
{
	port->is_wanted = false;
	if (port->state == PORT_BOUND)
		port->state = PORT_TO_UNBIND;
	else if (port->state != PORT_ASKED)
		forget_port(queue, port);
	queue->upkeep_ns = 0;
}

void
shared_on_answer(struct channel_set *set, struct channel_member *member __rte_unused,
		 const void *bytes, size_t length)
{
	struct shared_queue *queue = container_of(set, struct shared_queue, channels);
	const struct shared_answer *answer = bytes;
	struct shared_port *port =
		length == sizeof(*answer) ? find_port(queue, answer->port) : NULL;

	if (!port || port->state != PORT_ASKED)
		return;
	port->state = answer->error ? PORT_REFUSED : PORT_BOUND;
	port->error = answer->error;
	if (answer->error)
		queue->rebind_ns = driver_now_ns() + REBIND_EVERY_NS;
	if (!port->is_wanted)
		let_go(queue, port);
}

void
shared_reset_ports(struct shared_queue *queue)
{
	for (unsigned i = queue->port_count; i-- > 0;) {
		struct shared_port *port = &queue->ports[i];

		port->state = PORT_TO_BIND;
		if (!port->is_wanted)
			forget_port(queue, port);
	}
}

static int
want_port(struct shared_queue *queue, uint16_t number)
{
	struct shared_port *port = find_port(queue, number);

	if (port && port->is_wanted)
		return -EADDRINUSE;
	if (!port && queue->port_count == SHARED_PORTS_MAX)
		return error_set(-EMFILE, "a worker may have %u ports on a shared link",
				 SHARED_PORTS_MAX);
	if (!port)
		*(port = &queue->ports[queue->port_count++]) =
			(struct shared_port){ number, PORT_TO_BIND };
	else if (port->state == PORT_TO_UNBIND)
		port->state = PORT_BOUND;
	port->is_wanted = true;
	queue->upkeep_ns = 0;
	return 0;
}

/* Returns the port, with or without the server's answer. */
static struct shared_port *
await_answer(struct shared_queue *queue, uint16_t number)
{
	struct pollfd news = { .fd = queue->channels.epoll, .events = POLLIN };
	uint64_t deadline_ns = driver_now_ns() + SHARED_WAIT_NS;

	for (uint64_t now_ns;; poll(&news, 1, AWAIT_EVERY_MS)) {
		shared_upkeep(queue, now_ns = driver_now_ns());

		struct shared_port *port = find_port(queue, number);

		if (port->state == PORT_BOUND || port->state == PORT_REFUSED ||
		    now_ns >= deadline_ns)
			return port;
	}
}

static int
bind_exactly(struct shared_queue *queue, uint16_t number, bool may_wait)
{
	int status = want_port(queue, number);

	if (status < 0)
		return status;
	if (!may_wait) {
		/* The request must precede the port's first datagram. */
		if (queue->server)
			queue->upkeep_ns = shared_send_requests(queue, driver_now_ns());
		return number;
	}

	struct shared_port *port = await_answer(queue, number);

	if (port->state == PORT_REFUSED)
		status = -port->error;
	else if (port->state != PORT_BOUND)
		status = shared_explain(queue->link->server_address.name.sun_path,
					queue->server ? -ETIMEDOUT : queue->error);
	if (status == 0)
		return number;
	if (status == -EACCES && port->state == PORT_REFUSED)
		error_set(status,
			  "on a shared link, ports below 1024 are for root and the server's user");
	let_go(queue, port);
	return status;
}

int
shared_bind(struct link_queue *base, uint16_t number, bool may_wait)
{
	struct shared_queue *queue = (struct shared_queue *)base;
	int status = -EADDRINUSE;

	for (unsigned i = 0; !number && i < FREE_PORT_TRIES && status == -EADDRINUSE; i++)
		status = bind_exactly(queue, link_next_dynamic_port(&queue->port_cursor), may_wait);
	for (unsigned i = 0; number && i < IN_USE_TRIES && status == -EADDRINUSE; i++) {
		if (i && may_wait)
			poll(NULL, 0, IN_USE_PAUSE_MS);
		status = bind_exactly(queue, number, may_wait);
	}
	return status;
}

void
shared_unbind(struct link_queue *base, uint16_t number)
{
	struct shared_queue *queue = (struct shared_queue *)base;

	let_go(queue, find_port(queue, number));
	/* At once, since the worker may not poll again for long. */
	if (queue->server)
		queue->upkeep_ns = shared_send_requests(queue, driver_now_ns());
}
