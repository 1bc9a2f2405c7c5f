/* Calling the server: once to learn about its link, and for each queue whenever it has none. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "drivers/shared/queue.h"
#include "support/error.h"

#define CALL_EVERY_NS (10 * MS_NS)

int
shared_explain(const char *path, int error)
{
	switch (error) {
	case -ENOENT:
	case -ECONNREFUSED:
	case -ECONNRESET:
		return error_set(-ECONNREFUSED, "no server is running at %s", path);
	case -EACCES:
		return error_set(error, "this user may not attach to %s; see its owner and mode",
				 path);
	case -EPERM:
		return error_set(error, "another user's server has taken over %s", path);
	case -EPROTO:
	case -EPROTOTYPE:
		return error_set(-EPROTO, "%s is not served by this version of Weft", path);
	case -ETIMEDOUT:
	case -EAGAIN:
		return error_set(-ETIMEDOUT, "the server at %s does not answer", path);
	case -EUSERS:
		return error_set(
			error,
			"the server at %s has too few descriptors left for this user; raise "
			"its limit on open files",
			path);
	default:
		return error_set(error, "cannot attach to %s: %s", path, strerror(-error));
	}
}

/* Returns 0, -EAGAIN or what went wrong. `channel` is NULL to do without it. */
static int
read_welcome(int socket, struct shared_welcome *welcome, struct channel *channel)
{
	int memfd;
	int status = unix_receive(socket, welcome, sizeof(*welcome), &memfd);

	if (status == sizeof(*welcome) && welcome->version == CHANNEL_VERSION)
		status = -welcome->error;
	else if (status >= 0)
		status = status ? -EPROTO : -ECONNRESET;
	if (status == 0 && (welcome->datagram_bytes < LINK_DATAGRAM_MIN ||
			    welcome->datagram_bytes > LINK_DATAGRAM_MAX))
		status = -EPROTO;
	if (status == 0 && channel)
		status = memfd < 0 ? -EMFILE : channel_attach(channel, memfd);
	if (memfd >= 0)
		close(memfd);
	return status;
}

int
shared_probe(const char *path, struct shared_welcome *welcome, uid_t *user)
{
	struct unix_address address;

	unix_address_set(&address, path, false);

	struct pollfd call = { .fd = unix_connect(&address), .events = POLLIN };
	uint64_t deadline_ns = driver_now_ns() + SHARED_WAIT_NS;
	int status;

	if (call.fd < 0)
		return shared_explain(path, call.fd);
	while ((status = read_welcome(call.fd, welcome, NULL)) == -EAGAIN &&
	       driver_now_ns() < deadline_ns)
		poll(&call, 1, CALL_EVERY_NS / MS_NS);
	*user = unix_peer(call.fd).uid;
	unix_hang_up(call.fd);
	return status < 0 ? shared_explain(path, status) : 0;
}

/* Takes over the channel and the socket, also if it fails. */
static int
attach(struct shared_queue *queue, struct channel *channel, int socket, const struct subnet *subnet)
{
	struct channel_member *server = malloc(sizeof(*server));
	int status = -ENOMEM;

	if (server) {
		*server = (struct channel_member){ .channel = *channel };
		status = channel_set_add(&queue->channels, server, socket);
	}
	if (status < 0) {
		free(server);
		channel_destroy(channel);
		unix_hang_up(socket);
		return status;
	}
	queue->server = server;
	queue->upkeep_ns = shared_send_requests(queue, driver_now_ns());
	pthread_mutex_lock(&queue->link->lock);
	queue->link->subnet = *subnet;
	pthread_mutex_unlock(&queue->link->lock);
	return 0;
}

static void
on_welcome(struct channel_set *set, struct channel_watch *call)
{
	struct shared_queue *queue = container_of(call, struct shared_queue, call);
	struct shared_welcome welcome;
	struct channel channel;
	int socket = call->descriptor;

	queue->error = unix_peer(socket).uid == queue->link->server_user
			       ? read_welcome(socket, &welcome, &channel)
			       : -EPERM;
	if (queue->error == -EAGAIN)
		return;
	channel_set_unwatch(set, call);
	call->descriptor = -1;
	if (queue->error == 0)
		queue->error = attach(queue, &channel, socket, &welcome.subnet);
	else
		unix_hang_up(socket);
}

static void
call_server(struct shared_queue *queue)
{
	struct channel_watch *call = &queue->call;

	*call = (struct channel_watch){ unix_connect(&queue->link->server_address), on_welcome };
	queue->error =
		call->descriptor < 0 ? call->descriptor : channel_set_watch(&queue->channels, call);
	if (queue->error == 0) {
		queue->error = -EAGAIN;
		return;
	}
	if (call->descriptor >= 0)
		close(call->descriptor);
	call->descriptor = -1;
}

void
shared_upkeep(struct shared_queue *queue, uint64_t now_ns)
{
	/* The watcher does not tell of answers, which look like wakeups to it. */
	channel_set_service(&queue->channels);
	if (queue->server && queue->server->has_hung_up)
		shared_detach(queue);
	shared_retry_unsent(queue);
	if (queue->server) {
		queue->upkeep_ns = shared_send_requests(queue, now_ns);
	} else {
		if (queue->call.descriptor < 0)
			call_server(queue);
		queue->upkeep_ns = now_ns + CALL_EVERY_NS;
	}
}

void
shared_detach(struct shared_queue *queue)
{
	if (queue->call.descriptor >= 0) {
		channel_set_unwatch(&queue->channels, &queue->call);
		unix_hang_up(queue->call.descriptor);
		queue->call.descriptor = -1;
	}
	if (queue->server) {
		channel_set_remove(&queue->channels, queue->server);
		link_count(queue->base.counters, LINK_DISCONNECTS, 1);
	}
	queue->server = NULL;
	queue->error = -ECONNRESET;
	queue->upkeep_ns = 0;
	shared_reset_ports(queue);
	shared_retry_unsent(queue);
}
