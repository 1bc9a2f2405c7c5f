/* Making one of a link's sockets. */
#ifndef DRIVERS_SOCKET_UDP_H
#define DRIVERS_SOCKET_UDP_H

#include "link/address.h"

struct udp_settings {
	struct link_address address;
	int family; /* AF_INET6 carries IPv4 too, if the address is any */
	int traffic_class[2]; /* by priority */
	bool any_address;
	bool offloads;
	bool shared; /* other queues of the link may join a port */
};

/*
 * Returns the descriptor or a negative errno, and sets `port` if it was 0. `joins` says that
 * another of the link's queues has the port.
 */
int udp_open(const struct udp_settings *settings, uint16_t *port, bool joins);

/* As udp_open(), but on the port of an unshared socket, and connected to one peer. */
int udp_open_beside(const struct udp_settings *settings, int neighbour, uint16_t port,
		    const struct link_address *peer);

#endif
