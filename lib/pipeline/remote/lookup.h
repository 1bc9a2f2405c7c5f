/*
 * The addresses of a send's receiver. Names are looked up again on a thread, so that a slow
 * resolver stalls neither the poll loop nor the exit.
 */
#ifndef PIPELINE_REMOTE_LOOKUP_H
#define PIPELINE_REMOTE_LOOKUP_H

#include <weft_eal.h>

#include "pipeline/stage.h"

struct lookup {
	struct stage *stage;
	char addresses[WEFT_PEER_TEXT_BYTES]; /* the last good answer */
	struct lookup_query *query; /* under way, or NULL */
	uint64_t started_ns; /* of the last query */
	struct error_text last_failure;
};

/* Starts from the addresses that the run found for the stage's destination. */
void lookup_init(struct lookup *lookup, struct stage *stage);

/*
 * Asks the resolver again unless that has just been done. Returns false while its answer is worth
 * waiting for: ask in every turn until then. An answer that comes later serves the next call.
 */
bool lookup_refresh(struct lookup *lookup);

/* Does not wait for a query that is under way. */
void lookup_close(struct lookup *lookup);

#endif
