/* A machine: its link, clock, randomness and memory, and at most one worker that runs on them. */
#ifndef SIM_HOST_H
#define SIM_HOST_H

#include "crypto/keyring.h"
#include "engine/environment.h"
#include "test/sim/world/device.h"
#include "test/sim/world/nat.h"
#include "test/support/counting_allocator.h"

#define DATAGRAM_BYTES 1472 /* at an MTU of 1500 */
#define HOST_ALIASES 4 /* the addresses of each host */
#define DELAY_NS (10 * US_NS)

/* A test may change the public part at any time. */
struct host {
	struct network_path path;
	struct policer policer; /* before the bottleneck */
	struct line bottleneck; /* on the way in */
	struct device device;
	struct nat nat;
	bool cut_off; /* by a partition */
	uint64_t turn_ns; /* the least time from one turn to the next */
	uint64_t oversleep_ns; /* the most by which a worker that has nothing to do wakes late */
	struct random random;
	struct counting_allocator memory;
	/* Sees, and may change, the random bytes that the worker is about to get. */
	void (*steer_random)(struct host *host, uint8_t *bytes, size_t length);

	/* Polls. True if it wants another turn, whatever the worker's deadline. */
	bool (*take_turn)(struct host *host);
	struct keyring keyring;
	struct weft_worker *worker;
	unsigned number; /* from 1 */

	struct environment environment;
	struct timer turn;
	uint64_t clock_offset_ns;
	uint64_t woken_ns; /* by the first packet in an empty inbox */
	uint64_t lateness_ns; /* of the next wake-up */
	uint64_t rested_ns; /* the earliest next turn */
	uint64_t blocked_since_ns; /* NEVER, outside a call that waits */
};

/* Has no worker yet: what it is sent stays in its inbox. 100 Gb/s, DELAY_NS and no faults. */
struct host *host_add(uint16_t datagram_bytes);
/*
 * Before its worker uses the link. Odd and even hosts use different libraries, where there are two.
 */
void host_give_key(struct host *host, uint8_t key, unsigned epoch_bits);

void hosts_begin(void);
void hosts_end(void);

/* NULL if there is none. */
struct host *host_numbered(unsigned number);
struct host *host_at(const struct link_address *address);

/* Which of its host's addresses this is. */
uint8_t host_alias_at(const struct link_address *address);

struct link_address host_alias_address(const struct host *host, uint8_t alias, uint16_t port);

/* Alias 0. */
struct link_address host_address(const struct host *host, uint16_t port);

/* Valid until the next call. */
const char *host_address_text(const struct host *host, uint16_t port);

/* Likewise, for a list of its first `count` addresses. */
const char *host_aliases_text(const struct host *host, unsigned count, uint16_t port);

void host_start(struct host *host, const struct weft_worker_options *options);

/* Both check that the worker gave back the link and all its memory. */
void host_crash(struct host *host);
void host_shut_down(struct host *host);

/* weft_arena_detach(), with the rest of the world running meanwhile. Not from within a turn. */
int host_detach_arena(struct host *host, uint64_t timeout_ns, void **region, size_t *bytes);

/* Call it after using the worker outside a turn: its deadline may have moved. */
void host_schedule(struct host *host);

/* The host takes no turn for this long. */
void host_freeze(struct host *host, uint64_t duration_ns);

void host_receive(struct host *host, struct packet *packet);

uint64_t host_counter(const struct host *host, const char *name);

/* The sum of the counters whose names start with "drop_". */
uint64_t host_drops(const struct host *host);

#endif
