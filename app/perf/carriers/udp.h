/* The kernel's UDP sockets, for raw. */
#ifndef PERF_UDP_H
#define PERF_UDP_H

#include <netinet/in.h>
#include <stdbool.h>

union udp_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Parses "address" or "address:port", and looks up no name. */
bool udp_address_parse(union udp_address *address, const char *text);

/*
 * A socket that could reach `peer`, on `own_address` or for NULL on any. A `port` of 0 is set to a
 * free one. These return -1 and set errno after a failure.
 */
int udp_open(const char *own_address, const union udp_address *peer, uint16_t *port);
int udp_connect(int socket, const union udp_address *peer, uint16_t port);

/* Two sockets on loopback, connected to each other. False, with errno set, after a failure. */
bool udp_pair(int *first, int *second);

#endif
