/*
 * Seeded loss, reordering, duplication and corruption of what any link queue sends. Needs no DPDK.
 */
#ifndef DRIVERS_IMPAIR_IMPAIR_H
#define DRIVERS_IMPAIR_IMPAIR_H

#include <pthread.h>
#include <stdatomic.h>

#include <weft.h>

#include "link/link.h"

/* A reordered packet goes out after up to this many later ones, or after this long. */
#define IMPAIR_REORDER_PACKETS 3
#define IMPAIR_REORDER_NS 50000

/* Room for a burst in which every packet is both duplicated and reordered, and for stragglers. */
#define IMPAIR_HELD_MAX (2 * LINK_SLOTS_MAX + LINK_BURST)

struct impair_held {
	struct link_datagram datagram; /* its `data` is kept while the entry is unused */
	uint64_t due_packet;
	uint64_t due_ns;
};

struct impair {
	struct link_queue queue; /* what the worker uses instead of the inner queue */
	struct link_queue *inner;
	/* Probabilities, out of 2^32. */
	uint64_t loss, reorder, duplicate, corrupt;
	bool only_loss;
	atomic_bool changed; /* `wanted` waits for the next transmit */
	uint64_t seed;
	uint64_t random;
	uint64_t packet_count;
	unsigned held_count;
	struct impair_held held[IMPAIR_HELD_MAX];
	uint8_t *copies;
	pthread_mutex_t lock;
	struct weft_impairment wanted;
};

/* -EINVAL sets the last error and the name of the member at fault. */
int impair_check(const struct weft_impairment *impairment, const char **member);

/* Starts without faults. */
void impair_init(struct impair *impair);

/* Any thread. Takes a checked impairment. The random sequence restarts only with a new seed. */
void impair_set(struct impair *impair, const struct weft_impairment *impairment);

/* Makes `impair->queue` usable. -ENOMEM, with the last error set. */
int impair_attach(struct impair *impair, struct link_queue *inner);

/* Sends what is held, as far as the inner queue takes it. */
void impair_detach(struct impair *impair);

#endif
