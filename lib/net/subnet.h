/* A link's own address, of either family, and how it reaches its peers. */
#ifndef NET_SUBNET_H
#define NET_SUBNET_H

#include "link/link.h"

/* The ports are 0. All zeroes is a link without an address, which carries only raw frames. */
struct subnet {
	struct link_address address;
	struct link_address gateway;
	bool has_gateway;
	bool reaches_itself; /* its own address, also as "localhost", is a peer's: it is served */
	uint8_t prefix_bits; /* up to 32 for IPv4 */
};

/*
 * The functions that read text return -EINVAL, with the last error set, if it is invalid. They drop
 * the scope of a link-local address, since the link has only one.
 */

/* Reads "198.18.0.1/24" or "2001:db8::1/64", which a host must be able to have. */
int subnet_parse(const char *text, struct subnet *subnet);

/* Reads the address of another host on the subnet, or a link-local one for IPv6. NULL is none. */
int subnet_set_gateway(struct subnet *subnet, const char *text);

int subnet_require_address(const struct subnet *subnet);

/* The part of the MTU that IP and UDP take. */
unsigned subnet_overhead_bytes(const struct subnet *subnet);

/* IPv4's 255.255.255.255, or the subnet's last address. */
bool subnet_is_broadcast(const struct subnet *subnet, const struct link_address *address);

/* Whether this is another host that needs no gateway. */
bool subnet_is_neighbour(const struct subnet *subnet, const struct link_address *peer);

/* Whether this could be another host of the link's family, near or far. */
bool subnet_is_other_host(const struct subnet *subnet, const struct link_address *peer);

/* The peer itself, the gateway, or NULL if there is no way there. */
const struct link_address *subnet_next_hop(const struct subnet *subnet,
					   const struct link_address *peer);

/* As `resolve` in struct link_ops. Neighbours come before hosts beyond the gateway. */
int subnet_resolve(const struct subnet *subnet, const char *text,
		   struct link_address addresses[LINK_PEER_ADDRESSES_MAX]);

/* The same with no look-up: any well-formed name passes. */
int subnet_check_peer(const struct subnet *subnet, const char *text);

#endif
