/* What the runtime asks of a driver, beyond what link/link.h gives a worker. */
#ifndef DRIVERS_DRIVER_H
#define DRIVERS_DRIVER_H

#include <weft.h>

#include "link/link.h"
#include "net/subnet.h"
#include "tap/tap.h"

/* One for each queue, and one for what belongs to none. */
#define DRIVER_COUNTER_SETS (LINK_QUEUES_MAX + 1)

/*
 * Every struct weft_link that a driver opens is the start of one of these. It offers
 * `options.workers` queues, with ids from 0. With more than one, drivers/steering wraps it: then
 * `bind` is given a number that no other link-wide use conflicts with, several queues may bind
 * the same one, and a datagram for a bound port may be received on any queue that is claimed.
 */
struct driver_link {
	struct weft_link link;
	/* -EBUSY, with the last error set, while a worker has a queue. */
	int (*close)(struct driver_link *link);
	/*
	 * Opens a tap like `wanted` for the worker that has this queue, and sets the last error if
	 * it fails. Taps pass wrappers by: it is called on `device`, the link that the driver
	 * opened.
	 */
	int (*open_tap)(struct driver_link *link, unsigned queue_id, const struct link_tap *wanted,
			uint64_t now_ns, struct link_tap **tap);
	struct driver_link *device;
	bool holds_eal; /* the runtime sets it */
	int node; /* the device's NUMA node, or -1 */
	/*
	 * The link's counters are the sums of these, up to the first NULL. Each is indexed by enum
	 * link_counter, lives as long as the link, and is written with link_count() only.
	 */
	const uint64_t *counters[DRIVER_COUNTER_SETS];
};

/* A link's options, with what all drivers share parsed and defaulted. */
struct driver_config {
	struct weft_link_options options;
	struct subnet subnet; /* not for a socket */
	uint8_t dscp[2]; /* by priority, 0 to 63 */
	bool mtu_is_default; /* so a device's own may replace it */
	/* For opening only. */
	uint16_t port_seed;
	bool may_register_threads; /* which rules out secondary processes for good */
};

#define DRIVER_DEVICE_NAME_BYTES 64
#define DRIVER_DEVICE_TEXT_BYTES 1024

/* What a link needs of the EAL. */
struct driver_needs {
	uint64_t memory_bytes;
	const char *pci_device; /* a device string to allow, or NULL; implies hugepages */
	char device_text[DRIVER_DEVICE_TEXT_BYTES]; /* where a driver may compose that string */
	/* A virtual device that the driver must attach by itself, even if the user lists it. */
	char own_device[DRIVER_DEVICE_NAME_BYTES];
};

struct driver {
	const char *name;
	/* Touches no device. -EINVAL sets the last error and the name of the option at fault. */
	int (*check)(const struct driver_config *config, const char **member);
	/* The rest take a checked configuration. `needs` starts zeroed. NULL: it needs no EAL. */
	void (*plan)(const struct driver_config *config, struct driver_needs *needs);
	/* The EAL runs, if the driver needs it. Sets the last error if it fails. */
	int (*open)(const struct driver_config *config, struct driver_link **link);
};

static inline bool
driver_needs_eal(const struct driver *driver)
{
	return driver->plan != NULL;
}

#endif
