/* The wrapper: a served link, its queues, and the ports of the server's own workers. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "drivers/serve/server.h"
#include "drivers/wrapper.h"
#include "support/error.h"

static int
bind_exactly(struct served_queue *self, uint16_t port, bool is_chosen)
{
	struct server *server = self->server;

	pthread_mutex_lock(&server->lock);

	int status = -EADDRINUSE;

	if ((is_chosen || !server->owners.users[port]) &&
	    owners_take(&server->owners, port, &(struct owner){ 0 }, is_chosen) &&
	    (status = self->inner->ops->bind(self->inner, port, false)) < 0)
		owners_give_back(&server->owners, port, false);
	pthread_mutex_unlock(&server->lock);
	return status;
}

static int
bind_port(struct link_queue *queue, uint16_t port, bool may_wait __rte_unused)
{
	struct served_queue *self = (struct served_queue *)queue;
	int status = port ? bind_exactly(self, port, true) : -EADDRINUSE;

	for (unsigned i = 0; !port && i < LINK_DYNAMIC_PORTS && status == -EADDRINUSE; i++)
		status = bind_exactly(self, link_next_dynamic_port(&self->port_cursor), false);
	return status;
}

static void
unbind_port(struct link_queue *queue, uint16_t port)
{
	struct served_queue *self = (struct served_queue *)queue;

	pthread_mutex_lock(&self->server->lock);
	self->inner->ops->unbind(self->inner, port);
	owners_give_back(&self->server->owners, port, false);
	pthread_mutex_unlock(&self->server->lock);
}

static void
listen_on_port(struct link_queue *queue, uint16_t port, bool listening)
{
	wrapper_listen(((struct served_queue *)queue)->inner, port, listening);
}

static const struct link_queue_ops queue_ops = {
	.receive = relay_receive,
	.transmit = relay_transmit,
	.bind = bind_port,
	.unbind = unbind_port,
	.listen = listen_on_port,
	.prepare_sleep = relay_prepare_sleep,
};

static void
free_queue(struct served_queue *self)
{
	channel_set_destroy(&self->channels);
	if (self->arrival_event.descriptor >= 0)
		close(self->arrival_event.descriptor);
	if (self->queue.descriptor >= 0)
		close(self->queue.descriptor);
	free(self);
}

static int
open_descriptors(struct served_queue *self)
{
	self->queue.descriptor = epoll_create1(EPOLL_CLOEXEC);
	self->arrival_event =
		(struct channel_watch){ eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
					clients_adopt };
	if (self->queue.descriptor < 0 || self->arrival_event.descriptor < 0 ||
	    !wrapper_watch(self->queue.descriptor, self->inner->descriptor) ||
	    !wrapper_watch(self->queue.descriptor, self->channels.epoll))
		return -errno;
	return channel_set_watch(&self->channels, &self->arrival_event);
}

static int
make_queue(struct server *server, struct link_queue *inner, link_steer *steer)
{
	/* From calloc(), since most of it is never touched. */
	struct served_queue *self = calloc(1, sizeof(*self));
	int status = self ? channel_set_init(&self->channels) : error_set(-ENOMEM, "out of memory");

	if (!self || status < 0) {
		free(self);
		return status;
	}
	self->queue = *inner;
	self->queue.ops = &queue_ops;
	self->inner = inner;
	self->server = server;
	self->steer = steer;
	self->port_cursor = server->port_seed;
	STAILQ_INIT(&self->arrivals);
	status = open_descriptors(self);
	if (status < 0) {
		free_queue(self);
		return error_set(status, "cannot make a queue's descriptor: %s", strerror(-status));
	}
	pthread_mutex_lock(&server->lock);
	server->queues[inner->id] = self;
	pthread_mutex_unlock(&server->lock);
	return 0;
}

static int
claim(struct weft_link *base, link_steer *steer, struct link_queue **queue)
{
	struct server *server = (struct server *)base;
	struct weft_link *inner = &server->inner->link;
	struct link_queue *inner_queue;
	int status = inner->ops->claim(inner, steer, &inner_queue);

	if (status < 0)
		return status;
	status = make_queue(server, inner_queue, steer);
	if (status < 0)
		inner->ops->release(inner, inner_queue);
	else
		*queue = &server->queues[inner_queue->id]->queue;
	return status;
}

void
serve_start(struct server *server, unsigned queue_id)
{
	pthread_mutex_lock(&server->lock);
	server->queues[queue_id]->takes_clients = true;
	pthread_mutex_unlock(&server->lock);
}

/* The worker has unbound its own ports. */
static void
release(struct weft_link *base, struct link_queue *queue)
{
	struct server *server = (struct server *)base;
	struct served_queue *self = (struct served_queue *)queue;
	struct link_queue *inner_queue = self->inner;

	pthread_mutex_lock(&server->lock);
	server->queues[queue->id] = NULL;
	pthread_mutex_unlock(&server->lock);
	clients_dismiss(self);
	free_queue(self);
	server->inner->link.ops->release(&server->inner->link, inner_queue);
}

static int
resolve(struct weft_link *base, const char *text,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	return subnet_resolve(&((struct server *)base)->subnet, text, addresses);
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static int
close_link(struct driver_link *base)
{
	struct server *server = (struct server *)base;
	int status = server->inner->close(server->inner);

	if (status < 0)
		return status;
	acceptor_stop(server);
	unix_unlisten(server->listener, &server->address);
	owners_close(&server->owners);
	free(server);
	return 0;
}

static int
open_socket(struct server *server, const char *path, const struct unix_access *access)
{
	unix_address_set(&server->address, path, false);
	server->listener = unix_listen(&server->address, access);
	if (server->listener < 0)
		return error_set(server->listener, "cannot serve at %s: %s", path,
				 server->listener == -EPERM ? "this user is not in its group"
							    : strerror(-server->listener));

	int status = acceptor_start(server);

	if (status < 0)
		unix_unlisten(server->listener, &server->address);
	return status;
}

int
serve_wrap(struct driver_link **link, const struct driver_config *config)
{
	struct unix_access access;
	struct stat file;
	int status = serve_read_access(&config->options, &access);

	if (status < 0)
		return status;
	/* Before the list of ports is made beside it. */
	if (lstat(config->options.serve, &file) == 0 && !S_ISSOCK(file.st_mode))
		return error_set(-EADDRINUSE, "cannot serve at %s: another file has that name",
				 config->options.serve);

	struct server *server = malloc(sizeof(*server));

	if (!server)
		return error_set(-ENOMEM, "out of memory");
	*server = (struct server){
		.base = **link,
		.inner = *link,
		.subnet = config->subnet,
		.port_seed = config->port_seed,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.queue_count = config->options.workers,
	};
	server->base.link.ops = &link_ops;
	server->base.close = close_link;
	server->base.server = server;
	status = owners_open(&server->owners, config->options.serve);
	if (status == 0 && (status = open_socket(server, config->options.serve, &access)) < 0)
		owners_close(&server->owners);
	if (status < 0)
		free(server);
	else
		*link = &server->base;
	return status;
}
