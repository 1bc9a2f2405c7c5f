/* Which UDP ports a queue, and its link, have bound. */
#include <errno.h>

#include <rte_bitops.h>

#include "net/frame.h"
#include "support/error.h"

_Static_assert(LINK_QUEUES_MAX <= UINT8_MAX, "a port's users are counted in a byte");

static bool
is_own(const struct net *net, uint16_t port)
{
	return net->own_ports[port / 64] >> port % 64 & 1;
}

static uint16_t
take_free_port(struct net *net)
{
	for (unsigned i = 0; i < LINK_DYNAMIC_PORTS; i++) {
		uint16_t port = link_next_dynamic_port(&net->port_cursor);
		uint8_t none = 0;

		if (!atomic_load(&net->config.ports->taps[port]) &&
		    atomic_compare_exchange_strong(&net->config.ports->users[port], &none, 1))
			return port;
	}
	return 0;
}

int
net_bind(struct net *net, uint16_t port)
{
	if (subnet_require_address(&net->config.subnet) < 0)
		return -EINVAL;
	if (is_own(net, port) || atomic_load(&net->config.ports->taps[port]))
		return error_set(-EADDRINUSE, "port %u is already in use on this link", port);
	if (port == 0)
		port = take_free_port(net);
	else
		atomic_fetch_add(&net->config.ports->users[port], 1);
	if (port == 0)
		return error_set(-EADDRINUSE, "every port from %u up is in use on this link",
				 UINT16_MAX + 1 - LINK_DYNAMIC_PORTS);
	net->own_ports[port / 64] |= UINT64_C(1) << port % 64;
	return port;
}

void
net_unbind(struct net *net, uint16_t port)
{
	if (!is_own(net, port))
		return;
	net->own_ports[port / 64] &= ~(UINT64_C(1) << port % 64);
	atomic_fetch_sub(&net->config.ports->users[port], 1);
}

int
net_reserve(struct net *net, uint16_t wanted)
{
	if (wanted && net_is_bound(net, wanted))
		return error_set(-EADDRINUSE, "port %u is already in use on this link", wanted);

	int port = wanted ? wanted : net_bind(net, 0);

	if (port < 0)
		return port;
	atomic_fetch_add(&net->config.ports->taps[port], 1);
	net_unbind(net, port);
	return port;
}

void
net_unreserve(struct net *net, uint16_t port)
{
	atomic_fetch_sub(&net->config.ports->taps[port], 1);
}

void
net_unbind_all(struct net *net)
{
	for (unsigned word = 0; word < RTE_DIM(net->own_ports); word++)
		while (net->own_ports[word])
			net_unbind(net, word * 64 + rte_bsf64(net->own_ports[word]));
}
