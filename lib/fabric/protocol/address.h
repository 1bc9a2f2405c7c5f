/* An endpoint's name, as fi_getname() gives it. */
#ifndef FABRIC_PROTOCOL_ADDRESS_H
#define FABRIC_PROTOCOL_ADDRESS_H

#include <netinet/in.h>

#include "fabric/provider.h"

struct address {
	struct in6_addr host; /* IPv4 is mapped */
	/*
	 * A random number, so that a later user of the port is not taken for this endpoint. 0
	 * matches any process on the port.
	 */
	uint64_t incarnation_le;
	uint16_t port_be;
	uint8_t reserved[6];
};

struct address_text {
	char text[WEFT_ADDRESS_TEXT_BYTES];
};

/* For tsearch(). An incarnation of 0 equals any. */
int address_compare(const void *a, const void *b);

void address_set_host(struct address *address, const struct sockaddr *socket_address);

/* `node` or `service` may be NULL. It may block to look up a name. */
int address_look_up(const char *node, const char *service, uint64_t flags, struct address *address);

/* From "host:port" or "[host]:port", as Weft writes it. */
int address_parse(const char *text, struct address *address);

struct address_text address_host_text(const struct address *address);
struct address_text address_text(const struct address *address);

#endif
