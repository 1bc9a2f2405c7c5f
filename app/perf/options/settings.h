/* What the user asked for, checked. */
#ifndef PERF_SETTINGS_H
#define PERF_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "app/perf/options/address.h"
#include "app/perf/options/sizes.h"
#include "support/units.h"

#define STATUS_FAILED 1
#define STATUS_USAGE 2

/* Each worker on a ring takes two of DPDK's 32 ports. */
#define WORKERS_MAX 16

#define BURST_MAX 128u
#define LOSS_MAX 0.99
#define TIME_MAX_NS (86400 * SECOND_NS)
#define IN_FLIGHT_MAX (1u << 22)
#define RATE_MAX 1e9

/* The most that a listener allows a client, on each lcore. */
#define LISTENER_SIZE_MAX (64 * MIB)
#define LISTENER_ENDPOINTS_MAX 16384u
#define LISTENER_BUFFER_BYTES_MAX (256 * MIB)

enum part {
	PART_BOTH, /* --link */
	PART_LISTEN,
	PART_CONNECT,
};

enum link_kind {
	LINK_RING,
	LINK_MEMIF,
	LINK_SOCKET,
	LINK_SHM,
};

enum mode {
	MODE_PINGPONG,
	MODE_RPC,
	MODE_STREAM,
};

enum send_mode {
	SEND_COPY,
	SEND_BUFFERED,
	SEND_DIRECT,
};

/* The way that a stream or the requests go. */
enum direction {
	TO_SERVER,
	TO_CLIENT,
	BOTH_WAYS,
};

/* Indexed by the enums above, and by enum weft_priority; each ends with NULL. */
extern const char *const link_names[];
extern const char *const mode_names[];
extern const char *const send_names[];
extern const char *const direction_names[];
extern const char *const priority_names[];

enum format {
	FORMAT_TABLE,
	FORMAT_JSON,
	FORMAT_CSV,
};

struct settings {
	/* Where the test runs */
	const char *const *eal_arguments;
	unsigned eal_argument_count;
	enum part part;
	enum link_kind link; /* unless there is a `device` */
	struct address listener;
	const char *device;
	const char *shared; /* a server's socket */
	const char *address;
	const char *gateway;
	const char *key_file;
	uint32_t mtu, vlan; /* or 0 */
	bool remote; /* the ends talk over the link, as they must on two hosts */
	uint32_t lcores; /* at each remote end */
	uint32_t workers; /* lcores that each run both ends; 0 gives each end its own */

	/* The test */
	enum mode mode;
	enum send_mode send;
	enum direction direction;
	unsigned priority;
	uint32_t size_bytes; /* the largest of a sweep or mix */
	struct sweep sweep;
	struct mix mix;
	uint32_t window; /* in flight per endpoint; 0 leaves a stream to Weft's own back-pressure */
	uint32_t endpoints; /* on each lcore */
	uint32_t burst; /* messages in one call */
	double rate; /* messages a second from all lcores together; 0 is as fast as it goes */
	double rate_bits; /* bits a second, which settings_step() turns into `rate` */
	double loss;
	uint64_t time_ns;
	bool lossy; /* compare with no loss: --loss was given, even as 0 */
	bool encrypt;
	bool raw;
	bool qualify; /* in place of one test */
	bool more_follow; /* this is a step of a sweep, and not the last */

	/* How the test is driven and shown */
	bool interactive;
	const char *command_file;
	bool prompted; /* -i or --cmdline-file was given */
	bool timed; /* --time was given */
	bool one_off;
	uint64_t stats_period_ns;
	enum format format;
};

void settings_init(struct settings *settings);

/* Applies an option that has a value. `name` is the option's, without the dashes. */
bool settings_set(struct settings *settings, const char *name, const char *text,
		  struct error_text *error);

/* Fills in what follows from the rest, and checks that the test's parts go together. */
bool settings_complete(struct settings *settings, struct error_text *error);

/* The settings for one size of the sweep. Without a sweep there is one step. */
void settings_step(const struct settings *settings, unsigned index, struct settings *step);

double settings_mean_size_bytes(const struct settings *settings);

/* One of link_names[], "ethdev" or "shared". */
const char *settings_link_name(const struct settings *settings);

/* The silence after which an endpoint fails. */
uint64_t settings_timeout_ns(const struct settings *settings);

#endif
