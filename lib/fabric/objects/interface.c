#include "fabric/objects/interface.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* Larger packets gain little, and the transport's buffers grow with them. */
#define MTU_MAX 9000

/* No host has this address, so the route to it is the default route. */
#define NOWHERE "203.0.113.1"

/* From the least important. */
enum merit {
	MERIT_USABLE = 1,
	MERIT_IPV4 = 2,
	MERIT_RUNNING = 4,
	MERIT_LEAVES_HOST = 8,
	MERIT_NOT_LOOPBACK = 16,
	MERIT_ROUTED = 32,
};

static bool
ask_kernel(const char *name, unsigned long question, struct ifreq *request)
{
	int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (probe < 0)
		return false;
	memccpy(request->ifr_name, name, '\0', sizeof(request->ifr_name) - 1);

	bool answered = ioctl(probe, question, request) == 0;

	close(probe);
	return answered;
}

/*
 * A bridge for containers or guests, such as docker0, has the same address on every host. One that
 * holds the host's own address has the default route as a rule, which counts for more.
 */
static bool
leaves_host(const char *name)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };

	ask_kernel(name, SIOCETHTOOL, &(struct ifreq){ .ifr_data = (char *)&info });
	return strcmp(info.driver, "bridge") != 0 && strcmp(info.driver, "dummy") != 0;
}

/* The address from which the kernel would send to the destination, or zeros. Nothing is sent. */
static struct address
source_for(const struct address *destination)
{
	uint32_t format =
		IN6_IS_ADDR_V4MAPPED(&destination->host) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	union exported_address name = address_export(format, destination);
	socklen_t bytes = (socklen_t)address_bytes(format);
	int probe = socket(name.ipv4.sin_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct address source = { 0 };

	if (probe < 0)
		return source;
	if (connect(probe, (struct sockaddr *)&name, bytes) == 0 &&
	    getsockname(probe, (struct sockaddr *)&name, &bytes) == 0)
		source = address_import(format, &name);
	close(probe);
	return source;
}

/* `text` is an interface, an address or a subnet. */
static bool
is_named_by(const struct link_choice *place, const char *text)
{
	char copy[WEFT_ADDRESS_TEXT_BYTES], *length = copy, *end = NULL;
	struct address subnet;

	if (strcmp(text, place->name) == 0)
		return true;
	snprintf(copy, sizeof(copy), "%s", text);
	strsep(&length, "/");
	if (address_look_up(copy, NULL, FI_NUMERICHOST, &subnet))
		return false;

	unsigned long mapped_bits = IN6_IS_ADDR_V4MAPPED(&subnet.host) ? 96 : 0;
	unsigned long bits = length ? strtoul(length, &end, 10) : 128 - mapped_bits;

	if ((length && (end == length || *end)) || bits > 128 - mapped_bits)
		return false;
	for (unsigned bit = 0; bit < mapped_bits + bits; bit++)
		if ((subnet.host.s6_addr[bit / 8] ^ place->address.host.s6_addr[bit / 8]) &
		    0x80 >> bit % 8)
			return false;
	return true;
}

/* Returns 0 for an address that cannot be used. */
static unsigned
merit_of(const struct ifaddrs *entry, const struct address *routed, struct link_choice *place)
{
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;

	if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_UP))
		return 0;
	*place = (struct link_choice){ .is_interface = true };
	snprintf(place->name, sizeof(place->name), "%s", entry->ifa_name);
	address_set_host(&place->address, entry->ifa_addr);
	if (IN6_IS_ADDR_LINKLOCAL(&place->address.host))
		return 0;
	return MERIT_USABLE | (family == AF_INET ? MERIT_IPV4 : 0) |
	       (entry->ifa_flags & IFF_RUNNING ? MERIT_RUNNING : 0) |
	       (leaves_host(place->name) ? MERIT_LEAVES_HOST : 0) |
	       (entry->ifa_flags & IFF_LOOPBACK ? 0 : MERIT_NOT_LOOPBACK) |
	       (IN6_ARE_ADDR_EQUAL(&routed->host, &place->address.host) ? MERIT_ROUTED : 0);
}

int
interface_choose(const struct settings *settings, const struct link_wishes *wishes,
		 struct link_choice *place)
{
	struct address nowhere;
	struct ifaddrs *entries;
	struct ifreq request = { 0 };
	unsigned best = 0;

	if (address_look_up(NOWHERE, NULL, FI_NUMERICHOST, &nowhere) || getifaddrs(&entries))
		return -FI_ENODATA;

	const struct address routed =
		source_for(wishes->destination ? wishes->destination : &nowhere);

	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		struct link_choice candidate;
		unsigned merit = merit_of(entry, &routed, &candidate);

		if (merit > best && link_choice_suits(&candidate, wishes) &&
		    (!settings->interface || is_named_by(&candidate, settings->interface))) {
			best = merit;
			*place = candidate;
		}
	}
	freeifaddrs(entries);
	if (!best && settings->interface && !wishes->name && !wishes->source)
		warn("FI_WEFT_IFACE: \"%s\" is no interface, address or subnet of this host that "
		     "is up\n",
		     settings->interface);
	if (!best)
		return -FI_ENODATA;
	ask_kernel(place->name, SIOCGIFMTU, &request);
	place->mtu = settings->mtu ? settings->mtu : MIN((unsigned)request.ifr_mtu, MTU_MAX);
	return 0;
}
