#include "link/prefix.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/error.h"

#define IPV4_MAPPED_BITS (LINK_IPV4_OFFSET * CHAR_BIT)
#define IP_BITS 128

static uint8_t
mask_of(unsigned bits, unsigned byte)
{
	if (bits <= byte * CHAR_BIT)
		return 0;
	return bits >= (byte + 1) * CHAR_BIT ? UINT8_MAX
					     : (uint8_t)(UINT8_MAX << (CHAR_BIT - bits % CHAR_BIT));
}

static bool
matches(const struct link_prefix *prefix, const uint8_t *ip)
{
	for (unsigned i = 0; i < sizeof(prefix->ip); i++)
		if ((ip[i] & mask_of(prefix->bits, i)) != prefix->ip[i])
			return false;
	return true;
}

int
link_prefix_parse(const char *text, struct link_prefix *prefix)
{
	size_t length = strcspn(text, "/");
	bool is_ipv4 = !memchr(text, ':', length);
	const char *digits = text + length + (text[length] == '/');
	unsigned long bits = text[length]
				     ? strtoul(digits, NULL, 10) + (is_ipv4 ? IPV4_MAPPED_BITS : 0)
				     : IP_BITS;
	char mapped[2 * INET6_ADDRSTRLEN];

	snprintf(mapped, sizeof(mapped), "%s%.*s", is_ipv4 ? "::ffff:" : "", (int)length, text);
	if (inet_pton(AF_INET6, mapped, prefix->ip) != 1 || bits > IP_BITS || strlen(digits) > 3 ||
	    digits[strspn(digits, "0123456789")] || (text[length] && !digits[0]))
		return error_set(-EINVAL,
				 "expected an address, or a prefix like 198.18.0.0/24, not \"%s\"",
				 text);
	prefix->bits = (uint8_t)bits;
	if (!matches(prefix, prefix->ip))
		return error_set(-EINVAL,
				 "\"%s\" could mean one host or its network; expected no bits "
				 "beyond the prefix",
				 text);
	return 0;
}

bool
link_prefix_holds(const struct link_prefix *prefix, const struct link_address *address)
{
	return matches(prefix, address->ip) &&
	       (prefix->bits >= IPV4_MAPPED_BITS || !link_address_is_ipv4(address));
}
