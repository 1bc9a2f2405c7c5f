#include "net/subnet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <rte_common.h>

#include "support/error.h"
#include "support/util.h"

#define ADDRESS_BITS 128
#define CANDIDATES_MAX 16 /* of a name's addresses */

static unsigned
host_bits(const struct subnet *subnet)
{
	return (link_address_is_ipv4(&subnet->address) ? 32 : ADDRESS_BITS) - subnet->prefix_bits;
}

static bool
same_family(const struct subnet *subnet, const struct link_address *peer)
{
	return link_address_is_ipv4(peer) == link_address_is_ipv4(&subnet->address);
}

static bool
contains(const struct subnet *subnet, const struct link_address *peer)
{
	unsigned bits = ADDRESS_BITS - host_bits(subnet);
	unsigned bytes = bits / 8;

	return memcmp(peer->ip, subnet->address.ip, bytes) == 0 &&
	       (bits % 8 == 0 ||
		(peer->ip[bytes] ^ subnet->address.ip[bytes]) >> (8 - bits % 8) == 0);
}

static bool
is_host(const struct subnet *subnet, const struct link_address *address)
{
	if (!link_address_is_unicast(address) || link_address_is_loopback(address))
		return false;
	/* IPv6 has no network or broadcast address, nor has a /31 or /32 (RFC 3021). */
	if (!link_address_is_ipv4(address) || host_bits(subnet) <= 1 || !contains(subnet, address))
		return true;

	uint32_t mask = (uint32_t)((UINT64_C(1) << RTE_MIN(host_bits(subnet), 32u)) - 1);
	uint32_t host = ntohl(link_address_ipv4(address)) & mask;

	return host != 0 && host != mask;
}

int
subnet_require_address(const struct subnet *subnet)
{
	if (subnet->prefix_bits > 0)
		return 0;
	return error_set(-EINVAL, "the link has no address, so it carries only raw frames; give it "
				  "one like 198.18.0.1/24");
}

bool
subnet_is_broadcast(const struct subnet *subnet, const struct link_address *address)
{
	if (!link_address_is_ipv4(address) || !same_family(subnet, address))
		return false;

	uint32_t ip = ntohl(link_address_ipv4(address));

	return ip == INADDR_BROADCAST || (host_bits(subnet) > 1 && contains(subnet, address) &&
					  ~ip << subnet->prefix_bits == 0);
}

bool
subnet_is_other_host(const struct subnet *subnet, const struct link_address *peer)
{
	return same_family(subnet, peer) && is_host(subnet, peer) &&
	       !link_address_same_host(peer, &subnet->address);
}

static bool
is_on_link(const struct subnet *subnet, const struct link_address *peer)
{
	return contains(subnet, peer) || link_address_is_link_local(peer) ||
	       (subnet->has_gateway && link_address_same_host(peer, &subnet->gateway));
}

bool
subnet_is_neighbour(const struct subnet *subnet, const struct link_address *peer)
{
	return subnet_is_other_host(subnet, peer) && is_on_link(subnet, peer);
}

const struct link_address *
subnet_next_hop(const struct subnet *subnet, const struct link_address *peer)
{
	if (!subnet_is_other_host(subnet, peer))
		return NULL;
	if (is_on_link(subnet, peer))
		return peer;
	return subnet->has_gateway ? &subnet->gateway : NULL;
}

int
subnet_parse(const char *text, struct subnet *subnet)
{
	*subnet = (struct subnet){ 0 };

	int prefix_bits = link_address_parse_local(text, &subnet->address);

	if (prefix_bits < 0)
		return prefix_bits;
	link_address_set_scope(&subnet->address, 0);
	if (prefix_bits == 0)
		return error_set(-EINVAL, "expected an address with its prefix length, like %s/%u",
				 text, link_address_is_ipv4(&subnet->address) ? 24 : 64);
	subnet->prefix_bits = prefix_bits;
	if (!is_host(subnet, &subnet->address))
		return error_set(-EINVAL,
				 "expected a host's address, but \"%s\" is a network, broadcast, "
				 "multicast or loopback address",
				 text);
	return 0;
}

