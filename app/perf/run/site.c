/* Setting a site's EAL and links up, and taking them down. */
#include "app/perf/run/site.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <weft_eal.h>

#include "app/perf/run/site_threads.h"

static void
plan_sides(struct site *site)
{
	static const struct weft_impairment no_faults_yet = { .size = sizeof(no_faults_yet) };
	const struct settings *settings = site->settings;

	site->listener = settings->listener;
	if (settings->part == PART_BOTH) {
		link_pair_init(&site->pair, settings->link, 0);
		site->listener.port = 0;
		snprintf(site->listener.host, HOST_BYTES, "%s", site->pair.server_address);
		for (enum role role = 0; role < ROLES; role++) {
			site->sides[role].options = site->pair.options[role];
			site->sides[role].port_name = site->pair.port_names[role];
			site->sides[role].lcore_count = 1;
		}
	} else {
		site_main_side(site)->lcore_count = settings->lcores;
		site_main_side(site)->options = (struct weft_link_options){
			.size = sizeof(struct weft_link_options),
			.driver = settings_link_name(settings),
			.device = settings->device,
			.address = settings->address,
			.gateway = settings->gateway,
			.key_file = settings->key_file,
			.workers = settings->lcores,
		};
	}
	for (enum role role = 0; role < ROLES; role++) {
		struct side *side = &site->sides[role];

		side->site = site;
		side->role = role;
		if (role == ROLE_SERVER || settings->lossy || settings->prompted)
			side->options.impairment = &no_faults_yet;
		for (unsigned i = 0; i < side->lcore_count; i++) {
			side->seats[i].side = side;
			side->seats[i].index = i;
			meter_init(&side->meters[i]);
		}
	}
}

static bool
check_link(struct site *site)
{
	const struct settings *settings = site->settings;
	const struct weft_link_options *options = &site_main_side(site)->options;
	const char *member = "";
	int exposure = settings->key_file ? weft_key_check(settings->key_file) : 0;

	if (exposure < 0)
		return control_fail(&site->control, STATUS_USAGE, "--key-file: %s",
				    weft_last_error());
	if (exposure > 0)
		warnx("others can read or change %s", settings->key_file);
	if (weft_link_check(options, &member) < 0)
		return control_fail(&site->control, STATUS_USAGE, "--%s: %s",
				    options->address == settings->listener.host &&
						    strcmp(member, "address") == 0
					    ? "listen"
					    : member,
				    weft_last_error());
	if (settings->part == PART_CONNECT &&
	    weft_peer_check(options,
			    address_format(site->listener.host, site->listener.port).text) < 0)
		return control_fail(&site->control, STATUS_USAGE, "--connect: %s",
				    weft_last_error());
	return true;
}

static bool
start_eal(struct site *site)
{
	const struct weft_link_options *links[ROLES];
	unsigned lcores[WORKERS_MAX];
	struct weft_eal_options options = {
		.size = sizeof(options),
		.arguments = site->settings->eal_arguments,
		.argument_count = site->settings->eal_argument_count,
		.links = links,
	};

	for (enum role role = 0; role < ROLES; role++) {
		options.lcore_count += site->sides[role].lcore_count;
		if (site->sides[role].lcore_count)
			links[options.link_count++] = &site->sides[role].options;
	}

	int error = weft_eal_start(&options);
	unsigned next = 0;

	if (error < 0)
		return control_fail(&site->control, error == -EINVAL ? STATUS_USAGE : STATUS_FAILED,
				    "%s", weft_last_error());
	weft_eal_lcores(lcores, WORKERS_MAX);
	for (enum role role = 0; role < ROLES; role++)
		for (unsigned i = 0; i < site->sides[role].lcore_count; i++)
			site->sides[role].lcores[i] = lcores[next++];
	return true;
}

static bool
open_links(struct site *site)
{
	for (int role = ROLE_SERVER; role >= ROLE_CLIENT; role--) {
		struct side *side = &site->sides[role];

		if (side->lcore_count && weft_link_open(&side->options, &side->link) < 0)
			return control_fail(&site->control, STATUS_FAILED,
					    "cannot open the link: %s", weft_last_error());
	}
	return true;
}

int
site_run(const struct settings *settings, director *direct)
{
	/* Most of it is for lcores that there may not be, and is then never touched. */
	struct site *site = mmap(NULL, sizeof(*site), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int status = EXIT_SUCCESS;

	if (site == MAP_FAILED)
		err(STATUS_FAILED, "cannot map memory");
	site->settings = settings;
	plan_sides(site);
	if (check_link(site) && start_eal(site)) {
		if (open_links(site))
			status = site_run_threads(site, direct);
		for (enum role role = 0; role < ROLES; role++)
			weft_link_close(site->sides[role].link);
		weft_eal_stop();
	}
	if (control_failed(&site->control)) {
		status = site->control.status;
		warnx("%s", site->control.reason);
	}
	munmap(site, sizeof(*site));
	return status;
}
