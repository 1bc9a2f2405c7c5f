#ifndef LINK_ADDRESS_H
#define LINK_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "support/bytes.h"

/* IPv4 addresses are stored mapped, as ::ffff:a.b.c.d. */
#define LINK_IPV4_PREFIX "\0\0\0\0\0\0\0\0\0\0\xff\xff"
#define LINK_IPV4_OFFSET 12

/*
 * A link-local address carries its scope, the kernel's interface index, in four of the bytes that
 * RFC 4291 leaves zero, as in the KAME stack. So equal addresses on two interfaces are two peers.
 * On a DPDK link, which is its own scope, those bytes stay zero.
 */
#define LINK_SCOPE_OFFSET 4

struct link_address {
	uint8_t ip[16];
	uint16_t port; /* host order */
};

_Static_assert(sizeof(struct link_address) == 18, "compared and hashed as bytes");

static inline bool
link_address_equal(const struct link_address *a, const struct link_address *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool
link_address_same_host(const struct link_address *a, const struct link_address *b)
{
	return memcmp(a->ip, b->ip, sizeof(a->ip)) == 0;
}

static inline bool
link_address_is_ipv4(const struct link_address *address)
{
	return memcmp(address->ip, LINK_IPV4_PREFIX, LINK_IPV4_OFFSET) == 0;
}

static inline int
link_address_family(const struct link_address *address)
{
	return link_address_is_ipv4(address) ? AF_INET : AF_INET6;
}

/* IPv6's fe80::/10. */
static inline bool
link_address_is_link_local(const struct link_address *address)
{
	return address->ip[0] == 0xfe && (address->ip[1] & 0xc0) == 0x80;
}

/* 0 if it has none. */
static inline uint32_t
link_address_scope(const struct link_address *address)
{
	uint32_t scope = 0;

	if (link_address_is_link_local(address))
		memcpy(&scope, address->ip + LINK_SCOPE_OFFSET, sizeof(scope));
	return scope;
}

/* Changes only a link-local address. A scope of 0 gives the address as it is on the wire. */
static inline void
link_address_set_scope(struct link_address *address, uint32_t scope)
{
	if (link_address_is_link_local(address))
		memcpy(address->ip + LINK_SCOPE_OFFSET, &scope, sizeof(scope));
}

/* In network order. */
static inline uint32_t
link_address_ipv4(const struct link_address *address)
{
	uint32_t ip;

	memcpy(&ip, address->ip + LINK_IPV4_OFFSET, sizeof(ip));
	return ip;
}

static inline void
link_address_set_ipv4(struct link_address *address, uint32_t ip)
{
	/* In whole words, which the comparison that follows can load without waiting. */
	store64(address->ip, 0);
	store64(address->ip + sizeof(uint64_t), (uint64_t)le32toh(ip) << 32 | 0xffff0000);
}

static inline bool
link_address_is_multicast(const struct link_address *address)
{
	return link_address_is_ipv4(address) ? address->ip[LINK_IPV4_OFFSET] >> 4 == 0xe
					     : address->ip[0] == 0xff;
}

/* Appends to `count` addresses unless it is among them, and returns their new count. */
unsigned link_address_add(struct link_address *addresses, unsigned count,
			  const struct link_address *address);

/* 0.0.0.0 or :: */
bool link_address_is_any(const struct link_address *address);

/* 127.0.0.0/8 or ::1 */
bool link_address_is_loopback(const struct link_address *address);

/* Not "any", multicast or 255.255.255.255. */
bool link_address_is_unicast(const struct link_address *address);

/*
 * The functions that read text return -EINVAL, with the last error set, if it is malformed. A
 * link-local address may name one of this host's interfaces, as in "fe80::1%eth0" or "fe80::1%2".
 */

/* Reads the IPv4 or IPv6 address in the first `length` bytes. Returns 0, or 1 for none. */
int link_address_parse_ip(const char *text, size_t length, struct link_address *address);

/* Reads what link_address_format() writes. */
int link_address_parse(const char *text, struct link_address *address);

/* The same, but "name:7400" passes too, and is not looked up. Returns 1 then, with no address. */
int link_address_check(const char *text, struct link_address *address);

/* Whether the text is a port at "localhost" or at a loopback address. It looks up no name. */
bool link_address_names_loopback(const char *text);

/*
 * Reads "host:port" and returns how many addresses it has filled in, from 1 to `capacity`. A name
 * is looked up for AF_INET, AF_INET6 or AF_UNSPEC, which may block, and is -EHOSTUNREACH if it has
 * no such address. The families alternate (RFC 8305), from IPv4, on which a peer is likelier to
 * listen. A numeric address comes back whatever its family.
 */
int link_address_resolve(const char *text, int family, struct link_address *addresses,
			 unsigned capacity);

/* Reads "198.18.0.1" or "2001:db8::1/64". Returns the prefix length, or 0 if there is none. */
int link_address_parse_local(const char *text, struct link_address *address);

/* Writes "198.18.0.1:7400", "[2001:db8::1]:7400" or "[fe80::1%eth0]:7400". */
void link_address_format(const struct link_address *address, char *text, size_t capacity);

/* Writes "198.18.0.1" or "2001:db8::1", and returns `text`. */
const char *link_address_format_ip(const struct link_address *address, char *text, size_t capacity);

/* For a socket of this family; AF_INET6 takes IPv4 addresses too, mapped. Returns the length. */
socklen_t link_address_to_sockaddr(const struct link_address *address, int family, void *sockaddr);

/* Takes a struct sockaddr_in or sockaddr_in6. */
void link_address_from_sockaddr(struct link_address *address, const void *sockaddr);

#endif
