/*
 * How workers share lanes. Lane n is read by queue n modulo the number of queues, its owner, and
 * queue n writes to lane n modulo the number of lanes. Every worker also scans the other lanes,
 * and adopts one that is not being read until its owner is back. So each lane has one reader for
 * long stretches, which keeps frames in order, and none depends on a particular worker.
 */
#include <rte_ethdev.h>
#include <rte_pause.h>

#include "drivers/ethdev/queue.h"

#define SCAN_NS 50000
/* Longer than a busy worker takes from one poll to the next. */
#define NEGLECT_NS 200000
/* About as long as another worker's burst takes, unless it has been preempted. */
#define TRANSMIT_LOCK_TRIES 64

static bool
owns(const struct queue *queue, unsigned lane)
{
	return lane % queue->link->queue_count == queue->base.id;
}

static void
scan(struct queue *queue, uint64_t now_ns)
{
	struct port_link *link = queue->link;

	queue->scan_ns = now_ns + SCAN_NS;
	queue->beat_count = 0;
	for (unsigned index = 0; index < link->setup.lane_count; index++) {
		struct ethdev_lane *lane = &link->lanes[index];

		if (now_ns >=
		    atomic_load_explicit(&lane->read_ns, memory_order_relaxed) + NEGLECT_NS)
			atomic_store_explicit(&lane->reader, queue->base.id, memory_order_relaxed);
		if (owns(queue, index) ||
		    atomic_load_explicit(&lane->reader, memory_order_relaxed) == queue->base.id)
			queue->beat[queue->beat_count++] = index;
	}
}

/* The peer has gone and everything that it sent has been read. */
static void
finish_draining(struct queue *queue)
{
	struct ethdev_port *port = queue->link->port;

	link_count(queue->counters, LINK_DISCONNECTS, 1);
	atomic_store(&port->state, PORT_DOWN);
	port_notify_queues(queue->link, QUEUE_PEER_GONE);
	port->drained(port);
}

static unsigned
read_lane(struct queue *queue, unsigned index, struct rte_mbuf **frames, uint64_t now_ns)
{
	struct ethdev_port *port = queue->link->port;
	struct ethdev_lane *lane = &queue->link->lanes[index];

	if (!lane_try_lock(port, &lane->receiving))
		return 0;

	/* Read first: only a burst that is empty after the peer left shows that nothing remains. */
	bool draining = atomic_load(&port->state) == PORT_DRAINING;

	if (unlikely(lane->armed))
		queue_disarm(queue, index);

	unsigned count = rte_eth_rx_burst(port->id, index, frames, QUEUE_BURST);

	atomic_store_explicit(&lane->read_ns, now_ns, memory_order_relaxed);
	if (owns(queue, index))
		atomic_store_explicit(&lane->reader, queue->base.id, memory_order_relaxed);
	if (unlikely(draining && count == 0))
		finish_draining(queue);
	if (unlikely(count > 0 && queue_keeps_order(queue)))
		queue->held_lock = &lane->receiving;
	else
		lane_unlock(&lane->receiving);
	return count;
}

static void
keep_lane(struct queue *queue)
{
	struct ethdev_port *port = queue->link->port;
	struct ethdev_lane *lane = queue->link->lanes;

	if (atomic_load(&port->state) != PORT_UP || !lane_try_lock(port, &lane->receiving))
		return;
	queue->keeps_lane = lane_try_lock(port, &lane->transmitting);
	if (queue->keeps_lane)
		queue->port_id = port->id;
	else
		lane_unlock(&lane->receiving);
}

void
queue_let_go(struct queue *queue)
{
	if (!queue->keeps_lane)
		return;
	queue->keeps_lane = false;
	lane_unlock(&queue->link->lanes->transmitting);
	lane_unlock(&queue->link->lanes->receiving);
}

void
queue_read_lanes(struct queue *queue, struct queue_bank *bank, uint64_t now_ns)
{
	const struct port_link *link = queue->link;
	unsigned tried = 0;

	queue_let_go(queue);
	if (unlikely(queue->early.count > 0)) {
		*bank = queue->early;
		queue->early.count = 0;
		queue->base.more_input = true;
		return;
	}
	if (now_ns >= queue->scan_ns)
		scan(queue, now_ns);
	for (; tried < queue->beat_count && bank->count == 0; tried++) {
		if (++queue->beat_cursor >= queue->beat_count)
			queue->beat_cursor = 0;
		bank->count =
			read_lane(queue, queue->beat[queue->beat_cursor], bank->mbufs, now_ns);
	}
	queue->base.more_input = bank->count == QUEUE_BURST || tried < queue->beat_count;
	if (link->queue_count == 1 && link->setup.lane_count == 1)
		keep_lane(queue);
}

void
queue_abandon_lanes(struct queue *queue)
{
	for (unsigned i = 0; i < queue->beat_count; i++) {
		struct ethdev_lane *lane = &queue->link->lanes[queue->beat[i]];

		if (atomic_load_explicit(&lane->reader, memory_order_relaxed) == queue->base.id)
			atomic_store_explicit(&lane->read_ns, 0, memory_order_relaxed);
	}
	queue->scan_ns = 0;
}

static unsigned
write_lane(struct port_link *link, unsigned index, struct rte_mbuf **frames, unsigned count)
{
	struct ethdev_port *port = link->port;
	atomic_bool *lock = &link->lanes[index].transmitting;

	for (unsigned tries = 1; !lane_try_lock(port, lock); tries++) {
		if (tries == TRANSMIT_LOCK_TRIES || atomic_load(&port->state) == PORT_DOWN)
			return 0;
		rte_pause();
	}

	unsigned sent = queue_burst(link->setup.transmit_offloads, port->id, index, frames, count);

	lane_unlock(lock);
	return sent;
}

unsigned
queue_write_lane(struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	unsigned index = queue->base.id % queue->link->setup.lane_count;
	unsigned sent = write_lane(queue->link, index, frames, count);

	queue->own_lane_transmits |= sent > 0;
	/* The peer of a vhost port may enable fewer queues than the port has. */
	if (!queue->own_lane_transmits && index != 0)
		return write_lane(queue->link, 0, frames, count);
	return sent;
}

/* A queue that misses an update asks again. */
void
queue_broadcast_neighbour(struct port_link *link, const struct queue *sender,
			  const struct neighbour_update *update)
{
	struct queued_update element = { *update };

	pthread_mutex_lock(&link->broadcast_lock);
	for (unsigned id = 0; id < link->queue_count; id++) {
		struct queue *queue = link->queues[id];

		if (queue != sender && atomic_load(&queue->claimed) &&
		    rte_ring_sp_enqueue_elem(queue->neighbour_updates, &element, sizeof(element)) ==
			    0)
			queue_notify(queue, QUEUE_NEIGHBOUR_UPDATE);
	}
	pthread_mutex_unlock(&link->broadcast_lock);
}
