#include "drivers/steering/steering.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "drivers/reports.h"
#include "drivers/steering/inbox.h"
#include "drivers/steering/ports.h"
#include "drivers/wrapper.h"
#include "support/error.h"
#include "support/util.h"

/* A steered queue outlives its worker, since other workers may still be posting to it. */
struct steered_queue {
	struct link_queue queue; /* what the worker uses; its descriptor is an epoll */
	struct link_queue *inner;
	struct steering *link;
	link_steer *steer;
	bool inner_is_watched;
	bool inbox_goes_first; /* the last burst left it no room */
	struct inbox inbox;
};

struct steering {
	struct driver_link base;
	struct driver_link *inner;
	pthread_mutex_t lock; /* over claims and changes to the ports; never on the data path */
	struct ports *ports;
	unsigned queue_count;
	struct steered_queue queues[]; /* by id */
};

static inline void
mirror(struct steered_queue *self)
{
	wrapper_mirror(&self->queue, self->inner);
	self->queue.must_poll |= !self->inner_is_watched;
}

/* Returns the queues that took a copy. */
static queue_set
forward(struct steered_queue *self, queue_set targets, const struct link_datagram *datagram)
{
	queue_set staged = 0;

	while (targets) {
		unsigned id = queue_set_pop(&targets);
		bool taken = inbox_stage(&self->link->queues[id].inbox, &self->queue, datagram);

		if (taken)
			staged |= queue_set_of(id);
		link_count(self->queue.counters,
			   taken ? LINK_PACKETS_FORWARDED : LINK_DROP_WORKER_BEHIND, 1);
	}
	return staged;
}

static inline queue_set
targets_of(struct steered_queue *self, const struct link_datagram *datagram)
{
	struct ports *ports = self->link->ports;
	queue_set owners = ports_owners(ports, datagram->local_port);

	if (unlikely(!owners))
		link_count(self->queue.counters, LINK_DROP_CLOSED_PORT, 1);
	return queue_set_has_several(owners) ? ports_choose(ports, owners, self->queue.id, datagram,
							    self->steer(datagram))
					     : owners;
}

static void
post(struct steered_queue *self, queue_set staged)
{
	while (staged)
		inbox_post(&self->link->queues[queue_set_pop(&staged)].inbox, &self->queue);
}

/* Passes on the datagrams of other workers, and returns how many are left. */
static unsigned
sort_burst(struct steered_queue *self, struct link_datagram *datagrams, unsigned count)
{
	queue_set here = queue_set_of(self->queue.id);
	queue_set staged = 0;
	unsigned kept = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct link_datagram *datagram = &datagrams[i];
		queue_set targets = targets_of(self, datagram);

		if (targets & ~here)
			staged |= forward(self, targets & ~here, datagram);
		if (targets & here)
			datagrams[kept++] = *datagram;
	}
	post(self, staged);
	return kept;
}

void
steering_loop_back(struct link_queue *queue, const struct link_datagram *sent, unsigned count)
{
	struct steered_queue *self = (struct steered_queue *)queue;
	queue_set staged = 0;

	for (unsigned i = 0; i < count; i++) {
		struct link_datagram datagram = sent[i];

		datagram.local_port = sent[i].peer.port;
		datagram.peer.port = sent[i].local_port;
		datagram.marks = datagram.local_id = 0;

		queue_set targets = targets_of(self, &datagram);

		if (unlikely(!targets)) {
			datagram = sent[i];
			datagram.length = MIN(datagram.length, REPORT_QUOTE_BYTES);
			datagram.marks = LINK_MARK_PORT_CLOSED;
			targets = ports_owners(self->link->ports, datagram.local_port);
		}
		staged |= forward(self, targets, &datagram);
	}
	post(self, staged);
}

