/* The checks of --qualify. Each runs on an open link that has no connections, and gives one
 * finding. */
#ifndef PERF_QUALIFY_CHECKS_H
#define PERF_QUALIFY_CHECKS_H

#include "app/perf/qualify/client.h"

enum verdict {
	VERDICT_PASS,
	VERDICT_SKIP,
	VERDICT_WARN, /* Weft works, but worse than it should */
	VERDICT_FAIL,
	VERDICTS,
};

struct finding {
	enum verdict verdict;
	struct error_text figures;
	struct error_text cause; /* the likely one, or "" */
	struct snapshot before, after; /* the caller frees these */
};

typedef void check(struct client *client, struct finding *finding);

check check_checksums, check_lone_packets, check_sizes, check_wake_up, check_burst, check_loss,
	check_stream;

/* In queues.c. It needs a link with a worker for each queue. */
check check_queues;

/* The cause of the client's failure if it has nothing to do with the card, or NULL. */
const char *finding_other_cause(const struct client *client);

/* Keeps the first of the gravest causes. */
void finding_blame(struct finding *finding, enum verdict verdict, const char *format, ...)
	PRINTF_LIKE(3);

#endif
