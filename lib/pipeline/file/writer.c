#include <errno.h>
#include <stdlib.h>

#include "pipeline/file/writer.h"
#include "support/units.h"

/* How long a segment that is not full waits for more. */
#define FLUSH_AFTER_NS (200 * US_NS)

static bool
has_work(void *argument)
{
	struct writer *writer = argument;
	struct weft_fifo_payload payload;

	return atomic_load(&writer->ending) != ENDING_NOT_YET || atomic_load(&writer->reopening) ||
	       atomic_load(&writer->syncs_asked) != atomic_load(&writer->syncs_done) ||
	       weft_fifo_peek_burst(writer->fifo, &payload, 1) > 0;
}

/* The thread may outlive the stage, so the loop does the telling. */
static void
leave_note(void *context, const char *line)
{
	struct writer *writer = context;

	pthread_mutex_lock(&writer->notes_lock);
	error_text_append(&writer->notes, "%s%s", writer->notes.text[0] ? "; " : "", line);
	pthread_mutex_unlock(&writer->notes_lock);
	atomic_store(&writer->has_notes, true);
	wakeup_signal(writer->loop_wakeup);
}

/* Returns how the stream ended, or -1 if the destination failed first. */
static int
write_all(struct writer *writer, struct destination *destination)
{
	struct weft_fifo_payload payload;
	uint64_t written_bytes = 0;
	uint64_t sync_bytes = 0;
	uint64_t ticket = 0; /* held until it is served, however many are asked for meanwhile */

	for (;;) {
		enum ending ending = atomic_load(&writer->ending);

		if (atomic_load(&writer->cancelled))
			return ENDING_AT_ONCE;
		if (writer_has_synced(writer, ticket)) {
			ticket = atomic_load(&writer->syncs_asked);
			sync_bytes = atomic_load(&writer->sync_bytes);
		}
		if (!writer_has_synced(writer, ticket) && written_bytes >= sync_bytes) {
			if (destination_sync(destination, atomic_load(&writer->publishing),
					     &writer->failure))
				return -1;
			atomic_store(&writer->syncs_done, ticket);
			wakeup_signal(writer->loop_wakeup);
		} else if (weft_fifo_peek_burst(writer->fifo, &payload, 1) > 0) {
			if (destination_write(destination, payload.spans[0].iov_base,
					      payload.spans[0].iov_len, payload.metadata[0],
					      &writer->failure))
				return -1;
			written_bytes += payload.spans[0].iov_len;
			weft_fifo_release(writer->fifo, 1);
			wakeup_signal(writer->loop_wakeup);
		} else if (ending != ENDING_NOT_YET) {
			return (int)ending;
		} else if (atomic_exchange(&writer->reopening, false)) {
			if (destination_follow(destination, &writer->failure))
				return -1;
		} else {
			io_thread_sleep(&writer->thread, -1, -1, has_work, writer);
		}
	}
}

static void
write_and_close(struct writer *writer, struct destination *destination)
{
	int ending = write_all(writer, destination);

	if (ending == ENDING_COMPLETE && destination_commit(destination, &writer->failure))
		ending = -1;
	writer->broke = ending < 0 && !atomic_load(&writer->cancelled);
	writer->left_data = ending == ENDING_COMPLETE || destination_has_published(destination);
	if (ending == ENDING_SUSPENDED) {
		destination_suspend(destination);
	} else if (ending != ENDING_COMPLETE) {
		if (!writer->broke)
			error_text_set(&writer->failure, "%s is incomplete",
				       strcmp(writer->path, "-") == 0 ? "standard output"
								      : writer->path);
		destination_abandon(destination, &writer->failure);
	}
}

static void *
write_on_thread(void *argument)
{
	struct writer *writer = argument;
	struct destination destination = { &writer->options, &writer->cancelled, leave_note,
					   writer };

	if (destination_open(&destination, &writer->failure))
		writer->broke = true;
	else
		write_and_close(writer, &destination);
	atomic_store(&writer->done, true);
	wakeup_signal(writer->loop_wakeup);
	return NULL;
}

static void
destroy(struct writer *writer)
{
	weft_fifo_destroy(writer->fifo);
	free(writer);
}

struct writer *
writer_start(struct stage *stage, const struct destination_options *options,
	     struct error_text *problem)
{
	struct weft_fifo_options fifo_options = {
		.size = sizeof(fifo_options),
		.segment_bytes = WRITER_SEGMENT_BYTES,
		.segment_count = WRITER_SEGMENT_COUNT,
	};
	struct writer *writer = calloc(1, sizeof(*writer));

	if (!writer) {
		error_text_set(problem, "out of memory");
		return NULL;
	}
	snprintf(writer->path, sizeof(writer->path), "%s", options->path);
	writer->options = *options;
	writer->options.path = writer->path;
	writer->loop_wakeup = stage_wakeup(stage);
	pthread_mutex_init(&writer->notes_lock, NULL);

	int error = weft_fifo_create(&fifo_options, &writer->fifo);

