/*
 * A named FIFO: what its enqueue stages share with its dequeue stage. Streams cross it as an OPEN
 * record, DATA records and an END record. Their answers come back through a crossing.
 */
#ifndef PIPELINE_CHANNEL_H
#define PIPELINE_CHANNEL_H

#include <assert.h>
#include <stdatomic.h>
#include <weft_fifo.h>

#include "pipeline/plan.h"

struct channel {
	struct weft_fifo *fifo;
	atomic_uint unfinished_writers;
	atomic_bool writer_failed;
	atomic_uint news; /* rises whenever the reader sets a flag here or in a crossing */
	atomic_bool broken; /* the reader's pipeline can do no more */
	struct problem breakage;
	struct bell *reader_bell;
	atomic_bool room_wanted; /* a writer has found it full since the reader last made room */
	unsigned writer_count;
	struct bell *writer_bells[PLAN_PIPELINES_MAX];
};

static inline void
channel_wake_writers(struct channel *channel)
{
	for (unsigned i = 0; i < channel->writer_count; i++)
		bell_ring(channel->writer_bells[i]);
}

static inline void
channel_announce(struct channel *channel)
{
	atomic_fetch_add(&channel->news, 1);
	channel_wake_writers(channel);
}

/* One stream on both sides of the FIFO. The writer owns it. */
struct crossing {
	/* The writer's, which the reader may read after the OPEN and the END record. */
	struct origin origin;
	struct problem end_failure; /* empty if the stream is complete */

	/* The writer's, which the reader reads at each DROPS record. */
	_Atomic uint64_t lost;
	_Atomic uint64_t allowed;

	/* The reader's, if the cargo wants receipts. */
	_Atomic uint64_t consumed;

	/* The reader's, which the writer may read once `answered`. */
	struct problem answer_failure; /* empty for success */
	atomic_bool answered;
	atomic_bool
		released; /* the reader has answered, seen the END and will not touch it again */

	/* The reader's alone. */
	struct stream *downstream;
	bool end_seen;
	LIST_ENTRY(crossing) receipts_entry;
};

enum record_kind {
	RECORD_OPEN,
	RECORD_DATA,
	RECORD_DROPS,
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
