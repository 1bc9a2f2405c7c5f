/* Counts any 64-bit values in buckets that are at most 1/128 of their value wide. */
#ifndef PERF_HISTOGRAM_H
#define PERF_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_PRECISION_BITS 7
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_PRECISION_BITS + 1) << HISTOGRAM_PRECISION_BITS)

/* All zeros is empty. */
struct histogram {
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void
histogram_record(struct histogram *histogram, uint64_t value)
{
	unsigned top_bit = 63 - __builtin_clzll(value | 1u << HISTOGRAM_PRECISION_BITS);
	uint64_t shift = top_bit - HISTOGRAM_PRECISION_BITS;

	histogram->buckets[(shift << HISTOGRAM_PRECISION_BITS) + (value >> shift)]++;
}

void histogram_add(struct histogram *sum, const struct histogram *part);
void histogram_subtract(struct histogram *sum, const struct histogram *part);

uint64_t histogram_count(const struct histogram *histogram);

/* The least value that `fraction` of those recorded do not exceed, within 0.4%. 0 if empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double fraction);

#endif
