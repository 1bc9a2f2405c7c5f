/* The "links" of a pipeline file. */
#include <string.h>
#include <weft_eal.h>

#include "pipeline/plan.h"

struct link_keys {
	const char *driver;
	const char *address;
	const char *device;
	const char *peer;
	uint64_t mtu;
	json_t *impair;
};

static const struct option_spec link_options[] = {
	{ "driver", OPTION_TEXT, offsetof(struct link_keys, driver), .required = true,
	  .help = "ring or ethdev" },
	{ "address", OPTION_TEXT, offsetof(struct link_keys, address), .required = true,
	  .help = "its address and prefix length, as in 198.18.0.1/24" },
	{ "device", OPTION_TEXT, offsetof(struct link_keys, device),
	  .help = "ethdev: a port that the EAL knows, or a device string to attach" },
	{ "peer", OPTION_TEXT, offsetof(struct link_keys, peer),
	  .help = "ring: the link at the other end" },
	{ "mtu", OPTION_SIZE, offsetof(struct link_keys, mtu), .min = 1, .max = UINT16_MAX,
	  .help = "the longest IP packet (default 1500)" },
	{ "impair", OPTION_OBJECT, offsetof(struct link_keys, impair),
	  .help = "faults to apply to what it sends" },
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

static bool
is_ring(const struct plan_link *link)
{
	return strcmp(link->options.driver, "ring") == 0;
}

static int
parse_link(struct plan_link *link, json_t *json, struct problem *problem)
{
	struct link_keys keys = { 0 };
	const char *member = NULL;

	if (options_parse(link_options, json, NULL, link->path, &keys, problem))
		return -1;
	link->options = (struct weft_link_options){
		.size = sizeof(link->options),
		.driver = keys.driver,
		.address = keys.address,
		.device = keys.device,
		.peer = keys.peer,
		.mtu = keys.mtu == OPTION_UNSET ? 0 : (uint32_t)keys.mtu,
	};
	if (is_ring(link))
		link->options.name = link->name;
	if (keys.impair) {
		link->impairment.size = sizeof(link->impairment);
		link->options.impairment = &link->impairment;
		if (options_parse(impair_options, keys.impair, NULL,
				  json_path_key(link->path, "impair"), &link->impairment, problem))
			return -1;
	}
	if (weft_link_check(&link->options, &member) == 0)
		return 0;
	/* The library's "name" is no key of the link's, but the link's own key. */
	return problem_at(problem,
			  member && strcmp(member, "name") != 0 ? json_path_key(link->path, member)
								: link->path,
			  "%s", weft_last_error());
}

static int
check_ring_pair(const struct plan *plan, const struct plan_link *link, struct problem *problem)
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
check_device_unique(const struct plan *plan, const struct plan_link *link, struct problem *problem)
{
	for (const struct plan_link *other = plan->links; other < link; other++)
		if (other->options.device &&
		    strcmp(other->options.device, link->options.device) == 0)
			return problem_at(
				problem, json_path_key(link->path, "device"),
				"the link \"%s\" has this device; expected one link for each",
				other->name);
	return 0;
}

int
plan_parse_links(struct plan *plan, json_t *links, struct problem *problem)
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
		link->path = json_path_key(path, name);
		if (parse_link(link, json, problem))
			return -1;
	}
	for (unsigned i = 0; i < plan->link_count; i++) {
		const struct plan_link *link = &plan->links[i];

		if ((is_ring(link) && check_ring_pair(plan, link, problem)) ||
		    (link->options.device && check_device_unique(plan, link, problem)))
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

static bool
is_addressed_to(const struct plan_stage *sender, const struct plan_stage *listener)
{
	char address[WEFT_ADDRESS_TEXT_BYTES];

	if (!listener->listen_port)
		return false;

	const char *prefix = listener->link->options.address;

	snprintf(address, sizeof(address), "%.*s:%u", (int)strcspn(prefix, "/"), prefix,
		 listener->listen_port);
	return strcmp(sender->destination, address) == 0;
}

bool
plan_feeds(const struct plan *plan, const struct plan_stage *sender,
	   const struct plan_stage *listener)
{
	if (!sender->destination || !listener->listen_port)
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
		struct link_keys keys = {
			.driver = link->options.driver,
			.address = link->options.address,
			.device = link->options.device,
			.peer = link->options.peer,
			.mtu = link->options.mtu ? link->options.mtu : OPTION_UNSET,
		};

		fprintf(out, "link %s:", link->name);
		options_print(link_options, &keys, out);
		if (link->options.impairment) {
			fputs("\n  impair", out);
			options_print(impair_options, &link->impairment, out);
		}
		fputc('\n', out);
	}
}

void
plan_print_links_help(FILE *out)
{
	fputs("  a link\n", out);
	options_print_help(link_options, out);
	fputs("  a link's impair\n", out);
	options_print_help(impair_options, out);
}
