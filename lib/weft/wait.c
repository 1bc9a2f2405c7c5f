/* The public calls that let an idle worker sleep. */
#include <errno.h>
#include <sched.h>

#include "engine/sleep.h"
#include "support/idle.h"
#include "weft/tap.h"
#include "weft/world.h"

/* A nap adds at most this fraction to the time that the link has been idle. */
#define NAP_FRACTION 8
#define NAP_MAX_NS (4 * MS_NS)

static uint64_t
idle_time_ns(struct weft_worker *worker, uint64_t now_ns)
{
	struct real_world *world = real_world_of(worker);
	const struct weft_tap *tap;
	uint64_t packets = 0;

	for (const struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		packets += attachment->packets;
	LIST_FOREACH(tap, &world->taps, entry)
		packets += tap->sent +
			   atomic_load_explicit(&tap->buffer.arrived, memory_order_relaxed);
	if (packets != world->packets) {
		world->packets = packets;
		world->idle_since_ns = now_ns;
	}
	return now_ns - world->idle_since_ns;
}

/* Returns when to wake at the latest, or 0 if the caller should poll instead. */
static uint64_t
plan_sleep(struct weft_worker *worker, uint64_t now_ns, bool wants_events)
{
	struct sleeper *sleeper = &real_world_of(worker)->sleeper;
	uint64_t idle_ns = idle_time_ns(worker, now_ns);

	if (sleeper_take_wake(sleeper) || idle_step(idle_ns) == IDLE_SPIN)
		return 0;
	if (idle_step(idle_ns) == IDLE_YIELD) {
		sched_yield();
		return 0;
	}
	if (wants_events && worker_awaits_poll(worker))
		return 0;
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		if (!attachment->watched && attachment->queue->descriptor >= 0)
			attachment->watched =
				!sleeper_watch(sleeper, attachment->queue->descriptor);

	uint64_t nap_ns = MIN(idle_ns / NAP_FRACTION, NAP_MAX_NS);
	uint64_t deadline_ns = worker_prepare_sleep(worker, nap_ns);
	const struct weft_tap *tap;

	LIST_FOREACH(tap, &real_world_of(worker)->taps, entry)
		if (tap->refused)
			deadline_ns = MIN(deadline_ns, now_ns + nap_ns);
	return deadline_ns > now_ns ? deadline_ns : 0;
}

static int
wait_for_work(struct weft_worker *worker, uint64_t timeout_ns, bool wants_events)
{
	uint64_t now_ns = worker_read_clock(worker);
	uint64_t deadline_ns = plan_sleep(worker, now_ns, wants_events);

	if (!deadline_ns)
		return 0;

	uint64_t own_ns = deadline_ns == NEVER ? NEVER : deadline_ns - now_ns;
	int status = sleeper_sleep(&real_world_of(worker)->sleeper, MIN(own_ns, timeout_ns));

	return status == -ETIMEDOUT && own_ns < timeout_ns ? 0 : status;
}

int
weft_wait(struct weft_worker *worker, uint64_t timeout_ns)
{
	return wait_for_work(worker, timeout_ns, true);
}

void
real_sleep(struct weft_worker *worker, uint64_t timeout_ns)
{
	struct sleeper *sleeper = &real_world_of(worker)->sleeper;

	/* A wake is meant for the application's wait, so one is left in case this took it. */
	sleeper_take_wake(sleeper);
	wait_for_work(worker, timeout_ns, false);
	sleeper_wake(sleeper);
}

void
weft_wake(struct weft_worker *worker)
{
	sleeper_wake(&real_world_of(worker)->sleeper);
}

int
weft_wait_descriptor(const struct weft_worker *worker)
{
	return real_world_of(worker)->sleeper.descriptor;
}

int
weft_prepare_wait(struct weft_worker *worker)
{
	uint64_t deadline_ns = plan_sleep(worker, worker_read_clock(worker), true);

	return deadline_ns && sleeper_arm(&real_world_of(worker)->sleeper, deadline_ns) ? 0
											: -EAGAIN;
}
