#include "fabric/objects/progress.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric/protocol/high_flow.h"
#include "support/idle.h"

#define EVENTS_MAX 64

/* The progress thread takes over once the application has not polled for this long. */
#define ABSENCE_MS 10

#define UPKEEP_EVERY_NS SECOND_NS

/* The pause between two polls is this fraction of the time without traffic, within these bounds. */
#define PAUSE_FRACTION 64
#define PAUSE_MIN_NS (2 * US_NS)
#define PAUSE_MAX_NS (16 * US_NS)

static int
poll_worker(struct domain *domain)
{
	struct weft_event events[EVENTS_MAX];

	high_flows_uncork(domain);
	domain->was_active |= domain->has_output;
	domain->has_output = false;

	int count = weft_poll(domain->worker, events, EVENTS_MAX);

	for (int i = 0; i < count; i++)
		connection_on_event(&events[i]);
	domain->was_active |= count > 0;
	return count;
}

static void
count_poll(struct domain *domain)
{
	atomic_store_explicit(&domain->polls,
			      atomic_load_explicit(&domain->polls, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

void
progress_poll(struct domain *domain)
{
	count_poll(domain);
	poll_worker(domain);
	/* The caller may now compute for a long time, so the answers to what came leave at once. */
	if (domain->has_output)
		poll_worker(domain);
}

bool
progress_poll_if_due(struct domain *domain)
{
	uint64_t now_ns = weft_now_ns();

	if (domain->was_active || domain->has_output || !LIST_EMPTY(&domain->corked))
		domain->active_ns = now_ns;
	domain->was_active = false;

	uint64_t pause_ns = MIN((now_ns - domain->active_ns) / PAUSE_FRACTION, PAUSE_MAX_NS);

	if (pause_ns >= PAUSE_MIN_NS && now_ns - domain->polled_ns < pause_ns)
		return false;
	domain->polled_ns = now_ns;
	progress_poll(domain);
	return true;
}

static void
do_upkeep(struct domain *domain)
{
	struct endpoint *endpoint;

	domain_lock(domain);
	LIST_FOREACH(endpoint, &domain->endpoints, entry)
		connections_warn_of_silence(endpoint);
	while (!pool_age(&domain->pool))
		continue;
	domain_unlock(domain);
}

void
progress_hand_over(struct domain *domain)
{
	domain->polls_seen = domain->polls;
	eventfd_write(domain->thread_wakeup_fd, 1);
}

bool
progress_until(struct domain *domain, struct wakeup *wakeup, bool (*is_done)(const void *context),
	       const void *context, uint64_t deadline_ns)
{
	uint64_t start_ns = weft_now_ns();

	while (!is_done(context)) {
		uint64_t now_ns = weft_now_ns();
		enum idle_step step = idle_step(now_ns - start_ns);

		if (step == IDLE_YIELD) {
			domain_unlock(domain);
			sched_yield();
			domain_lock(domain);
		}
		if (step != IDLE_SLEEP) {
			progress_poll(domain);
		} else {
			progress_hand_over(domain);
			wakeup_wait(wakeup, &domain->lock, deadline_ns);
		}
		if (now_ns >= deadline_ns)
			return is_done(context);
	}
	return true;
}

/* While the application polls, this only wakes to see that it does, and for upkeep. */
static void *
run_progress_thread(void *argument)
{
	struct domain *domain = argument;
	struct pollfd watched[] = { { domain->thread_wakeup_fd, POLLIN },
				    { weft_wait_descriptor(domain->worker), POLLIN } };
	bool in_charge = false, may_sleep = true;
	uint64_t upkeep_ns = 0;

	while (!domain->closing) {
		eventfd_t wakeups;

		if (may_sleep && poll(watched, 1 + in_charge, ABSENCE_MS) > 0 && watched[0].revents)
			eventfd_read(domain->thread_wakeup_fd, &wakeups);

		uint64_t polls = domain->polls, now_ns = weft_now_ns();

		if (now_ns >= upkeep_ns) {
			do_upkeep(domain);
			upkeep_ns = now_ns + UPKEEP_EVERY_NS;
		}
		in_charge = atomic_exchange(&domain->polls_seen, polls) == polls;
		may_sleep = true;
		if (!in_charge)
			continue;
		domain_lock(domain);
		may_sleep = !poll_worker(domain) && weft_prepare_wait(domain->worker) == 0;
		domain_unlock(domain);
		/*
		 * A mutex is not fair, and under steady traffic this loop would win it every time.
		 */
		while (domain->lock_waiters && domain->polls == polls)
			sched_yield();
	}
	return NULL;
}

int
progress_start_thread(struct domain *domain)
{
	sigset_t all, before;

	domain->thread_wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (domain->thread_wakeup_fd < 0)
		return -errno;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);

	int error = pthread_create(&domain->thread, NULL, run_progress_thread, domain);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error)
		close(domain->thread_wakeup_fd);
	else
		pthread_setname_np(domain->thread, "weft-fabric");
	return -error;
}

void
progress_stop_thread(struct domain *domain)
{
	domain->closing = true;
	eventfd_write(domain->thread_wakeup_fd, 1);
	pthread_join(domain->thread, NULL);
	close(domain->thread_wakeup_fd);
}
