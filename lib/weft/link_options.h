/* Reads a caller's link options. */
#ifndef WEFT_LINK_OPTIONS_H
#define WEFT_LINK_OPTIONS_H

#include "drivers/driver.h"

struct link_options {
	const struct driver *driver;
	struct driver_config config;
	struct weft_impairment impairment; /* if config.options has one */
};

/* Checks them as weft_link_check() does. */
int link_options_read(struct link_options *ours, const struct weft_link_options *theirs,
		      const char **member);

#endif
