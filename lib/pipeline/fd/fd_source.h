/* From descriptors to a stream. What one read returns is one message. */
#ifndef PIPELINE_FD_FD_SOURCE_H
#define PIPELINE_FD_FD_SOURCE_H

#include "pipeline/watch.h"

#define FD_SOURCE_READ_BYTES (256u << 10)
#define FD_SOURCE_NO_PREFIX (-1)

/* What the sources of one stage share. Starts zeroed. */
struct fd_source_set {
	unsigned count; /* of sources, where there may be many: each then reads less at a time */
	char buffer[FD_SOURCE_READ_BYTES];
};

struct fd_source {
	struct fd_source_set *set;
	struct stream *stream; /* NULL once it is answered */
	char *held; /* a copy of the message that the stream has refused, or NULL */
	uint32_t held_bytes;
};

static inline bool
fd_source_is_open(const struct fd_source *source)
{
	return source->stream && !source->stream->ended && !source->stream->answered;
}

/* Whether it must be flushed again in the next turn, since no wakeup will come. */
static inline bool
fd_source_needs_retry(const struct fd_source *source)
{
	return source->held && fd_source_is_open(source) && !source->stream->parked;
}

/* Offers what it holds. Returns whether it is open and holds nothing, as the next two need. */
bool fd_source_flush(struct fd_source *source);

/*
 * Reads once, and passes the bytes on after `prefix`, which is one byte or FD_SOURCE_NO_PREFIX.
 * Returns how many, 0 at the end of the input, or -errno, which may be -EAGAIN.
 */
ssize_t fd_source_read(struct fd_source *source, struct watch *watch, int prefix);

void fd_source_put(struct fd_source *source, const void *data, uint32_t length);

/* For when the stream is answered, or the stage closes. */
void fd_source_close(struct fd_source *source);

#endif
