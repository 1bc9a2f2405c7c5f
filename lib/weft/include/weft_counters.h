/* Named counters. Later releases add names and never change the meaning of one. */
#ifndef WEFT_COUNTERS_H
#define WEFT_COUNTERS_H

#include <weft.h>

#ifdef __cplusplus
extern "C" {
#endif

struct weft_counter {
	/* A constant of a-z, 0-9 and "_". Those of dropped packets start with "drop_". */
	const char *name;
	uint64_t value;
	bool is_level; /* it tells how things stand; otherwise it is a total that rises */
};

/*
 * Each fills at most `capacity` counters and returns how many there are. Call them on the worker's
 * thread, or while it is not polling. A link's can be read on any thread.
 */
unsigned weft_worker_counters(const struct weft_worker *worker, struct weft_counter *counters,
			      unsigned capacity);
unsigned weft_endpoint_counters(const struct weft_endpoint *endpoint, struct weft_counter *counters,
				unsigned capacity);
unsigned weft_link_counters(const struct weft_link *link, struct weft_counter *counters,
			    unsigned capacity);

/* Works as those do. It is called inside the worker's polls, and at most 64 counters are shown. */
typedef unsigned weft_counter_reader(const void *context, struct weft_counter *counters,
				     unsigned capacity);

/*
 * Shows counters of the application's beside the worker's own, until the worker is destroyed.
 * `kind` is spelt like a counter's name, and is not "worker", "link" or "endpoint". Both are
 * copied. -EINVAL, -ENOMEM.
 */
int weft_worker_publish(struct weft_worker *worker, const char *kind, const char *name,
			weft_counter_reader *reader, const void *context);

/*
 * Starts a thread that serves the counters of the whole process to weft-ctl, on a Unix socket that
 * only its user can open. -EALREADY the second time. DPDK's telemetry has them without this.
 * Start and stop it from one thread at a time.
 */
int weft_monitor_start(const char *name);
void weft_monitor_stop(void);

#ifdef __cplusplus
}
#endif

#endif
