/* How much a flow may send: a window steered by queueing delay, ECN and loss, and a pace. */
#ifndef TRANSPORT_PATH_CONGESTION_H
#define TRANSPORT_PATH_CONGESTION_H

#include "transport/path/policer.h"

/* A paced flow may be this far behind, and catch up in a burst. */
#define CONGESTION_BURST_NS (10 * US_NS)

#define CONGESTION_DIP_FRACTION 4

struct congestion {
	uint64_t paced_until_ns;
	float byte_ns; /* the pace, or 0 */
	uint32_t cwnd_bytes;
	uint32_t base_rtt_ns; /* the round trip with empty queues */
	/* A round ends when a packet sent after its start is echoed. */
	uint32_t round_number;
	uint32_t round_min_rtt_ns; /* without the hosts' waits */
	uint32_t round_acked_bytes;
	uint32_t round_lost_bytes;
	uint16_t round_marks;
	uint8_t beat; /* the receiver's, as last seen */
	uint8_t marked_share; /* smoothed, in 256ths */
	uint8_t crawling_rounds;
	uint8_t refused_rounds; /* left, of those whose losses may be the receiver's doing */
	uint8_t shallow_rounds; /* left, of those that follow an overflow */
	uint8_t dip_rounds : 2; /* left, of those in which it uses a part of its window */
	bool round_filled : 1; /* the flow had use for its window */
	bool round_paced : 1;
	bool round_queued : 1; /* on a long path, where a queue can come and go within a round */
	bool slow_start : 1;
	bool high_priority : 1;
	struct policer_watch policer;
};

/* What one acknowledgement told. */
struct congestion_sample {
	uint64_t now_ns;
	uint32_t echo;
	uint32_t next_number;
	uint32_t rtt_ns; /* without the receiver's delay; UINT32_MAX if there is none */
	uint32_t host_wait_ns; /* the most of that which the two hosts may have caused */
	uint32_t acked_bytes;
	uint32_t packet_bytes;
	uint32_t cwnd_limit_bytes;
	uint8_t marks; /* new ones */
	uint8_t beat;
};

void congestion_init(struct congestion *congestion, uint32_t packet_bytes, bool high_priority,
		     uint64_t now_ns);
void congestion_on_ack(struct congestion *congestion, const struct congestion_sample *sample);

static inline void
congestion_on_loss(struct congestion *congestion, uint32_t bytes)
{
	congestion->round_lost_bytes += bytes;
}

/*
 * The receiver has answered a probe without taking it, so it lacks room. What it has refused will
 * count as lost, but tells nothing of the path.
 */
void congestion_on_refusal(struct congestion *congestion);

static inline uint32_t
congestion_usable_bytes(const struct congestion *congestion)
{
	return unlikely(congestion->dip_rounds) ? congestion->cwnd_bytes / CONGESTION_DIP_FRACTION
						: congestion->cwnd_bytes;
}

static inline void
congestion_on_send(struct congestion *congestion, uint32_t bytes, uint32_t flight_bytes,
		   uint64_t now_ns)
{
	if (flight_bytes >= congestion->cwnd_bytes / 2)
		congestion->round_filled = true;
	if (likely(congestion->byte_ns == 0))
		return;

	/* Probes ignore the pace, and must not run up a debt. */
	uint64_t from_ns = MIN(congestion->paced_until_ns, now_ns);

	if (now_ns - from_ns > CONGESTION_BURST_NS)
		from_ns = now_ns - CONGESTION_BURST_NS;
	congestion->paced_until_ns = from_ns + (uint64_t)(congestion->byte_ns * (float)bytes);
	if (congestion->paced_until_ns > now_ns)
		congestion->round_paced = true;
}

static inline bool
congestion_allows(const struct congestion *congestion, uint32_t flight_bytes, uint64_t now_ns)
{
	return flight_bytes < congestion_usable_bytes(congestion) &&
	       now_ns >= congestion->paced_until_ns;
}

#endif
