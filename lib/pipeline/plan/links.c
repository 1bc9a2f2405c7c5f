/* The "links" of a pipeline file. */
#include <arpa/inet.h>
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <weft_eal.h>

#include "pipeline/plan/plan.h"

#define DSCP_MAX 63

static const struct option_spec dscp_options[] = {
	{ "low", OPTION_COUNT, offsetof(struct link_keys, dscp_low), .fallback = "0",
	  .max = DSCP_MAX, .help = "the low priority's code point" },
	{ "high", OPTION_COUNT, offsetof(struct link_keys, dscp_high), .fallback = "46",
	  .max = DSCP_MAX, .help = "the high priority's" },
	{ 0 },
};

static const struct option_spec impair_options[] = {
	{ "loss", OPTION_FRACTION, offsetof(struct weft_impairment, loss), .fallback = "0",
	  .help = "the share of packets dropped" },
	{ "reorder", OPTION_FRACTION, offsetof(struct weft_impairment, reorder), .fallback = "0",
	  .help = "the share sent late" },
	{ "duplicate", OPTION_FRACTION, offsetof(struct weft_impairment, duplicate),
	  .fallback = "0", .help = "the share sent twice" },
	{ "corrupt", OPTION_FRACTION, offsetof(struct weft_impairment, corrupt), .fallback = "0",
	  .help = "the share damaged" },
	{ "seed", OPTION_COUNT, offsetof(struct weft_impairment, seed), .fallback = "1",
	  .help = "chooses the packets" },
	{ 0 },
};

/* Building the table completes this with the drivers' names. */
static char driver_help[128];

static const struct option_spec first_options[] = {
	{ "driver", OPTION_TEXT, offsetof(struct link_keys, driver), .required = true,
	  .help = driver_help },
	{ "address", OPTION_TEXT, offsetof(struct link_keys, address),
	  .help = "IPv4 or IPv6, as in 198.18.0.1/24 (a socket's default is any)" },
	{ 0 },
};

static const struct option_spec device_options[] = {
	{ "mtu", OPTION_SIZE, offsetof(struct link_keys, mtu), .min = 1, .max = UINT16_MAX,
	  .help = "the longest IP packet (default 1500; on mlx5, the interface's)" },
	{ "offloads", OPTION_FLAG, offsetof(struct link_keys, offloads), .fallback = "true",
	  .help = "use the offloads that the device or the kernel has" },
	{ 0 },
};

static const struct option_spec last_options[] = {
	{ "key_file", OPTION_TEXT, offsetof(struct link_keys, key_file), .refuses_empty = true,
	  .help = "a file from weft-ctl keygen, so that only peers with its key get in and traffic "
		  "is encrypted; or \"none\"" },
	{ "spare_key_file", OPTION_TEXT, offsetof(struct link_keys, spare_key_file),
	  .help = "another key that peers may connect with, while keys are being changed" },
	{ "dscp", OPTION_OBJECT, offsetof(struct link_keys, dscp),
	  .help = "how each priority's packets are marked", .members = dscp_options },
	{ "impair", OPTION_OBJECT, offsetof(struct link_keys, impair),
	  .help = "faults to apply to what it sends", .members = impair_options },
	{ 0 },
};

/* The tables above, and between them the keys that the library's drivers bring. */
static struct option_spec link_options[OPTIONS_MAX + 1];
static unsigned link_option_count;

static void
add_options(const struct option_spec *specs)
{
	for (; specs->name; specs++) {
		assert(link_option_count < OPTIONS_MAX);
		link_options[link_option_count++] = *specs;
	}
}

static void
add_driver_keys(bool for_devices)
{
	const struct weft_link_key *key;

	for (unsigned i = 0; (key = weft_link_key_at(i)); i++) {
		struct option_spec specs[2] = { { key->name, OPTION_TEXT,
						  offsetof(struct link_keys, of_drivers) +
							  i * sizeof(union link_key_value),
						  .max = key->max, .help = key->help } };

		if (key->type == WEFT_LINK_KEY_UINT16) {
			specs->type = OPTION_COUNT;
			specs->min = 1;
		} else if (key->type == WEFT_LINK_KEY_NEGATED_FLAG) {
			specs->type = OPTION_FLAG;
			specs->fallback = "true";
		}
		if (key->for_devices == for_devices)
			add_options(specs);
	}
}

static void
build_link_options(void)
{
	for (unsigned i = 0; weft_link_driver(i); i++) {
		size_t used = strlen(driver_help);
		const char *separator = weft_link_driver(i + 1) ? ", " : " or ";

		snprintf(driver_help + used, sizeof(driver_help) - used, "%s%s", i ? separator : "",
			 weft_link_driver(i));
	}
	add_options(first_options);
	add_driver_keys(false);
	add_options(device_options);
	add_driver_keys(true);
	add_options(last_options);
}

