#include "fabric/objects/link_choice.h"

#include <argz.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <weft_eal.h>

#include "fabric/objects/interface.h"
#include "fabric/protocol/table.h"

bool
link_choice_suits(const struct link_choice *place, const struct link_wishes *wishes)
{
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&place->address.host);

	return (!wishes->name || strcmp(wishes->name, place->name) == 0) &&
	       (!wishes->source ||
		IN6_ARE_ADDR_EQUAL(&wishes->source->host, &place->address.host)) &&
	       wishes->address_format != (is_ipv4 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN);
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

/* Only one link is ever offered, as Open MPI would spread its ranks over several. */
int
link_choice_find(const struct settings *settings, const struct link_wishes *wishes,
		 struct link_choice *place)
{
	if (settings->shared && ask_server(settings, place) != 0)
		return -FI_ENODATA;
	if (settings->device[0]) {
		*place = (struct link_choice){ .address = settings->device_address,
					       .mtu = settings->mtu };
		snprintf(place->name, sizeof(place->name), "%.*s",
			 (int)MIN(strcspn(settings->device, ","), sizeof(place->name) - 1),
			 settings->device);
	}
	if (!settings->shared && !settings->device[0])
		return interface_choose(settings, wishes, place);
	return link_choice_suits(place, wishes) ? 0 : -FI_ENODATA;
}

struct error_text
link_choice_hint(const struct link_choice *place)
{
	struct error_text hint;

	error_text_set(&hint, "this end uses %s, at %s%s", place->name,
		       address_host_text(&place->address).text,
		       place->is_interface ? ", and FI_WEFT_IFACE can choose another interface"
					   : "");
	return hint;
}

/* shm links meet those of the same user in the same network namespace. */
void
link_choice_locality(struct address *address)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	uint64_t boot[4];
	struct stat network;

	if (file && fread(boot, sizeof(boot), 1, file) == 1 &&
	    stat("/proc/thread-self/ns/net", &network) == 0) {
		uint64_t hash = table_hash(network.st_ino, geteuid());

		for (size_t i = 0; i < COUNT_OF(boot); i++)
			hash = table_hash(hash, boot[i]);
		memcpy(address->locality, &hash, sizeof(address->locality));
	}
	if (file)
		fclose(file);
}

int
link_choice_open_shm(const struct settings *settings, struct weft_link **link)
{
	const struct weft_link_options options = {
		.size = sizeof(options),
		.driver = "shm",
		.name = "shm",
		.impairment = settings->impairment.size ? &settings->impairment : NULL,
		.key_file = settings->key_file,
	};
	int error = weft_link_open(&options, link);

	if (error)
		warn("shm: %s\n", weft_last_error());
	return error;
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
		      uint8_t dscp, struct weft_link **link)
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
		.dscp = { dscp, dscp },
	};

	snprintf(subnet, sizeof(subnet), "%s/%u", host.text, settings->prefix_length);
	if (settings->shared) {
		options.driver = "shared";
		options.device = settings->shared;
		options.address = NULL;
		/* The server sets the marks. */
		memset(options.dscp, 0, sizeof(options.dscp));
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
