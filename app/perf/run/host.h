/*
 * This process's remote ends: a client, a listener, or for a prompt on one host both. Each has a
 * link and lcores that run for as long as the host does. A thread of its own directs them.
 */
#ifndef PERF_HOST_H
#define PERF_HOST_H

#include "app/perf/control/control_channel.h"
#include "app/perf/run/end.h"
#include "app/perf/run/links.h"
#include "app/perf/run/meter.h"

/* One lcore's. */
struct lcore_state {
	alignas(128) struct role_state *role_state;
	unsigned index;
	atomic_bool busy; /* the controller sets a client's to start it; the lcore clears it */
	struct control_channel channel;
	struct end_record records[ROLES];
};

struct role_state {
	struct host *host;
	enum role role;
	struct weft_link_options options;
	const char *port_name; /* DPDK's, if the host has two */
	struct weft_link *link;
	unsigned lcore_count; /* 0 if the host has no such end */
	unsigned lcore_ids[WORKERS_MAX];
	struct stop_flags stop_flags;
	struct lcore_state lcores[WORKERS_MAX];
	struct meter meters[WORKERS_MAX];
};

struct host {
	const struct settings *settings;
	struct address listener; /* with the port that it really has, if it is in this process */
	struct settings step; /* the client's current one */
	struct control control; /* holds a failure to set up */
	struct link_pair pair;
	atomic_uint ready;
	atomic_bool closing;
	atomic_uint served; /* clients that a listener has finished with */
	atomic_bool had_failure; /* one of them failed or had errors */
	struct role_state roles[ROLES];
};

/* Returns the exit status. */
typedef int controller(struct host *host);

/* Sets the host up, and takes it down when the controller returns. Returns the exit status. */
int host_run(const struct settings *settings, controller *control_tests);

/* Whether SIGINT or SIGTERM has come. The second one ends the process. */
bool controller_interrupted(void);

/* The rest is for the controller. */

/* The client, if there is one. */
struct role_state *host_main_role(struct host *host);

void controller_pause(void);

/* Returns once the client's traffic runs, or it has failed. controller_finish_test() must follow.
 */
void controller_start_test(struct host *host, const struct settings *step);

bool controller_test_running(struct host *host);

/* Ends the test early, unless it is over, and adds up its lcores. False if it had failed. */
bool controller_finish_test(struct host *host, struct end_record records[ROLES],
			    struct error_text *error);

#endif
