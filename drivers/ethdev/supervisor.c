#include "drivers/ethdev/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_timer.h>

#include "drivers/clock.h"
#include "drivers/ethdev/port_link.h"
#include "drivers/ethdev/queue.h"
#include "drivers/thread.h"
#include "support/error.h"

#define WATCH_MS 100
#define RETRY_MS 250

/* DPDK allows a link 9 s to come up. Spanning tree may then block a switch's port for 30 s. */
#define NEGOTIATION_NS (15 * SECOND_NS)
#define SPANNING_TREE_NS (35 * SECOND_NS)

enum repair {
	REPAIR_RESTART = 1,
	REPAIR_RESET = 2,
	REPAIR_REATTACH = 4,
};

static const enum rte_eth_event_type events[] = {
	RTE_ETH_EVENT_INTR_LSC,	      RTE_ETH_EVENT_INTR_RESET,	      RTE_ETH_EVENT_INTR_RMV,
	RTE_ETH_EVENT_ERR_RECOVERING, RTE_ETH_EVENT_RECOVERY_SUCCESS, RTE_ETH_EVENT_RECOVERY_FAILED,
};

static unsigned
repair_for(enum rte_eth_event_type event)
{
	switch (event) {
	case RTE_ETH_EVENT_RECOVERY_SUCCESS: /* flow rules and filters may be gone */
		return REPAIR_RESTART;
	case RTE_ETH_EVENT_INTR_RESET:
		return REPAIR_RESET;
	case RTE_ETH_EVENT_INTR_RMV:
	case RTE_ETH_EVENT_RECOVERY_FAILED:
		return REPAIR_REATTACH;
	default:
		return 0;
	}
}

static int
on_event(uint16_t port_id __rte_unused, enum rte_eth_event_type event, void *context,
	 void *result __rte_unused)
{
	struct supervisor *supervisor = context;
	unsigned repair = repair_for(event);

	atomic_fetch_or(&supervisor->requests, repair);
	if (event != RTE_ETH_EVENT_INTR_LSC)
		atomic_store(&supervisor->recovering, event == RTE_ETH_EVENT_ERR_RECOVERING);
	eventfd_write(supervisor->wake_event, 1);
	return 0;
}

static void
unsubscribe(struct port_link *link)
{
	for (unsigned i = 0; i < RTE_DIM(events); i++)
		while (rte_eth_dev_callback_unregister(link->port->id, events[i], on_event,
						       &link->supervisor) == -EAGAIN)
			sched_yield();
}

static int
subscribe(struct port_link *link)
{
	for (unsigned i = 0; i < RTE_DIM(events); i++)
		if (rte_eth_dev_callback_register(link->port->id, events[i], on_event,
						  &link->supervisor) < 0)
			return error_set(-ENOMEM, "cannot subscribe to the device's events");
	return 0;
}

static void
publish_status(struct port_link *link, bool up)
{
	uint64_t now_ns = driver_now_ns();

	if (link->supervisor.status != -EINPROGRESS) {
		link->supervisor.status = up ? 0 : -ENETDOWN;
	} else if (up) {
		link->supervisor.starting_until_ns = now_ns + SPANNING_TREE_NS;
		link->supervisor.status = 0;
	} else if (now_ns >= link->supervisor.starting_until_ns) {
		link->supervisor.status = -ENETDOWN;
	}
}

/* A blocked port still sends its BPDUs and LLDP, which net drops as meant for others. */
static bool
has_heard_a_host(const struct queue *queue)
{
	static const enum link_counter strays[] = { LINK_DROP_OTHER_HOST, LINK_DROP_OTHER_VLAN,
						    LINK_DROP_OTHER_PROTOCOL };
	int64_t frames =
		(int64_t)__atomic_load_n(&queue->counters[LINK_PACKETS_RECEIVED], __ATOMIC_RELAXED);

	for (size_t i = 0; i < RTE_DIM(strays); i++)
		frames -= (int64_t)__atomic_load_n(&queue->counters[strays[i]], __ATOMIC_RELAXED);
	return frames > 0;
}

int
supervisor_explain_silence(const struct port_link *link, uint64_t now_ns)
{
	bool has_heard = false;

	for (unsigned id = 0; id < link->queue_count; id++)
		has_heard |= has_heard_a_host(link->queues[id]);
	if (!has_heard && now_ns < link->supervisor.starting_until_ns)
		return -EINPROGRESS;
	return link->supervisor.status;
}

