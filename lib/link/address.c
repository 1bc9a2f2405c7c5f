#include "link/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/error.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_."
#define NAME_BYTES_MAX 254 /* with a final dot */

unsigned
link_address_add(struct link_address *addresses, unsigned count, const struct link_address *address)
{
	for (unsigned i = 0; i < count; i++)
		if (link_address_equal(&addresses[i], address))
			return count;
	addresses[count] = *address;
	return count + 1;
}

bool
link_address_is_any(const struct link_address *address)
{
	return link_address_is_ipv4(address)
		       ? link_address_ipv4(address) == INADDR_ANY
		       : memcmp(address->ip, &in6addr_any, sizeof(address->ip)) == 0;
}

bool
link_address_is_loopback(const struct link_address *address)
{
	return link_address_is_ipv4(address)
		       ? address->ip[LINK_IPV4_OFFSET] == IN_LOOPBACKNET
		       : memcmp(address->ip, &in6addr_loopback, sizeof(address->ip)) == 0;
}

bool
link_address_is_unicast(const struct link_address *address)
{
	uint32_t ip = ntohl(link_address_ipv4(address));

	if (link_address_is_any(address))
		return false;
	return link_address_is_ipv4(address) ? ip != INADDR_BROADCAST && !IN_MULTICAST(ip)
					     : address->ip[0] != 0xff;
}

/* Digits only, from 1 to `most`; 0 for anything else. */
static unsigned
parse_number(const char *text, unsigned most)
{
	if (text[strspn(text, DIGITS)] != '\0')
		return 0;

	unsigned long number = strtoul(text, NULL, 10);

	return number <= most ? (unsigned)number : 0;
}

static bool
copy_text(char *copy, size_t capacity, const char *text, size_t length)
{
	return (size_t)snprintf(copy, capacity, "%.*s", (int)length, text) < capacity;
}

/* The index of the interface with this name or number, or 0. */
static unsigned
find_interface(const char *text, size_t length)
{
	char name[IF_NAMESIZE];

	if (!copy_text(name, sizeof(name), text, length))
		return 0;

	unsigned index = if_nametoindex(name);

	if (index)
		return index;
	index = parse_number(name, INT32_MAX);
	return if_indextoname(index, name) ? index : 0;
}

int
link_address_parse_ip(const char *text, size_t length, struct link_address *address)
{
	const char *percent = memchr(text, '%', length);
	size_t ip_length = percent ? (size_t)(percent - text) : length;
	char copy[INET6_ADDRSTRLEN];
	uint32_t ipv4;

	if (!copy_text(copy, sizeof(copy), text, ip_length))
		return 1;
	if (inet_pton(AF_INET, copy, &ipv4) == 1)
		link_address_set_ipv4(address, ipv4);
	else if (inet_pton(AF_INET6, copy, address->ip) != 1)
		return 1;
	if (link_address_scope(address))
		return error_set(-EINVAL,
				 "expected a link-local address within fe80::/64, not \"%s\"",
				 copy);
	if (!percent)
		return 0;
	if (!link_address_is_link_local(address))
		return error_set(-EINVAL, "expected no scope after \"%s\", which is not link-local",
				 copy);

	size_t scope_length = length - ip_length - 1;
	unsigned scope = find_interface(percent + 1, scope_length);

	if (!scope)
		return error_set(-EINVAL,
				 "this host has no interface \"%.*s\", the scope of \"%s\"",
				 (int)scope_length, percent + 1, copy);
	link_address_set_scope(address, scope);
	return 0;
}

/* A mistyped address is no name: the resolver would take "10.1" or "010.0.0.1" for another one. */
static bool
parse_name(const char *text, size_t length, char name[NAME_BYTES_MAX + 1])
{
	struct in_addr ignored;

	if (length > NAME_BYTES_MAX || strspn(text, NAME_CHARACTERS) != length)
		return false;
	memcpy(name, text, length);
	name[length] = '\0';
	return strspn(name, DIGITS ".") < length && name[0] != '.' && !strstr(name, "..") &&
	       !inet_aton(name, &ignored);
}

/* Leaves `name` empty if the host is numeric. */
static int
parse_peer(const char *text, struct link_address *address, char name[NAME_BYTES_MAX + 1])
{
	const char *colon = strrchr(text, ':');
	size_t length = colon ? (size_t)(colon - text) : 0;
	bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';

	*address = (struct link_address){ 0 };
	name[0] = '\0';

	/* IPv6 needs its brackets, and nothing else has any. */
	int status =
		bracketed == (memchr(text, ':', length) != NULL)
			? link_address_parse_ip(text + bracketed, length - 2 * bracketed, address)
			: 1;

	if (status < 0)
		return status;
	if (!colon || (status > 0 && !parse_name(text, length, name)))
		return error_set(-EINVAL,
				 "expected a host and a port like 198.18.0.2:7400, "
				 "[2001:db8::2]:7400 or name:7400, not \"%s\"",
				 text);
	address->port = (uint16_t)parse_number(colon + 1, UINT16_MAX);
	if (address->port == 0)
		return error_set(-EINVAL, "expected a port from 1 to 65535 in \"%s\"", text);
	return 0;
}

int
link_address_check(const char *text, struct link_address *address)
{
	char name[NAME_BYTES_MAX + 1];
	int status = parse_peer(text, address, name);

	return status < 0 ? status : name[0] != '\0';
}

