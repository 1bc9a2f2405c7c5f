/*
 * A device kind says what one of DPDK's drivers needs beyond what it tells the ethdev API. A device
 * of no listed kind is run by that API alone.
 */
#ifndef DRIVERS_ETHDEV_KIND_H
#define DRIVERS_ETHDEV_KIND_H

#include <stdio.h>

#include "drivers/ethdev/device.h"
#include "drivers/ethdev/misses.h"
#include "drivers/ethdev/pool.h"

/* Any member may be left out, but a kind needs `prefix` or `matches`. */
struct device_kind {
	/* How the names of its devices, and of its DPDK driver, start. */
	const char *prefix;
	/* Recognises a device that has no such name. Needs no EAL. */
	bool (*matches)(const struct device *device);

	/* Link options that only this kind takes, ending with NULL. */
	const struct driver_option *const *options;
	const char *title; /* for refusing them: "net_null0 is not TITLE" */

	/* The ethdev driver's `check`, `plan` and `open` pass the device on to these. */
	int (*check)(const struct device *device, const struct driver_config *config,
		     const char **member);
	/* Returns the MTU that the link will have. The caller works out the memory from it. */
	uint32_t (*plan)(const struct device *device, const struct driver_config *config,
			 struct driver_needs *needs);
	/* Prepares a struct ethdev_port and opens it. The default is port_open_default(). */
	int (*open)(const struct device *device, const struct driver_config *config,
		    struct driver_link **link);

	/* Writes the device arguments that the MTU calls for, each after a comma. */
	void (*add_arguments)(const struct device *device, uint32_t mtu, FILE *text);
	/* The MTU to size mbufs for, if the device insists on larger ones than the link needs. */
	uint32_t (*buffer_mtu)(const struct device *device, uint32_t mtu);
	/*
	 * The device argument that fixes the number of queues. The other side then spreads frames
	 * over all of them, however few are configured.
	 */
	const char *queue_count_key;
	/* How many lanes' worth of mbufs a queue pair holds besides its own. */
	unsigned extra_lane_weight;
	/* The device maps its pool as one run of pages, with an mbuf in each. */
	bool maps_pool;
	/* The device admits to an MTU of 1500 at most, but carries whatever fits its buffers. */
	bool understates_mtu;
	/* A new device may hold frames of other interfaces, which it took before it was bound. */
	bool starts_with_strays;
	/* The device needs rte_timer_manage() on the lcore that started it. */
	bool has_watchdog;
	/* With receive interrupts configured and off, the device holds a lone frame back. */
	bool slow_with_interrupts;

	/* Called with true before the port starts or closes, and with false afterwards. */
	void (*divert_log)(bool diverted);
	/* The MTU beyond which the kernel discards frames that the device reports as sent, or 0. */
	uint32_t (*interface_mtu)(uint16_t port_id);
	/* Brings `misses->total` up to date with the losses that the port's statistics omit. */
	void (*count_misses)(uint16_t port_id, struct misses *misses);
};

/* Ends with NULL. lib/weft/drivers.c defines it, so that this folder depends on no kind. */
extern const struct device_kind *const device_kinds[];

/* Kinds that have no code, and so no folder. */
extern const struct device_kind ena_kind, i40e_kind, vhost_kind;

/* Neither returns NULL: other devices get an empty kind. The second goes by `prefix` alone. */
const struct device_kind *kind_of_device(const struct device *device);
const struct device_kind *kind_of_port(uint16_t port_id);

/* The most that a link on this device will ask of its pool. */
struct pool_shape kind_pool_shape(const struct device *device, uint32_t mtu, unsigned workers);

/* The device string with the arguments that the MTU calls for, or NULL. The caller frees it. */
char *kind_device_string(const struct device *device, uint32_t mtu);

#endif
