/* A block of IPv4 or IPv6 addresses. */
#ifndef LINK_PREFIX_H
#define LINK_PREFIX_H

#include "link/address.h"

struct link_prefix {
	uint8_t ip[16];
	uint32_t scope; /* of a link-local prefix, or 0 for any */
	uint8_t bits; /* of the mapped form */
};

/* Reads "198.18.0.0/24", "2001:db8::/32" or one address. -EINVAL sets the last error. */
int link_prefix_parse(const char *text, struct link_prefix *prefix);

/* An IPv6 prefix holds no IPv4 address, even if it is ::/0. */
bool link_prefix_holds(const struct link_prefix *prefix, const struct link_address *address);

#endif
