#include "app/perf/run/host.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include <weft_counters.h>
#include <weft_eal.h>

#include "app/perf/report/live.h"

void *
host_map(size_t bytes, int sharing)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(STATUS_FAILED, "cannot map %smemory", sharing == MAP_SHARED ? "shared " : "");
	return memory;
}

struct role_state *
host_main_role(struct host *host)
{
	return &host->roles[host->settings->part == PART_LISTEN ? ROLE_SERVER : ROLE_CLIENT];
}

/* Planning */

static void
plan_both_roles(struct host *host)
{
	const struct settings *settings = host->settings;
	struct role_state *client = &host->roles[ROLE_CLIENT];
	struct role_state *server = &host->roles[ROLE_SERVER];
	unsigned workers = settings->workers;

	client->link_count = server->link_count = workers ? workers : 1u + settings->encrypt;
	/* A worker runs both ends of its link, and counts as one of the client's lcores. */
	client->lcore_count = workers ? workers : 1;
	server->lcore_count = workers ? 0 : 1;
	for (unsigned i = 0; i < client->link_count; i++)
		snprintf(host->listener.host, HOST_BYTES, "%s",
			 link_plan_pair(&client->links[i], &server->links[i], settings->link, i));
}

static void
plan_one_role(struct host *host)
{
	struct role_state *role_state = host_main_role(host);

	host->listener = host->settings->listener;
	role_state->lcore_count = host->settings->lcores;
	role_state->link_count = 1;
	link_plan_remote(role_state->links, host->settings);
}

struct host *
host_create(const struct settings *settings)
{
	static const struct weft_impairment no_faults_yet = { .size = sizeof(no_faults_yet) };
	bool may_get_loss = settings->lossy || settings->prompted || settings->part == PART_LISTEN;
	const char *key_file = settings->encrypt ? link_make_key_file() : settings->key_file;
	struct host *host = host_map(sizeof(*host), MAP_PRIVATE);

	host->settings = settings;
	host->control = host_map(sizeof(*host->control), MAP_SHARED);
	if (settings->part == PART_BOTH)
		plan_both_roles(host);
	else
		plan_one_role(host);
	for (enum role role = 0; role < ROLES; role++) {
		struct role_state *role_state = &host->roles[role];

		role_state->host = host;
		role_state->role = role;
		role_state->links->options.key_file = key_file;
		for (unsigned i = 0; may_get_loss && i < role_state->link_count; i++)
			role_state->links[i].options.impairment = &no_faults_yet;
		for (unsigned i = 0; i < role_state->lcore_count; i++) {
			role_state->lcores[i].role_state = role_state;
			role_state->lcores[i].index = i;
			meter_init(&role_state->meters[i]);
		}
	}
	return host;
}

void
host_destroy(struct host *host)
{
	munmap(host->control, sizeof(*host->control));
	munmap(host, sizeof(*host));
}

/* Opening and closing */

/* A process with one of two roles still asks for both lcores, so "-l 0,1" suits any link. */
static bool
start_eal(struct host *host)
{
	const struct weft_link_options *links[ROLES * WORKERS_MAX];
	unsigned lcore_ids[WORKERS_MAX];
	struct weft_eal_options options = {
		.size = sizeof(options),
		.arguments = host->settings->eal_arguments,
		.argument_count = host->settings->eal_argument_count,
		.links = links,
	};

	for (enum role role = 0; role < ROLES; role++) {
		options.lcore_count += host->roles[role].lcore_count;
		for (unsigned i = 0; i < host->roles[role].link_count; i++)
			links[options.link_count++] = &host->roles[role].links[i].options;
	}

	int error = weft_eal_start(&options);
	unsigned next = 0;

	if (error < 0)
		return control_fail(host->control, error == -EINVAL ? STATUS_USAGE : STATUS_FAILED,
				    "%s", weft_last_error());
	weft_eal_lcores(lcore_ids, WORKERS_MAX);
	for (enum role role = 0; role < ROLES; role++)
		for (unsigned i = 0; i < host->roles[role].lcore_count; i++)
			host->roles[role].lcores[i].id = lcore_ids[next++];
	return true;
}

static bool
open_link(struct host *host, enum role role, unsigned index)
{
	struct host_link *link = &host->roles[role].links[index];

	if (index >= host->roles[role].link_count || link_open(link) == 0)
		return true;
	if (host->settings->remote || host->settings->workers)
		return control_fail(host->control, STATUS_FAILED, "cannot open %s link: %s",
				    host->settings->workers ? "a" : "the", weft_last_error());
	return control_fail(host->control, STATUS_FAILED, "the %s cannot open its link: %s",
			    role_names[role], weft_last_error());
}

bool
host_open(struct host *host)
{
	/* At a prompt one process may hold both ends of a memif, whose client needs its server. */
	enum role first = host->settings->remote ? ROLE_SERVER : ROLE_CLIENT;

	if (!start_eal(host))
		return false;
	for (unsigned i = 0; i < WORKERS_MAX; i++)
		if (!open_link(host, first, i) || !open_link(host, !first, i))
			return false;
	if (weft_monitor_start("weft-perf") < 0)
		warnx("weft-ctl will not see this process: %s", weft_last_error());
	return true;
}

void
host_close(struct host *host)
{
	weft_monitor_stop();
	for (enum role role = 0; role < ROLES; role++)
		for (unsigned i = 0; i < host->roles[role].link_count; i++)
			weft_link_close(host->roles[role].links[i].handle);
	weft_eal_stop();
}

/* Running */

struct lcore_call {
	struct host *host;
	lcore_function *function;
	void *argument;
};

static void
call_on_lcore(unsigned id, void *argument)
{
	const struct lcore_call *call = argument;

	for (enum role role = 0; role < ROLES; role++) {
		struct role_state *role_state = &call->host->roles[role];

		for (unsigned i = 0; role_state->link_count && i < role_state->lcore_count; i++)
			if (role_state->lcores[i].id == id)
				call->function(&role_state->lcores[i], call->argument);
	}
}

void
host_run_lcores(struct host *host, lcore_function *function, void *argument)
{
	struct role_state *shown = host_main_role(host);
	struct live *live = live_start(shown->meters, shown->lcore_count,
				       shown->link_count ? host->settings->stats_period_ns : 0);

	if (weft_eal_run(call_on_lcore, &(struct lcore_call){ host, function, argument }) < 0)
		control_fail(host->control, STATUS_FAILED, "cannot run the lcores: %s",
			     weft_last_error());
	live_stop(live);
}

struct test_context
host_test_context(struct role_state *role_state, const struct settings *settings)
{
	const struct host_link *link = role_state->links;

	return (struct test_context){
		.settings = settings,
		.role = role_state->role,
		.control = role_state->host->control,
		.link = link->handle,
		.on_device = link_is_on_device(link),
		.sets_loss = link->options.impairment != NULL,
		.device_name = link->port_name,
		.meter = role_state->meters,
		.plain_link = settings->encrypt ? role_state->links[1].handle : NULL,
		.server_address = role_state->host->listener.host,
		.raw_socket = role_state->raw_socket,
		.raw_channel = settings->link == LINK_SHM ? &role_state->raw_channel : NULL,
	};
}