/* A port may have been unbound while its datagrams were under way. */
static unsigned
read_inbox(struct steered_queue *self, enum link_bank bank, struct link_datagram *datagrams,
	   unsigned room)
{
	unsigned count = inbox_take(&self->inbox, bank, datagrams, room);
	queue_set here = queue_set_of(self->queue.id);
	unsigned kept = 0;

	for (unsigned i = 0; i < count; i++)
		if (ports_owners(self->link->ports, datagrams[i].local_port) & here)
			datagrams[kept++] = datagrams[i];
	link_count(self->queue.counters, LINK_DROP_CLOSED_PORT, count - kept);
	return kept;
}

static unsigned
receive(struct link_queue *queue, enum link_bank bank, struct link_datagram *datagrams,
	uint64_t now_ns)
{
	struct steered_queue *self = (struct steered_queue *)queue;
	bool reads_inner = !self->inbox_goes_first;
	unsigned count = 0;

	inbox_note_awake(&self->inbox);
	if (self->inbox.banks[bank].count > 0)
		inbox_return(&self->inbox, bank);
	if (reads_inner) {
		count = self->inner->ops->receive(self->inner, bank, datagrams, now_ns);
		count = sort_burst(self, datagrams, count);
		mirror(self);
	}

	unsigned direct_count = count;

	if (inbox_has_datagrams(&self->inbox))
		count += read_inbox(self, bank, datagrams + count, LINK_BURST - count);
	self->inbox_goes_first = direct_count > LINK_BURST / 2 && self->inbox.unread;
	queue->more_input = !reads_inner || self->inner->more_input || self->inbox.unread;
	return count;
}

static void
transmit(struct link_queue *queue, unsigned count, uint64_t now_ns)
{
	struct steered_queue *self = (struct steered_queue *)queue;

	self->inner->ops->transmit(self->inner, count, now_ns);
	mirror(self);
}

static int
bind_port(struct link_queue *queue, uint16_t port, bool may_wait)
{
	struct steered_queue *self = (struct steered_queue *)queue;

	pthread_mutex_lock(&self->link->lock);

	int status = ports_bind(self->link->ports, self->inner, port, may_wait);

	pthread_mutex_unlock(&self->link->lock);
	return status;
}

static void
unbind_port(struct link_queue *queue, uint16_t port)
{
	struct steered_queue *self = (struct steered_queue *)queue;

	pthread_mutex_lock(&self->link->lock);
	ports_unbind(self->link->ports, self->inner, port);
	pthread_mutex_unlock(&self->link->lock);
}

static void
listen_on_port(struct link_queue *queue, uint16_t port, bool listening)
{
	struct steered_queue *self = (struct steered_queue *)queue;

	pthread_mutex_lock(&self->link->lock);
	ports_listen(self->link->ports, self->inner, port, listening);
	pthread_mutex_unlock(&self->link->lock);
}

static uint64_t
prepare_sleep(struct link_queue *queue, uint64_t now_ns)
{
	struct steered_queue *self = (struct steered_queue *)queue;

	if (!inbox_prepare_sleep(&self->inbox))
		return 0;

	uint64_t deadline_ns = wrapper_prepare_sleep(self->inner, now_ns);

	mirror(self);
	return deadline_ns;
}

static const struct link_queue_ops queue_ops = {
	.receive = receive,
	.transmit = transmit,
	.bind = bind_port,
	.unbind = unbind_port,
	.listen = listen_on_port,
	.prepare_sleep = prepare_sleep,
};

static int
attach(struct steered_queue *self, struct link_queue *inner, link_steer *steer)
{
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	if (epoll < 0 || !wrapper_watch(epoll, self->inbox.wakeup)) {
		int cause = errno;

		if (epoll >= 0)
			close(epoll);
		return error_set(-cause, "cannot make a queue's descriptor: %s", strerror(cause));
	}
	self->queue = *inner;
	self->queue.ops = &queue_ops;
	self->queue.descriptor = epoll;
	self->queue.is_lossless = false; /* an inbox can overflow */
	self->inner = inner;
	self->steer = steer;
	self->inner_is_watched = inner->descriptor >= 0 && wrapper_watch(epoll, inner->descriptor);
	self->inbox_goes_first = false;
	mirror(self);
	return 0;
}