	if (!error)
		error = io_thread_start(&writer->thread, stage_thread_cpus(stage), write_on_thread,
					writer);
	if (!error)
		return writer;
	error_text_set(problem, "cannot start writing: %s", strerror(-error));
	destroy(writer);
	return NULL;
}

/* A segment's metadata says whether it ends with a message. Bytes may be cut anywhere. */
static void
flush(struct writer *writer)
{
	const uint64_t metadata[WEFT_FIFO_METADATA_BYTES / sizeof(uint64_t)] = {
		writer->put_bytes == 0 || writer->options.format == FORMAT_BYTES
	};

	if (!writer->claimed)
		return;
	writer->claimed = false;
	writer->flushed_bytes += writer->filled_bytes;
	weft_fifo_commit(writer->fifo, &writer->claim, writer->filled_bytes, metadata);
	io_thread_wake(&writer->thread);
}

/* Makes sure of a segment with room. Returns false if there is none. */
static bool
claim_room(struct writer *writer, struct stage *stage)
{
	if (writer->filled_bytes == WRITER_SEGMENT_BYTES)
		flush(writer);
	if (writer->claimed)
		return true;
	if (weft_fifo_claim(writer->fifo, WRITER_SEGMENT_BYTES, &writer->claim))
		return false;
	writer->claimed = true;
	writer->filled_bytes = 0;
	writer->flush_ns = stage_now_ns(stage) + FLUSH_AFTER_NS;
	return true;
}

/*
 * Puts in what follows the first `put_bytes` of a message. Returns whether it is all in. One that
 * fits a segment is written by one call, so that a kill seldom tears it.
 */
static bool
put(struct writer *writer, struct stage *stage, const struct framing *framing)
{
	size_t start = 0;

	if (writer->put_bytes == 0 && writer->options.format != FORMAT_BYTES &&
	    framing->bytes > WRITER_SEGMENT_BYTES - writer->filled_bytes)
		flush(writer);
	for (size_t i = 0; i < COUNT_OF(framing->parts); i++) {
		size_t end = start + framing->parts[i].iov_len;

		while (writer->put_bytes < end) {
			if (!claim_room(writer, stage))
				return false;

			size_t step = MIN(end - writer->put_bytes,
					  WRITER_SEGMENT_BYTES - writer->filled_bytes);

			memcpy((char *)writer->claim.spans[0].iov_base + writer->filled_bytes,
			       (const char *)framing->parts[i].iov_base +
				       (writer->put_bytes - start),
			       step);
			writer->filled_bytes += step;
			writer->put_bytes += step;
		}
		start = end;
	}
	writer->put_bytes = 0;
	if (writer->filled_bytes == WRITER_SEGMENT_BYTES)
		flush(writer);
	return true;
}

unsigned
writer_push(struct writer *writer, struct stage *stage, const struct stream *stream,
	    const struct message *messages, unsigned count, struct error_text *problem)
{
	struct framing framing;
	unsigned taken = 0;

	problem->text[0] = '\0';
	while (taken < count &&
	       !format_frame(writer->options.format, stream, &messages[taken], &framing, problem) &&
	       put(writer, stage, &framing))
		taken++;
	return taken;
}

static void
tell_notes(struct writer *writer, struct stage *stage)
{
	if (!atomic_load(&writer->has_notes))
		return;
	atomic_store(&writer->has_notes, false);
	pthread_mutex_lock(&writer->notes_lock);
	if (writer->notes.text[0])
		stage_note(stage, "%s", writer->notes.text);
	writer->notes.text[0] = '\0';
	pthread_mutex_unlock(&writer->notes_lock);
}

bool
writer_poll(struct writer *writer, struct stage *stage)
{
	/* While the thread is busy anyway, the segment may as well fill. */
	if (writer->claimed && stage_time_has_come(stage, writer->flush_ns) &&
	    weft_fifo_used_bytes(writer->fifo) <= WRITER_SEGMENT_BYTES)
		flush(writer);
	tell_notes(writer, stage);
	return atomic_load(&writer->done);
}

uint64_t
writer_sync(struct writer *writer, bool publish)
{
	flush(writer);
	if (publish)
		atomic_store(&writer->publishing, true);
	atomic_store(&writer->sync_bytes, writer->flushed_bytes);

	uint64_t ticket = atomic_fetch_add(&writer->syncs_asked, 1) + 1;

	io_thread_wake(&writer->thread);
	return ticket;
}

void
writer_reopen(struct writer *writer)
{
	atomic_store(&writer->reopening, true);
	io_thread_wake(&writer->thread);
}

void
writer_end(struct writer *writer, enum ending ending)
{
	flush(writer);
	if (ending == ENDING_AT_ONCE)
		atomic_store(&writer->cancelled, true);
	atomic_store(&writer->ending, ending);
	io_thread_wake(&writer->thread);
}

bool
writer_finish(struct writer *writer, struct stage *stage, struct error_text *failure)
{
	if (!io_thread_join(&writer->thread)) {
		error_text_set(failure, "gave up waiting for \"%s\"", writer->path);
		return true;
	}

	bool broke = writer->broke;

	tell_notes(writer, stage);
	*failure = writer->failure;
	destroy(writer);
	return broke;
}
