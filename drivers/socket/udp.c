#include "drivers/socket/udp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <unistd.h>

#include <weft.h>

#include "drivers/socket/buffer.h"

static bool
set(int descriptor, int level, int name, int value)
{
	return setsockopt(descriptor, level, name, &value, sizeof(value)) == 0;
}

/* PROBE never fragments, and leaves finding the path's size to the transport. */
static bool
configure_ip(int descriptor, const struct udp_settings *settings)
{
	int traffic_class = settings->traffic_class[WEFT_LOW];

	if (!set(descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE) ||
	    !set(descriptor, IPPROTO_IP, IP_TOS, traffic_class) ||
	    !set(descriptor, IPPROTO_IP, IP_RECVTOS, 1) ||
	    !set(descriptor, IPPROTO_IP, IP_RECVERR, 1))
		return false;
	if (settings->family == AF_INET)
		return set(descriptor, IPPROTO_IP, IP_PKTINFO, settings->any_address);
	return set(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
	       set(descriptor, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE) &&
	       set(descriptor, IPPROTO_IPV6, IPV6_DONTFRAG, 1) &&
	       set(descriptor, IPPROTO_IPV6, IPV6_TCLASS, traffic_class) &&
	       set(descriptor, IPPROTO_IPV6, IPV6_RECVTCLASS, 1) &&
	       set(descriptor, IPPROTO_IPV6, IPV6_RECVERR, 1) &&
	       set(descriptor, IPPROTO_IPV6, IPV6_RECVPKTINFO, settings->any_address);
}

/* The link works without any of these. */
static void
speed_up(int descriptor, const struct udp_settings *settings)
{
	if (!set(descriptor, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_BYTES))
		set(descriptor, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
	if (!set(descriptor, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER_BYTES))
		set(descriptor, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES);
	set(descriptor, SOL_SOCKET, SO_RXQ_OVFL, 1);
	set(descriptor, IPPROTO_UDP, UDP_GRO, settings->offloads);
}

/* The first socket allows sharing only once bound, so that another program's port is refused. */
static bool
bind_to(int descriptor, const struct udp_settings *settings, uint16_t *port, bool joins)
{
	struct link_address address = settings->address;
	struct sockaddr_in6 name;

	address.port = *port;

	socklen_t length = link_address_to_sockaddr(&address, settings->family, &name);

	if (!set(descriptor, SOL_SOCKET, SO_REUSEPORT, joins) ||
	    bind(descriptor, (struct sockaddr *)&name, length) < 0 ||
	    !set(descriptor, SOL_SOCKET, SO_REUSEPORT, settings->shared) ||
	    getsockname(descriptor, (struct sockaddr *)&name, &length) < 0)
		return false;
	link_address_from_sockaddr(&address, &name);
	*port = address.port;
	return true;
}

int
udp_open(const struct udp_settings *settings, uint16_t *port, bool joins)
{
	int descriptor = socket(settings->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (descriptor < 0)
		return -errno;
	speed_up(descriptor, settings);
	if (configure_ip(descriptor, settings) && bind_to(descriptor, settings, port, joins))
		return descriptor;

	int error = errno;

	close(descriptor);
	return -error;
}

int
udp_open_beside(const struct udp_settings *settings, int neighbour, uint16_t port,
		const struct link_address *peer)
{
	struct sockaddr_in6 name;
	socklen_t length = link_address_to_sockaddr(peer, settings->family, &name);

	set(neighbour, SOL_SOCKET, SO_REUSEPORT, 1);

	int descriptor = udp_open(settings, &port, true);

	set(neighbour, SOL_SOCKET, SO_REUSEPORT, 0);
	if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&name, length) == 0)
		return descriptor;

	int error = errno;

	close(descriptor);
	return -error;
}
