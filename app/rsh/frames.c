#include "frames.h"

#include <errno.h>

static bool
has_stream_bytes(const struct message *message, uint8_t type)
{
	return message->offset > 0 ||
	       (message->total > 1 && *(const uint8_t *)message->data == type);
}

/* Takes the run of one standard stream's bytes that `messages` starts with. Returns how many. */
static unsigned
write_run(struct frame_reader *reader, struct stream *stream, const struct message *messages,
	  unsigned count)
{
	struct message bytes[BATCH_MAX];
	unsigned length = 0;

	for (; length < count && has_stream_bytes(&messages[length], reader->type); length++) {
		uint32_t type_bytes = messages[length].offset == 0;
		uint32_t rest_bytes = messages[length].length - type_bytes;

		bytes[length] = (struct message){ (const char *)messages[length].data + type_bytes,
						  rest_bytes, 0, rest_bytes };
	}
	return fd_sink_push(reader->sinks[reader->type], stream, bytes, length, NULL);
}

/* Returns how many messages it has dealt with. */
static unsigned
take(struct frame_reader *reader, struct stream *stream, const struct message *messages,
     unsigned count)
{
	const uint8_t *bytes = messages->data;

	if (messages->total == 0)
		return 1;
	if (messages->offset == 0)
		reader->type = bytes[0];
	if (reader->type == FRAME_EXIT && messages->length == 2) {
		reader->has_exit_status = true;
		reader->exit_status = bytes[1];
	}
	if (reader->type >= FRAME_EXIT || !reader->sinks[reader->type])
		return 1;
	if (messages->total > 1)
		return write_run(reader, stream, messages, count);
	watch_close(&reader->sinks[reader->type]->watch);
	return 1;
}

unsigned
frames_push(struct frame_reader *reader, struct stream *stream, const struct message *messages,
	    unsigned count)
{
	unsigned taken = 0;

	for (unsigned step = 1; step && taken < count; taken += step)
		step = take(reader, stream, messages + taken, count - taken);
	return taken;
}

int
frames_read(struct fd_source *source, struct watch *watch, enum frame_type type)
{
	if (!fd_source_flush(source))
		return 0;

	ssize_t length = fd_source_read(source, watch, (int)type);

	if (length < 0)
		return length == -EAGAIN ? 0 : (int)length;
	if (length == 0) {
		fd_source_put(source, &(uint8_t){ (uint8_t)type }, 1);
		watch_close(watch);
	}
	return 1;
}
