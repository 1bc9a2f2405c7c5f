/*
 * A named FIFO: what its enqueue stages share with its dequeue stage. Streams cross it as an OPEN
 * record, DATA records and an END record. Their answers come back through a fifo_stream.
 */
#ifndef PIPELINE_FIFO_NAMED_FIFO_H
#define PIPELINE_FIFO_NAMED_FIFO_H

#include <assert.h>
#include <stdatomic.h>
#include <weft_fifo.h>

#include "pipeline/plan/plan.h"

struct named_fifo {
	struct weft_fifo *fifo;
	atomic_uint unfinished_writers;
	atomic_bool writer_failed;
	atomic_bool broken; /* the reader's pipeline can do no more */
	struct error_text breakage;
	struct wakeup *reader_wakeup;
	atomic_bool room_wanted; /* a writer has found it full since the reader last made room */
	unsigned writer_count;
	struct wakeup *writer_wakeups[PLAN_PIPELINES_MAX];
};

static inline void
named_fifo_wake_writers(struct named_fifo *named_fifo)
{
	for (unsigned i = 0; i < named_fifo->writer_count; i++)
		wakeup_signal(named_fifo->writer_wakeups[i]);
}

/* News of a fifo_stream, from its reader to its writer. */
struct completion {
	struct completion *next;
	void *context; /* the writer's */
};

/* A writer's completions, newest first. Any reader adds one, and the writer takes them all. */
struct completions {
	struct completion *_Atomic newest;
	struct wakeup *wakeup;
};

static inline void
completions_add(struct completions *completions, struct completion *completion)
{
	completion->next = atomic_load(&completions->newest);
	while (!atomic_compare_exchange_weak(&completions->newest, &completion->next, completion))
		continue;
	wakeup_signal(completions->wakeup);
}

/* One stream on both sides of the FIFO. The writer owns it. */
struct fifo_stream {
	/* The writer's, which the reader may read after the OPEN and the END record. */
	struct origin origin;
	struct completions *completions;
	struct error_text end_failure; /* empty if the stream is complete */

	/* The writer's, which the reader reads at each DROPS record. */
	_Atomic uint64_t lost;
	_Atomic uint64_t allowed;

	/* The reader's, if the stream_format wants receipts. */
	_Atomic uint64_t consumed;

	/* The reader's, which the writer may read once `answered`. */
	struct error_text answer_failure; /* empty for success */
	atomic_bool answered;

	struct completion on_answer;
	struct completion on_release; /* the reader has also seen the END, and lets go */

	/* The reader's alone. */
	struct stream *downstream;
	bool end_seen;
	bool awaits_receipt;
	LIST_ENTRY(fifo_stream) receipts_entry;
};

enum record_kind {
	RECORD_OPEN,
	RECORD_DATA,
	RECORD_DROPS,
	RECORD_END,
};

/* A payload's metadata. */
struct record {
	struct fifo_stream *fifo_stream;
	uint32_t offset;
	uint32_t total;
	uint8_t priority;
	uint8_t kind;
};

static_assert(sizeof(struct record) <= WEFT_FIFO_METADATA_BYTES, "a record must fit the metadata");

#endif
