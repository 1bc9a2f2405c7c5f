/* What keeps a sender from going faster, and for how long each cause has done so. */
#ifndef TRANSPORT_TX_STALLS_H
#define TRANSPORT_TX_STALLS_H

#include "support/util.h"

struct connection;

enum stall {
	STALL_APPLICATION, /* nothing waits to be sent */
	STALL_CREDIT,
	STALL_CONGESTION,
	STALL_HOST, /* the flow waits for its turn at the CPU or the device */
};

#define STALLS_TIMED STALL_HOST /* all but the first, which is the rest of the time */

/* One flow's exact times since it was last idle. */
struct stall_times {
	uint64_t since_ns; /* when the present stall began */
	uint64_t total_ns[STALLS_TIMED];
};

struct stalls {
	uint64_t connected_ns;
	uint32_t earlier_ms[STALLS_TIMED]; /* from before the flows were last idle */
	uint8_t cause; /* enum stall */
	uint8_t priority; /* of the flow that is stalled */
	bool has_connected;
};

static inline void
stalls_on_connected(struct stalls *stalls, uint64_t now_ns)
{
	stalls->has_connected = true;
	stalls->connected_ns = now_ns;
}

/* Call it when the connection's output has had its turn. */
void stalls_note(struct connection *connection);

/* Saves the times of a flow whose `struct recovery` is about to be freed. */
void stalls_keep(struct connection *connection, unsigned priority);

/* The four causes add up to the time since the connection was made. */
uint64_t stalls_total_ns(const struct connection *connection, enum stall stall);

#endif
