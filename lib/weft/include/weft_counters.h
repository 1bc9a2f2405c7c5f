/* Named counters. Later releases add names and never change the meaning of one. */
#ifndef WEFT_COUNTERS_H
#define WEFT_COUNTERS_H

#include <weft.h>

#ifdef __cplusplus
extern "C" {
#endif

struct weft_counter {
	const char *name; /* a constant; those of dropped packets start with "drop_" */
	uint64_t value;
};

/*
 * Each fills at most `capacity` counters and returns how many there are. Call them on the worker's
 * thread, or while it is not polling.
 */
unsigned weft_worker_counters(const struct weft_worker *worker, struct weft_counter *counters,
			      unsigned capacity);
unsigned weft_link_counters(const struct weft_link *link, struct weft_counter *counters,
			    unsigned capacity);

#ifdef __cplusplus
}
#endif

#endif
