#include "pipeline/fd/fd_sink.h"

#include <errno.h>
#include <sys/socket.h>

#include "pipeline/wait_queue.h"

struct batch {
	struct framing framings[BATCH_MAX];
	struct iovec parts[BATCH_MAX * COUNT_OF(((struct framing *)NULL)->parts)];
	struct iovec *next;
	struct iovec *end;
};

/* Returns how many of the messages the format can hold. */
static unsigned
frame(struct batch *batch, enum file_format format, const struct stream *stream,
      const struct message *messages, unsigned count, struct error_text *problem)
{
	batch->next = batch->end = batch->parts;
	for (unsigned i = 0; i < count; i++) {
		struct framing *framing = &batch->framings[i];

		if (format_frame(format, stream, &messages[i], framing, problem))
			return i;
		for (size_t j = 0; j < COUNT_OF(framing->parts); j++)
			if (framing->parts[j].iov_len)
				*batch->end++ = framing->parts[j];
	}
	return count;
}

static void
skip(struct batch *batch, size_t bytes)
{
	while (batch->next < batch->end && bytes >= batch->next->iov_len)
		bytes -= batch->next++->iov_len;
	if (batch->next < batch->end)
		*batch->next = (struct iovec){ (char *)batch->next->iov_base + bytes,
					       batch->next->iov_len - bytes };
}

static void
write_batch(struct fd_sink *sink, struct batch *batch)
{
	while (batch->next < batch->end && sink->watch.is_writable && !sink->error) {
		int count = (int)(batch->end - batch->next);
		struct msghdr message = { .msg_iov = batch->next, .msg_iovlen = (size_t)count };
		ssize_t written = sink->is_socket ? sendmsg(sink->watch.fd, &message,
							    MSG_NOSIGNAL | MSG_DONTWAIT)
						  : writev(sink->watch.fd, batch->next, count);

		if (written >= 0) {
			sink->written_bytes += (size_t)written;
			skip(batch, (size_t)written);
		} else if (errno == EAGAIN) {
			sink->watch.is_writable = false;
		} else if (errno != EINTR) {
			sink->error = errno;
		}
	}
}

static bool
discards(const struct fd_sink *sink)
{
	return sink->error || !watch_is_open(&sink->watch);
}

unsigned
fd_sink_push(struct fd_sink *sink, struct stream *stream, const struct message *messages,
	     unsigned count, struct error_text *problem)
{
	struct batch batch;
	unsigned taken = 0;

	if (!discards(sink) && sink->watch.is_writable) {
		count = frame(&batch, sink->format, stream, messages, count, problem);
		skip(&batch, sink->written_bytes);
		write_batch(sink, &batch);
		while (taken < count && sink->written_bytes >= batch.framings[taken].bytes)
			sink->written_bytes -= batch.framings[taken++].bytes;
	}
	if (discards(sink))
		return count;
	sink->is_full = taken < count;
	if (sink->is_full)
		stream_park(stream);
	return taken;
}

void
fd_sink_poll(struct fd_sink *sink, struct stream *stream)
{
	if (sink->is_full && (sink->watch.is_writable || discards(sink))) {
		sink->is_full = false;
		stream_wake(stream);
	}
}
