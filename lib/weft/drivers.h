/* The table of drivers, and the options that they share. */
#ifndef WEFT_DRIVERS_H
#define WEFT_DRIVERS_H

#include "drivers/driver.h"

/*
 * Checks the options, but for the impairment, and finds their driver. Touches no device.
 * -EINVAL sets the last error and the name of the option at fault.
 */
int drivers_configure(const struct weft_link_options *options, const struct driver **driver,
		      struct driver_config *config, const char **member);

#endif
