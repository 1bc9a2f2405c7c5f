/* Setting a host's EAL and links up, and taking them down. */
#include "app/perf/run/host.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <weft_eal.h>

#include "app/perf/run/site_threads.h"

static void
plan_roles(struct host *host)
{
	static const struct weft_impairment no_faults_yet = { .size = sizeof(no_faults_yet) };
	const struct settings *settings = host->settings;

	host->listener = settings->listener;
	if (settings->part == PART_BOTH) {
		link_pair_init(&host->pair, settings->link, 0);
		host->listener.port = 0;
		snprintf(host->listener.host, HOST_BYTES, "%s", host->pair.server_address);
		for (enum role role = 0; role < ROLES; role++) {
			host->roles[role].options = host->pair.options[role];
			host->roles[role].port_name = host->pair.port_names[role];
			host->roles[role].lcore_count = 1;
		}
	} else {
		host_main_role(host)->lcore_count = settings->lcores;
		host_main_role(host)->options = (struct weft_link_options){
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
		struct role_state *role_state = &host->roles[role];

		role_state->host = host;
		role_state->role = role;
		if (role == ROLE_SERVER || settings->lossy || settings->prompted)
			role_state->options.impairment = &no_faults_yet;
		for (unsigned i = 0; i < role_state->lcore_count; i++) {
			role_state->lcores[i].role_state = role_state;
			role_state->lcores[i].index = i;
			meter_init(&role_state->meters[i]);
		}
	}
}

static bool
check_link(struct host *host)
{
	const struct settings *settings = host->settings;
	const struct weft_link_options *options = &host_main_role(host)->options;
	const char *member = "";
	int exposure = settings->key_file ? weft_key_check(settings->key_file) : 0;

	if (exposure < 0)
		return control_fail(&host->control, STATUS_USAGE, "--key-file: %s",
				    weft_last_error());
	if (exposure > 0)
		warnx("others can read or change %s", settings->key_file);
	if (weft_link_check(options, &member) < 0)
		return control_fail(&host->control, STATUS_USAGE, "--%s: %s",
				    options->address == settings->listener.host &&
						    strcmp(member, "address") == 0
					    ? "listen"
					    : member,
				    weft_last_error());
	if (settings->part == PART_CONNECT &&
	    weft_peer_check(options,
			    address_format(host->listener.host, host->listener.port).text) < 0)
		return control_fail(&host->control, STATUS_USAGE, "--connect: %s",
				    weft_last_error());
	return true;
}

static bool
start_eal(struct host *host)
{
	const struct weft_link_options *links[ROLES];
	unsigned lcores[WORKERS_MAX];
	struct weft_eal_options options = {
		.size = sizeof(options),
		.arguments = host->settings->eal_arguments,
		.argument_count = host->settings->eal_argument_count,
		.links = links,
	};

	for (enum role role = 0; role < ROLES; role++) {
		options.lcore_count += host->roles[role].lcore_count;
		if (host->roles[role].lcore_count)
			links[options.link_count++] = &host->roles[role].options;
	}

	int error = weft_eal_start(&options);
	unsigned next = 0;

	if (error < 0)
		return control_fail(&host->control, error == -EINVAL ? STATUS_USAGE : STATUS_FAILED,
				    "%s", weft_last_error());
	weft_eal_lcores(lcores, WORKERS_MAX);
	for (enum role role = 0; role < ROLES; role++)
		for (unsigned i = 0; i < host->roles[role].lcore_count; i++)
			host->roles[role].lcore_ids[i] = lcores[next++];
	return true;
}

static bool
open_links(struct host *host)
{
	for (int role = ROLE_SERVER; role >= ROLE_CLIENT; role--) {
		struct role_state *role_state = &host->roles[role];

		if (role_state->lcore_count &&
		    weft_link_open(&role_state->options, &role_state->link) < 0)
			return control_fail(&host->control, STATUS_FAILED,
					    "cannot open the link: %s", weft_last_error());
	}
	return true;
}

int
host_run(const struct settings *settings, controller *control_tests)
{
	/* Most of it is for lcores that there may not be, and is then never touched. */
	struct host *host = mmap(NULL, sizeof(*host), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int status = EXIT_SUCCESS;

	if (host == MAP_FAILED)
		err(STATUS_FAILED, "cannot map memory");
	host->settings = settings;
	plan_roles(host);
	if (check_link(host) && start_eal(host)) {
		if (open_links(host))
			status = host_run_threads(host, control_tests);
		for (enum role role = 0; role < ROLES; role++)
			weft_link_close(host->roles[role].link);
		weft_eal_stop();
	}
	if (control_failed(&host->control)) {
		status = host->control.status;
		warnx("%s", host->control.reason.text);
	}
	munmap(host, sizeof(*host));
	return status;
}
