/* What the virtual devices need beyond what they tell the ethdev API. Needs no EAL. */
#ifndef DRIVERS_ETHDEV_KIND_H
#define DRIVERS_ETHDEV_KIND_H

#include "drivers/ethdev/device.h"
#include "drivers/ethdev/pool.h"

/* -EINVAL, with the last error set, if the device's arguments rule the MTU out. */
int quirks_check(const struct device *device, uint32_t mtu);

/* The most that a link on this device will ask of its pool. */
struct pool_shape quirks_pool_shape(const struct device *device, uint32_t mtu, unsigned workers);

/* The device string with the arguments that the MTU calls for. The caller frees it. */
char *quirks_device_string(const struct device *device, uint32_t mtu);

/* 0 if it is absent. The device itself complains of a malformed one. */
unsigned quirks_number_argument(const struct device *device, const char *key);

/* These take a device's name, or its driver's. */
bool quirks_is_af_packet(const char *name);
bool quirks_is_af_xdp(const char *name);
/* The other side spreads frames over all of the device's queues, however few are configured. */
bool quirks_fills_every_queue(const char *name);
/* How many lanes' worth of mbufs one of its queue pairs may hold. */
unsigned quirks_lane_weight(const char *name);

#endif
