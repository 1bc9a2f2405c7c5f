#include "net/net.h"

#include <errno.h>

#include "base/error.h"
#include "net/frame.h"

/* IANA's dynamic range, which runs to the last port. */
#define DYNAMIC_PORT_FIRST 49152
#define DYNAMIC_PORT_COUNT (UINT16_MAX + 1 - DYNAMIC_PORT_FIRST)

void
net_init(struct net *net, const struct net_config *config)
{
	memset(net, 0, offsetof(struct net, waiting));
	net->config = *config;
	net->deadline_ns = UINT64_MAX;
	net->port_cursor = config->port_seed;
}

/* The cursor moves on, so that a port is reused as late as possible. */
static uint16_t
pick_port(struct net *net)
{
	for (unsigned i = 0; i < DYNAMIC_PORT_COUNT; i++) {
		uint16_t port = DYNAMIC_PORT_FIRST + net->port_cursor++ % DYNAMIC_PORT_COUNT;

		if (!net_is_bound(net, port))
			return port;
	}
	return 0;
}

int
net_bind(struct net *net, uint16_t port)
{
	if (port == 0)
		port = pick_port(net);
	if (port == 0)
		return error_set(-EADDRINUSE, "every port from %u up is in use on this link",
				 DYNAMIC_PORT_FIRST);
	if (net_is_bound(net, port))
		return error_set(-EADDRINUSE, "port %u is already in use on this link", port);
	net->bound_ports[port / 64] |= UINT64_C(1) << port % 64;
	return port;
}

void
net_unbind(struct net *net, uint16_t port)
{
	net->bound_ports[port / 64] &= ~(UINT64_C(1) << port % 64);
}

void
net_unbind_all(struct net *net)
{
	memset(net->bound_ports, 0, sizeof(net->bound_ports));
}
