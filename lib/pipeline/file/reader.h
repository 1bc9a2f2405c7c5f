/*
 * A file, a pipe or a command's output with a thread of its own, which reads straight into the
 * segments of a FIFO. A capture goes through libpcap, and comes out as records that each hold an
 * envelope and a packet.
 */
#ifndef PIPELINE_FILE_READER_H
#define PIPELINE_FILE_READER_H

#include <limits.h>
#include <weft_fifo.h>

#include "pipeline/file/child.h"
#include "pipeline/file/file_format.h"
#include "pipeline/file/input_check.h"
#include "pipeline/file/io_thread.h"

#define READER_AHEAD_BYTES (4u << 20)

enum reader_stop {
	READER_RUNNING,
	READER_DRAINING, /* it still reads the messages that a pipe holds */
	READER_ABORTING,
};

/* A reader is allocated apart from its stage, so that a stuck thread can be left behind with it. */
struct reader {
	struct io_thread thread;
	struct weft_fifo *fifo;
	struct wakeup *loop_wakeup;
	char path[PATH_MAX];
	char **command; /* or NULL */
	const char *name; /* for messages */
	enum file_format format;
	bool started;
	size_t chunk_bytes;
	_Atomic enum reader_stop stop;

	/* The thread's. */
	int fd;
	struct child child;
	struct input_check check; /* of a regular file */
	bool cancelled; /* libpcap has been shown a stop as the end */
	int drain_bytes; /* still to be read, or -1 before a stop */
	struct weft_fifo_claim claim;
	size_t filled_bytes; /* of the claim, which is open unless this is 0 */

	atomic_bool opened; /* and these three are set */
	struct stat status;
	bool has_an_end; /* unlike a pipe or a terminal */
	uint32_t link_type;

	atomic_bool done; /* and these three are set */
	bool producer_goes_on; /* so a part of a message at the end is not all of it */
	bool cut_packet; /* a stop came within one, which libpcap has kept */
	struct error_text failure; /* empty if the input ended in good order */
};

/*
 * `command` is a list of words, or NULL for the file at `path`. A chunk takes one segment, so it
 * never wraps, and one peek of BATCH_MAX sees them all.
 */
struct reader *reader_create(struct stage *stage, const char *path, const json_t *command,
			     enum file_format format, size_t chunk_bytes,
			     struct error_text *problem);

/* A failure shows as an input that is done. */
void reader_start(struct reader *reader, struct stage *stage);

void reader_release(struct reader *reader, unsigned chunks);
void reader_stop(struct reader *reader, enum reader_stop stop);
void reader_destroy(struct reader *reader);

#endif
