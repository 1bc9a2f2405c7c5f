/* Opening and closing a queue's channels. A caller makes the memory, and awaits no answer. */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "drivers/shm/queue.h"

/* The caller's only message. It brings the memfd. */
struct hello {
	uint16_t version;
	uint16_t port; /* the caller's */
};

static struct shm_queue *
queue_of(struct channel_set *set)
{
	return container_of(set, struct shm_queue, channels);
}

/* Takes over the channel and the socket, also if it fails. */
static int
add_peer(struct shm_queue *queue, struct channel *channel, int socket, uint16_t local_port,
	 uint16_t port)
{
	struct shm_peer *peer = malloc(sizeof(*peer));
	int status = -ENOMEM;

	if (peer) {
		*peer = (struct shm_peer){ .member.channel = *channel,
					   .address.port = port,
					   .local_port = local_port,
					   .is_other_user =
						   unix_peer(socket).uid != queue->names->user };
		status = channel_set_add(&queue->channels, &peer->member, socket);
	}
	if (status < 0) {
		free(peer);
		channel_destroy(channel);
		unix_hang_up(socket);
		return status;
	}
	link_address_set_ipv4(&peer->address, htonl(INADDR_LOOPBACK));
	STAILQ_INIT(&peer->backlog);

	struct shm_peer **last = shm_bucket(queue, local_port, port);

	while (*last)
		last = &(*last)->next_in_bucket;
	*last = peer;
	return 0;
}

static bool
admits(struct shm_queue *queue, int socket)
{
	if (shm_names_admit(queue->names, unix_peer(socket).uid))
		return true;
	link_count(queue->base.counters, LINK_STRANGERS_REFUSED, 1);
	return false;
}

/* Takes over the socket, also if it fails. */
static int
send_hello(struct shm_queue *queue, int socket, uint16_t local_port, uint16_t port)
{
	const struct hello hello = { CHANNEL_VERSION, local_port };
	struct channel channel;
	int memfd = admits(queue, socket) ? channel_create(&channel) : -EACCES;

	if (memfd < 0) {
		close(socket);
		return memfd;
	}

	int status = unix_send(socket, &hello, sizeof(hello), memfd);

	close(memfd);
	if (status == 0)
		return add_peer(queue, &channel, socket, local_port, port);
	channel_destroy(&channel);
	close(socket);
	return status;
}

struct shm_peer *
shm_peer_call(struct shm_queue *queue, const struct link_datagram *datagram)
{
	uint16_t local_port = datagram->local_port, port = datagram->peer.port;
	int socket = shm_names_connect(queue->names, port);
	int status = socket < 0 ? socket : send_hello(queue, socket, local_port, port);
	bool is_closed = status == -ECONNREFUSED || status == -ENOENT;

	if (status == 0)
		return shm_peer_find(queue, local_port, port);
	reports_add(&queue->reports, datagram,
		    is_closed ? LINK_MARK_PORT_CLOSED : LINK_MARK_REFUSED, -status);
	return NULL;
}

static void
close_peer(struct shm_queue *queue, struct shm_peer *peer)
{
	struct shm_peer **place = shm_bucket(queue, peer->local_port, peer->address.port);

	while (*place != peer)
		place = &(*place)->next_in_bucket;
	*place = peer->next_in_bucket;
	shm_drop_backlog(queue, peer);
	channel_set_remove(&queue->channels, &peer->member);
}

bool
shm_peer_remove(struct shm_queue *queue, struct shm_peer *peer)
{
	uint16_t local_port = peer->local_port, port = peer->address.port;
	bool is_broken = peer->member.channel.is_broken;

	close_peer(queue, peer);
	/* A broken channel may have lost datagrams, which only a hangup tells the connections. */
	for (peer = shm_peer_find(queue, local_port, port); peer && is_broken;
	     peer = shm_peer_from(peer->next_in_bucket, local_port, port))
		channel_set_break(&queue->channels, &peer->member);
	return !shm_peer_find(queue, local_port, port);
}

