#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "pipeline/format.h"
#include "pipeline/pcap_file.h"
#include "pipeline/quantity.h"

const char *const format_names[] = {
	[FORMAT_BYTES] = "bytes",
	[FORMAT_LINES] = "lines",
	[FORMAT_RECORDS] = "records",
	[FORMAT_PCAP] = "pcap",
	NULL,
};

static int
frame_packet(const struct message *message, struct framing *framing, struct problem *problem)
{
	struct envelope envelope = envelope_read(message->data);

	if (envelope.time_ns / SECOND_NS > UINT32_MAX)
		return problem_set(problem,
				   "a packet's time is past the year 2106, where pcap ends");
	framing->header[0] = (uint32_t)(envelope.time_ns / SECOND_NS);
	framing->header[1] = (uint32_t)(envelope.time_ns % SECOND_NS);
	framing->header[2] = message->length - ENVELOPE_BYTES;
	framing->header[3] = envelope.original_bytes;
	framing->parts[0].iov_len = sizeof(framing->header);
	return 0;
}

int
format_frame(enum format format, const struct stream *stream, const struct message *message,
	     struct framing *framing, struct problem *problem)
{
	const struct message payload = stream_payload(stream, message);
	const char *text = payload.data;

	framing->parts[0] = (struct iovec){ framing->header, 0 };
	framing->parts[1] = (struct iovec){ (void *)payload.data, payload.length };
	framing->parts[2] = (struct iovec){ "\n", 0 };
	if (format == FORMAT_LINES) {
		framing->parts[2].iov_len = !payload.length || text[payload.length - 1] != '\n';
	} else if (format == FORMAT_RECORDS) {
		framing->header[0] = htole32(payload.length);
		framing->parts[0].iov_len = RECORD_LENGTH_BYTES;
	} else if (format == FORMAT_PCAP && frame_packet(message, framing, problem)) {
		return -1;
	}
	framing->bytes = framing->parts[0].iov_len + payload.length + framing->parts[2].iov_len;
	return 0;
}

/* Steps from `start` over entries whose header has their length at `field`. */
static int
check_entries(FILE *file, off_t start, size_t header_words, size_t field, bool little_endian,
	      struct problem *problem)
{
	struct stat status;
	uint32_t header[4];

	if (fstat(fileno(file), &status))
		return problem_set(problem, "%s", strerror(errno));
	while (start < status.st_size) {
		off_t end = status.st_size + 1;

		if (fseeko(file, start, SEEK_SET) == 0 &&
		    fread(header, sizeof(*header), header_words, file) == header_words)
			end = start + (off_t)(header_words * sizeof(*header)) +
			      (little_endian ? le32toh(header[field]) : header[field]);
		if (end > status.st_size)
			return problem_set(
				problem, "it ends within a message; its first %jd bytes are whole",
				(intmax_t)start);
		start = end;
	}
	return 0;
}

static int
check_capture(FILE *file, uint32_t link_type, struct problem *problem)
{
	struct pcap_file_header ours;
	struct pcap_file_header theirs;

	if (pcap_file_make_header(link_type, &ours, problem))
		return -1;
	if (fread(&theirs, sizeof(theirs), 1, file) != 1 ||
	    memcmp(&ours, &theirs, sizeof(ours)) != 0)
		return problem_set(problem,
				   "it is not a capture that Weft wrote with this link type");
	return check_entries(file, sizeof(ours), 4, 2, false, problem);
}

int
format_check_end(enum format format, uint32_t link_type, const char *path, struct problem *problem)
{
	if (format == FORMAT_BYTES)
		return 0;

	FILE *file = fopen(path, "rbe");
	struct problem cause;
	int result;

	if (!file)
		result = problem_set(&cause, "cannot read its end: %s", strerror(errno));
	else if (format == FORMAT_LINES)
		result = fseeko(file, -1, SEEK_END) == 0 && fgetc(file) != '\n';
	else if (format == FORMAT_RECORDS)
		result = check_entries(file, 0, 1, 0, true, &cause);
	else
		result = check_capture(file, link_type, &cause);
	if (file)
		fclose(file);
	return result < 0 ? problem_set(problem, "cannot add to %s: %s", path, cause.text) : result;
}
