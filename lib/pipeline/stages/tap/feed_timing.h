/*
 * When a feed's datagrams should leave, from the times at which they arrived at the near end.
 * Those are by another host's clock, which may drift and be set.
 */
#ifndef PIPELINE_STAGES_TAP_FEED_TIMING_H
#define PIPELINE_STAGES_TAP_FEED_TIMING_H

#include <stdbool.h>
#include <sys/param.h>

#include "support/units.h"

/* A longer wait means a clock that was set forward, or datagrams that are no burst. */
#define CATCH_UP_WAIT_MAX_NS SECOND_NS

/* The lead that a feed may keep, so that a loop which wakes a little late loses no pace. */
#define CATCH_UP_SLACK_NS MS_NS

/* The estimate of the transit time rises by this fraction: 500 ppm, as much as NTP ever slews. */
#define DRIFT_FRACTION 2000

/* The recorded times, as a time since the first that never runs backward. Starts zeroed. */
struct recorded_clock {
	bool has_started;
	uint64_t recorded_ns;
	uint64_t elapsed_ns;
};

/* Returns the gap since the last datagram. */
static inline uint64_t
recorded_clock_advance(struct recorded_clock *clock, uint64_t recorded_ns)
{
	uint64_t gap_ns =
		clock->has_started ? recorded_ns - MIN(recorded_ns, clock->recorded_ns) : 0;

	*clock = (struct recorded_clock){ true, recorded_ns, clock->elapsed_ns + gap_ns };
	return gap_ns;
}

/* Holds a backlog to a multiple of its recorded pace. Starts zeroed. */
struct catch_up {
	struct recorded_clock clock;
	uint64_t due_ns;
};

/* Takes the next datagram, and returns the earliest time for it. */
static inline uint64_t
catch_up_advance(struct catch_up *catch_up, uint64_t recorded_ns, uint64_t factor, uint64_t now_ns)
{
	uint64_t gap_ns = recorded_clock_advance(&catch_up->clock, recorded_ns);

	catch_up->due_ns = MAX(catch_up->due_ns + MIN(gap_ns / factor, CATCH_UP_WAIT_MAX_NS),
			       now_ns - MIN(now_ns, CATCH_UP_SLACK_NS));
	return catch_up->due_ns;
}

/*
 * Maps recorded times to this host's, by the datagram that came fastest. Queues and repairs only
 * ever add time, so the estimate falls at once, and rises only as fast as a clock may drift.
 * Starts zeroed.
 */
struct transit {
	struct recorded_clock clock;
	uint64_t origin_ns; /* when a datagram of the elapsed time 0 would arrive; it may wrap */
	uint64_t sampled_ns;
};

static inline void
transit_sample(struct transit *transit, uint64_t recorded_ns, uint64_t now_ns)
{
	bool is_first = !transit->clock.has_started;

	recorded_clock_advance(&transit->clock, recorded_ns);
	transit->origin_ns += now_ns / DRIFT_FRACTION - transit->sampled_ns / DRIFT_FRACTION;
	transit->sampled_ns = now_ns;

	uint64_t origin_ns = now_ns - transit->clock.elapsed_ns;

	if (is_first || (int64_t)(origin_ns - transit->origin_ns) < 0)
		transit->origin_ns = origin_ns;
}

/* When a datagram that has been sampled would have arrived, had it come as fast as any. */
static inline uint64_t
transit_arrival_ns(const struct transit *transit, uint64_t elapsed_ns)
{
	return (uint64_t)MAX((int64_t)(transit->origin_ns + elapsed_ns), 0);
}

#endif
