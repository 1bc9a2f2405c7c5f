#ifndef LINK_ADDRESS_H
#define LINK_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* IPv4 addresses are stored mapped, as ::ffff:a.b.c.d. */
#define LINK_IPV4_PREFIX ((const uint8_t[]){ 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff })
#define LINK_IPV4_OFFSET 12

struct link_address {
	uint8_t ip[16];
	uint16_t port; /* host order */
};

_Static_assert(sizeof(struct link_address) == 18, "compared and hashed as bytes");

static inline bool
link_address_equal(const struct link_address *a, const struct link_address *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool
link_address_is_ipv4(const struct link_address *address)
{
	return memcmp(address->ip, LINK_IPV4_PREFIX, LINK_IPV4_OFFSET) == 0;
}

/* In network order. */
static inline uint32_t
link_address_ipv4(const struct link_address *address)
{
	uint32_t ip;

	memcpy(&ip, address->ip + LINK_IPV4_OFFSET, sizeof(ip));
	return ip;
}

static inline void
link_address_set_ipv4(struct link_address *address, uint32_t ip)
{
	memcpy(address->ip, LINK_IPV4_PREFIX, LINK_IPV4_OFFSET);
	memcpy(address->ip + LINK_IPV4_OFFSET, &ip, sizeof(ip));
}

/* Reads what link_address_format() writes. -EINVAL, with the last error set, for anything else. */
int link_address_parse(const char *text, struct link_address *address);

/* Reads "198.18.0.1/24" and returns the prefix length, or -EINVAL with the last error set. */
int link_address_parse_prefixed(const char *text, struct link_address *address);

/* Writes "198.18.0.1:7400" or "[2001:db8::1]:7400". */
void link_address_format(const struct link_address *address, char *text, size_t capacity);

#endif
