#include <errno.h>

#include "pipeline/file/file_format.h"
#include "pipeline/file/pcap_file.h"
#include "support/units.h"

const char *const format_names[] = {
	[FORMAT_BYTES] = "bytes",
	[FORMAT_LINES] = "lines",
	[FORMAT_RECORDS] = "records",
	[FORMAT_PCAP] = "pcap",
	NULL,
};

enum content
format_content(enum file_format format)
{
	static const enum content contents[] = {
		[FORMAT_BYTES] = CONTENT_BYTES,
		[FORMAT_LINES] = CONTENT_LINES,
		[FORMAT_RECORDS] = CONTENT_RECORDS,
		[FORMAT_PCAP] = CONTENT_PACKETS,
	};

	return contents[format];
}

/* `bytes` at either end asks for a copy, so what would not equal the file is left out. */
unsigned
format_takes(enum file_format format)
{
	static const unsigned refused[] = {
		[FORMAT_BYTES] = CONTENT_BIT(CONTENT_RECORDS) | CONTENT_BIT(CONTENT_PACKETS),
		[FORMAT_LINES] = CONTENT_BIT(CONTENT_BYTES) | CONTENT_BIT(CONTENT_PACKETS),
		[FORMAT_RECORDS] = CONTENT_BIT(CONTENT_BYTES),
		[FORMAT_PCAP] = ~CONTENT_BIT(CONTENT_PACKETS),
	};

	return CONTENT_ANY & ~refused[format];
}

static int
frame_packet(const struct message *message, struct framing *framing, struct error_text *problem)
{
	struct envelope envelope = envelope_read(message->data);

	if (envelope.time_ns / SECOND_NS > UINT32_MAX)
		return error_text_set(problem,
				      "a packet's time is past the year 2106, where pcap ends");
	framing->header[0] = (uint32_t)(envelope.time_ns / SECOND_NS);
	framing->header[1] = (uint32_t)(envelope.time_ns % SECOND_NS);
	framing->header[2] = message->length - ENVELOPE_BYTES;
	framing->header[3] = envelope.original_bytes;
	framing->parts[0].iov_len = sizeof(framing->header);
	return 0;
}

int
format_frame(enum file_format format, const struct stream *stream, const struct message *message,
	     struct framing *framing, struct error_text *problem)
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
static off_t
skip_entries(FILE *file, off_t start, off_t file_bytes, size_t header_words, size_t field,
	     bool little_endian)
{
	uint32_t header[4];

	while (fseeko(file, start, SEEK_SET) == 0 &&
	       fread(header, sizeof(*header), header_words, file) == header_words) {
		off_t end = start + (off_t)(header_words * sizeof(*header)) +
			    (little_endian ? le32toh(header[field]) : header[field]);

		if (end > file_bytes)
			break;
		start = end;
	}
	return start;
}

static off_t
whole_packets(FILE *file, off_t file_bytes, uint32_t link_type, struct error_text *problem)
{
	struct pcap_file_header ours;
	struct pcap_file_header theirs;

	if (pcap_file_make_header(link_type, &ours, problem))
		return -1;
	if (fseeko(file, 0, SEEK_SET) || fread(&theirs, sizeof(theirs), 1, file) != 1 ||
	    memcmp(&ours, &theirs, sizeof(ours)) != 0)
		return error_text_set(problem,
				      "it is not a capture that Weft wrote with this link type");
	return skip_entries(file, sizeof(ours), file_bytes, 4, 2, false);
}

static off_t
whole_lines(FILE *file, off_t end)
{
	char block[BUFSIZ];

	for (size_t length; (length = (size_t)MIN(end, (off_t)sizeof(block)));
	     end -= (off_t)length) {
		if (fseeko(file, end - (off_t)length, SEEK_SET) ||
		    fread(block, length, 1, file) != 1)
			break;

		const char *newline = memrchr(block, '\n', length);

		if (newline)
			return end - (block + length - newline - 1);
	}
	return end;
}

off_t
format_whole_bytes(enum file_format format, uint32_t link_type, FILE *file, off_t file_bytes,
		   struct error_text *problem)
{
	off_t bytes = format == FORMAT_LINES ? whole_lines(file, file_bytes)
		      : format == FORMAT_RECORDS
			      ? skip_entries(file, 0, file_bytes, 1, 0, true)
			      : whole_packets(file, file_bytes, link_type, problem);

	return ferror(file) ? error_text_set(problem, "%s", strerror(errno)) : bytes;
}