/* rte_eth_link_get() may block for seconds. */
static void
watch_link(struct port_link *link)
{
	struct supervisor *supervisor = &link->supervisor;
	struct rte_eth_link state;
	int status = rte_eth_link_get_nowait(link->port->id, &state);
	bool up = status == -ENOTSUP || (status == 0 && state.link_status == RTE_ETH_LINK_UP);

	publish_status(link, up);
	if (up == supervisor->link_up)
		return;
	supervisor->link_up = up;
	if (up) {
		atomic_store(&link->announcement_due, true);
		port_notify_queues(link, QUEUE_LINK_UP);
	} else {
		link_count(supervisor->counters, LINK_LINK_DOWNS, 1);
	}
}

static int
repair(struct port_link *link, unsigned needed)
{
	int status = 0;

	rules_withdraw(link);
	setup_stop(link);
	if (needed & REPAIR_REATTACH && link->attached) {
		unsubscribe(link);
		status = port_reattach(link);
		if (status == 0)
			status = subscribe(link);
	} else if (needed != REPAIR_RESTART) {
		status = rte_eth_dev_reset(link->port->id);
	}
	if (status == 0 || status == -ENOTSUP)
		status = setup_start(link);
	if (status < 0)
		return status;
	setup_connect_queues(link);
	status = rules_restore(link);
	/* A tap may have opened in between. */
	if (atomic_load(&link->taps.hooks.count) > 0)
		setup_refilter(link);
	return status;
}

static void
pause_for(const struct supervisor *supervisor, int timeout_ms)
{
	struct pollfd wait = { .fd = supervisor->wake_event, .events = POLLIN };
	eventfd_t count;

	if (poll(&wait, 1, timeout_ms) > 0)
		eventfd_read(supervisor->wake_event, &count);
}

static void *
run(void *context)
{
	struct port_link *link = context;
	struct supervisor *supervisor = &link->supervisor;
	/* A watchdog's timer belongs to the lcore that started the port, so start it again here. */
	bool runs_timers = link->kind->has_watchdog && link->config.may_register_threads &&
			   rte_thread_register() == 0;
	unsigned needed = runs_timers ? REPAIR_RESTART : 0;

	while (!atomic_load(&supervisor->stopping)) {
		unsigned requests = atomic_exchange(&supervisor->requests, 0);
		bool recovering = atomic_load(&supervisor->recovering);

		link_count(supervisor->counters, LINK_DEVICE_RESETS, requests != 0);
		needed |= requests;
		if (needed || recovering) {
			rules_pause(link);
			port_quiesce(link->port);
			supervisor->link_up = false;
		}
		if (needed && !recovering && repair(link, needed) == 0) {
			needed = 0;
			port_resume(link->port);
		}
		if (!needed && !recovering)
			watch_link(link);
		if (runs_timers)
			rte_timer_manage();
		pause_for(supervisor, needed ? RETRY_MS : WATCH_MS);
	}
	if (runs_timers)
		rte_thread_unregister();
	return NULL;
}

int
supervisor_start(struct port_link *link)
{
	struct supervisor *supervisor = &link->supervisor;

	supervisor->wake_event = eventfd(0, EFD_CLOEXEC);
	if (supervisor->wake_event < 0)
		return error_set(-errno, "cannot make a descriptor: %s", strerror(errno));

	int status = subscribe(link);

	if (status == 0) {
		/*
		 * Starting a NIC takes its link down, even if the driver has waited for it to come
		 * back. A virtual device's waits for a peer.
		 */
		if (!link->setup.is_virtual) {
			supervisor->starting_until_ns = driver_now_ns() + NEGOTIATION_NS;
			supervisor->status = -EINPROGRESS;
		}
		watch_link(link);
		status = thread_start(&supervisor->thread, "weft-port", run, link);
	}
	if (status < 0) {
		unsubscribe(link);
		close(supervisor->wake_event);
	}
	return status;
}

void
supervisor_stop(struct port_link *link)
{
	struct supervisor *supervisor = &link->supervisor;

	atomic_store(&supervisor->stopping, true);
	eventfd_write(supervisor->wake_event, 1);
	pthread_join(supervisor->thread, NULL);
	unsubscribe(link);
	close(supervisor->wake_event);
}
