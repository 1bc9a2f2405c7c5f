/* Device strings, such as "0000:3b:00.0" or "net_af_packet0,iface=va", and their ports. */
#ifndef DRIVERS_ETHDEV_DEVICE_H
#define DRIVERS_ETHDEV_DEVICE_H

#include <stdbool.h>
#include <stdint.h>

#include "drivers/driver.h"

struct device {
	char name[DRIVER_DEVICE_NAME_BYTES]; /* a PCI address or UUID is spelt as DPDK does */
	const char *arguments; /* within the string, or "" */
	bool pci;
	bool vmbus;
};

/* Needs no EAL. False if the name is empty or too long. */
bool device_parse(const char *text, struct device *device);

/* DPDK names virtual devices after their drivers, so the name alone tells their kind. */
bool device_is_virtual(const struct device *device);

/* Returns 0 if the argument is absent. The device itself complains of a malformed one. */
unsigned device_number_argument(const struct device *device, const char *key);

/* Whether the EAL has a port of this name, of this number, or on this PCI device. */
bool device_find_port(const struct device *device, uint16_t *port_id);

/* Sets the last error if it fails. */
int device_attach(const struct device *device, uint16_t *port_id);

/* Closes a stopped port and removes its device. */
void device_detach(uint16_t port_id);

#endif
