/*
 * A hierarchical timer wheel: arming and cancelling take constant time, and a timer that is far
 * off costs nothing until then. Timers never fire early, and at most a tick late.
 */
#ifndef ENGINE_WHEEL_H
#define ENGINE_WHEEL_H

#include <sys/queue.h>

#include "support/util.h"

#define WHEEL_TICK_BITS 8
#define WHEEL_SLOT_BITS 6
#define WHEEL_SLOTS (1u << WHEEL_SLOT_BITS)
#define WHEEL_LEVELS 10 /* enough for every 64-bit time */

struct timer {
	LIST_ENTRY(timer) link;
	uint64_t deadline_ns; /* NEVER while it is not armed */
};

struct wheel {
	uint64_t next_ns; /* nothing is due before it */
	uint64_t tick;
	uint64_t occupied[WHEEL_LEVELS]; /* a set bit may be stale */
	LIST_HEAD(timer_list, timer) slots[WHEEL_LEVELS][WHEEL_SLOTS];
};

void wheel_init(struct wheel *wheel, uint64_t now_ns);
void wheel_arm(struct wheel *wheel, struct timer *timer, uint64_t deadline_ns);
void wheel_cancel(struct timer *timer);

/* Disarms and returns one timer that is due, or NULL. */
struct timer *wheel_expire(struct wheel *wheel, uint64_t now_ns);

#endif
