#include "app/perf/report/results.h"

#include <stdlib.h>

struct total {
	unsigned slices;
	struct volume counted[ROLES];
	uint64_t elapsed_ns;
	struct histogram round_trips_ns;
};

struct results {
	const struct settings *settings;
	unsigned round_limit;
	struct total totals[SLICE_KINDS];
	/* A row for each kind, of the figure that ratios compare; then a row to sort ratios in. */
	double scores[];
};

bool
slice_kind_wanted(const struct settings *settings, enum slice_kind kind)
{
	return kind == SLICE_HEADLINE || (kind == SLICE_RAW && settings->raw) ||
	       (kind == SLICE_PLAIN && settings->encrypt) ||
	       (kind == SLICE_LOSS_FREE && settings->lossy) ||
	       (kind == SLICE_ONE_WORKER && settings->workers > 0);
}

bool
ratios_compare_round_trips(const struct settings *settings)
{
	bool paced = settings->rate > 0 && settings->mode != MODE_STREAM;

	return paced || (settings->mode == MODE_PINGPONG && settings->workers == 0);
}

struct results *
results_create(const struct settings *settings, unsigned round_limit)
{
	struct results *results =
		calloc(1, sizeof(*results) + sizeof(double) * round_limit * (SLICE_KINDS + 1));

	if (results) {
		results->settings = settings;
		results->round_limit = round_limit;
	}
	return results;
}

static double *
row(struct results *results, unsigned index)
{
	return results->scores + (size_t)index * results->round_limit;
}

static double
per_second(uint64_t count, uint64_t elapsed_ns)
{
	return elapsed_ns ? (double)count * SECOND_NS / (double)elapsed_ns : 0;
}

struct rate
rate_of(struct volume volume, uint64_t elapsed_ns)
{
	return (struct rate){ per_second(volume.messages, elapsed_ns),
			      per_second(volume.bytes, elapsed_ns) * 8 / 1e9 };
}

struct rate
figures_rate(const struct figures *figures)
{
	const struct rate *rates = figures->rates;

	return (struct rate){ rates[ROLE_CLIENT].msgs_per_s + rates[ROLE_SERVER].msgs_per_s,
			      rates[ROLE_CLIENT].gbit_per_s + rates[ROLE_SERVER].gbit_per_s };
}

void
figures_set_round_trips(struct figures *figures, const struct histogram *round_trips_ns)
{
	figures->rtt_p50_ns = histogram_percentile(round_trips_ns, 0.5);
	figures->rtt_p99_ns = histogram_percentile(round_trips_ns, 0.99);
	figures->rtt_p999_ns = histogram_percentile(round_trips_ns, 0.999);
}

void
results_add(struct results *results, enum slice_kind kind, const struct slice *slice)
{
	struct total *total = &results->totals[kind];
	uint64_t messages = 0;

	for (enum role role = 0; role < ROLES; role++) {
		messages += slice->counted[role].messages;
		total->counted[role].messages += slice->counted[role].messages;
		total->counted[role].bytes += slice->counted[role].bytes;
	}
	/*
	 * Rates compare messages, not bytes: every slice has the same sizes, and a size may be 0.
	 */
	row(results, kind)[total->slices++] =
		ratios_compare_round_trips(results->settings)
			? (double)histogram_percentile(slice->round_trips_ns, 0.5)
			: per_second(messages, slice->elapsed_ns);
	total->elapsed_ns += slice->elapsed_ns;
	histogram_add(&total->round_trips_ns, slice->round_trips_ns);
}

static int
compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

static double
median_ratio(struct results *results, enum slice_kind kind)
{
	const double *headline = row(results, SLICE_HEADLINE);
	const double *other = row(results, kind);
	double *ratios = row(results, SLICE_KINDS);
	unsigned count = 0;

	for (unsigned i = 0; i < results->totals[SLICE_HEADLINE].slices; i++)
		if (other[i] > 0)
			ratios[count++] = headline[i] / other[i];
	if (count == 0)
		return 0;
	qsort(ratios, count, sizeof(*ratios), compare_doubles);
	return (ratios[(count - 1) / 2] + ratios[count / 2]) / 2;
}

void
results_summarize(struct results *results, enum slice_kind kind, struct figures *figures)
{
	const struct total *total = &results->totals[kind];

	figures_set_round_trips(figures, &total->round_trips_ns);
	for (enum role role = 0; role < ROLES; role++)
		figures->rates[role] = rate_of(total->counted[role], total->elapsed_ns);
	figures->elapsed_ns = total->elapsed_ns;
	figures->headline_ratio = median_ratio(results, kind);
}
