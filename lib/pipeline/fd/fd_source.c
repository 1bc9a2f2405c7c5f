#include "pipeline/fd/fd_source.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Each source that stalls holds one read, so a read is at most a share of this. */
#define SHARED_BYTES (32 * MIB)
#define READ_MIN_BYTES (4 * KIB)

static bool
offer(const struct fd_source *source, const void *data, uint32_t length)
{
	return stream_push(source->stream, &(struct message){ data, length, 0, length }, 1);
}

static void
drop_held(struct fd_source *source)
{
	free(source->held);
	source->held = NULL;
}

bool
fd_source_flush(struct fd_source *source)
{
	if (fd_source_needs_retry(source) && offer(source, source->held, source->held_bytes))
		drop_held(source);
	return !source->held && fd_source_is_open(source);
}

void
fd_source_put(struct fd_source *source, const void *data, uint32_t length)
{
	if (offer(source, data, length))
		return;
	source->held = malloc(MAX(length, 1));
	if (!source->held) {
		stream_end(source->stream, stage_error(source->stream->from, "out of memory"));
		return;
	}
	memcpy(source->held, data, length);
	source->held_bytes = length;
}

ssize_t
fd_source_read(struct fd_source *source, struct watch *watch, int prefix)
{
	size_t share_bytes = MAX(SHARED_BYTES / MAX(source->set->count, 1), READ_MIN_BYTES);
	size_t prefix_bytes = prefix != FD_SOURCE_NO_PREFIX;
	char *buffer = source->set->buffer;

	if (!watch->is_readable)
		return -EAGAIN;
	buffer[0] = (char)prefix;

	ssize_t length =
		TEMP_FAILURE_RETRY(read(watch->fd, buffer + prefix_bytes,
					MIN(share_bytes, FD_SOURCE_READ_BYTES) - prefix_bytes));

	if (length < 0) {
		watch->is_readable = errno != EAGAIN;
		return -errno;
	}
	if (length > 0)
		fd_source_put(source, buffer, (uint32_t)(prefix_bytes + (size_t)length));
	return length;
}

void
fd_source_close(struct fd_source *source)
{
	drop_held(source);
	source->stream = NULL;
}