static int
watch_socket(struct shm_queue *queue, struct shm_sockets *list, struct shm_socket model)
{
	struct shm_socket *socket = malloc(sizeof(*socket));

	if (!socket)
		return -ENOMEM;
	*socket = model;

	int status = channel_set_watch(&queue->channels, &socket->watch);

	if (status < 0)
		free(socket);
	else
		LIST_INSERT_HEAD(list, socket, entry);
	return status;
}

/* Returns the descriptor, which is still open. */
static int
unwatch_socket(struct shm_queue *queue, struct shm_socket *socket)
{
	int descriptor = socket->watch.descriptor;

	channel_set_unwatch(&queue->channels, &socket->watch);
	LIST_REMOVE(socket, entry);
	free(socket);
	return descriptor;
}

static void
read_hello(struct channel_set *set, struct channel_watch *watch)
{
	struct shm_queue *queue = queue_of(set);
	uint16_t local_port = ((struct shm_socket *)watch)->port;
	struct channel channel;
	struct hello hello;
	int memfd;
	int length = unix_receive(watch->descriptor, &hello, sizeof(hello), &memfd);

	if (length == -EAGAIN)
		return;

	int socket = unwatch_socket(queue, (struct shm_socket *)watch);

	if (length == sizeof(hello) && hello.version == CHANNEL_VERSION &&
	    channel_attach(&channel, memfd) == 0) {
		add_peer(queue, &channel, socket, local_port, hello.port);
	} else {
		/* The kernel drops a descriptor for which there is no room. */
		link_count(queue->base.counters,
			   length == sizeof(hello) && memfd < 0 ? LINK_BUFFER_SHORTAGES
								: LINK_DROP_MALFORMED,
			   1);
		unix_hang_up(socket);
	}
	if (memfd >= 0)
		close(memfd);
}

/* A caller that is left waiting would keep the worker from sleeping. */
static void
refuse_for_lack_of_descriptors(struct shm_queue *queue, int listener)
{
	if (queue->spare_descriptor >= 0)
		close(queue->spare_descriptor);

	int socket = unix_accept(listener);

	if (socket >= 0)
		close(socket);
	queue->spare_descriptor = eventfd(0, EFD_CLOEXEC);
	link_count(queue->base.counters, LINK_BUFFER_SHORTAGES, 1);
}

static void
accept_caller(struct channel_set *set, struct channel_watch *watch)
{
	struct shm_queue *queue = queue_of(set);
	int socket = unix_accept(watch->descriptor);
	const struct shm_socket caller = { { socket, read_hello },
					   ((struct shm_socket *)watch)->port };

	if (socket == -EMFILE || socket == -ENFILE)
		refuse_for_lack_of_descriptors(queue, watch->descriptor);
	if (socket < 0)
		return;
	if (admits(queue, socket) && watch_socket(queue, &queue->callers, caller) == 0)
		read_hello(set, &LIST_FIRST(&queue->callers)->watch);
	else
		unix_hang_up(socket);
}

int
shm_peers_accept(struct shm_queue *queue, uint16_t port, int listener)
{
	return watch_socket(queue, &queue->listeners,
			    (struct shm_socket){ { listener, accept_caller }, port });
}

void
shm_peers_close(struct shm_queue *queue, uint16_t port)
{
	for (struct shm_socket *socket = LIST_FIRST(&queue->listeners), *next; socket;
	     socket = next) {
		next = LIST_NEXT(socket, entry);
		if (socket->port == port)
			unwatch_socket(queue, socket);
	}
	for (struct shm_socket *socket = LIST_FIRST(&queue->callers), *next; socket;
	     socket = next) {
		next = LIST_NEXT(socket, entry);
		if (socket->port == port)
			unix_hang_up(unwatch_socket(queue, socket));
	}
	for (struct channel_member *member = TAILQ_FIRST(&queue->channels.members), *next; member;
	     member = next) {
		next = TAILQ_NEXT(member, in_set);
		if (((struct shm_peer *)member)->local_port == port)
			close_peer(queue, (struct shm_peer *)member);
	}
}
