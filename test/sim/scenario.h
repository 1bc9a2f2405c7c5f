/* What a simulated test is written with. doc/testing.md says how to replay one. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include <errno.h>

#include "test/sim/model/model.h"
#include "transport/path/path.h"

#define TIMEOUT_NS (5 * SECOND_NS) /* an endpoint's default */
#define ROUND_TRIP_NS (2 * DELAY_NS)

#define WORKER(...) ((struct weft_worker_options){ .size = 0, __VA_ARGS__ })
#define ENDPOINT(...) ((struct weft_endpoint_options){ .size = 0, __VA_ARGS__ })
#define RULE(...) network_rule((struct rule){ __VA_ARGS__ })
#define STREAM(party, ...) party_stream(party, (struct stream){ __VA_ARGS__ })

#define ENDLESS .count = UINT64_MAX, .length = 16000
#define LONG_TIMEOUT .timeout_ns = 60 * SECOND_NS

/* It runs once for each seed, each time in a new world. */
struct scenario {
	const char *name;
	void (*run)(void);
	uint64_t seed_count;
};

#define SCENARIO(function, seeds) \
	{ \
		.name = #function, .run = function, .seed_count = seeds \
	}

int scenarios_run(const char *group, const struct scenario *scenarios, size_t count);

/* Ends this world, with all its checks, and begins another from the same seed. */
void start_over(void);

void schedule_hosts(void);
void run_for(uint64_t duration_ns);

/* Fails unless the condition comes true in time. */
#define run_until(condition, limit_ns) \
	do { \
		uint64_t deadline_ns = world.now_ns + (limit_ns); \
		schedule_hosts(); \
		while (!(condition)) \
			require(world_step(deadline_ns), "not in time: %s", #condition); \
	} while (0)

/* On a new host. */
struct app *new_client(struct weft_worker_options options);
struct app *new_server(struct weft_worker_options options, struct weft_endpoint_options listener);

/* Returns the client's side, once both are connected and the network is quiet. */
struct party *connected(struct app *client, struct app *server,
			struct weft_endpoint_options options);

/* Likewise, between two new hosts that both use these options. */
struct party *connected_pair(struct weft_endpoint_options options);

/* On a new host, with a key if the seed is even. */
struct app *new_app_keyed_by_seed(void);

/* Such an app that listens, and one that connects at once to the first `count` of its addresses. */
struct app *listening(struct weft_endpoint_options options);
struct party *dial_aliases(const struct app *server, unsigned count,
			   struct weft_endpoint_options options);

/* Closes both directions, and waits until each side has been told that all went well. */
void close_cleanly(struct party *party);

/* The library's own record, for what weft.h does not show. */
const struct path *path_of(const struct party *party);

/* Of the party's worker. */
uint64_t counter(const struct party *party, const char *name);

#endif
