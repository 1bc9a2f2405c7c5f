#include "engine/attachment.h"

#include <errno.h>

#include "engine/steering.h"
#include "engine/worker.h"
#include "support/error.h"

struct attachment *
attachment_find(const struct weft_worker *worker, const struct weft_link *link)
{
	struct attachment *attachment = worker->attachments;

	while (attachment && attachment->link != link)
		attachment = attachment->next;
	return attachment;
}

int
attachment_get(struct weft_worker *worker, struct weft_link *link, struct attachment **attachment)
{
	*attachment = attachment_find(worker, link);
	if (*attachment)
		return 0;

	struct attachment *fresh = pool_allocate(&worker->transport.pool, sizeof(*fresh));

	if (!fresh)
		return error_set(-ENOMEM, "out of memory");
	*fresh = (struct attachment){ .next = worker->attachments,
				      .link = link,
				      .has_key = link->keyring };
	for (unsigned tx_queue = 0; tx_queue < TX_QUEUES; tx_queue++)
		TAILQ_INIT(&fresh->tx_queues[tx_queue]);

	int error = link->ops->claim(link, steering_rule, &fresh->queue);

	if (error) {
		pool_release(&worker->transport.pool, fresh, sizeof(*fresh));
		return error;
	}
	worker->attachments = fresh;
	*attachment = fresh;
	return 0;
}

void
attachment_destroy(struct weft_worker *worker, struct attachment *attachment)
{
	for (struct bound_port *port; (port = LIST_FIRST(&attachment->ports));) {
		port->users = 1;
		port_put(worker, attachment, port);
	}
	attachment->link->ops->release(attachment->link, attachment->queue);
	pool_release(&worker->transport.pool, attachment, sizeof(*attachment));
}

struct bound_port *
port_find(const struct attachment *attachment, uint16_t number)
{
	struct bound_port *port;

	LIST_FOREACH(port, &attachment->ports, link)
		if (port->number == number)
			break;
	return port;
}

int
port_get(struct weft_worker *worker, struct attachment *attachment, uint16_t number, bool may_wait,
	 struct bound_port **port)
{
	*port = port_find(attachment, number);
	if (*port) {
		(*port)->users++;
		return 0;
	}

	struct bound_port *fresh = pool_allocate(&worker->transport.pool, sizeof(*fresh));

	if (!fresh)
		return error_set(-ENOMEM, "out of memory");

	error_clear();

	int bound = attachment->queue->ops->bind(attachment->queue, number, may_wait);

	if (bound < 0) {
		pool_release(&worker->transport.pool, fresh, sizeof(*fresh));
		return error_set(bound, "cannot bind port %u: %s", number,
				 *error_last() ? error_last() : strerror(-bound));
	}
	*fresh = (struct bound_port){ .users = 1, .number = bound };
	LIST_INSERT_HEAD(&attachment->ports, fresh, link);
	*port = fresh;
	return 0;
}

void
port_listen(struct attachment *attachment, struct bound_port *port, bool listening)
{
	if (port->listening != listening && attachment->queue->ops->listen)
		attachment->queue->ops->listen(attachment->queue, port->number, listening);
	port->listening = listening;
}

bool
port_allows(const struct bound_port *port, const struct link_address *peer)
{
	for (unsigned i = 0; i < port->allowed_count; i++)
		if (link_prefix_holds(&port->allowed[i], peer))
			return true;
	return !port->allowed;
}

void
port_forget_allowed(struct weft_worker *worker, struct bound_port *port)
{
	if (port->allowed)
		pool_release(&worker->transport.pool, port->allowed,
			     port->allowed_count * sizeof(*port->allowed));
	port->allowed = NULL;
	port->allowed_count = 0;
}

void
port_put(struct weft_worker *worker, struct attachment *attachment, struct bound_port *port)
{
	if (--port->users == 1 && port->spare)
		spare_ports_watch(worker);
	if (port->users)
		return;
	attachment->queue->ops->unbind(attachment->queue, port->number);
	port_forget_allowed(worker, port);
	LIST_REMOVE(port, link);
	pool_release(&worker->transport.pool, port, sizeof(*port));
}
