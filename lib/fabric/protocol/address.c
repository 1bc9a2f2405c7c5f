#include "fabric/protocol/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#define IPV4_OFFSET 12

int
address_compare(const void *a, const void *b)
{
	const struct address *x = a, *y = b;
	int order = memcmp(&x->host, &y->host, sizeof(x->host));

	if (order || (order = x->port_be - y->port_be) || !x->incarnation_le || !y->incarnation_le)
		return order;
	return (x->incarnation_le > y->incarnation_le) - (x->incarnation_le < y->incarnation_le);
}

bool
address_is_local(const struct address *own, const struct address *peer)
{
	static const uint8_t none[sizeof(own->locality)];

	return memcmp(own->locality, none, sizeof(none)) != 0 &&
	       memcmp(own->locality, peer->locality, sizeof(none)) == 0 &&
	       IN6_ARE_ADDR_EQUAL(&own->host, &peer->host);
}

size_t
address_bytes(uint32_t format)
{
	switch (format) {
	case FI_FORMAT_UNSPEC:
		return sizeof(struct address);
	case FI_SOCKADDR_IN:
		return sizeof(struct sockaddr_in);
	case FI_SOCKADDR_IN6:
		return sizeof(struct sockaddr_in6);
	default:
		return 0;
	}
}

union exported_address
address_export(uint32_t format, const struct address *address)
{
	union exported_address exported = { *address };

	if (format == FI_SOCKADDR_IN)
		exported.ipv4 = (struct sockaddr_in){ AF_INET,
						      address->port_be,
						      { address->host.s6_addr32[3] } };
	else if (format == FI_SOCKADDR_IN6)
		exported.ipv6 =
			(struct sockaddr_in6){ AF_INET6, address->port_be, 0, address->host };
	return exported;
}

struct address
address_import(uint32_t format, const void *bytes)
{
	union exported_address given = { 0 };
	struct address address = { 0 };

	memcpy(&given, bytes, address_bytes(format));
	if (format == FI_FORMAT_UNSPEC)
		return given.own;
	if (given.ipv4.sin_family == (format == FI_SOCKADDR_IN ? AF_INET : AF_INET6)) {
		address_set_host(&address, (const struct sockaddr *)&given);
		address.port_be = given.ipv4.sin_port;
	}
	return address;
}

void
address_set_host(struct address *address, const struct sockaddr *socket_address)
{
	if (socket_address->sa_family == AF_INET6) {
		address->host = ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
		return;
	}
	address->host = (struct in6_addr){ .s6_addr = { [IPV4_OFFSET - 2] = 0xff, 0xff } };
	memcpy(&address->host.s6_addr[IPV4_OFFSET],
	       &((const struct sockaddr_in *)socket_address)->sin_addr, sizeof(struct in_addr));
}

int
address_look_up(const char *node, const char *service, uint64_t flags, struct address *address)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM,
					.ai_flags = flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0 };
	struct addrinfo *found;

	if (getaddrinfo(node, service, &hints, &found))
		return -FI_EADDRNOTAVAIL;

	const struct addrinfo *chosen = found;

	/* Interfaces are given their IPv4 address by default. */
	for (const struct addrinfo *other = found->ai_next; other && chosen->ai_family != AF_INET;
	     other = other->ai_next)
		if (other->ai_family == AF_INET)
			chosen = other;
	/* The port is at the same place in both families. */
	*address =
		(struct address){ .port_be =
					  ((const struct sockaddr_in *)chosen->ai_addr)->sin_port };
	address_set_host(address, chosen->ai_addr);
	freeaddrinfo(found);
	return 0;
}

int
address_parse(const char *text, struct address *address)
{
	const char *colon = strrchr(text, ':');
	int bracket = text[0] == '[';
	char host[WEFT_ADDRESS_TEXT_BYTES];

	if (!colon)
		return -FI_EINVAL;
	snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * bracket, text + bracket);
	return address_look_up(host, colon + 1, FI_NUMERICHOST, address);
}

struct address_text
address_host_text(const struct address *address)
{
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&address->host);
	struct address_text host;

	inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &address->host.s6_addr[is_ipv4 ? IPV4_OFFSET : 0],
		  host.text, sizeof(host.text));
	return host;
}

struct address_text
address_text(const struct address *address)
{
	struct address_text whole;

	snprintf(whole.text, sizeof(whole.text),
		 IN6_IS_ADDR_V4MAPPED(&address->host) ? "%.45s:%u" : "[%.45s]:%u",
		 address_host_text(address).text, ntohs(address->port_be));
	return whole;
}
