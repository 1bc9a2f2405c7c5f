/*
 * This process's remote ends: a client, a listener, or for a prompt on one host both. Each has a
 * link and lcores that run for as long as the site does. A thread of its own directs them.
 */
#ifndef PERF_SITE_H
#define PERF_SITE_H

#include "app/perf/control/line.h"
#include "app/perf/run/end.h"
#include "app/perf/run/meter.h"
#include "app/perf/run/pair.h"

/* One lcore's. */
struct seat {
	alignas(128) struct side *side;
	unsigned index;
	atomic_bool busy; /* the director sets a client's to start it; the lcore clears it */
	struct line line;
	struct end_record records[ROLES];
};

struct side {
	struct site *site;
	enum role role;
	struct weft_link_options options;
	const char *port_name; /* DPDK's, if the site has two */
	struct weft_link *link;
	unsigned lcore_count; /* 0 if the site has no such end */
	unsigned lcores[WORKERS_MAX];
	struct crew crew;
	struct seat seats[WORKERS_MAX];
	struct meter meters[WORKERS_MAX];
};

struct site {
	const struct settings *settings;
	struct address listener; /* with the port that it really has, if it is in this process */
	struct settings test; /* the client's current one */
	struct control control; /* holds a failure to set up */
	struct link_pair pair;
	atomic_uint seated;
	atomic_bool closing;
	atomic_uint served; /* clients that a listener has finished with */
	atomic_bool served_badly; /* one of them failed or had errors */
	struct side sides[ROLES];
};

/* Returns the exit status. */
typedef int director(struct site *site);

/* Sets the site up, and takes it down when the director returns. Returns the exit status. */
int site_run(const struct settings *settings, director *direct);

/* Whether SIGINT or SIGTERM has come. The second one ends the process. */
bool site_interrupted(void);

/* The rest is for the director. */

/* The client, if there is one. */
struct side *site_main_side(struct site *site);

void site_nap(void);

/* Returns once the client's traffic runs, or it has failed. site_finish() must follow. */
void site_start(struct site *site, const struct settings *step);

bool site_running(struct site *site);

/* Ends the test early, unless it is over, and adds up its lcores. False if it had failed. */
bool site_finish(struct site *site, struct end_record records[ROLES], struct complaint *complaint);

#endif
