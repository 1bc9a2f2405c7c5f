#include "fabric/objects/link_choice.h"

#include <argz.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <weft_eal.h>

/* Larger packets gain little, and the transport's buffers grow with them. */
#define INTERFACE_MTU_MAX 9000

static bool
suits(const struct link_choice *place, const char *name, const struct address *host)
{
	return (!name || strcmp(name, place->name) == 0) &&
	       (!host || IN6_ARE_ADDR_EQUAL(&host->host, &place->address.host));
}

/* Returns 0 for an address that cannot be used. */
static int
merit_of(const struct ifaddrs *entry, const struct settings *settings, struct link_choice *place)
{
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
	struct address wanted;

	if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_UP))
		return 0;
	*place = (struct link_choice){ 0 };
	snprintf(place->name, sizeof(place->name), "%s", entry->ifa_name);
	address_set_host(&place->address, entry->ifa_addr);
	if (IN6_IS_ADDR_LINKLOCAL(&place->address.host))
		return 0;
	if (settings->interface && !suits(place, settings->interface, NULL) &&
	    (address_look_up(settings->interface, NULL, FI_NUMERICHOST, &wanted) ||
	     !suits(place, NULL, &wanted)))
		return 0;
	return 1 + (family == AF_INET) + 2 * !!(entry->ifa_flags & IFF_RUNNING) +
	       4 * !(entry->ifa_flags & IFF_LOOPBACK);
}

static unsigned
interface_mtu(const char *name)
{
	struct ifreq request = { 0 };
	int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (probe < 0)
		return 0;
	memccpy(request.ifr_name, name, '\0', sizeof(request.ifr_name) - 1);
	ioctl(probe, SIOCGIFMTU, &request);
	close(probe);
	return MIN((unsigned)request.ifr_mtu, INTERFACE_MTU_MAX);
}

/* Every rank of the host has its server's address, which only an open link tells. */
static int
ask_server(const struct settings *settings, struct link_choice *place)
{
	const struct weft_link_options options = { .size = sizeof(options),
						   .driver = "shared",
						   .device = settings->shared };
	char address[WEFT_ADDRESS_TEXT_BYTES];
	struct weft_link *link = NULL;
	int error = weft_link_open(&options, &link);

	if (error || (error = weft_link_address(link, address)))
		warn("FI_WEFT_SHARED: %s\n", weft_last_error());
	weft_link_close(link);
	*place = (struct link_choice){ .name = "shared", .mtu = settings->mtu };
	return error ? error : address_look_up(address, NULL, FI_NUMERICHOST, &place->address);
}

/* Only one interface is ever offered, as Open MPI would spread its ranks over several. */
int
link_choice_find(const struct settings *settings, const char *name, const struct address *host,
		 struct link_choice *place)
{
	struct ifaddrs *entries;
	int best = 0;

	if (settings->shared)
		return ask_server(settings, place) == 0 && suits(place, name, host) ? 0
										    : -FI_ENODATA;
	if (settings->device[0]) {
		*place = (struct link_choice){ .address = settings->device_address,
					       .mtu = settings->mtu };
		snprintf(place->name, sizeof(place->name), "%.*s",
			 (int)MIN(strcspn(settings->device, ","), sizeof(place->name) - 1),
			 settings->device);
		return suits(place, name, host) ? 0 : -FI_ENODATA;
	}
	if (getifaddrs(&entries))
		return -FI_ENODATA;
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		struct link_choice candidate;
		int merit = merit_of(entry, settings, &candidate);

		if (merit > best && suits(&candidate, name, host)) {
			best = merit;
			*place = candidate;
		}
	}
	freeifaddrs(entries);
	if (!best && settings->interface && !name && !host)
		warn("FI_WEFT_IFACE: \"%s\" is no interface that is up and has an address\n",
		     settings->interface);
	if (!best)
		return -FI_ENODATA;
	place->mtu = settings->mtu ? settings->mtu : interface_mtu(place->name);
	return 0;
}

static int
start_eal(const char *arguments, const struct weft_link_options *link)
{
	char *words;
	size_t bytes;

	if (argz_create_sep(arguments ? arguments : "", ' ', &words, &bytes))
		return -FI_ENOMEM;

	char **list = calloc(argz_count(words, bytes) + 1, sizeof(*list));
	struct weft_eal_options options = { .size = sizeof(options),
					    .arguments = (const char *const *)list,
					    .link_count = 1,
					    .links = &link };

	for (char *word = NULL; list && (word = argz_next(words, bytes, word));)
		if (word[0])
			list[options.argument_count++] = word;

	int error = list ? weft_eal_start(&options) : -FI_ENOMEM;

	free(list);
	free(words);
	return error == -EALREADY ? 0 : error;
}

int
link_choice_open_link(const struct settings *settings, const struct link_choice *place,
		      struct weft_link **link)
{
	const struct address_text host = address_host_text(&place->address);
	char subnet[sizeof(host) + sizeof("/4294967295")];
	bool on_device = settings->device[0];
	struct weft_link_options options = {
		.size = sizeof(options),
		.driver = on_device ? "ethdev" : "socket",
		.address = on_device ? subnet : host.text,
		.device = on_device ? settings->device : NULL,
		.name = place->name,
		.gateway = settings->gateway,
		.impairment = settings->impairment.size ? &settings->impairment : NULL,
		.key_file = settings->key_file,
		.mtu = place->mtu,
	};

	snprintf(subnet, sizeof(subnet), "%s/%u", host.text, settings->prefix_length);
	if (settings->shared) {
		options.driver = "shared";
		options.device = settings->shared;
		options.address = NULL;
	}

	int error = weft_link_check(&options, NULL);

	if (error || (on_device && (error = start_eal(settings->eal_arguments, &options))) ||
	    (error = weft_link_open(&options, link)))
		warn("%s: %s\n", place->name, weft_last_error());
	else if (settings->key_file && weft_key_check(settings->key_file) > 0)
		warn("other users can read or change the key file %s; chmod 600 it\n",
		     settings->key_file);
	return error;
}