/* `outside` is what to say if nothing else is wrong with the address. */
static int
refuse(const struct subnet *subnet, const char *text, const struct link_address *address,
       const char *outside)
{
	char own[INET6_ADDRSTRLEN];
	const char *fault = outside;

	if (!same_family(subnet, address))
		fault = link_address_is_ipv4(address) ? "is IPv4" : "is IPv6";
	else if (link_address_same_host(address, &subnet->address))
		fault = "is the link's own address";
	else if (!is_host(subnet, address))
		fault = "is a network, broadcast, multicast or loopback address";
	return error_set(-EINVAL, "expected another host within reach of %s/%u, but \"%s\" %s",
			 link_address_format_ip(&subnet->address, own, sizeof(own)),
			 subnet->prefix_bits, text, fault);
}

int
subnet_set_gateway(struct subnet *subnet, const char *text)
{
	subnet->has_gateway = false;
	if (!text)
		return 0;

	int status = link_address_parse_local(text, &subnet->gateway);

	if (status < 0 && strchr(text, '%'))
		return status;
	link_address_set_scope(&subnet->gateway, 0);
	if (status != 0)
		return error_set(
			-EINVAL,
			"expected a router's address like 198.18.0.254 or fe80::1, not \"%s\"",
			text);
	/* Some clouds give a host a subnet of its own, with the router outside it. */
	if (!subnet_is_other_host(subnet, &subnet->gateway) ||
	    (host_bits(subnet) > 0 && !is_on_link(subnet, &subnet->gateway)))
		return refuse(subnet, text, &subnet->gateway, "is outside that subnet");
	subnet->has_gateway = true;
	return 0;
}

static int
refuse_peer(const struct subnet *subnet, const char *text, const struct link_address *peer)
{
	return refuse(subnet, text, peer, "is outside that subnet, and the link has no gateway");
}

unsigned
subnet_overhead_bytes(const struct subnet *subnet)
{
	return sizeof(struct udphdr) + (link_address_is_ipv4(&subnet->address)
						? sizeof(struct ip)
						: sizeof(struct ip6_hdr));
}

static bool
is_own_peer(const struct subnet *subnet, const struct link_address *peer)
{
	return subnet->reaches_itself && link_address_same_host(peer, &subnet->address);
}

int
subnet_resolve(const struct subnet *subnet, const char *text,
	       struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	if (subnet_require_address(subnet) < 0)
		return -EINVAL;
	if (subnet->reaches_itself && link_address_names_loopback(text)) {
		link_address_check(text, addresses);
		memcpy(addresses->ip, subnet->address.ip, sizeof(addresses->ip));
		return 1;
	}

	struct link_address candidates[CANDIDATES_MAX];
	unsigned count = 0;
	int found = link_address_resolve(text, link_address_family(&subnet->address), candidates,
					 RTE_DIM(candidates));

	if (found < 0)
		return found;
	for (int i = 0; i < found; i++)
		link_address_set_scope(&candidates[i], 0);
	/* The resolver's order follows the kernel's routes, which are not this link's. */
	for (int i = 0; i < found && count < LINK_PEER_ADDRESSES_MAX; i++)
		if (subnet_is_neighbour(subnet, &candidates[i]) ||
		    is_own_peer(subnet, &candidates[i]))
			count = link_address_add(addresses, count, &candidates[i]);
	for (int i = 0; i < found && count < LINK_PEER_ADDRESSES_MAX; i++)
		if (subnet_next_hop(subnet, &candidates[i]))
			count = link_address_add(addresses, count, &candidates[i]);
	return count > 0 ? (int)count : refuse_peer(subnet, text, candidates);
}

int
subnet_check_peer(const struct subnet *subnet, const char *text)
{
	struct link_address peer;
	int status = link_address_check(text, &peer);

	if (status < 0 || subnet_require_address(subnet) < 0)
		return -EINVAL;
	link_address_set_scope(&peer, 0);
	if (is_own_peer(subnet, &peer) ||
	    (subnet->reaches_itself && link_address_names_loopback(text)))
		return 0;
	return status > 0 || subnet_next_hop(subnet, &peer) ? 0 : refuse_peer(subnet, text, &peer);
}
