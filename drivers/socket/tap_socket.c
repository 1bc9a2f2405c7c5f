/* Making a tap's socket. */
#include <errno.h>
#include <ifaddrs.h>
#include <linux/filter.h>
#include <net/if.h>
#include <netinet/in.h>
#include <unistd.h>

#include "drivers/socket/tap.h"
#include "support/error.h"

#define RECEIVE_BUFFER_BYTES (8 << 20)

static bool
set(int descriptor, int level, int name, int value)
{
	return setsockopt(descriptor, level, name, &value, sizeof(value)) == 0;
}

/* The index of the interface that has the address; or 0, which leaves the choice to the routes. */
static unsigned
interface_of(const struct link_address *local)
{
	struct ifaddrs *all;
	unsigned index = link_address_scope(local);

	if (index || link_address_is_any(local) || getifaddrs(&all) < 0)
		return index;
	for (const struct ifaddrs *at = all; at && !index; at = at->ifa_next) {
		struct link_address address;

		if (!at->ifa_addr || at->ifa_addr->sa_family != link_address_family(local))
			continue;
		link_address_from_sockaddr(&address, at->ifa_addr);
		link_address_set_scope(&address, 0);
		if (link_address_same_host(&address, local))
			index = if_nametoindex(at->ifa_name);
	}
	freeifaddrs(all);
	return index;
}

/* An IPv6 socket takes IPv4's options too, for the IPv4 traffic that it carries. */
static bool
configure(int descriptor, int family, unsigned interface, uint8_t dscp, int ttl)
{
	const struct ip_mreqn way_out = { .imr_ifindex = (int)interface };

	if (!set(descriptor, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES))
		set(descriptor, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES);
	if (!set(descriptor, SOL_SOCKET, SO_TIMESTAMPNS, 1) ||
	    !set(descriptor, SOL_SOCKET, SO_BROADCAST, 1) ||
	    !set(descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT) ||
	    !set(descriptor, IPPROTO_IP, IP_RECVERR, 1) ||
	    !set(descriptor, IPPROTO_IP, IP_TOS, dscp << 2) ||
	    !set(descriptor, IPPROTO_IP, IP_TTL, ttl) ||
	    !set(descriptor, IPPROTO_IP, IP_MULTICAST_TTL, ttl) ||
	    !set(descriptor, IPPROTO_IP, IP_MULTICAST_ALL, 0) ||
	    setsockopt(descriptor, IPPROTO_IP, IP_MULTICAST_IF, &way_out, sizeof(way_out)) < 0)
		return false;
	return family == AF_INET ||
	       (set(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
		set(descriptor, IPPROTO_IPV6, IPV6_RECVERR, 1) &&
		set(descriptor, IPPROTO_IPV6, IPV6_TCLASS, dscp << 2) &&
		set(descriptor, IPPROTO_IPV6, IPV6_UNICAST_HOPS, ttl) &&
		set(descriptor, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, ttl) &&
		set(descriptor, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0) &&
		set(descriptor, IPPROTO_IPV6, IPV6_MULTICAST_IF, (int)interface));
}

static bool
change_membership(int descriptor, unsigned interface, const struct link_tap_config *config,
		  bool joins)
{
	int family = link_address_family(&config->group);
	int level = family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
	struct group_req any = { .gr_interface = interface };
	struct group_source_req one = { .gsr_interface = interface };

	link_address_to_sockaddr(&config->group, family, &any.gr_group);
	if (!joins || link_address_is_any(&config->source))
		return setsockopt(descriptor, level, joins ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP,
				  &any, sizeof(any)) == 0;
	one.gsr_group = any.gr_group;
	link_address_to_sockaddr(&config->source, family, &one.gsr_source);
	return setsockopt(descriptor, level, MCAST_JOIN_SOURCE_GROUP, &one, sizeof(one)) == 0;
}

static int
refuse(int descriptor, const char *step, const struct link_address *address)
{
	int cause = errno;
	char text[WEFT_ADDRESS_TEXT_BYTES];

	if (descriptor >= 0)
		close(descriptor);
	link_address_format(address, text, sizeof(text));
	return error_set(-cause, "cannot %s %s: %s", step, text,
			 cause == ENODEV
				 ? "no route says on which interface; give the link an address"
				 : strerror(cause));
}

int
tap_socket_open(const struct link_address *local, uint8_t dscp,
		const struct link_tap_config *config, int *family)
{
	bool has_group = !link_address_is_any(&config->group);
	struct link_address address = has_group ? config->group : *local;
	unsigned interface = interface_of(local);
	struct sockaddr_in6 name = { 0 };

	address.port = config->port;
	*family = link_address_family(&address);

	int descriptor = socket(*family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t name_bytes = link_address_to_sockaddr(&address, *family, &name);

	if (*family == AF_INET6)
		name.sin6_scope_id = interface;
	/* Other programs on the host may want the same group. */
	if (descriptor < 0 || !configure(descriptor, *family, interface, dscp, config->ttl) ||
	    !set(descriptor, SOL_SOCKET, SO_REUSEADDR, has_group))
		return refuse(descriptor, "make a socket for", &address);
	if (bind(descriptor, (struct sockaddr *)&name, name_bytes) < 0)
		return refuse(descriptor, "bind a socket to", &address);
	if (has_group && !change_membership(descriptor, interface, config, true))
		return refuse(descriptor, "join", &address);
	return descriptor;
}

unsigned
tap_socket_group_interface(const struct link_address *local, const struct link_address *group)
{
	struct link_address source = *local;
	struct sockaddr_in6 name = { 0 };
	int family = link_address_family(group);
	socklen_t bytes = link_address_to_sockaddr(group, family, &name);
	int probe = link_address_is_any(local) ? socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

	/* A connect sends nothing, and takes an address of the interface that the routes choose. */
	if (probe >= 0 && connect(probe, (struct sockaddr *)&name, bytes) == 0 &&
	    getsockname(probe, (struct sockaddr *)&name, &bytes) == 0)
		link_address_from_sockaddr(&source, (struct sockaddr *)&name);
	if (probe >= 0)
		close(probe);
	return interface_of(&source);
}

void
tap_socket_seal(int descriptor)
{
	struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
	const struct sock_fprog program = { 1, &nothing };

	setsockopt(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

void
tap_socket_leave(int descriptor, const struct link_address *local,
		 const struct link_tap_config *config)
{
	if (!link_address_is_any(&config->group))
		change_membership(descriptor, interface_of(local), config, false);
}