int
link_address_parse(const char *text, struct link_address *address)
{
	int status = link_address_check(text, address);

	return status > 0 ? error_set(-EINVAL, "expected a numeric address, not \"%s\"", text)
			  : status;
}

bool
link_address_names_loopback(const char *text)
{
	char name[NAME_BYTES_MAX + 1];
	struct link_address address;

	return parse_peer(text, &address, name) == 0 &&
	       (name[0] ? strcasecmp(name, "localhost") == 0 : link_address_is_loopback(&address));
}

/* Takes the next new address of a family from the resolver's list, and returns the new count. */
static unsigned
take_next(const struct addrinfo *found, int family, uint16_t port, struct link_address *addresses,
	  unsigned count)
{
	for (; found; found = found->ai_next) {
		struct link_address address;

		link_address_from_sockaddr(&address, found->ai_addr);
		address.port = port;
		if (found->ai_family == family &&
		    link_address_add(addresses, count, &address) > count)
			return count + 1;
	}
	return count;
}

int
link_address_resolve(const char *text, int family, struct link_address *addresses,
		     unsigned capacity)
{
	const struct addrinfo wanted = { .ai_family = family, .ai_socktype = SOCK_DGRAM };
	const char *kind = family == AF_INET ? "IPv4 " : family == AF_INET6 ? "IPv6 " : "";
	char name[NAME_BYTES_MAX + 1];
	struct addrinfo *found;
	int status = parse_peer(text, addresses, name);

	if (status < 0 || name[0] == '\0')
		return status < 0 ? status : 1;
	status = getaddrinfo(name, NULL, &wanted, &found);
	if (status != 0)
		return error_set(-EHOSTUNREACH, "cannot find an %saddress for \"%s\": %s", kind,
				 name,
				 status == EAI_SYSTEM ? strerror(errno) : gai_strerror(status));

	uint16_t port = addresses->port;
	unsigned count = 0;

	for (unsigned turn = 0; turn < 2 * capacity && count < capacity; turn++)
		count = take_next(found, turn % 2 ? AF_INET6 : AF_INET, port, addresses, count);
	freeaddrinfo(found);
	return (int)count;
}

int
link_address_parse_local(const char *text, struct link_address *address)
{
	size_t length = strcspn(text, "/");
	int status = link_address_parse_ip(text, length, address);

	address->port = 0;
	if (status < 0)
		return status;
	if (status > 0)
		return error_set(-EINVAL,
				 "expected an IPv4 address or an IPv6 address, like 198.18.0.1/24 "
				 "or 2001:db8::1/64, not \"%s\"",
				 text);
	if (text[length] == '\0')
		return 0;

	unsigned most = link_address_is_ipv4(address) ? 32 : 128;
	unsigned prefix_bits = parse_number(text + length + 1, most);

	if (prefix_bits == 0)
		return error_set(-EINVAL, "expected a prefix length from 1 to %u in \"%s\"", most,
				 text);
	return (int)prefix_bits;
}

const char *
link_address_format_ip(const struct link_address *address, char *text, size_t capacity)
{
	unsigned offset = link_address_is_ipv4(address) ? LINK_IPV4_OFFSET : 0;
	uint32_t scope = link_address_scope(address);
	struct link_address bare = *address;
	char ip[INET6_ADDRSTRLEN];
	char interface[IF_NAMESIZE] = "";

	link_address_set_scope(&bare, 0);
	inet_ntop(link_address_family(address), bare.ip + offset, ip, sizeof(ip));
	if (scope && !if_indextoname(scope, interface))
		snprintf(interface, sizeof(interface), "%u", scope);
	snprintf(text, capacity, "%s%s%s", ip, scope ? "%" : "", interface);
	return text;
}

void
link_address_format(const struct link_address *address, char *text, size_t capacity)
{
	char ip[INET6_ADDRSTRLEN + IF_NAMESIZE];

	snprintf(text, capacity, link_address_is_ipv4(address) ? "%s:%u" : "[%s]:%u",
		 link_address_format_ip(address, ip, sizeof(ip)), address->port);
}

socklen_t
link_address_to_sockaddr(const struct link_address *address, int family, void *sockaddr)
{
	struct sockaddr_in *ipv4 = sockaddr;
	struct sockaddr_in6 *ipv6 = sockaddr;

	if (family == AF_INET) {
		*ipv4 = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(address->port),
			.sin_addr.s_addr = link_address_ipv4(address),
		};
		return sizeof(*ipv4);
	}
	*ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(address->port) };
	memcpy(&ipv6->sin6_addr, address->ip, sizeof(address->ip));
	if (link_address_is_link_local(address)) {
		ipv6->sin6_scope_id = link_address_scope(address);
		memset(ipv6->sin6_addr.s6_addr + LINK_SCOPE_OFFSET, 0, sizeof(uint32_t));
	}
	return sizeof(*ipv6);
}

void
link_address_from_sockaddr(struct link_address *address, const void *sockaddr)
{
	const struct sockaddr_in *ipv4 = sockaddr;
	const struct sockaddr_in6 *ipv6 = sockaddr;

	if (ipv4->sin_family == AF_INET) {
		link_address_set_ipv4(address, ipv4->sin_addr.s_addr);
		address->port = ntohs(ipv4->sin_port);
	} else {
		memcpy(address->ip, &ipv6->sin6_addr, sizeof(address->ip));
		link_address_set_scope(address, ipv6->sin6_scope_id);
		address->port = ntohs(ipv6->sin6_port);
	}
}
