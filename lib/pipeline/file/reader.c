#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/file/pcap_file.h"
#include "pipeline/file/reader.h"
#include "support/units.h"

#define SEGMENTS_MIN 2u

/* Ctrl-C reaches a pipe's producer too, and the end of the pipe may overtake the signal. */
#define SIGNAL_LAG_MS 10

/* How often a wait for a command looks for a stop. */
#define COMMAND_POLL_MS 50

static bool
is_stopping(void *argument)
{
	struct reader *reader = argument;

	return atomic_load(&reader->stop) != READER_RUNNING;
}

/* Bytes are no use without their end, and a file keeps what has not been read. */
static bool
is_aborting(struct reader *reader)
{
	if (reader->format == FORMAT_BYTES || reader->has_an_end)
		return is_stopping(reader);
	return atomic_load(&reader->stop) == READER_ABORTING;
}

/* Waiting for half the FIFO saves a wake-up for each segment. */
static bool
is_half_empty(const struct reader *reader)
{
	return weft_fifo_used_bytes(reader->fifo) <= weft_fifo_payload_limit(reader->fifo) / 2;
}

static bool
has_room(void *argument)
{
	return is_aborting(argument) || is_half_empty(argument);
}

/* Returns false if the reader was stopped first. */
static bool
claim_chunk(struct reader *reader)
{
	while (weft_fifo_claim(reader->fifo, reader->chunk_bytes, &reader->claim)) {
		if (is_aborting(reader))
			return false;
		io_thread_sleep(&reader->thread, -1, -1, has_room, reader);
	}
	return true;
}

static void
commit_chunk(struct reader *reader)
{
	if (reader->filled_bytes == 0)
		return;
	weft_fifo_commit(reader->fifo, &reader->claim, reader->filled_bytes, NULL);
	reader->filled_bytes = 0;
	wakeup_signal(reader->loop_wakeup);
}

static void
stop_producer(struct reader *reader)
{
	if (reader->drain_bytes >= 0)
		return;
	if (reader->command)
		child_stop(&reader->child);
	if (ioctl(reader->fd, FIONREAD, &reader->drain_bytes))
		reader->drain_bytes = 0;
}

/* The producer has been told that what is in the pipe was written. */
static ssize_t
drain_input(struct reader *reader, void *buffer, size_t capacity)
{
	stop_producer(reader);

	ssize_t length =
		is_aborting(reader) || reader->drain_bytes == 0
			? 0
			: read(reader->fd, buffer, MIN(capacity, (size_t)reader->drain_bytes));

	if (length <= 0) {
		errno = ECANCELED;
		return -1;
	}
	reader->drain_bytes -= (int)length;
	return length;
}

/* Works as read() does, but a stop ends its wait with ECANCELED. */
static ssize_t
read_input(struct reader *reader, void *buffer, size_t capacity)
{
	while (!is_stopping(reader)) {
		if (!reader->has_an_end &&
		    !io_thread_sleep(&reader->thread, reader->fd, -1, is_stopping, reader))
			continue;

		ssize_t length = read(reader->fd, buffer, capacity);

		if (length > 0 && S_ISREG(reader->status.st_mode))
			input_check_add(&reader->check, buffer, (size_t)length);
		if (length >= 0 || (errno != EAGAIN && errno != EINTR))
			return length;
	}
	return drain_input(reader, buffer, capacity);
}

static void
announce_open(struct reader *reader)
{
	atomic_store(&reader->opened, true);
	wakeup_signal(reader->loop_wakeup);
}

/* Returns 0 at the end of the input, or an errno. */
static int
read_chunks(struct reader *reader)
{
	announce_open(reader);
	while (claim_chunk(reader)) {
		ssize_t length =
			read_input(reader, reader->claim.spans[0].iov_base, reader->chunk_bytes);

		if (length <= 0) {
			int error = length < 0 ? errno : 0;

			weft_fifo_cancel(reader->fifo, &reader->claim);
			return error;
		}
		reader->filled_bytes = (size_t)length;
		commit_chunk(reader);
	}
	return ECANCELED;
}

/* Returns false if the reader was stopped first. */
static bool
put(struct reader *reader, const void *data, size_t length)
{
	while (length) {
		if (reader->filled_bytes == 0 && !claim_chunk(reader))
			return false;

		size_t step = MIN(length, reader->chunk_bytes - reader->filled_bytes);

		memcpy((char *)reader->claim.spans[0].iov_base + reader->filled_bytes, data, step);
		reader->filled_bytes += step;
		data = (const char *)data + step;
		length -= step;
		if (reader->filled_bytes == reader->chunk_bytes)
			commit_chunk(reader);
	}
	return true;
}

