/* What libweft asks of a driver, beyond what link/link.h gives a worker. */
#ifndef DRIVERS_DRIVER_H
#define DRIVERS_DRIVER_H

#include <rte_pci.h>

#include <weft_eal.h>

#include "link/link.h"
#include "net/subnet.h"
#include "tap/tap.h"

/* A link has a set of counters for each queue, and one for events of no queue. */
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
	/* As weft_link_status(), and also called on `device`. NULL if the link is always up. */
	int (*status)(const struct driver_link *link);
	struct driver_link *device;
	struct server *server; /* if drivers/serve has wrapped it */
	struct link_address address; /* its own, or "any" */
	bool holds_eal; /* set by eal_open_link() */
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
	struct subnet subnet; /* only for a link on a DPDK port */
	uint8_t dscp[2]; /* by priority, 0 to 63 */
	bool mtu_is_default; /* so a device's own may replace it */
	/* For opening only. */
	uint16_t port_seed;
	bool may_register_threads; /* rte_thread_register() rules out secondary processes */
};

#define DRIVER_DEVICE_NAME_BYTES 64
#define DRIVER_DEVICE_TEXT_BYTES 1024
#define DRIVER_COMPANIONS_MAX 8

/* No NIC has this address. Allowing it keeps the EAL from probing them all. */
#define DRIVER_NO_PCI_DEVICE "0000:00:00.0"

/* What a link needs of the EAL. */
struct driver_needs {
	uint64_t memory_bytes;
	const char
		*bus_device; /* on PCI or the VMBus: a string to allow, which implies hugepages */
	char companions[DRIVER_COMPANIONS_MAX][PCI_PRI_STR_SIZE]; /* to allow with it, or "" */
	bool physical_addresses;
	char device_text[DRIVER_DEVICE_TEXT_BYTES]; /* where a driver may compose that string */
	/* A virtual device that the driver must attach by itself, even if the user lists it. */
	char own_device[DRIVER_DEVICE_NAME_BYTES];
};

/* A link option that a driver or a device kind brings. The others refuse it. */
struct driver_option {
	struct weft_link_key key;
	/* For the refusal: "a socket link has no NOUN; HINT". The hint may be NULL. */
	const char *noun, *hint;
	/* Judges a value that was given; -EINVAL sets the last error. May be NULL. */
	int (*check)(const struct weft_link_options *options);
};

/* Several drivers take it, each with a meaning of its own. */
extern const struct driver_option driver_device_option;

static inline bool
driver_option_is_given(const struct driver_option *option, const struct weft_link_options *options)
{
	const void *value = (const char *)options + option->key.offset;

	if (option->key.type == WEFT_LINK_KEY_TEXT)
		return *(const char *const *)value != NULL;
	if (option->key.type == WEFT_LINK_KEY_UINT16)
		return *(const uint16_t *)value != 0;
	return *(const bool *)value;
}

/* lib/weft/drivers.c lists every one of these. Of the functions, only `plan` may be NULL. */
struct driver {
	const char *name;
	/* Each list ends with NULL, or is NULL. The driver takes its kinds' options too. */
	const struct driver_option *const *options;
	const struct device_kind *const *kinds;
	/*
	 * The checks touch no device and look up no name. -EINVAL sets the last error, and `member`
	 * to the option at fault. `check` may also complete the configuration, which every other
	 * function then takes.
	 */
	int (*check)(struct driver_config *config, const char **member);
	/* Whether such a link could reach "host:port". */
	int (*check_peer)(const struct driver_config *config, const char *text);
	/* As `resolve` in struct link_ops, for a link that need not be open. */
	int (*resolve_peer)(const struct driver_config *config, const char *text,
			    struct link_address addresses[LINK_PEER_ADDRESSES_MAX]);
	int (*check_tap)(const struct driver_config *config, const struct link_tap_config *tap,
			 const char **member);
	/* Fills in `needs`, which starts zeroed. NULL if the driver needs no EAL. */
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
