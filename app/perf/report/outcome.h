/* What the two ends' records of one step add up to. `records` has one for each role. */
#ifndef PERF_OUTCOME_H
#define PERF_OUTCOME_H

#include "app/perf/run/end.h"

/* A kind of slice that the headline is set against. */
struct comparison {
	enum slice_kind kind;
	const char *key; /* of its figures, if the JSON has them */
	const char *ratio_key;
	const char *label; /* NULL ends the list */
	const char *ratio_words;
};

extern const struct comparison comparisons[];

/* Whether lost messages are no error, which holds only for raw between two hosts. */
bool outcome_may_lose(const struct settings *settings, enum slice_kind kind);

/* The difference between messages sent and messages received, in both directions. */
uint64_t outcome_missing(const struct end_record *records, enum slice_kind kind);

/* Messages that were wrong, missing or surplus, in either direction. */
uint64_t outcome_errors(const struct settings *settings, const struct end_record *records,
			enum slice_kind kind);
uint64_t outcome_all_errors(const struct settings *settings, const struct end_record *records);

uint64_t outcome_retransmissions(const struct end_record *records);
uint64_t outcome_unsent(const struct end_record *records);

#endif
