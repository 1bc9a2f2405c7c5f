/* Slices, and the figures that are made from them. */
#ifndef PERF_RESULTS_H
#define PERF_RESULTS_H

#include "app/perf/control/control.h"
#include "app/perf/options/settings.h"

/*
 * The headline is the slice whose figures are the result. The kinds are in the order of a round,
 * which puts the headline next to the slices that it is compared with.
 */
enum slice_kind {
	SLICE_LOSS_FREE, /* Weft without the loss that was asked for */
	SLICE_ONE_WORKER, /* one of the workers that were asked for; never with loss */
	SLICE_PLAIN, /* Weft without the key that was asked for */
	SLICE_HEADLINE, /* Weft as asked for */
	SLICE_RAW,
	SLICE_KINDS,
};

struct volume {
	uint64_t messages;
	uint64_t bytes;
};

struct slice {
	/* By receiver: the replies that it got, or what it counted of a stream. */
	struct volume counted[ROLES];
	uint64_t elapsed_ns;
	const struct histogram *round_trips_ns;
	bool last; /* the user has stopped the run */
};

struct rate {
	double msgs_per_s;
	double gbit_per_s;
};

struct figures {
	uint64_t rtt_p50_ns;
	uint64_t rtt_p99_ns;
	uint64_t rtt_p999_ns;
	struct rate rates[ROLES]; /* by receiver */
	uint64_t elapsed_ns;
	double headline_ratio; /* the headline over this kind: the median of the rounds' ratios */
};

struct results;

struct rate rate_of(struct volume volume, uint64_t elapsed_ns);

/* The rate of both directions together. */
struct rate figures_rate(const struct figures *figures);

void figures_set_round_trips(struct figures *figures, const struct histogram *round_trips_ns);

bool slice_kind_wanted(const struct settings *settings, enum slice_kind kind);

/* Whether ratios compare median round trips. Otherwise they compare rates. */
bool ratios_compare_round_trips(const struct settings *settings);

/* NULL if there is no memory. Release it with free(). */
struct results *results_create(const struct settings *settings, unsigned round_limit);

/* A kind's nth slice belongs to the nth round. */
void results_add(struct results *results, enum slice_kind kind, const struct slice *slice);

/* All zeros for a kind that has no slice. */
void results_summarize(struct results *results, enum slice_kind kind, struct figures *figures);

#endif
