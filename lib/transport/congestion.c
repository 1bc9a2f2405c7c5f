#include "transport/congestion.h"

#include <math.h>

#include "transport/wire.h"

#define INITIAL_PACKETS 16
#define WINDOW_MIN_BYTES 64
#define CRAWL_PACKETS 4

/* The queueing that every flow bears. */
#define QUEUE_TARGET_NS (25 * US_NS)

/* On slow or long paths it bears more, but not for so many rounds after a queue has overflowed. */
#define ALLOWANCE_PACKETS 2
#define ALLOWANCE_PATH_FRACTION 16
#define SHALLOW_ROUNDS 64

/* A cut empties the queue and a little more, so that a newcomer sees the path's own delay. */
#define DRAIN_FACTOR 0.95

/* Shares go by the square of this, so a high flow gets about seven times a low one's. */
#define HIGH_GROWTH_FACTOR 2.6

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

static double
queue_target_ns(const struct congestion *congestion, uint32_t packet_bytes)
{
	double packet_ns =
		(double)congestion->round_least_ns * packet_bytes / congestion->window_bytes;

	if (congestion->shallow_rounds)
		return QUEUE_TARGET_NS;
	return QUEUE_TARGET_NS + MAX(ALLOWANCE_PACKETS * packet_ns,
				     (double)congestion->base_ns / ALLOWANCE_PATH_FRACTION);
}

/* The share of the window that ECN and loss leave. */
static double
share_after_signals(const struct congestion *congestion, uint32_t packet_bytes)
{
	if (!congestion->round_marks && !congestion->round_lost_bytes)
		return 1;

	double sent_bytes = (double)congestion->round_acked_bytes + congestion->round_lost_bytes;
	double troubled = congestion->round_marks / ceil(sent_bytes / packet_bytes);

	if (congestion->round_lost_bytes > sent_bytes / TOLERATED_LOSS_FRACTION &&
	    congestion->window_bytes > LOSS_FLOOR_PACKETS * packet_bytes)
		troubled = MAX(troubled, congestion->round_lost_bytes / sent_bytes);
	return 1 - troubled / 2;
}

/* Growing by the square root favours small windows, which is what makes shares converge. */
static double
growth_bytes(const struct congestion *congestion, uint32_t packet_bytes, bool path_is_idle)
{
	double window_bytes = congestion->window_bytes;
	double step_bytes = sqrt(window_bytes * packet_bytes) / 8;

	if (congestion->high_priority)
		step_bytes *= HIGH_GROWTH_FACTOR;
	if (!path_is_idle)
		return step_bytes;
	return congestion->starting ? window_bytes : step_bytes + window_bytes / 16;
}

static void
end_round(struct congestion *congestion, const struct congestion_signal *signal)
{
	/* A queue delays a whole round. A host's hiccup spares some of it, and so is not seen. */
	uint32_t queue_ns = congestion->round_least_ns - congestion->base_ns;
	double share = share_after_signals(congestion, signal->packet_bytes);
	double window_bytes = congestion->window_bytes;

	if (congestion->round_lost_bytes && queue_ns > QUEUE_TARGET_NS)
		congestion->shallow_rounds = SHALLOW_ROUNDS;
	else if (congestion->shallow_rounds)
		congestion->shallow_rounds--;
	if (queue_ns > QUEUE_TARGET_NS &&
	    queue_ns > queue_target_ns(congestion, signal->packet_bytes))
		share = MIN(share, DRAIN_FACTOR * congestion->base_ns / congestion->round_least_ns);

	if (share < 1) {
		congestion->window_bytes =
			(uint32_t)MAX(window_bytes * MAX(share, 0.5), WINDOW_MIN_BYTES);
		congestion->starting = false;
	} else if (congestion->round_filled) {
		bool path_is_idle =
			queue_ns < queue_target_ns(congestion, signal->packet_bytes) / 4;

		window_bytes += growth_bytes(congestion, signal->packet_bytes, path_is_idle);
		congestion->window_bytes = (uint32_t)MIN(window_bytes, signal->window_limit_bytes);
	}
	/* A delay that outlasts 256 rounds of sending next to nothing is a longer route. */
	if (congestion->window_bytes > CRAWL_PACKETS * signal->packet_bytes ||
	    queue_ns <= QUEUE_TARGET_NS)
		congestion->crawling_rounds = 0;
	else if (++congestion->crawling_rounds == 0)
		congestion->base_ns = congestion->round_least_ns;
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
	uint32_t excused_ns =
		MIN(signal->host_wait_ns, signal->round_trip_ns - congestion->base_ns);

	congestion->round_least_ns =
		MIN(congestion->round_least_ns, signal->round_trip_ns - excused_ns);
	/* Compared by age, which stays right however long the flow has been idle. */
	if (signal->next_number - signal->echo <= signal->next_number - congestion->round_number)
		end_round(congestion, signal);
}
