/*
 * The application at one end: its buffers, what it does with a message, and when it sends the next.
 * Weft and the bare link both go through this, so they are charged the same work per payload.
 */
#ifndef PERF_TRAFFIC_H
#define PERF_TRAFFIC_H

#include <weft.h>

#include "app/perf/carriers/payload.h"
#include "app/perf/control/control.h"
#include "app/perf/options/settings.h"
#include "app/perf/report/histogram.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

#define SEQUENCE_UNLIMITED UINT64_MAX

/* What a message that arrives leads to. */
enum reaction {
	REACT_NOTHING,
	REACT_REPLY,
	REACT_REQUEST, /* it was a reply: time it, and ask again */
};

/* One ordered sequence of messages in each direction. */
struct message_sequence {
	uint64_t due; /* messages that may be sent now */
	uint64_t *asked_ns; /* a ring: when each request in flight fell due */
	uint32_t window;
	uint32_t oldest; /* in that ring */
	uint32_t send_position;
	uint32_t receive_position;
};

struct traffic {
	struct payload payload;
	struct tally tally; /* of the whole run; it has the bytes only for a mix */
	enum reaction reaction;
	bool sending; /* at an end that initiates, true only during a slice */
	uint64_t burst_ns; /* when this burst's replies came; 0 until one needs it */
	uint8_t *inboxes;
	size_t inbox_stride_bytes; /* 0 if messages fit a packet, as one inbox then serves all */
	uint64_t *asked_ns;
	uint32_t *sizes_bytes; /* of a mix, by position. Each in turn is the payload's size */
	struct histogram round_trips_ns; /* of this slice */
	uint64_t deadline_ns; /* nothing falls due at a fixed rate from then on */
};

/* Whether this end sends a stream or requests. */
bool traffic_initiates(const struct settings *settings, enum role role);

/* False if there is no memory. Call traffic_free() either way. */
bool traffic_init(struct traffic *traffic, const struct settings *settings, enum role role);
void traffic_free(struct traffic *traffic);

/* Returns the tally with its byte counts filled in. */
struct tally traffic_tally(const struct traffic *traffic);

/* Sequences start at different positions, so that a message on the wrong one is caught. */
void sequence_init(struct message_sequence *sequence, struct traffic *traffic, uint32_t index,
		   uint32_t window);

/* An end that initiates begins a slice: a whole window falls due. */
void sequence_start(struct message_sequence *sequence, uint64_t now_ns);

/* Where an endpoint's messages must end up. */
static inline uint8_t *
traffic_inbox(const struct traffic *traffic, uint32_t endpoint_index)
{
	return traffic->inboxes + endpoint_index * traffic->inbox_stride_bytes;
}

/* The replies in one burst share one reading of the clock. */
static inline void
traffic_begin_burst(struct traffic *traffic)
{
	traffic->burst_ns = 0;
}

/* `count` messages, from send_position up to the wrap at most, are on their way. */
static inline void
sequence_sent(struct message_sequence *sequence, struct traffic *traffic, uint32_t count)
{
	sequence->send_position = payload_advance(sequence->send_position, count);
	sequence->due -= count;
	traffic->tally.sent += count;
}

static inline void
sequence_time_reply(struct message_sequence *sequence, struct traffic *traffic)
{
	if (!traffic->burst_ns)
		traffic->burst_ns = weft_now_ns();
	histogram_record(&traffic->round_trips_ns,
			 traffic->burst_ns - sequence->asked_ns[sequence->oldest]);
	sequence->asked_ns[sequence->oldest] = traffic->burst_ns;
	if (++sequence->oldest == sequence->window)
		sequence->oldest = 0;
}

/* Counts a message that has arrived, and does what it leads to. */
static ALWAYS_INLINE void
sequence_react(struct message_sequence *sequence, struct traffic *traffic)
{
	traffic->tally.received++;
	if (traffic->reaction == REACT_NOTHING)
		return;
	if (traffic->reaction == REACT_REQUEST)
		sequence_time_reply(sequence, traffic);
	sequence->due++;
}

/*
 * Copies a message to its inbox, unless it is there already, then checks it and reacts. `intact` is
 * false if its carrier has found fault with it.
 */
static ALWAYS_INLINE void
sequence_received(struct message_sequence *sequence, struct traffic *traffic, uint8_t *inbox,
		  const void *data, uint32_t length, bool intact)
{
	const struct payload *payload = &traffic->payload;
	uint32_t position = sequence->receive_position;
	bool matches = data == inbox ? payload_matches(payload, position, inbox, length)
				     : payload_copy_matches(payload, position, inbox, data, length);

	if (!intact || !matches)
		traffic->tally.wrong++;
	sequence->receive_position = payload_advance(position, 1);
	sequence_react(sequence, traffic);
}

#endif
