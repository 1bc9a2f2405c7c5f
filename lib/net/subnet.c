#include "net/subnet.h"

#include <arpa/inet.h>
#include <errno.h>

#include "base/error.h"

static bool
is_host(uint32_t ip, uint32_t mask)
{
	uint32_t host_bits = ntohl(~mask);
	uint32_t host = ntohl(ip) & host_bits;

	if (ip == INADDR_ANY || ip == INADDR_BROADCAST || IN_MULTICAST(ntohl(ip)))
		return false;
	/* A /31 or /32 has no network or broadcast address (RFC 3021). */
	return host_bits <= 1 || (host != 0 && host != host_bits);
}

static bool
contains(const struct subnet *subnet, const struct link_address *peer)
{
	return link_address_is_ipv4(peer) &&
	       ((link_address_ipv4(peer) ^ subnet->ip) & subnet->mask) == 0;
}

int
subnet_parse(const char *text, struct subnet *subnet)
{
	struct link_address address;
	int prefix_bits = link_address_parse_local(text, &address);

	if (prefix_bits < 0)
		return prefix_bits;
	if (prefix_bits == 0 || !link_address_is_ipv4(&address))
		return error_set(-EINVAL, "expected an IPv4 address with its prefix length");
	subnet->ip = link_address_ipv4(&address);
	subnet->mask = htonl(UINT32_MAX << (32 - prefix_bits));
	if (!is_host(subnet->ip, subnet->mask))
		return error_set(-EINVAL,
				 "expected a host's address, but \"%s\" is a network, broadcast or "
				 "multicast address",
				 text);
	return 0;
}

bool
subnet_reaches(const struct subnet *subnet, const struct link_address *peer)
{
	uint32_t ip = link_address_ipv4(peer);

	return contains(subnet, peer) && ip != subnet->ip && is_host(ip, subnet->mask);
}

int
subnet_resolve(const struct subnet *subnet, const char *text, struct link_address *peer)
{
	char own[INET_ADDRSTRLEN];
	int status = link_address_parse(text, peer);

	if (status < 0 || subnet_reaches(subnet, peer))
		return status;

	const char *fault = "is a network, broadcast or multicast address";

	if (!contains(subnet, peer))
		fault = "is outside it";
	else if (link_address_ipv4(peer) == subnet->ip)
		fault = "is the link's own address";
	return error_set(-EINVAL, "expected another host on the subnet of %s/%d, but \"%s\" %s",
			 inet_ntop(AF_INET, &subnet->ip, own, sizeof(own)),
			 __builtin_popcount(subnet->mask), text, fault);
}
