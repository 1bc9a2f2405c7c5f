/* An output with a thread of its own. The poll loop packs bytes into a FIFO, and the thread writes
 * them. */
#ifndef PIPELINE_WRITER_H
#define PIPELINE_WRITER_H

#include <limits.h>
#include <weft_fifo.h>

#include "pipeline/format.h"
#include "pipeline/io_thread.h"

#define WRITER_SEGMENT_BYTES (256u << 10)
#define WRITER_SEGMENT_COUNT 16u

enum ending {
	ENDING_NOT_YET,
	ENDING_COMPLETE,
	ENDING_INCOMPLETE, /* but what is in the FIFO is still written */
	ENDING_AT_ONCE,
};

struct writer_options {
	const char *path;
	enum format format;
	uint32_t link_type;
	bool append;
	bool mends; /* a part of a message at the end is from a crash, and will be sent again */
};

/* Apart from the stage, so that a stuck thread can be left behind with it. */
struct writer {
	struct io_thread thread;
	struct weft_fifo *fifo;
	struct bell *loop_bell;
	struct writer_options options;
	char path[PATH_MAX];

	/* The poll loop's. */
	struct weft_fifo_claim claim;
	bool claimed;
	size_t filled_bytes;
	uint64_t flush_ns;
	uint64_t flushed_bytes;

	/* From the loop to the thread. */
	_Atomic enum ending ending;
	_Atomic uint64_t sync_bytes;
	_Atomic uint64_t syncs_asked;
	atomic_bool publishing;

	/* From the thread to the loop. */
	_Atomic uint64_t syncs_done;
	atomic_bool done;

	/* Once done. */
	bool broke; /* the output itself failed */
	bool left_data; /* under the final name */
	struct problem failure; /* empty if the output is complete */
};

struct writer *writer_start(struct stage *stage, const struct writer_options *options,
			    struct problem *problem);

/*
 * Puts in what follows the first `*put_bytes` of a message, and adds to that. Returns whether it is
 * all in. One that fits a segment is written by one call, so that a kill seldom tears it.
 */
bool writer_put(struct writer *writer, struct stage *stage, const struct framing *framing,
		size_t *put_bytes);

/* In every turn. Passes on a segment that has waited long enough. */
void writer_poll(struct writer *writer, struct stage *stage);

/* Asks for all that was put to be on disk, and with `publish` under the final name. Returns a
 * ticket. */
uint64_t writer_sync(struct writer *writer, bool publish);

static inline bool
writer_has_synced(struct writer *writer, uint64_t ticket)
{
	return atomic_load(&writer->syncs_done) >= ticket;
}

void writer_end(struct writer *writer, enum ending ending);

/* After an end. False if the thread is stuck; the writer must then be left as it is. */
bool writer_join(struct writer *writer);
void writer_free(struct writer *writer);

#endif
