/*
 * The messages of a session. Each starts with a byte that says what it is, except the empty one,
 * which only shows that its sender lives. doc/protocol.md has the format.
 */
#ifndef RSH_FRAMES_H
#define RSH_FRAMES_H

#include "pipeline/fd/fd_sink.h"
#include "pipeline/fd/fd_source.h"

/* A standard stream has its descriptor's number, and ends with a frame that has no bytes. */
enum frame_type {
	FRAME_INPUT,
	FRAME_OUTPUT,
	FRAME_ERRORS,
	FRAME_EXIT, /* and the status, in one byte */
};

struct frame_reader {
	struct fd_sink *sinks[FRAME_EXIT]; /* by type; NULL for what this side does not take */
	uint8_t type; /* of the frame whose pieces are coming */
	bool has_exit_status;
	uint8_t exit_status;
};

/* As a stage's `push`. The end of a standard stream closes its sink. */
unsigned frames_push(struct frame_reader *reader, struct stream *stream,
		     const struct message *messages, unsigned count);

/*
 * Passes on what can be read, if the source can take it. At the end it says so and closes the
 * watch. Returns 1 if it got anything done, 0 if not, or -errno.
 */
int frames_read(struct fd_source *source, struct watch *watch, enum frame_type type);

#endif
