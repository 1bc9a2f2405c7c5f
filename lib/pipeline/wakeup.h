/*
 * Wakes a poll loop that sleeps. A thread that changes something which a loop waits for signals
 * that loop's wakeup afterwards. While the loop is busy, that costs one atomic swap.
 */
#ifndef PIPELINE_WAKEUP_H
#define PIPELINE_WAKEUP_H

#include <stdalign.h>
#include <stdatomic.h>
#include <weft.h>

#define CACHE_LINE_BYTES 64

struct wakeup {
	alignas(CACHE_LINE_BYTES) atomic_bool armed;
	struct weft_worker *worker; /* that the loop sleeps in; set before it first arms */
};

/* Wakeups are never freed, as signal handlers use them, and so may a thread that was left stuck. */
struct wakeup *wakeup_of(unsigned lcore);

/* Any thread, and signal handlers. */
void wakeup_all(void);

static inline void
wakeup_signal(struct wakeup *wakeup)
{
	if (atomic_exchange(&wakeup->armed, false))
		weft_wake(wakeup->worker);
}

/*
 * Returns whether the wakeup was armed already. If so, the turn since the last call has seen every
 * change that was signalled, and the next signal will end a wait.
 */
static inline bool
wakeup_arm(struct wakeup *wakeup)
{
	return atomic_exchange(&wakeup->armed, true);
}

#endif
