/*
 * A named FIFO: what its enqueue stages share with its dequeue stage. Streams cross it as an OPEN
 * record, DATA records and an END record. Their answers come back through a crossing.
 */
#ifndef PIPELINE_CHANNEL_H
#define PIPELINE_CHANNEL_H

#include <assert.h>
#include <stdatomic.h>
#include <weft_fifo.h>

#include "pipeline/stage.h"

struct channel {
	struct weft_fifo *fifo;
	atomic_uint unfinished_writers;
	atomic_bool writer_failed;
	atomic_uint news; /* rises whenever the reader sets a flag here or in a crossing */
	atomic_bool broken; /* the reader's pipeline can do no more */
	struct problem breakage;
};

/* One stream on both sides of the FIFO. The writer owns it. */
struct crossing {
	/* The writer's, which the reader may read after the OPEN and the END record. */
	struct origin origin;
	struct problem end_failure; /* empty if the stream is complete */

	/* The reader's, which the writer may read once `answered`. */
	struct problem answer_failure; /* empty for success */
	atomic_bool answered;
	atomic_bool
		released; /* the reader has answered, seen the END and will not touch it again */

	/* The reader's alone. */
	struct stream *downstream;
	bool end_seen;
};

enum record_kind {
	RECORD_OPEN,
	RECORD_DATA,
	RECORD_END,
};

/* A payload's metadata. */
struct record {
	struct crossing *crossing;
	uint32_t offset;
	uint32_t total;
	uint8_t priority;
	uint8_t kind;
};

static_assert(sizeof(struct record) <= WEFT_FIFO_METADATA_BYTES, "a record must fit the metadata");

#endif
