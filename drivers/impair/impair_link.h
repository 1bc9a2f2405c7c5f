/* Wraps a whole link, so that the queue which a worker claims is an impaired one. */
#ifndef DRIVERS_IMPAIR_IMPAIR_LINK_H
#define DRIVERS_IMPAIR_IMPAIR_LINK_H

#include "drivers/driver.h"
#include "drivers/impair/impair.h"

/*
 * Replaces the link with a wrapper that owns it. -ENOMEM, with the last error set, changes nothing.
 */
int impair_link_wrap(struct driver_link **link, unsigned queue_count,
		     const struct weft_impairment *impairment);

bool impair_link_is(const struct weft_link *link);

/* Any thread. Takes a checked impairment, and gives each queue a seed of its own from it. */
void impair_link_set(struct weft_link *link, const struct weft_impairment *impairment);

#endif
