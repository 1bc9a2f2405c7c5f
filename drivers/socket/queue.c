/* One worker's sockets: one for each port that it has bound. */
#include "drivers/socket/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Polls without a sleep, after which the lone socket leaves the epoll. */
#define LONE_WATCH_POLLS 4096

static int
watch(struct socket_queue *queue, struct udp_socket *udp)
{
	struct epoll_event readable = { .events = EPOLLIN, .data.ptr = udp };

	if (epoll_ctl(queue->queue.descriptor, EPOLL_CTL_ADD, udp->descriptor, &readable) < 0)
		return -errno;
	return 0;
}

static void
unwatch(struct socket_queue *queue, const struct udp_socket *udp)
{
	epoll_ctl(queue->queue.descriptor, EPOLL_CTL_DEL, udp->descriptor, NULL);
}

static int
watch_lone(struct socket_queue *queue)
{
	int status = queue->lone && !queue->lone_watch_polls ? watch(queue, queue->lone) : 0;

	if (queue->lone && status == 0)
		queue->lone_watch_polls = LONE_WATCH_POLLS;
	return status;
}

static unsigned
receive(struct link_queue *base, enum link_bank bank, struct link_datagram *datagrams,
	uint64_t now_ns)
{
	struct socket_queue *queue = (struct socket_queue *)base;

	(void)now_ns;
	if (unlikely(base->slot_count == 0))
		socket_output_flush(queue);
	if (unlikely(queue->lone_watch_polls) && --queue->lone_watch_polls == 0)
		unwatch(queue, queue->lone);
	return socket_input_read(queue, bank, datagrams);
}

static void
transmit(struct link_queue *base, unsigned count, uint64_t now_ns)
{
	struct socket_queue *queue = (struct socket_queue *)base;

	(void)now_ns;
	if (count > 0) {
		queue->output.next = 0;
		queue->output.end = count;
	}
	socket_output_flush(queue);
}

static uint64_t
prepare_sleep(struct link_queue *base, uint64_t now_ns)
{
	struct socket_queue *queue = (struct socket_queue *)base;
	const struct input *input = &queue->input;

	(void)now_ns;
	if (input->next_message < input->message_count || input->report_count > 0)
		return 0;
	base->must_poll = watch_lone(queue) < 0;
	return NEVER;
}

/* Finds the link's sockets on a port, and returns how many there are. */
static unsigned
find_group(const struct socket_link *link, uint16_t port, struct udp_socket **group)
{
	unsigned count = 0;

	for (unsigned id = 0; id < link->queue_count; id++)
		if (link->queues[id].claimed && link->queues[id].claimed->sockets[port])
			group[count++] = link->queues[id].claimed->sockets[port];
	return count;
}

static int
start_polling(struct socket_queue *queue, struct udp_socket *udp)
{
	if (LIST_EMPTY(&queue->bound)) {
		queue->lone = udp;
		return 0;
	}

	int status = watch_lone(queue);

	if (status == 0)
		status = watch(queue, udp);
	if (status == 0) {
		queue->lone = NULL;
		queue->lone_watch_polls = 0;
	}
	return status;
}

static int
add_socket(struct socket_queue *queue, struct bound_socket *bound, uint16_t port)
{
	struct udp_socket *group[LINK_QUEUES_MAX];
	struct udp_socket *udp = &bound->udp;
	unsigned count = find_group(queue->link, port, group);

	*udp = (struct udp_socket){ .port = port, .queue_id = queue->queue.id, .place = count };

	int status = udp_open(udp, &queue->link->settings, count ? group[0] : NULL);

	if (status < 0)
		return status;
	status = start_polling(queue, udp);
	if (status < 0) {
		close(udp->descriptor);
		return status;
	}
	LIST_INSERT_HEAD(&queue->bound, bound, entry);
	queue->sockets[udp->port] = group[count++] = udp;
	if (count > 1)
		udp_direct_group(group, count, &queue->link->settings.hint);
	return udp->port;
}

static void
remove_socket(struct socket_queue *queue, struct bound_socket *bound)
{
	struct udp_socket *group[LINK_QUEUES_MAX];
	struct udp_socket *udp = &bound->udp;

	/* Closing is not enough while a forked child has a copy. */
	unwatch(queue, udp);
	close(udp->descriptor);
	queue->sockets[udp->port] = NULL;
	LIST_REMOVE(bound, entry);

	struct bound_socket *first = LIST_FIRST(&queue->bound);
	unsigned count = find_group(queue->link, udp->port, group);

	queue->lone = first && !LIST_NEXT(first, entry) ? &first->udp : NULL;
	queue->lone_watch_polls = queue->lone ? LONE_WATCH_POLLS : 0;
	queue->input.errors_suspected = true;
	/* The kernel fills the gap with its last. */
	for (unsigned i = 0; i < count; i++)
		if (group[i]->place == count)
			group[i]->place = udp->place;
	if (count > 0)
		udp_direct_group(group, count, &queue->link->settings.hint);
	free(bound);
}

static int
bind_port(struct link_queue *base, uint16_t port)
{
	struct socket_queue *queue = (struct socket_queue *)base;

	if (queue->sockets[port])
		return -EADDRINUSE;

	struct bound_socket *bound = malloc(sizeof(*bound));

	if (!bound)
		return -ENOMEM;
	pthread_mutex_lock(&queue->link->lock);

	int status = add_socket(queue, bound, port);

	pthread_mutex_unlock(&queue->link->lock);
	if (status < 0)
		free(bound);
	return status;
}

static void
unbind_port(struct link_queue *base, uint16_t port)
{
	struct socket_queue *queue = (struct socket_queue *)base;

	if (!queue->sockets[port])
		return;
	pthread_mutex_lock(&queue->link->lock);
	remove_socket(queue, container_of(queue->sockets[port], struct bound_socket, udp));
	pthread_mutex_unlock(&queue->link->lock);
}

static const struct link_queue_ops queue_ops = {
	.receive = receive,
	.transmit = transmit,
	.bind = bind_port,
	.unbind = unbind_port,
	.prepare_sleep = prepare_sleep,
};

int
socket_queue_create(struct socket_link *link, unsigned id, struct socket_queue **created)
{
	/* Most of it is never touched, and the rest first by the worker, on its own node. */
	struct socket_queue *queue =
		calloc(1, sizeof(*queue) + RTE_CACHE_LINE_SIZE + INPUT_MEMORY_BYTES +
				  (size_t)LINK_BURST * link->settings.datagram_bytes);

	if (!queue)
		return -ENOMEM;
	queue->link = link;
	queue->queue = (struct link_queue){
		.ops = &queue_ops,
		.descriptor = epoll_create1(EPOLL_CLOEXEC),
		.id = id,
		.datagram_bytes = link->settings.datagram_bytes,
		.counters = link->queues[id].counters,
	};
	if (queue->queue.descriptor < 0) {
		int cause = errno;

		free(queue);
		return -cause;
	}

	uint8_t *memory = RTE_PTR_ALIGN_CEIL(&queue->memory[0], RTE_CACHE_LINE_SIZE);

	socket_input_init(queue, memory);
	socket_output_init(queue, memory + INPUT_MEMORY_BYTES);
	*created = queue;
	return 0;
}

void
socket_queue_destroy(struct socket_queue *queue)
{
	socket_output_flush(queue);
	socket_output_abandon(queue);
	for (struct bound_socket *bound = LIST_FIRST(&queue->bound), *next; bound; bound = next) {
		next = LIST_NEXT(bound, entry);
		remove_socket(queue, bound);
	}
	close(queue->queue.descriptor);
	free(queue);
}
