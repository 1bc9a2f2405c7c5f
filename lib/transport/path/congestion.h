/*
 * The congestion controller. It takes samples of what was sent, acked and lost, and gives a cwnd
 * and a pace, steered by queueing delay, ECN and loss. It knows nothing of segments or connections.
 */
#ifndef TRANSPORT_PATH_CONGESTION_H
#define TRANSPORT_PATH_CONGESTION_H

#include "transport/path/policer.h"

/* A paced flow may be this far behind, and catch up in a burst. */
#define CONGESTION_BURST_NS (10 * US_NS)

#define CONGESTION_DIP_FRACTION 4

/* The unit of a sample's `beat`. */
#define CONGESTION_BEAT_NS (UINT64_C(1) << 21)

#define CONGESTION_NO_RTT UINT32_MAX

/* Private: only the functions of this header and congestion.c touch the fields. */
struct congestion {
	uint64_t paced_until_ns;
	float byte_ns; /* the pace, as the time for one byte, or 0 */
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
	uint8_t crawling_rounds; /* rounds in a row with a tiny cwnd and yet a queue */
	uint8_t refused_rounds; /* rounds left in which losses may be the receiver's doing */
	uint8_t shallow_rounds; /* rounds left of caution after a queue overflowed */
	uint8_t dip_rounds : 2; /* rounds left in which only a part of the cwnd is used */
	bool round_filled : 1; /* the flow had use for its window */
	bool round_paced : 1;
	bool round_queued : 1; /* on a long path, where a queue can come and go within a round */
	bool slow_start : 1;
	bool high_priority : 1;
	struct policer_watch policer;
};

struct congestion_setup {
	uint64_t now_ns;
	uint32_t next_number; /* of the next packet that will be sent */
	uint32_t base_rtt_ns; /* if the path's is known, or CONGESTION_NO_RTT */
	uint32_t packet_bytes;
	bool high_priority;
};

/* What one ack told. */
struct congestion_sample {
	uint64_t now_ns;
	uint32_t echo; /* the number of the packet that gave the RTT */
	uint32_t next_number; /* of the next packet that will be sent */
	uint32_t rtt_ns; /* without the receiver's delay; or CONGESTION_NO_RTT */
	uint32_t host_wait_ns; /* the most of that which the two hosts may have caused */
	uint32_t acked_bytes;
	uint32_t packet_bytes;
	uint32_t cwnd_limit_bytes;
	uint8_t marks; /* packets newly marked by ECN */
	uint8_t beat; /* the receiver's clock, by which its senders dip together */
};

void congestion_init(struct congestion *congestion, const struct congestion_setup *setup);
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
congestion_cwnd_bytes(const struct congestion *congestion)
{
	return congestion->cwnd_bytes;
}

/* The RTT with empty queues, or CONGESTION_NO_RTT. */
static inline uint32_t
congestion_base_rtt_ns(const struct congestion *congestion)
{
	return congestion->base_rtt_ns;
}

static inline bool
congestion_is_paced(const struct congestion *congestion)
{
	return congestion->byte_ns != 0;
}

/* The pace allows no packet before this time. */
static inline uint64_t
congestion_next_send_ns(const struct congestion *congestion)
{
	return congestion->paced_until_ns;
}

/* Overrules the pace for one packet. */
static inline void
congestion_set_next_send_ns(struct congestion *congestion, uint64_t at_ns)
{
	congestion->paced_until_ns = at_ns;
}

/* How much may be in flight now: the cwnd, or during a dip a part of it. */
static inline uint32_t
congestion_usable_bytes(const struct congestion *congestion)
{
	return unlikely(congestion->dip_rounds) ? congestion->cwnd_bytes / CONGESTION_DIP_FRACTION
						: congestion->cwnd_bytes;
}

/* `flight_bytes` includes the `bytes` that have just been sent. */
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
