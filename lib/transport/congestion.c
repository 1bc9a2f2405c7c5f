#include "transport/congestion.h"

#include "transport/wire.h"

#define INITIAL_PACKETS 16
#define WINDOW_MIN_BYTES 64

/* The queueing that a low flow aims for. The high flow bears more, so the low one yields to it. */
#define QUEUE_TARGET_NS (25 * US_NS)

/* Loss under this fraction of a round is taken for noise, and no loss cuts below the floor. */
#define TOLERATED_LOSS_FRACTION 8
#define LOSS_FLOOR_PACKETS 16

void
congestion_init(struct congestion *congestion, uint32_t packet_bytes, bool high_priority)
{
	*congestion = (struct congestion){
		.window_bytes = INITIAL_PACKETS * packet_bytes,
		.base_ns = UINT32_MAX,
		.round_number = WIRE_ORIGIN,
		.round_least_ns = UINT32_MAX,
		.starting = true,
		.high_priority = high_priority,
	};
}

static uint64_t
queue_target_ns(const struct congestion *congestion)
{
	return MAX(QUEUE_TARGET_NS, congestion->base_ns / 4) << congestion->high_priority;
}

/* The share of the window that the round's signals say to give up: from 0 to a half. */
static double
round_excess(const struct congestion *congestion, uint32_t packet_bytes)
{
	double sent_bytes = (double)congestion->round_acked_bytes + congestion->round_lost_bytes;
	uint64_t target_ns = congestion->base_ns + queue_target_ns(congestion);
	double excess = 0;

	/* A queue delays a whole round. A host's hiccup spares some of it, and so is not seen. */
	if (congestion->round_least_ns > target_ns)
		excess = 0.8 * (1 - (double)target_ns / congestion->round_least_ns);
	if (congestion->round_marks)
		excess = MAX(excess,
			     congestion->round_marks / (2 * (sent_bytes / packet_bytes + 1)));
	if (congestion->round_lost_bytes > sent_bytes / TOLERATED_LOSS_FRACTION &&
	    congestion->window_bytes > LOSS_FLOOR_PACKETS * packet_bytes)
		excess = MAX(excess, congestion->round_lost_bytes / sent_bytes / 2);
	return MIN(excess, 0.5);
}

static uint64_t
grown_window_bytes(const struct congestion *congestion, uint32_t packet_bytes)
{
	uint64_t window_bytes = congestion->window_bytes;
	bool idle_path =
		congestion->round_least_ns - congestion->base_ns < queue_target_ns(congestion) / 2;

	if (congestion->starting && idle_path)
		return 2 * window_bytes;
	return window_bytes + MIN(packet_bytes, window_bytes / 4) +
	       (idle_path ? window_bytes / 8 : 0);
}

static void
end_round(struct congestion *congestion, const struct congestion_signal *signal)
{
	double excess = round_excess(congestion, signal->packet_bytes);

	if (excess > 0) {
		uint32_t window_bytes = (uint32_t)(congestion->window_bytes * (1 - excess));

		congestion->window_bytes = MAX(window_bytes, WINDOW_MIN_BYTES);
		congestion->starting = false;
	} else if (congestion->round_filled) {
		uint64_t window_bytes = grown_window_bytes(congestion, signal->packet_bytes);

		congestion->window_bytes = MIN(window_bytes, signal->window_limit_bytes);
	}
	congestion->round_number = signal->next_number;
	congestion->round_least_ns = UINT32_MAX;
	congestion->round_acked_bytes = 0;
	congestion->round_lost_bytes = 0;
	congestion->round_marks = 0;
	congestion->round_filled = false;
}

void
congestion_on_ack(struct congestion *congestion, const struct congestion_signal *signal)
{
	congestion->round_acked_bytes += signal->acked_bytes;
	congestion->round_marks += (uint16_t)(signal->marks - congestion->marks);
	congestion->marks = signal->marks;
	if (signal->round_trip_ns == UINT32_MAX)
		return;
	congestion->base_ns = MIN(congestion->base_ns, signal->round_trip_ns);
	congestion->round_least_ns = MIN(congestion->round_least_ns, signal->round_trip_ns);
	/* Compared by age, which stays right however long the flow has been idle. */
	if (signal->next_number - signal->echo <= signal->next_number - congestion->round_number)
		end_round(congestion, signal);
}