static bool
put_packet(struct reader *reader, const struct pcap_pkthdr *header, const u_char *packet)
{
	/* libpcap takes a pcap file's seconds for signed, which they are not. */
	uint64_t seconds =
		header->ts.tv_sec < 0 ? (uint32_t)header->ts.tv_sec : (uint64_t)header->ts.tv_sec;
	uint32_t length = htole32(ENVELOPE_BYTES + header->caplen);
	char envelope[ENVELOPE_BYTES];

	envelope_write(envelope,
		       (struct envelope){ seconds * SECOND_NS + (uint64_t)header->ts.tv_usec,
					  header->len });
	return put(reader, &length, sizeof(length)) && put(reader, envelope, sizeof(envelope)) &&
	       put(reader, packet, header->caplen);
}

/*
 * Packets from a pipe go on before it waits for more. A stop is shown as the end, at which libpcap
 * tells whether a packet was cut.
 */
static ssize_t
read_for_libpcap(void *argument, char *buffer, size_t capacity)
{
	struct reader *reader = argument;

	if (!reader->has_an_end)
		commit_chunk(reader);

	ssize_t length = read_input(reader, buffer, capacity);

	reader->cancelled = length < 0 && errno == ECANCELED;
	return reader->cancelled ? 0 : length;
}

static int
read_packets(struct reader *reader, pcap_t *pcap, struct error_text *cause)
{
	struct pcap_pkthdr *header;
	const u_char *packet;
	int status;

	if (pcap_file_link_type(pcap, &reader->link_type, cause))
		return EPROTO;
	announce_open(reader);
	while ((status = pcap_next_ex(pcap, &header, &packet)) == 1)
		if (!put_packet(reader, header, packet))
			return ECANCELED;
	commit_chunk(reader);
	if (status == PCAP_ERROR_BREAK)
		return 0;
	error_text_set(cause, "%s", pcap_geterr(pcap));
	return EPROTO;
}

/* Returns as read_chunks() does. EPROTO comes with a cause. */
static int
read_capture(struct reader *reader, struct error_text *cause)
{
	FILE *file = fopencookie(reader, "r", (cookie_io_functions_t){ .read = read_for_libpcap });
	char text[PCAP_ERRBUF_SIZE];
	int error = EPROTO;

	if (!file)
		return errno;

	pcap_t *pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, text);

	if (pcap) {
		error = read_packets(reader, pcap, cause);
		pcap_close(pcap);
	} else {
		error_text_set(cause, "%s", text);
		fclose(file);
	}
	reader->cut_packet = reader->cancelled && error == EPROTO && pcap;
	return reader->cancelled ? ECANCELED : error;
}

static void
announce_done(struct reader *reader)
{
	atomic_store(&reader->done, true);
	announce_open(reader);
}

static void
explain(struct reader *reader, int error, const struct error_text *cause)
{
	if (error == ECANCELED)
		error_text_set(&reader->failure, "stopped before the end of %s", reader->name);
	else if (error)
		error_text_set(&reader->failure, "cannot read %s: %s", reader->name,
			       cause->text[0] ? cause->text : strerror(error));
}

/* Returns as read_chunks() does. */
static int
read_all(struct reader *reader, struct error_text *cause)
{
	if (fstat(reader->fd, &reader->status))
		return errno;
	reader->has_an_end = S_ISREG(reader->status.st_mode) || S_ISBLK(reader->status.st_mode);
	if (S_ISREG(reader->status.st_mode))
		input_check_begin(&reader->check, reader->fd, &reader->status);
	return reader->format == FORMAT_PCAP ? read_capture(reader, cause) : read_chunks(reader);
}

/* A stop is how a pipe of messages normally ends, but it leaves anything else incomplete. */
static bool
may_end_at_stop(struct reader *reader)
{
	return !is_aborting(reader) && atomic_load(&reader->opened);
}

