/* From a stream to a descriptor, with no buffer between: what does not fit is refused. */
#ifndef PIPELINE_FD_FD_SINK_H
#define PIPELINE_FD_FD_SINK_H

#include "pipeline/file/file_format.h"
#include "pipeline/watch.h"

/* Zeroed, it writes bytes. */
struct fd_sink {
	struct watch watch;
	enum file_format format;
	bool is_socket; /* so a write neither blocks nor raises SIGPIPE */
	bool is_full; /* and has parked its stream */
	int error; /* the errno of the first write that failed */
	size_t written_bytes; /* of the message that it has refused */
};

/*
 * As a stage's `push`. After an error, or once the watch is closed, it discards all. If the format
 * cannot hold a message it says why in `problem`, which for bytes may be NULL.
 */
unsigned fd_sink_push(struct fd_sink *sink, struct stream *stream, const struct message *messages,
		      unsigned count, struct error_text *problem);

/* Wakes the stream if the sink has room again. Call it after an event, or closing the watch. */
void fd_sink_poll(struct fd_sink *sink, struct stream *stream);

#endif
