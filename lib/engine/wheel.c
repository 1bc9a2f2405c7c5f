#include "engine/wheel.h"

/*
 * A timer sits at the highest level in whose digit its tick differs from the wheel's. So all of a
 * lower level comes before any of a higher one, and reaching a slot moves its timers down.
 */

void
wheel_init(struct wheel *wheel, uint64_t now_ns)
{
	*wheel = (struct wheel){ .next_ns = NEVER, .tick = now_ns >> WHEEL_TICK_BITS };
}

static void
insert(struct wheel *wheel, struct timer *timer)
{
	uint64_t tick = MAX((timer->deadline_ns + (1u << WHEEL_TICK_BITS) - 1) >> WHEEL_TICK_BITS,
			    wheel->tick);
	unsigned level = (63 - __builtin_clzll((tick ^ wheel->tick) | 1)) / WHEEL_SLOT_BITS;
	unsigned slot = (tick >> (level * WHEEL_SLOT_BITS)) % WHEEL_SLOTS;

	LIST_INSERT_HEAD(&wheel->slots[level][slot], timer, link);
	wheel->occupied[level] |= UINT64_C(1) << slot;
	wheel->next_ns = MIN(wheel->next_ns, tick << WHEEL_TICK_BITS);
}

void
wheel_arm(struct wheel *wheel, struct timer *timer, uint64_t deadline_ns)
{
	wheel_cancel(timer);
	timer->deadline_ns = deadline_ns;
	if (deadline_ns != NEVER)
		insert(wheel, timer);
}

void
wheel_cancel(struct timer *timer)
{
	if (timer->deadline_ns != NEVER)
		LIST_REMOVE(timer, link);
	timer->deadline_ns = NEVER;
}

struct timer *
wheel_expire(struct wheel *wheel, uint64_t now_ns)
{
	for (unsigned level = 0; level < WHEEL_LEVELS;) {
		if (!wheel->occupied[level]) {
			level++;
			continue;
		}

		unsigned shift = level * WHEEL_SLOT_BITS;
		unsigned slot = __builtin_ctzll(wheel->occupied[level]);
		uint64_t tick = ((wheel->tick >> shift) / WHEEL_SLOTS * WHEEL_SLOTS + slot)
				<< shift;
		struct timer_list *list = &wheel->slots[level][slot];
		struct timer *timer = LIST_FIRST(list);

		if (timer && tick > now_ns >> WHEEL_TICK_BITS) {
			wheel->next_ns = tick << WHEEL_TICK_BITS;
			return NULL;
		}
		if (timer)
			wheel->tick = tick;
		if (timer && level == 0) {
			wheel_cancel(timer);
			return timer;
		}
		wheel->occupied[level] &= ~(UINT64_C(1) << slot);
		while ((timer = LIST_FIRST(list))) {
			LIST_REMOVE(timer, link);
			insert(wheel, timer);
		}
		level = 0;
	}
	wheel->next_ns = NEVER;
	return NULL;
}