const struct option_spec *
plan_link_options(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, build_link_options);
	return link_options;
}

static void
copy_driver_keys(struct plan_link *link)
{
	const struct weft_link_key *key;

	for (unsigned i = 0; (key = weft_link_key_at(i)); i++) {
		const union link_key_value *value = &link->keys.of_drivers[i];
		void *member = (char *)&link->options + key->offset;

		if (key->type == WEFT_LINK_KEY_TEXT)
			*(const char **)member = value->text;
		else if (key->type == WEFT_LINK_KEY_NEGATED_FLAG)
			*(bool *)member = !value->flag;
		else if (value->number != OPTION_UNSET)
			*(uint16_t *)member = (uint16_t)value->number;
	}
}

static bool
has_driver(const struct plan_link *link, const char *driver)
{
	return strcmp(link->options.driver, driver) == 0;
}

static bool
is_ring(const struct plan_link *link)
{
	return has_driver(link, "ring");
}

bool
plan_link_is_port(const struct plan_link *link)
{
	return is_ring(link) || has_driver(link, "ethdev");
}

static int
parse_dscp(struct plan_link *link, struct error_text *problem)
{
	struct link_keys *keys = &link->keys;

	if (options_parse(dscp_options, keys->dscp, NULL, json_path_key(link->path, "dscp"), keys,
			  problem))
		return -1;
	link->options.dscp[WEFT_LOW] = keys->dscp_low ? (uint8_t)keys->dscp_low : WEFT_DSCP_ZERO;
	link->options.dscp[WEFT_HIGH] = keys->dscp_high ? (uint8_t)keys->dscp_high : WEFT_DSCP_ZERO;
	return 0;
}

static int
parse_impairment(struct plan_link *link, struct error_text *problem)
{
	link->impairment.size = sizeof(link->impairment);
	link->options.impairment = &link->impairment;
	return options_parse(impair_options, link->keys.impair, NULL,
			     json_path_key(link->path, "impair"), &link->impairment, problem);
}

/* The key for a member of the library's options. Its "name" is the link's own key. */
static struct json_path
path_of_member(const struct plan_link *link, const char *member)
{
	const struct weft_link_key *key;

	if (!member || strcmp(member, "name") == 0)
		return link->path;
	for (unsigned i = 0; (key = weft_link_key_at(i)); i++)
		if (strcmp(key->member, member) == 0)
			return json_path_key(link->path, key->name);
	return json_path_key(link->path, member);
}

static const char *
unless_none(const char *path)
{
	return path && strcmp(path, "none") != 0 ? path : NULL;
}

static int
parse_link(struct plan_link *link, json_t *json, struct error_text *problem)
{
	const struct link_keys *keys = &link->keys;
	const char *member = NULL;

	if (options_parse(plan_link_options(), json, NULL, link->path, &link->keys, problem))
		return -1;
	link->options = (struct weft_link_options){
		.size = sizeof(link->options),
		.driver = keys->driver,
		.name = link->name,
		.address = keys->address,
		.key_file = unless_none(keys->key_file),
		.spare_key_file = unless_none(keys->spare_key_file),
		.mtu = keys->mtu == OPTION_UNSET ? 0 : (uint32_t)keys->mtu,
		.no_offloads = !keys->offloads,
	};
	copy_driver_keys(link);
	if ((keys->dscp && parse_dscp(link, problem)) ||
	    (keys->impair && parse_impairment(link, problem)))
		return -1;
	if (weft_link_check(&link->options, &member))
		return problem_at(problem, path_of_member(link, member), "%s", weft_last_error());
	return 0;
}

static int
check_ring_pair(const struct plan *plan, const struct plan_link *link, struct error_text *problem)
{
	const struct plan_link *peer = plan_find_link(plan, link->options.peer);
	struct json_path path = json_path_key(link->path, "peer");

	if (!peer)
		return problem_at(problem, path, "there is no link \"%s\"; expected another ring",
				  link->options.peer);
	if (!is_ring(peer) || strcmp(peer->options.peer, link->name) != 0)
		return problem_at(problem, path,
				  "expected \"%s\" to be a ring whose peer is \"%s\"", peer->name,
				  link->name);
	return 0;
}

static int
check_device_unique(const struct plan *plan, const struct plan_link *link,
		    struct error_text *problem)
{
	for (const struct plan_link *other = plan->links; other < link; other++)
		if (has_driver(other, "ethdev") &&
		    strcmp(other->options.device, link->options.device) == 0)
			return problem_at(
				problem, json_path_key(link->path, "device"),
				"the link \"%s\" has this device; expected one link for each",
				other->name);
	return 0;
}

