#include "link/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

static bool
parse_ip(int family, const char *text, size_t length, struct link_address *address)
{
	char copy[INET6_ADDRSTRLEN];
	uint32_t ip;

	if (length >= sizeof(copy))
		return false;
	memcpy(copy, text, length);
	copy[length] = '\0';
	if (family == AF_INET6)
		return inet_pton(AF_INET6, copy, address->ip) == 1;
	if (inet_pton(AF_INET, copy, &ip) != 1)
		return false;
	link_address_set_ipv4(address, ip);
	return true;
}

/* Digits only, from 1 to `most`; 0 for anything else. */
static unsigned
parse_number(const char *text, unsigned most)
{
	if (text[strspn(text, "0123456789")] != '\0')
		return 0;

	unsigned long number = strtoul(text, NULL, 10);

	return number <= most ? (unsigned)number : 0;
}

int
link_address_parse(const char *text, struct link_address *address)
{
	const char *colon = strrchr(text, ':');
	size_t length = colon ? (size_t)(colon - text) : 0;
	bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';

	if (!colon || !(bracketed ? parse_ip(AF_INET6, text + 1, length - 2, address)
				  : parse_ip(AF_INET, text, length, address)))
		return error_set(-EINVAL,
				 "expected an address and a port like 198.18.0.2:7400, not \"%s\"",
				 text);
	address->port = (uint16_t)parse_number(colon + 1, UINT16_MAX);
	if (address->port == 0)
		return error_set(-EINVAL, "expected a port from 1 to 65535 in \"%s\"", text);
	return 0;
}

int
link_address_parse_prefixed(const char *text, struct link_address *address)
{
	const char *slash = strchr(text, '/');

	if (!slash || !parse_ip(AF_INET, text, (size_t)(slash - text), address))
		return error_set(-EINVAL,
				 "expected an IPv4 address with its prefix length, like "
				 "198.18.0.1/24, not \"%s\"",
				 text);
	address->port = 0;

	unsigned prefix_bits = parse_number(slash + 1, 32);

	if (prefix_bits == 0)
		return error_set(-EINVAL, "expected a prefix length from 1 to 32 in \"%s\"", text);
	return (int)prefix_bits;
}

void
link_address_format(const struct link_address *address, char *text, size_t capacity)
{
	char ip[INET6_ADDRSTRLEN];

	if (link_address_is_ipv4(address)) {
		inet_ntop(AF_INET, address->ip + LINK_IPV4_OFFSET, ip, sizeof(ip));
		snprintf(text, capacity, "%s:%u", ip, address->port);
	} else {
		inet_ntop(AF_INET6, address->ip, ip, sizeof(ip));
		snprintf(text, capacity, "[%s]:%u", ip, address->port);
	}
}
