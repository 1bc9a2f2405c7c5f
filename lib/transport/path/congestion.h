/*
 * The congestion controller. It takes samples of what was sent, acked and lost, and gives a cwnd
 * and a pace. It knows nothing of segments or connections. doc/congestion.md explains the rules.
 */
#ifndef TRANSPORT_PATH_CONGESTION_H
#define TRANSPORT_PATH_CONGESTION_H

#include "transport/path/loss_rate.h"
#include "transport/path/pacer.h"
#include "transport/path/queue_delay.h"
#include "transport/path/share_probe.h"

/* The unit of a sample's `beat`. */
#define CONGESTION_BEAT_NS (UINT64_C(1) << 21)

#define CONGESTION_NO_RTT QUEUE_DELAY_NO_RTT

enum congestion_state {
	CONGESTION_STARTING, /* the cwnd doubles */
	CONGESTION_STEADY, /* the queue answers to cuts, and is kept short */
	CONGESTION_COMPETING, /* it does not, and the delivery rate alone steers */
	CONGESTION_UNLIMITED, /* there is no cwnd and no pace, and the rate is only measured */
};

/* Private: only this header, congestion.c and the cwnd files touch the fields. */
struct congestion {
	struct pacer pacer;
	uint32_t cwnd_bytes; /* `cwnd`, with any probe */
	uint32_t cut_number; /* of the first packet after the last cut for loss */
	uint32_t lost_number; /* of the last packet that was lost */
	/* A round ends when a packet sent after its start is echoed. */
	struct congestion_round {
		uint64_t start_ns;
		uint32_t number;
		uint32_t acked_bytes;
		uint32_t lost_bytes;
		uint32_t run_bytes; /* those of `lost_bytes` that directly followed a loss */
		uint32_t marks;
		uint32_t most_flight_bytes;
		bool filled; /* the cwnd or the pace held the flow back */
		bool dipped;
		bool is_stale; /* it brought losses from before the last cut */
	} round;
	struct queue_delay delay;
	uint8_t beat; /* the receiver's, as last seen */
	uint8_t state; /* enum congestion_state */
	uint8_t cuts; /* for delay, since the queue was last empty; it saturates */
	bool overflows; /* loss has cut the cwnd, so bursts may not fit the path */
	bool high_priority;
	float cwnd; /* bytes */
	float step_gain; /* the factor on the cwnd's growth */
	float rate; /* delivered bytes a nanosecond, smoothed */
	float round_ns; /* a round's length, smoothed */
	float uncut_rate; /* the sending rate before the first of `cuts` */
	float marked_share; /* smoothed */
	float rtt_ns; /* the last round's least */
	uint64_t since_ns; /* when the base RTT was last confirmed or reset */
	struct loss_rate loss;
	struct share_probe probe;
};

struct congestion_setup {
	uint64_t now_ns;
	uint32_t next_number; /* of the next packet that will be sent */
	uint32_t packet_bytes;
	bool high_priority;
	bool is_unlimited;
};

/* What one ack told. */
struct congestion_sample {
	uint64_t now_ns;
	uint32_t echo; /* the number of the packet that gave the RTT */
	uint32_t next_number; /* of the next packet that will be sent */
	uint32_t rtt_ns; /* or CONGESTION_NO_RTT */
	uint32_t host_wait_ns; /* the most of that which the two hosts may have caused */
	uint32_t acked_bytes;
	uint32_t packet_bytes;
	uint32_t cwnd_limit_bytes;
	uint8_t marks; /* packets newly marked by ECN */
	uint8_t beat; /* the receiver's clock, by which its senders dip together */
};

void congestion_init(struct congestion *congestion, const struct congestion_setup *setup);
void congestion_on_ack(struct congestion *congestion, const struct congestion_sample *sample);

/* `number` is the lost packet's. One cut answers for all that was sent before it. */
static inline void
congestion_on_loss(struct congestion *congestion, uint32_t bytes, uint32_t number)
{
	struct congestion_round *round = &congestion->round;

	if (wrapped_before(number, congestion->cut_number)) {
		round->is_stale = true;
		return;
	}
	round->lost_bytes += bytes;
	if (number == congestion->lost_number + 1)
		round->run_bytes += bytes;
	congestion->lost_number = number;
}

/* `flight_bytes` includes the `bytes` that have just been sent. */
static inline void
congestion_on_send(struct congestion *congestion, uint32_t bytes, uint32_t flight_bytes,
		   uint64_t now_ns)
{
	congestion->round.most_flight_bytes =
		MAX(congestion->round.most_flight_bytes, flight_bytes);
	if (pacer_on_send(&congestion->pacer, bytes, now_ns) ||
	    flight_bytes >= congestion->cwnd_bytes / 2)
		congestion->round.filled = true;
}

/* Whether one packet may leave now. */
static inline bool
congestion_allows(const struct congestion *congestion, uint32_t flight_bytes, uint64_t now_ns)
{
	return flight_bytes < congestion->cwnd_bytes && now_ns >= congestion->pacer.next_ns;
}

/* How much may leave now, if congestion_allows(). */
static inline uint32_t
congestion_burst_bytes(const struct congestion *congestion, uint32_t flight_bytes, uint64_t now_ns)
{
	return RTE_MIN(congestion->cwnd_bytes - MIN(congestion->cwnd_bytes, flight_bytes),
		       pacer_burst_bytes(&congestion->pacer, now_ns));
}

/* The pace allows no packet before this time. */
static inline uint64_t
congestion_next_send_ns(const struct congestion *congestion)
{
	return congestion->pacer.next_ns;
}

/* Overrules the pace for one packet. */
static inline void
congestion_set_next_send_ns(struct congestion *congestion, uint64_t at_ns)
{
	congestion->pacer.next_ns = at_ns;
}

/* What the controller shows to monitoring. */
struct congestion_report {
	enum congestion_state state;
	uint32_t cwnd_bytes; /* or 0 */
	uint32_t base_rtt_ns; /* or 0 */
	uint64_t bits_per_second; /* delivered */
};

struct congestion_report congestion_report(const struct congestion *congestion);

#endif
