/* A link's own address, and which peers it can reach. */
#ifndef NET_SUBNET_H
#define NET_SUBNET_H

#include "link/address.h"

/* Both in network order. */
struct subnet {
	uint32_t ip;
	uint32_t mask;
};

/* Reads "198.18.0.1/24". -EINVAL, with the last error set, unless a host could have it. */
int subnet_parse(const char *text, struct subnet *subnet);

/* Whether this is another host on the subnet. */
bool subnet_reaches(const struct subnet *subnet, const struct link_address *peer);

/* Reads "address:port". -EINVAL, with the last error set, unless the subnet reaches it. */
int subnet_resolve(const struct subnet *subnet, const char *text, struct link_address *peer);

#endif