static void
read_file(struct reader *reader)
{
	struct error_text cause = { "" };

	/* Without O_NONBLOCK a named pipe would wait for its writer where no stop can reach it. */
	reader->fd = strcmp(reader->path, "-") == 0
			     ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			     : open(reader->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	int error = reader->fd < 0 ? errno : read_all(reader, &cause);

	if ((error == 0 || error == EPROTO) && S_ISREG(reader->status.st_mode)) {
		int change = input_check_end(&reader->check, &cause);

		reader->producer_goes_on = change == INPUT_GREW;
		error = change < 0 ? EPROTO : error;
	} else if (error == 0 && !reader->has_an_end) {
		uint64_t until_ns = weft_now_ns() + SIGNAL_LAG_MS * MS_NS;

		while (!is_stopping(reader) && weft_now_ns() < until_ns)
			io_thread_sleep(&reader->thread, -1, SIGNAL_LAG_MS, is_stopping, reader);
		error = is_stopping(reader) ? ECANCELED : 0;
	}
	reader->producer_goes_on |= error == ECANCELED;
	explain(reader, error == ECANCELED && may_end_at_stop(reader) ? 0 : error, &cause);
}

static int
start_command(struct reader *reader)
{
	int ends[2];

	reader->fd = -1;
	if (pipe2(ends, O_CLOEXEC))
		return error_text_set(&reader->failure, "cannot run %s: %s", reader->command[0],
				      strerror(errno));
	reader->fd = ends[0];
	fcntl(reader->fd, F_SETFL, O_NONBLOCK);

	const struct child_options options = { reader->command[0],
					       reader->command,
					       { -1, ends[1], -1 } };
	int result = child_start(&reader->child, &options, &reader->failure);

	close(ends[1]);
	return result;
}

static void
read_command(struct reader *reader)
{
	struct child *child = &reader->child;
	struct error_text cause = { "" }, ending;

	if (start_command(reader))
		return;

	int error = read_all(reader, &cause);

	while (error == 0 && !child_ends_within(child, COMMAND_POLL_MS))
		error = is_stopping(reader) ? ECANCELED : 0;

	/* Output that ends badly is best explained by how the command did. */
	bool ended_itself =
		error == 0 || (error != ECANCELED && child_ends_within(child, COMMAND_POLL_MS));

	if (!ended_itself)
		stop_producer(reader);

	bool failed = child_finish(child, &ending) != 0;

	reader->producer_goes_on = error == ECANCELED;
	if (failed && ended_itself)
		reader->failure = ending;
	else if (failed || error != ECANCELED || !may_end_at_stop(reader))
		explain(reader, error, &cause);
}

static void *
read_on_thread(void *argument)
{
	struct reader *reader = argument;

	(reader->command ? read_command : read_file)(reader);
	if (reader->fd >= 0)
		close(reader->fd);
	announce_done(reader);
	return NULL;
}

static void
release(struct reader *reader)
{
	weft_fifo_destroy(reader->fifo);
	free(reader->command);
	free(reader);
}

struct reader *
reader_create(struct stage *stage, const char *path, const json_t *command, enum file_format format,
	      size_t chunk_bytes, struct error_text *problem)
{
	struct weft_fifo_options fifo_options = {
		.size = sizeof(fifo_options),
		.segment_bytes = (uint32_t)chunk_bytes,
		.segment_count = (uint32_t)MIN(MAX(READER_AHEAD_BYTES / chunk_bytes, SEGMENTS_MIN),
					       BATCH_MAX),
	};
	struct reader *reader = calloc(1, sizeof(*reader));

	if (!reader || (command && !(reader->command = child_copy_words(command)))) {
		error_text_set(problem, "out of memory");
		free(reader);
		return NULL;
	}
	if (weft_fifo_create(&fifo_options, &reader->fifo)) {
		error_text_set(problem, "%s", weft_last_error());
		release(reader);
		return NULL;
	}
	if (command)
		snprintf(reader->path, sizeof(reader->path), "the output of %s",
			 reader->command[0]);
	else
		snprintf(reader->path, sizeof(reader->path), "%s", path);
	reader->name = strcmp(reader->path, "-") == 0 ? "standard input" : reader->path;
	reader->loop_wakeup = stage_wakeup(stage);
	reader->format = format;
	reader->chunk_bytes = chunk_bytes;
	reader->drain_bytes = -1;
	reader->link_type = format == FORMAT_PCAP ? LINK_TYPE_ETHERNET : 0;
	return reader;
}

void
reader_start(struct reader *reader, struct stage *stage)
{
	int error =
		io_thread_start(&reader->thread, stage_thread_cpus(stage), read_on_thread, reader);

	reader->started = error == 0;
	if (reader->started)
		return;
	explain(reader, -error, &(struct error_text){ "cannot start a thread" });
	announce_done(reader);
}

void
reader_release(struct reader *reader, unsigned chunks)
{
	weft_fifo_release(reader->fifo, chunks);
	if (is_half_empty(reader))
		io_thread_wake(&reader->thread);
}

void
reader_stop(struct reader *reader, enum reader_stop stop)
{
	atomic_store(&reader->stop, MAX(stop, atomic_load(&reader->stop)));
	if (reader->started)
		io_thread_wake(&reader->thread);
}

void
reader_destroy(struct reader *reader)
{
	reader_stop(reader, READER_ABORTING);
	if (!reader->started || io_thread_join(&reader->thread))
		release(reader);
}
