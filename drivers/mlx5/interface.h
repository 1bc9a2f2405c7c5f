/* The kernel's side of a port that it shares with a link. Failures set the last error. */
#ifndef DRIVERS_MLX5_INTERFACE_H
#define DRIVERS_MLX5_INTERFACE_H

#include <net/if.h>

#include "link/address.h"

struct interface {
	unsigned index;
	char name[IF_NAMESIZE];
	uint32_t mtu;
};

int interface_read(unsigned index, struct interface *interface);

/* Finds which interface has the address: the port's own, or with a `vlan` that VLAN's on top. */
int interface_find_owner(const struct interface *port, uint16_t vlan,
			 const struct link_address *address, struct interface *owner);

/* Returns a socket that keeps other programs off this address and port while it is open. */
int interface_reserve(const struct interface *owner, const struct link_address *address);

#endif
