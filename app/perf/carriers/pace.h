/* A fixed offered rate. Message n falls due at its own time, whatever became of those before it. */
#ifndef PERF_PACE_H
#define PERF_PACE_H

#include "app/perf/options/settings.h"

struct pace {
	uint64_t start_ns;
	double interval_ns;
};

/* One lcore's part of the rate. */
static inline struct pace
pace_begin(const struct settings *settings, uint64_t now_ns)
{
	return (struct pace){ now_ns, (double)SECOND_NS * settings->lcores / settings->rate };
}

static inline uint64_t
pace_due_ns(const struct pace *pace, uint64_t number)
{
	return pace->start_ns + (uint64_t)((double)number * pace->interval_ns);
}

/* How many messages have fallen due. */
static inline uint64_t
pace_count(const struct pace *pace, uint64_t now_ns)
{
	return (uint64_t)((double)(now_ns - pace->start_ns) / pace->interval_ns) + 1;
}

/* As pace_count(), but only messages due before the deadline, which must be after the start. */
static inline uint64_t
pace_count_before(const struct pace *pace, uint64_t now_ns, uint64_t deadline_ns)
{
	return pace_count(pace, now_ns < deadline_ns ? now_ns : deadline_ns - 1);
}

/* The time that `count` messages take up. Each has a whole interval, the last one too. */
static inline uint64_t
pace_span_ns(const struct pace *pace, uint64_t count)
{
	return pace_due_ns(pace, count) - pace->start_ns;
}

#endif
