#include "app/perf/report/histogram.h"

#include <math.h>

void
histogram_add(struct histogram *sum, const struct histogram *part)
{
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		sum->buckets[i] += part->buckets[i];
}

void
histogram_subtract(struct histogram *sum, const struct histogram *part)
{
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		sum->buckets[i] -= part->buckets[i];
}

uint64_t
histogram_count(const struct histogram *histogram)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		count += histogram->buckets[i];
	return count;
}

static uint64_t
bucket_middle(unsigned bucket)
{
	unsigned octave = bucket >> HISTOGRAM_PRECISION_BITS;
	unsigned shift = octave ? octave - 1 : 0;
	uint64_t leading_bits = bucket - (shift << HISTOGRAM_PRECISION_BITS);

	return (leading_bits << shift) + (UINT64_C(1) << shift) / 2;
}

uint64_t
histogram_percentile(const struct histogram *histogram, double fraction)
{
	uint64_t rank = (uint64_t)ceil(fraction * (double)histogram_count(histogram));
	uint64_t seen = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		seen += histogram->buckets[i];
		if (seen > 0 && seen >= rank)
			return bucket_middle(i);
	}
	return 0;
}
