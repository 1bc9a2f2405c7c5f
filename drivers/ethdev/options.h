/* The options and checks of every driver whose links run on a DPDK port. */
#ifndef DRIVERS_ETHDEV_OPTIONS_H
#define DRIVERS_ETHDEV_OPTIONS_H

#include "drivers/serve/serve.h"

extern const struct driver_option port_gateway_option, port_vlan_option;

/* Fills in the configuration's subnet, for a driver's `check`. */
int port_read_subnet(struct driver_config *config, const char **member);

/* A driver's `check_peer` and `check_tap`. */
int port_check_peer(const struct driver_config *config, const char *text);
int port_resolve_peer(const struct driver_config *config, const char *text,
		      struct link_address addresses[LINK_PEER_ADDRESSES_MAX]);
int port_check_tap(const struct driver_config *config, const struct link_tap_config *tap,
		   const char **member);

#endif
