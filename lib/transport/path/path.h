/*
 * The way to the peer, and all that has been learned about it. The two priorities may take
 * different queues in the network, so each has an RTT and a congestion controller of its own.
 */
#ifndef TRANSPORT_PATH_PATH_H
#define TRANSPORT_PATH_PATH_H

#include "link/address.h"
#include "support/pool.h"
#include "transport/path/congestion.h"
#include "transport/path/pmtu.h"
#include "transport/path/rtt.h"
#include "transport/tx/stalls.h"

#define PRIORITIES 2

struct path_addresses {
	struct attachment *attachment; /* the engine's handle on the link; opaque here */
	struct link_address peer;
	uint16_t local_port;
	uint8_t local_id; /* which of the link's own addresses */
};

/*
 * A flow's congestion control and loss timers (see RFC 9002). They exist only while the flow has
 * messages, which keeps an idle endpoint small and makes a flow start slowly after an idle time.
 */
struct recovery {
	struct stall_times stalls;
	uint64_t probe_from_ns; /* when the wait for the next tail probe began */
	uint64_t loss_deadline_ns;
	struct pmtu_proof proof;
	struct congestion congestion;
};

struct path {
	struct path_addresses addresses;
	struct pmtu pmtu;
	bool is_lossless; /* so its flows need no cwnd */
	uint32_t changes; /* of the addresses, since the connection was made */
	struct recovery *recovery[PRIORITIES]; /* set while the flow has a message or a segment */
	struct rtt rtt[PRIORITIES];
};

static inline bool
path_addresses_equal(const struct path_addresses *a, const struct path_addresses *b)
{
	return a->attachment == b->attachment && link_address_equal(&a->peer, &b->peer) &&
	       a->local_port == b->local_port && a->local_id == b->local_id;
}

void path_init(struct path *path, const struct path_addresses *addresses, uint16_t packet_bytes);

/* Forgets both RTT estimates. The guess sets the timers until a flow has a sample of its own. */
void path_guess_rtt(struct path *path, uint64_t rtt_ns);

/* `next_number` is the connection's next packet number. Returns false for lack of memory. */
bool path_start_recovery(struct path *path, unsigned priority, struct pool *pool,
			 uint32_t next_number, uint64_t now_ns);

/* Resets an existing recovery, from the path's present packet size. */
void path_restart_recovery(struct path *path, unsigned priority, uint32_t next_number,
			   uint64_t now_ns);

void path_end_recovery(struct path *path, unsigned priority, struct pool *pool);

/* Forgets the PMTU, the RTTs and the congestion state, which were another route's. */
void path_restart(struct path *path, uint32_t next_number, uint64_t now_ns);

#endif
