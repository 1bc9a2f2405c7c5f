/*
 * A destination with a thread of its own. The poll loop packs messages into a FIFO, and the thread
 * writes them.
 */
#ifndef PIPELINE_FILE_WRITER_H
#define PIPELINE_FILE_WRITER_H

#include <limits.h>
#include <weft_fifo.h>

#include "pipeline/file/destination.h"
#include "pipeline/file/io_thread.h"

#define WRITER_SEGMENT_BYTES (256u << 10)
#define WRITER_SEGMENT_COUNT 16u
#define WRITER_BUFFER_BYTES ((uint64_t)WRITER_SEGMENT_BYTES * WRITER_SEGMENT_COUNT)

/* Every ending but ENDING_AT_ONCE still writes what is in the FIFO. */
enum ending {
	ENDING_NOT_YET,
	ENDING_COMPLETE,
	ENDING_SUSPENDED, /* every sender has its answer, but not all had finished */
	ENDING_INCOMPLETE,
	ENDING_AT_ONCE,
};

/* A writer is allocated apart from its stage, so that a stuck thread can be left behind with it. */
struct writer {
	struct io_thread thread;
	struct weft_fifo *fifo;
	struct wakeup *loop_wakeup;
	struct destination_options options;
	char path[PATH_MAX];

	/* Only the poll loop uses these. */
	struct weft_fifo_claim claim;
	bool claimed;
	size_t filled_bytes;
	size_t put_bytes; /* of a message that was refused after a part of it had gone in */
	uint64_t flush_ns;
	uint64_t flushed_bytes;

	/* From the loop to the thread. */
	_Atomic enum ending ending;
	atomic_bool cancelled;
	atomic_bool reopening;
	_Atomic uint64_t sync_bytes;
	_Atomic uint64_t syncs_asked;
	atomic_bool publishing;

	/* From the thread to the loop. */
	_Atomic uint64_t syncs_done;
	atomic_bool has_notes;
	pthread_mutex_t notes_lock;
	struct error_text notes;
	atomic_bool done;

	/* The loop may read these once `done` is set. */
	bool broke; /* the destination itself failed */
	bool left_data; /* under the final name */
	struct error_text failure; /* empty if it ended complete or suspended */
};

struct writer *writer_start(struct stage *stage, const struct destination_options *options,
			    struct error_text *problem);

/*
 * As a stage's `push`, but nothing may come before the rest of a refused message. If the format
 * cannot hold a message, it says why in `problem`, which is otherwise left empty.
 */
unsigned writer_push(struct writer *writer, struct stage *stage, const struct stream *stream,
		     const struct message *messages, unsigned count, struct error_text *problem);

/*
 * Call it in every turn. It passes on a segment that has waited long enough, and returns whether
 * the thread is done.
 */
bool writer_poll(struct writer *writer, struct stage *stage);

/*
 * Asks for all that was put to be on disk, and with `publish` fit to be confirmed. Returns a
 * ticket. Tickets rise, and are served in order.
 */
uint64_t writer_sync(struct writer *writer, bool publish);

static inline bool
writer_has_synced(struct writer *writer, uint64_t ticket)
{
	return atomic_load(&writer->syncs_done) >= ticket;
}

/* Lets go of a file that has lost its name now, and not at the next write. */
void writer_reopen(struct writer *writer);

void writer_end(struct writer *writer, enum ending ending);

/*
 * After an end: waits for the thread and frees the writer. Returns whether it `broke`, and gives
 * its `failure`. A thread that is stuck counts as broken, and is left behind.
 */
bool writer_finish(struct writer *writer, struct stage *stage, struct error_text *failure);

#endif
