#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/pcap_file.h"
#include "pipeline/quantity.h"
#include "pipeline/reader.h"
#include "pipeline/run.h"

#define SEGMENTS_MIN 2u

static bool
is_stopping(void *argument)
{
	struct reader *reader = argument;

	return atomic_load(&reader->stopping);
}

/* Waiting for half the FIFO saves a wake-up for each segment. */
static bool
has_room(void *argument)
{
	struct reader *reader = argument;

	return is_stopping(reader) ||
	       weft_fifo_used_bytes(reader->fifo) <= weft_fifo_payload_limit(reader->fifo) / 2;
}

/* False if it was stopped first. */
static bool
claim_chunk(struct reader *reader)
{
	while (weft_fifo_claim(reader->fifo, reader->chunk_bytes, &reader->claim)) {
		if (is_stopping(reader))
			return false;
		io_thread_sleep(&reader->thread, -1, has_room, reader);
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
	bell_ring(reader->loop_bell);
}

/* As read(), but it waits where a stop can reach it, which is then ECANCELED. */
static ssize_t
read_input(struct reader *reader, void *buffer, size_t capacity)
{
	while (!is_stopping(reader)) {
		if (!reader->has_an_end &&
		    !io_thread_sleep(&reader->thread, reader->fd, is_stopping, reader))
			continue;

		ssize_t length = read(reader->fd, buffer, capacity);

		if (length >= 0 || (errno != EAGAIN && errno != EINTR))
			return length;
	}
	errno = ECANCELED;
	return -1;
}

static void
announce_open(struct reader *reader)
{
	atomic_store(&reader->opened, true);
	bell_ring(reader->loop_bell);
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

/* False if it was stopped first. */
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

/* Packets from a pipe go on before it waits for more. */
static ssize_t
read_for_libpcap(void *argument, char *buffer, size_t capacity)
{
	struct reader *reader = argument;

	if (!reader->has_an_end)
		commit_chunk(reader);
	return read_input(reader, buffer, capacity);
}

static int
read_packets(struct reader *reader, pcap_t *pcap, struct problem *cause)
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
	problem_set(cause, "%s", pcap_geterr(pcap));
	return EPROTO;
}

/* As read_chunks(). EPROTO comes with a cause. */
static int
read_capture(struct reader *reader, struct problem *cause)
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
		problem_set(cause, "%s", text);
		fclose(file);
	}
	return error && is_stopping(reader) ? ECANCELED : error;
}

static void
finish(struct reader *reader, int error, const struct problem *cause)
{
	/* A stop is how a pipe or a terminal normally ends, but it leaves a file incomplete. */
	if (error == ECANCELED && (reader->has_an_end || !atomic_load(&reader->opened)))
		problem_set(&reader->failure, "stopped before the end of %s", reader->name);
	else if (error && error != ECANCELED)
		problem_set(&reader->failure, "cannot read %s: %s", reader->name,
			    cause->text[0] ? cause->text : strerror(error));
	atomic_store(&reader->done, true);
	announce_open(reader);
}

static void *
read_on_thread(void *argument)
{
	struct reader *reader = argument;
	struct problem cause = { "" };
	struct stat status = { 0 };

	/* Without O_NONBLOCK a named pipe would wait for its writer where no stop can reach it. */
	reader->fd = strcmp(reader->path, "-") == 0
			     ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			     : open(reader->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	int error = reader->fd < 0 || fstat(reader->fd, &status) ? errno : 0;

	reader->has_an_end = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
	reader->file_bytes = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	if (!error)
		error = reader->is_capture ? read_capture(reader, &cause) : read_chunks(reader);
	if (reader->fd >= 0)
		close(reader->fd);
	finish(reader, error, &cause);
	return NULL;
}

struct reader *
reader_create(struct stage *stage, const char *path, bool is_capture, size_t chunk_bytes,
	      struct problem *problem)
{
	struct weft_fifo_options fifo_options = {
		.size = sizeof(fifo_options),
		.segment_bytes = (uint32_t)chunk_bytes,
		.segment_count = (uint32_t)MIN(MAX(READER_AHEAD_BYTES / chunk_bytes, SEGMENTS_MIN),
					       BATCH_MAX),
	};
	struct reader *reader = calloc(1, sizeof(*reader));

	if (!reader || weft_fifo_create(&fifo_options, &reader->fifo)) {
		problem_set(problem, "%s", reader ? weft_last_error() : "out of memory");
		free(reader);
		return NULL;
	}
	snprintf(reader->path, sizeof(reader->path), "%s", path);
	reader->name = strcmp(path, "-") == 0 ? "standard input" : reader->path;
	reader->loop_bell = stage_bell(stage);
	reader->is_capture = is_capture;
	reader->chunk_bytes = chunk_bytes;
	reader->link_type = is_capture ? LINK_TYPE_ETHERNET : 0;
	return reader;
}

void
reader_start(struct reader *reader, struct stage *stage)
{
	int error = io_thread_start(&reader->thread, &stage->pipeline->run->cpus, read_on_thread,
				    reader);

	reader->started = error == 0;
	if (error)
		finish(reader, -error, &(struct problem){ "cannot start a thread" });
}

void
reader_release(struct reader *reader, unsigned chunks)
{
	weft_fifo_release(reader->fifo, chunks);
	if (has_room(reader))
		io_thread_wake(&reader->thread);
}

void
reader_stop(struct reader *reader)
{
	atomic_store(&reader->stopping, true);
	if (reader->started)
		io_thread_wake(&reader->thread);
}

void
reader_destroy(struct reader *reader)
{
	reader_stop(reader);
	if (reader->started && !io_thread_join(&reader->thread))
		return;
	weft_fifo_destroy(reader->fifo);
	free(reader);
}
