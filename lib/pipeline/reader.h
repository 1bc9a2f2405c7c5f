/*
 * An input with a thread of its own, which reads straight into the segments of a FIFO. A capture
 * goes through libpcap, and comes out as records that each hold an envelope and a packet.
 */
#ifndef PIPELINE_READER_H
#define PIPELINE_READER_H

#include <limits.h>
#include <weft_fifo.h>

#include "pipeline/format.h"
#include "pipeline/io_thread.h"

#define READER_AHEAD_BYTES (4u << 20)

/* Apart from the stage, so that a stuck thread can be left behind with it. */
struct reader {
	struct io_thread thread;
	struct weft_fifo *fifo;
	struct bell *loop_bell;
	char path[PATH_MAX];
	const char *name; /* for messages */
	bool is_capture;
	bool started;
	size_t chunk_bytes;
	atomic_bool stopping;

	/* The thread's. */
	int fd;
	struct weft_fifo_claim claim;
	size_t filled_bytes; /* of the claim, which is open unless this is 0 */

	atomic_bool opened; /* and these three are set */
	bool has_an_end; /* unlike a pipe or a terminal */
	uint64_t file_bytes; /* or 0 */
	uint32_t link_type;

	atomic_bool done; /* and `failure` is set */
	struct problem failure; /* empty if the input ended in good order */
};

/* A chunk takes one segment, so it never wraps, and one peek of BATCH_MAX sees them all. */
struct reader *reader_create(struct stage *stage, const char *path, bool is_capture,
			     size_t chunk_bytes, struct problem *problem);

/* A failure shows as an input that is done. */
void reader_start(struct reader *reader, struct stage *stage);

void reader_release(struct reader *reader, unsigned chunks);
void reader_stop(struct reader *reader);
void reader_destroy(struct reader *reader);

#endif
