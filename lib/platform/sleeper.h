/* What a thread sleeps on: other descriptors, a deadline, and a call from another thread. */
#ifndef PLATFORM_SLEEPER_H
#define PLATFORM_SLEEPER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct sleeper {
	int descriptor; /* an epoll set, readable when any of the three says so */
	int wake_event;
	int timer;
	bool timer_set;
	/* False while the thread is awake, so that waking it then costs no system call. */
	atomic_bool listening;
	atomic_bool woken;
};

/* Sets the last error if it fails. */
int sleeper_init(struct sleeper *sleeper);
void sleeper_destroy(struct sleeper *sleeper);

int sleeper_watch(struct sleeper *sleeper, int descriptor);
void sleeper_unwatch(struct sleeper *sleeper, int descriptor);

/* Any thread, and signal handlers. */
void sleeper_wake(struct sleeper *sleeper);

/* Whether a wake has come since the last one was taken. */
bool sleeper_take_wake(struct sleeper *sleeper);

/* For a caller that sleeps on the descriptor by itself. False if a wake has come. */
bool sleeper_arm(struct sleeper *sleeper, uint64_t deadline_ns);

/* 0 when woken or readable, -ETIMEDOUT or -EINTR. UINT64_MAX is no limit. */
int sleeper_sleep(struct sleeper *sleeper, uint64_t duration_ns);

#endif