static int
claim(struct weft_link *base, link_steer *steer, struct link_queue **queue)
{
	struct steering *link = (struct steering *)base;
	struct weft_link *inner = &link->inner->link;
	struct link_queue *inner_queue;

	pthread_mutex_lock(&link->lock);

	int status = inner->ops->claim(inner, steer, &inner_queue);

	if (status == 0) {
		status = attach(&link->queues[inner_queue->id], inner_queue, steer);
		if (status < 0)
			inner->ops->release(inner, inner_queue);
		else
			*queue = &link->queues[inner_queue->id].queue;
	}
	pthread_mutex_unlock(&link->lock);
	return status;
}

/* Once the queue has no port, so that no more is being sent to it. */
static void
empty_inbox(struct steered_queue *self)
{
	struct link_datagram unwanted[LINK_BURST];

	inbox_note_awake(&self->inbox);
	inbox_return(&self->inbox, LINK_BANK_PROGRESS);
	inbox_return(&self->inbox, LINK_BANK_POLL);
	while (inbox_has_datagrams(&self->inbox)) {
		read_inbox(self, LINK_BANK_POLL, unwanted, LINK_BURST);
		inbox_return(&self->inbox, LINK_BANK_POLL);
	}
}

static void
release(struct weft_link *base, struct link_queue *queue)
{
	struct steering *link = (struct steering *)base;
	struct steered_queue *self = (struct steered_queue *)queue;
	struct weft_link *inner = &link->inner->link;

	pthread_mutex_lock(&link->lock);
	for (unsigned port = 1; port <= UINT16_MAX; port++)
		ports_unbind(link->ports, self->inner, port);
	empty_inbox(self);
	close(queue->descriptor);
	inner->ops->release(inner, self->inner);
	pthread_mutex_unlock(&link->lock);
}

static int
resolve(struct weft_link *base, const char *text,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	struct weft_link *inner = &((struct steering *)base)->inner->link;

	return inner->ops->resolve(inner, text, addresses);
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static void
destroy(struct steering *link)
{
	for (unsigned id = 0; id < link->queue_count; id++)
		inbox_destroy(&link->queues[id].inbox);
	free(link->ports);
	free(link);
}

static int
close_link(struct driver_link *base)
{
	struct steering *link = (struct steering *)base;
	int status = link->inner->close(link->inner);

	if (status == 0)
		destroy(link);
	return status;
}

static int
equip(struct steering *link, unsigned queue_count, uint16_t port_seed)
{
	link->ports = calloc(1, sizeof(*link->ports));
	if (!link->ports)
		return -ENOMEM;
	link->ports->cursor = port_seed;
	for (; link->queue_count < queue_count; link->queue_count++) {
		struct steered_queue *queue = &link->queues[link->queue_count];

		*queue = (struct steered_queue){ .link = link };

		int status = inbox_init(&queue->inbox, queue_count);

		if (status < 0)
			return status;
	}
	return 0;
}

int
steering_wrap(struct driver_link **link, unsigned queue_count, uint16_t port_seed)
{
	struct steering *wrapper =
		aligned_alloc(_Alignof(struct steering),
			      sizeof(*wrapper) + queue_count * sizeof(*wrapper->queues));

	if (!wrapper)
		return error_set(-ENOMEM, "out of memory");
	*wrapper = (struct steering){
		.base = **link,
		.inner = *link,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	wrapper->base.link.ops = &link_ops;
	wrapper->base.close = close_link;

	int status = equip(wrapper, queue_count, port_seed);

	if (status < 0) {
		destroy(wrapper);
		return error_set(status, "cannot share the link among %u workers: %s", queue_count,
				 strerror(-status));
	}
	*link = &wrapper->base;
	return 0;
}
