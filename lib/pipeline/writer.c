#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/output.h"
#include "pipeline/pcap_file.h"
#include "pipeline/quantity.h"
#include "pipeline/run.h"
#include "pipeline/writer.h"

/* How long a segment that is not full waits for more. */
#define FLUSH_AFTER_NS (200 * MICROSECOND_NS)

#define TORN_SUFFIX ".torn"

static bool
has_work(void *argument)
{
	struct writer *writer = argument;
	struct weft_fifo_payload payload;

	return atomic_load(&writer->ending) != ENDING_NOT_YET ||
	       atomic_load(&writer->syncs_asked) != atomic_load(&writer->syncs_done) ||
	       weft_fifo_peek_burst(writer->fifo, &payload, 1) > 0;
}

/* Moves the end of the file, from `start`, to the end of PATH.torn. */
static int
set_aside(struct writer *writer, struct output *output, FILE *file, off_t start,
	  struct problem *problem)
{
	char path[PATH_MAX + sizeof(TORN_SUFFIX)];
	char block[BUFSIZ];
	struct output torn;
	int result = 0;

	snprintf(path, sizeof(path), "%s" TORN_SUFFIX, writer->path);
	if (fseeko(file, start, SEEK_SET))
		return problem_set(problem, "%s", strerror(errno));
	if (output_open(&torn, path, true, problem))
		return -1;
	for (size_t length; !result && (length = fread(block, 1, sizeof(block), file));)
		result = output_write(&torn, block, length, problem);
	if (result || output_commit(&torn, problem)) {
		output_abandon(&torn, problem);
		return -1;
	}
	return ferror(file) || ftruncate(output->fd, start)
		       ? problem_set(problem, "%s", strerror(errno))
		       : 0;
}

static int
reach_boundary(struct writer *writer, struct output *output, FILE *file, off_t file_bytes,
	       struct problem *problem)
{
	const struct writer_options *options = &writer->options;
	off_t whole_bytes =
		format_whole_bytes(options->format, options->link_type, file, file_bytes, problem);

	if (whole_bytes < 0 || whole_bytes == file_bytes)
		return whole_bytes < 0 ? -1 : 0;
	if (options->mends)
		return set_aside(writer, output, file, whole_bytes, problem);
	if (options->format == FORMAT_LINES)
		return output_write(output, "\n", 1, problem);
	return problem_set(problem, "it ends within a message; its first %jd bytes are whole",
			   (intmax_t)whole_bytes);
}

static int
continue_output(struct writer *writer, struct output *output, off_t file_bytes)
{
	FILE *file = fopen(writer->path, "rbe");
	struct problem cause;
	int result = file ? reach_boundary(writer, output, file, file_bytes, &cause)
			  : problem_set(&cause, "cannot read its end: %s", strerror(errno));

	if (file)
		fclose(file);
	return result ? problem_set(&writer->failure, "cannot add to %s: %s", writer->path,
				    cause.text)
		      : 0;
}

/* Writes what a new file starts with, or checks the end of one that is added to. */
static int
begin_output(struct writer *writer, struct output *output)
{
	const struct writer_options *options = &writer->options;
	struct pcap_file_header header;
	struct stat status;

	if (options->append && output->target[0] && fstat(output->fd, &status) == 0 &&
	    S_ISREG(status.st_mode) && status.st_size > 0)
		return options->format == FORMAT_BYTES
			       ? 0
			       : continue_output(writer, output, status.st_size);
	if (options->format != FORMAT_PCAP)
		return 0;
	if (pcap_file_make_header(options->link_type, &header, &writer->failure))
		return -1;
	return output_write(output, &header, sizeof(header), &writer->failure);
}

/* Returns how the stream ended, or -1 if the output failed first. */
static int
write_all(struct writer *writer, struct output *output)
{
	struct weft_fifo_payload payload;
	uint64_t written_bytes = 0;
	uint64_t sync_bytes = 0;
	uint64_t ticket = 0; /* held until it is served, however many are asked for meanwhile */

	for (;;) {
		enum ending ending = atomic_load(&writer->ending);

		if (ending == ENDING_AT_ONCE)
			return (int)ending;
		if (writer_has_synced(writer, ticket)) {
			ticket = atomic_load(&writer->syncs_asked);
			sync_bytes = atomic_load(&writer->sync_bytes);
		}
		if (!writer_has_synced(writer, ticket) && written_bytes >= sync_bytes) {
			if (output_sync(output, atomic_load(&writer->publishing), &writer->failure))
				return -1;
			atomic_store(&writer->syncs_done, ticket);
			bell_ring(writer->loop_bell);
		} else if (weft_fifo_peek_burst(writer->fifo, &payload, 1) > 0) {
			if (output_write(output, payload.spans[0].iov_base,
					 payload.spans[0].iov_len, &writer->failure))
				return -1;
			written_bytes += payload.spans[0].iov_len;
			weft_fifo_release(writer->fifo, 1);
			bell_ring(writer->loop_bell);
		} else if (ending != ENDING_NOT_YET) {
			return (int)ending;
		} else {
			io_thread_sleep(&writer->thread, -1, has_work, writer);
		}
	}
}

