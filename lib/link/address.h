#ifndef LINK_ADDRESS_H
#define LINK_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* IPv4 addresses are stored mapped, as ::ffff:a.b.c.d. */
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

/* Writes "198.18.0.1:7400" or "[2001:db8::1]:7400". */
void link_address_format(const struct link_address *address, char *text, size_t capacity);

#endif