int
plan_parse_links(struct plan *plan, json_t *links, struct error_text *problem)
{
	struct json_path path = { "links" };
	const char *name;
	json_t *json;

	json_object_foreach(links, name, json) {
		if (strcmp(name, "comment") == 0)
			continue;
		if (plan->link_count == PLAN_LINKS_MAX)
			return problem_at(problem, path, "expected at most %u", PLAN_LINKS_MAX);

		struct plan_link *link = &plan->links[plan->link_count++];

		link->name = name;
		link->node = -1;
		link->path = json_path_key(path, name);
		if (parse_link(link, json, problem))
			return -1;
	}
	for (unsigned i = 0; i < plan->link_count; i++) {
		const struct plan_link *link = &plan->links[i];

		if ((is_ring(link) && check_ring_pair(plan, link, problem)) ||
		    (has_driver(link, "ethdev") && check_device_unique(plan, link, problem)))
			return -1;
	}
	return 0;
}

const struct plan_link *
plan_find_link(const struct plan *plan, const char *name)
{
	for (unsigned i = 0; i < plan->link_count; i++)
		if (strcmp(plan->links[i].name, name) == 0)
			return &plan->links[i];
	return NULL;
}

/*
 * Reads the IP address that `text` starts with, in brackets or not, and without its scope. IPv4
 * comes back mapped.
 */
static bool
parse_host(const char *text, size_t length, struct in6_addr *host)
{
	char copy[WEFT_ADDRESS_TEXT_BYTES];

	if (text[0] == '[')
		snprintf(copy, sizeof(copy), "%.*s", (int)length - 2, text + 1);
	else
		snprintf(copy, sizeof(copy), "%s%.*s",
			 memchr(text, ':', length) ? "" : "::ffff:", (int)length, text);
	copy[strcspn(copy, "%")] = '\0';
	return inet_pton(AF_INET6, copy, host) == 1;
}

static bool
is_any(const struct in6_addr *host)
{
	return IN6_IS_ADDR_UNSPECIFIED(host) ||
	       (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr32[3] == htonl(INADDR_ANY));
}

static bool
is_loopback(const struct in6_addr *host)
{
	return IN6_IS_ADDR_LOOPBACK(host) ||
	       (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr[12] == IN_LOOPBACKNET);
}

bool
plan_link_is_local(const struct plan_link *link)
{
	const char *address = link->options.address;
	const char *device = link->options.device;
	struct in6_addr host;

	return is_ring(link) || has_driver(link, "shm") ||
	       (device && strncmp(device, "net_memif", strlen("net_memif")) == 0) ||
	       (address && parse_host(address, strcspn(address, "/"), &host) && is_loopback(&host));
}

/* `peer` is one "address:port" of a list. */
static bool
listens_at(const struct plan_stage *listener, const char *peer)
{
	const char *colon = memrchr(peer, ':', strcspn(peer, ","));
	struct in6_addr theirs = IN6ADDR_ANY_INIT;
	struct in6_addr wanted;

	if (!colon || strtoul(colon + 1, NULL, 10) != listener->listen_port ||
	    !parse_host(peer, (size_t)(colon - peer), &wanted))
		return false;

	const char *address = listener->link->options.address;

	if (address && !parse_host(address, strcspn(address, "/"), &theirs))
		return false;
	return is_any(&theirs) ? is_loopback(&wanted) : IN6_ARE_ADDR_EQUAL(&theirs, &wanted);
}

static bool
is_addressed_to(const struct plan_stage *sender, const struct plan_stage *listener)
{
	for (const char *peer = sender->resolved; !listens_at(listener, peer); peer++) {
		peer = strchr(peer, ',');
		if (!peer)
			return false;
	}
	return true;
}

bool
plan_feeds(const struct plan *plan, const struct plan_stage *sender,
	   const struct plan_stage *listener)
{
	if (!sender->destination || !listener->listen_port ||
	    has_driver(sender->link, "shm") != has_driver(listener->link, "shm"))
		return false;
	if (!is_ring(listener->link))
		return is_addressed_to(sender, listener);
	if (sender->link != plan_find_link(plan, listener->link->options.peer))
		return false;
	for (const struct plan_stage *other = NULL; (other = plan_next_stage(plan, other));)
		if (other->link == listener->link && is_addressed_to(sender, other))
			return other == listener;
	return true;
}

void
plan_print_links(const struct plan *plan, FILE *out)
{
	for (unsigned i = 0; i < plan->link_count; i++) {
		const struct plan_link *link = &plan->links[i];

		fprintf(out, "link %s:", link->name);
		options_print(plan_link_options(), &link->keys, out);
		if (link->keys.dscp) {
			fputs("\n  dscp", out);
			options_print(dscp_options, &link->keys, out);
		}
		if (link->options.impairment) {
			fputs("\n  impair", out);
			options_print(impair_options, &link->impairment, out);
		}
		fputc('\n', out);
	}
}
