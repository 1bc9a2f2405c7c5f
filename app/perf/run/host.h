/*
 * The harness of every run: this process's EAL, links and lcores. A host has the client's role, the
 * server's, or both.
 */
#ifndef PERF_HOST_H
#define PERF_HOST_H

#include "app/perf/control/control_channel.h"
#include "app/perf/run/end.h"
#include "app/perf/run/links.h"
#include "app/perf/run/meter.h"
#include "channel/channel.h"

struct lcore_state {
	alignas(128) struct role_state *role_state;
	unsigned index; /* among its role's lcores */
	unsigned id; /* DPDK's */

	/* Only a remote end uses the rest. */
	atomic_bool busy; /* the controller sets a client's to start a test; the lcore clears it */
	struct control_channel channel;
	struct end_record records[ROLES];
};

struct role_state {
	struct host *host;
	enum role role;
	/*
	 * --encrypt adds a link without the key, and --workers on a ring has one for each worker.
	 */
	struct host_link links[WORKERS_MAX];
	unsigned link_count; /* 0 if the role is not in this process */
	int raw_socket; /* with --link socket --raw */
	struct channel raw_channel; /* with --link shm --raw */
	unsigned lcore_count;
	struct stop_flags stop_flags;
	struct lcore_state lcores[WORKERS_MAX];
	struct meter meters[WORKERS_MAX];
};

struct host {
	const struct settings *settings;
	struct address listener; /* with the port that it really has, if it is in this process */
	/* Holds a failure to set up, and joins the two ends on one host. Children share it. */
	struct control *control;
	struct role_state roles[ROLES];

	/* Between the controller and the lcores of remote ends */
	struct settings step; /* the client's current test */
	atomic_uint ready; /* lcores that have set themselves up */
	atomic_bool closing;
	atomic_uint served; /* clients that a listener has finished with */
	atomic_bool had_failure; /* one of those clients failed or had errors */
};

/* Plans the links and lcores, and opens nothing yet. Exits if there is no memory. */
struct host *host_create(const struct settings *settings);
void host_destroy(struct host *host);

/* Starts the EAL and opens the links. host_close() must follow, even if this returns false. */
bool host_open(struct host *host);
void host_close(struct host *host);

typedef void lcore_function(struct lcore_state *lcore, void *argument);

/*
 * Calls `function` on all the lcores at once and waits for them, printing live figures meanwhile.
 */
void host_run_lcores(struct host *host, lcore_function *function, void *argument);

/* The client, unless this process only listens. */
struct role_state *host_main_role(struct host *host);

/* The context of a test on a role's first link and lcore, with no control channel. */
struct test_context host_test_context(struct role_state *role_state,
				      const struct settings *settings);

/* Zeroed memory that takes no room until it is used. `sharing` is MAP_SHARED or MAP_PRIVATE. */
void *host_map(size_t bytes, int sharing);

#endif