static void *
write_on_thread(void *argument)
{
	struct writer *writer = argument;
	struct output output;

	writer->broke =
		output_open(&output, writer->path, writer->options.append, &writer->failure) != 0;
	if (!writer->broke) {
		int ending = begin_output(writer, &output) ? -1 : write_all(writer, &output);

		if (ending == ENDING_COMPLETE)
			writer->broke = output_commit(&output, &writer->failure) != 0;
		else if (ending < 0)
			writer->broke = true;
		else
			problem_set(&writer->failure, "%s is incomplete", output.name);
		writer->left_data =
			!output.partial[0] && (output.written_bytes || ending == ENDING_COMPLETE);
		if (writer->failure.text[0])
			output_abandon(&output, &writer->failure);
	}
	atomic_store(&writer->done, true);
	bell_ring(writer->loop_bell);
	return NULL;
}

struct writer *
writer_start(struct stage *stage, const struct writer_options *options, struct problem *problem)
{
	struct weft_fifo_options fifo_options = {
		.size = sizeof(fifo_options),
		.segment_bytes = WRITER_SEGMENT_BYTES,
		.segment_count = WRITER_SEGMENT_COUNT,
	};
	struct writer *writer = calloc(1, sizeof(*writer));

	if (!writer) {
		problem_set(problem, "out of memory");
		return NULL;
	}
	snprintf(writer->path, sizeof(writer->path), "%s", options->path);
	writer->options = *options;
	writer->options.path = writer->path;
	writer->loop_bell = stage_bell(stage);

	int error = weft_fifo_create(&fifo_options, &writer->fifo);

	if (!error)
		error = io_thread_start(&writer->thread, &stage->pipeline->run->cpus,
					write_on_thread, writer);
	if (!error)
		return writer;
	problem_set(problem, "cannot start writing: %s", strerror(-error));
	writer_free(writer);
	return NULL;
}

static void
flush(struct writer *writer)
{
	if (!writer->claimed)
		return;
	writer->claimed = false;
	writer->flushed_bytes += writer->filled_bytes;
	weft_fifo_commit(writer->fifo, &writer->claim, writer->filled_bytes, NULL);
	io_thread_wake(&writer->thread);
}

/* Returns how many bytes there was room for. */
static size_t
put(struct writer *writer, struct stage *stage, const char *data, size_t length)
{
	size_t done = 0;

	while (done < length) {
		if (!writer->claimed) {
			if (weft_fifo_claim(writer->fifo, WRITER_SEGMENT_BYTES, &writer->claim))
				break;
			writer->claimed = true;
			writer->filled_bytes = 0;
			writer->flush_ns = stage_now_ns(stage) + FLUSH_AFTER_NS;
		}

		size_t step = MIN(length - done, WRITER_SEGMENT_BYTES - writer->filled_bytes);

		memcpy((char *)writer->claim.spans[0].iov_base + writer->filled_bytes, data + done,
		       step);
		writer->filled_bytes += step;
		done += step;
		if (writer->filled_bytes == WRITER_SEGMENT_BYTES)
			flush(writer);
	}
	return done;
}

bool
writer_put(struct writer *writer, struct stage *stage, const struct framing *framing,
	   size_t *put_bytes)
{
	size_t start = 0;

	if (*put_bytes == 0 && writer->options.format != FORMAT_BYTES &&
	    framing->bytes > WRITER_SEGMENT_BYTES - writer->filled_bytes)
		flush(writer);
	for (size_t i = 0; i < COUNT_OF(framing->parts); i++) {
		size_t end = start + framing->parts[i].iov_len;

		if (*put_bytes < end)
			*put_bytes +=
				put(writer, stage,
				    (const char *)framing->parts[i].iov_base + (*put_bytes - start),
				    end - *put_bytes);
		if (*put_bytes < end)
			return false;
		start = end;
	}
	return true;
}

void
writer_poll(struct writer *writer, struct stage *stage)
{
	/* While the thread is busy anyway, the segment may as well fill. */
	if (writer->claimed && stage_time_has_come(stage, writer->flush_ns) &&
	    weft_fifo_used_bytes(writer->fifo) <= WRITER_SEGMENT_BYTES)
		flush(writer);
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
writer_end(struct writer *writer, enum ending ending)
{
	flush(writer);
	atomic_store(&writer->ending, ending);
	io_thread_wake(&writer->thread);
}

bool
writer_join(struct writer *writer)
{
	return io_thread_join(&writer->thread);
}

void
writer_free(struct writer *writer)
{
	weft_fifo_destroy(writer->fifo);
	free(writer);
}
