/* How much a flow may have in the network: a window steered by queueing delay, ECN and loss. */
#ifndef TRANSPORT_CONGESTION_H
#define TRANSPORT_CONGESTION_H

#include "base/util.h"

struct congestion {
	uint64_t paced_until_ns;
	uint32_t window_bytes;
	uint32_t base_ns; /* the round trip with empty queues */
	/* A round ends when a packet sent after its start is echoed. */
	uint32_t round_number;
	uint32_t round_least_ns; /* without the hosts' waits */
	uint32_t round_acked_bytes;
	uint32_t round_lost_bytes;
	uint16_t round_marks;
	uint16_t marks; /* the receiver's count, as last seen */
	uint8_t crawling_rounds;
	uint8_t shallow_rounds; /* left, of those that follow an overflow */
	bool round_filled; /* the flow had use for its window */
	bool starting;
	bool high_priority;
};

/* What one acknowledgement told. */
struct congestion_signal {
	uint32_t echo;
	uint32_t next_number;
	uint32_t round_trip_ns; /* without the receiver's delay; UINT32_MAX if there is none */
	uint32_t host_wait_ns; /* the most of that which the two hosts may have caused */
	uint32_t acked_bytes;
	uint32_t packet_bytes;
	uint32_t window_limit_bytes;
	uint16_t marks;
};

void congestion_init(struct congestion *congestion, uint32_t packet_bytes, bool high_priority);
void congestion_on_ack(struct congestion *congestion, const struct congestion_signal *signal);

static inline void
congestion_on_loss(struct congestion *congestion, uint32_t bytes)
{
	congestion->round_lost_bytes += bytes;
}

static inline void
congestion_on_send(struct congestion *congestion, uint32_t bytes, uint32_t flight_bytes,
		   uint64_t round_trip_ns, uint64_t now_ns)
{
	congestion->round_filled |= flight_bytes >= congestion->window_bytes / 2;
	/* A window smaller than the packet means one packet in several round trips. */
	if (unlikely(congestion->window_bytes < bytes))
		congestion->paced_until_ns =
			now_ns + round_trip_ns * bytes / congestion->window_bytes;
}

static inline bool
congestion_allows(const struct congestion *congestion, uint32_t flight_bytes, uint64_t now_ns)
{
	return flight_bytes < congestion->window_bytes && now_ns >= congestion->paced_until_ns;
}

#endif
