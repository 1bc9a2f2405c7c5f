#include "link/prefix.h"

#include <errno.h>
#include <limits.h>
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
	struct link_address address = { 0 };
	int status = link_address_parse_ip(text, length, &address);

	if (status < 0)
		return status;
	prefix->scope = link_address_scope(&address);
	link_address_set_scope(&address, 0);
	memcpy(prefix->ip, address.ip, sizeof(prefix->ip));
	if (status > 0 || bits > IP_BITS || strlen(digits) > 3 ||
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
	uint32_t scope = link_address_scope(address);
	struct link_address bare = *address;

	link_address_set_scope(&bare, 0);
	return matches(prefix, bare.ip) && (!prefix->scope || !scope || prefix->scope == scope) &&
	       (prefix->bits >= IPV4_MAPPED_BITS || !link_address_is_ipv4(address));
}
