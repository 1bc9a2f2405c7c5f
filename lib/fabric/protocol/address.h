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
	/* Equal in endpoints whose shm links meet, and all 0 in one that has no such link. */
	uint8_t locality[6];
};

struct address_text {
	char text[WEFT_ADDRESS_TEXT_BYTES];
};

/* For tsearch(). An incarnation of 0 equals any. */
int address_compare(const void *a, const void *b);

/* Whether the two endpoints reach each other through shared memory. */
bool address_is_local(const struct address *own, const struct address *peer);

/* In a program's format, an address is this struct (FI_FORMAT_UNSPEC) or a sockaddr. */
union exported_address {
	struct address own;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

/* 0 for any other format, such as FI_SOCKADDR, which has no one length. */
size_t address_bytes(uint32_t format);
union exported_address address_export(uint32_t format, const struct address *address);

/* Bytes of the wrong family give an address of all zeros. */
struct address address_import(uint32_t format, const void *bytes);

void address_set_host(struct address *address, const struct sockaddr *socket_address);

/* `node` or `service` may be NULL. It may block to look up a name. */
int address_look_up(const char *node, const char *service, uint64_t flags, struct address *address);

/* From "host:port" or "[host]:port", as Weft writes it. */
int address_parse(const char *text, struct address *address);

struct address_text address_host_text(const struct address *address);
struct address_text address_text(const struct address *address);

#endif
