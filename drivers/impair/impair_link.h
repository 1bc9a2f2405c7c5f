/* Wraps a whole link, so that the queue which a worker claims is an impaired one. */
#ifndef DRIVERS_IMPAIR_IMPAIR_LINK_H
#define DRIVERS_IMPAIR_IMPAIR_LINK_H

#include "drivers/driver.h"
#include "drivers/impair/impair.h"

/* Replaces the link with a wrapper that owns it. -ENOMEM, with the last error set, changes nothing.
 */
int impair_link_wrap(struct driver_link **link, const struct weft_impairment *impairment);

/* NULL if the link is not such a wrapper. */
struct impair *impair_link_faults(struct weft_link *link);

#endif
