/* A queue's descriptor: an epoll of its lanes' interrupts and of notices from other threads. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "drivers/ethdev/queue.h"
#include "support/error.h"

/* Bounds the harm of a lost interrupt, as when a virtual device's peer reconnects. */
#define SLEEP_MAX_NS UINT64_C(100000000)

#define NOT_A_LANE LINK_QUEUES_MAX

/* Edges only: devices differ in how their descriptors must be read, so none is. */
static int
watch(const struct queue *queue, int descriptor, unsigned lane)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u32 = lane };

	return epoll_ctl(queue->base.descriptor, EPOLL_CTL_ADD, descriptor, &event);
}

int
queue_open_descriptor(struct queue *queue)
{
	queue->base.descriptor = epoll_create1(EPOLL_CLOEXEC);
	queue->wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (queue->base.descriptor < 0 || queue->wake_event < 0 ||
	    watch(queue, queue->wake_event, NOT_A_LANE) < 0)
		return error_set(-errno, "cannot make a queue's descriptor: %s", strerror(errno));
	return 0;
}

void
queue_close_descriptor(struct queue *queue)
{
	if (queue->base.descriptor >= 0)
		close(queue->base.descriptor);
	if (queue->wake_event >= 0)
		close(queue->wake_event);
}

/* An interrupt that cannot be watched is left alone, and the worker keeps to naps. */
void
queue_watch_interrupt(struct queue *queue, unsigned index)
{
	uint16_t port_id = queue->link->port->id;
	struct ethdev_lane *lane = &queue->link->lanes[index];
	int descriptor = rte_eth_dev_rx_intr_ctl_q_get_fd(port_id, index);

	lane->armed = false;
	lane->has_interrupt = descriptor > STDIN_FILENO;
	if (!lane->has_interrupt)
		return;
	watch(queue, descriptor, index);
	/* Until this call, iavf shows a frame only when more have followed it. */
	rte_eth_dev_rx_intr_disable(port_id, index);
}

void
queue_notify(struct queue *queue, unsigned notices)
{
	if (atomic_fetch_or(&queue->notices, notices) == 0 && queue->wake_event >= 0)
		eventfd_write(queue->wake_event, 1);
}

static void
collect_events(struct queue *queue)
{
	struct epoll_event events[LINK_QUEUES_MAX + 1];
	int count = epoll_wait(queue->base.descriptor, events, RTE_DIM(events), 0);

	for (int i = 0; i < count; i++) {
		unsigned lane = events[i].data.u32;

		if (lane != NOT_A_LANE)
			queue->interrupts[lane].has_fired = queue->interrupts[lane].is_spent = true;
	}
}

void
queue_disarm(struct queue *queue, unsigned lane)
{
	/* On mlx5 disabling reads the event, and the edge is gone with it. */
	if (!queue->interrupts[lane].has_fired)
		collect_events(queue);
	/* Some devices answer -EAGAIN if the interrupt has not fired. */
	rte_eth_dev_rx_intr_disable(queue->link->port->id, lane);
	queue->interrupts[lane].is_spent = queue->link->lanes[lane].armed = false;
}

/* A frame that came just before the interrupt was enabled raises none, hence the burst. */
static bool
arm(struct queue *queue, unsigned index)
{
	struct ethdev_port *port = queue->link->port;
	struct ethdev_lane *lane = &queue->link->lanes[index];

	if (!lane_try_lock(port, &lane->receiving))
		return false;
	/* mlx5 fires even while it is disabled, and then not again until that event is read. */
	if (queue->interrupts[index].is_spent)
		queue_disarm(queue, index);

	bool armed = lane->armed ||
		     (lane->has_interrupt && rte_eth_dev_rx_intr_enable(port->id, index) == 0);

	lane->armed = armed;
	if (armed && queue->early.count == 0)
		queue->early.count =
			rte_eth_rx_burst(port->id, index, queue->early.mbufs, QUEUE_BURST);
	lane_unlock(&lane->receiving);
	return armed;
}

/* Some devices accept every call and never interrupt, so each lane must first be seen to. */
static bool
arm_own_lanes(struct queue *queue)
{
	const struct port_link *link = queue->link;
	bool reliable = link->setup.interrupts;

	for (unsigned lane = queue->base.id;
	     link->setup.interrupts && lane < link->setup.lane_count; lane += link->queue_count)
		reliable &= arm(queue, lane) && queue->interrupts[lane].has_fired;
	return reliable;
}

uint64_t
queue_prepare_sleep(struct link_queue *base, uint64_t now_ns)
{
	struct queue *queue = (struct queue *)base;

	if (base->descriptor >= 0) {
		collect_events(queue);
		queue_let_go(queue);
		/* With other workers, input for this one may wait in the lane of a busy one. */
		base->must_poll = queue_keeps_order(queue) || !arm_own_lanes(queue) ||
				  queue->link->queue_count > 1;
	}
	if (queue->early.count > 0 || atomic_load(&queue->notices))
		return 0;
	queue_abandon_lanes(queue);
	/* Net's timers stand still while frames wait for the device. */
	return RTE_MIN(now_ns + SLEEP_MAX_NS,
		       queue->backlog_count ? UINT64_MAX : queue->net.deadline_ns);
}
