#include "app/perf/report/outcome.h"

#include <sys/param.h>

const struct comparison comparisons[] = {
	{ SLICE_RAW, "raw", "ratio", "raw", "Weft over raw" },
	{ SLICE_LOSS_FREE, NULL, "loss_ratio", "Weft, no loss", "lossy over loss-free" },
	{ SLICE_PLAIN, "plain", "encrypt_ratio", "Weft, plain", "encrypted over plain" },
	{ SLICE_ONE_WORKER, "one_worker", "scaling_ratio", "one worker", "all workers over one" },
	{ SLICE_KINDS },
};

bool
outcome_may_lose(const struct settings *settings, enum slice_kind kind)
{
	return settings->remote && kind == SLICE_RAW;
}

uint64_t
outcome_missing(const struct end_record *records, enum slice_kind kind)
{
	uint64_t missing = 0;

	for (enum role role = 0; role < ROLES; role++) {
		uint64_t received = records[role].tallies[kind].received;
		uint64_t sent = records[!role].tallies[kind].sent;

		missing += MAX(sent, received) - MIN(sent, received);
	}
	return missing;
}

uint64_t
outcome_errors(const struct settings *settings, const struct end_record *records,
	       enum slice_kind kind)
{
	return records[ROLE_CLIENT].tallies[kind].wrong + records[ROLE_SERVER].tallies[kind].wrong +
	       (outcome_may_lose(settings, kind) ? 0 : outcome_missing(records, kind));
}

uint64_t
outcome_all_errors(const struct settings *settings, const struct end_record *records)
{
	uint64_t errors = 0;

	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		errors += outcome_errors(settings, records, kind);
	return errors;
}

uint64_t
outcome_retransmissions(const struct end_record *records)
{
	return records[ROLE_CLIENT].retransmissions + records[ROLE_SERVER].retransmissions;
}

uint64_t
outcome_unsent(const struct end_record *records)
{
	return records[ROLE_CLIENT].unsent + records[ROLE_SERVER].unsent;
}
