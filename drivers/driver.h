/* What the runtime asks of a driver, beyond what link/link.h gives a worker. */
#ifndef DRIVERS_DRIVER_H
#define DRIVERS_DRIVER_H

#include <weft.h>

#include "link/link.h"
#include "net/subnet.h"

/* Every struct weft_link that a driver opens is the start of one of these. */
struct driver_link {
	struct weft_link link;
	/* -EBUSY, with the last error set, while a worker has its queue. */
	int (*close)(struct driver_link *link);
	const uint64_t *counters; /* indexed by enum link_counter */
};

/* A link's options, with what all drivers share parsed and defaulted. */
struct driver_config {
	struct weft_link_options options;
	struct subnet subnet;
	/* For opening only. */
	uint16_t port_seed;
	bool may_register_threads; /* which rules out secondary processes for good */
};

#define DRIVER_DEVICE_NAME_BYTES 64

/* What a link needs of the EAL. */
struct driver_needs {
	uint64_t memory_bytes;
	const char *pci_device; /* a device string to allow, or NULL; implies hugepages */
	/* A virtual device that the driver must attach by itself, even if the user lists it. */
	char own_device[DRIVER_DEVICE_NAME_BYTES];
};

struct driver {
	const char *name;
	/* Touches no device. -EINVAL sets the last error and the name of the option at fault. */
	int (*check)(const struct driver_config *config, const char **member);
	/* The rest take a checked configuration. `needs` starts zeroed. */
	void (*plan)(const struct driver_config *config, struct driver_needs *needs);
	/* The EAL runs. Sets the last error if it fails. */
	int (*open)(const struct driver_config *config, struct driver_link **link);
};

#endif
