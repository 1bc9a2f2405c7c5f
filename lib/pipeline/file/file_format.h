/* How messages lie in a file. */
#ifndef PIPELINE_FILE_FILE_FORMAT_H
#define PIPELINE_FILE_FILE_FORMAT_H

#include "pipeline/stage.h"

enum file_format {
	FORMAT_BYTES,
	FORMAT_LINES,
	FORMAT_RECORDS,
	FORMAT_PCAP,
};

extern const char *const format_names[];

#define RECORD_LENGTH_BYTES 4u

/* What reading a file of this format makes. */
enum content format_content(enum file_format format);

/* The CONTENT_BIT()s that it can be written from. */
unsigned format_takes(enum file_format format);

/* A message as it is written. */
struct framing {
	uint32_t header[4];
	struct iovec parts[3]; /* the header, the payload and what ends it */
	size_t bytes;
};

/*
 * Frames a whole message, or in FORMAT_BYTES a piece. Returns 0, or -1 if the format cannot hold
 * it.
 */
int format_frame(enum file_format format, const struct stream *stream,
		 const struct message *message, struct framing *framing,
		 struct error_text *problem);

/*
 * How many of the `file_bytes` of a regular file are whole messages, or -1 if none can be added to
 * it. It blocks.
 */
off_t format_whole_bytes(enum file_format format, uint32_t link_type, FILE *file, off_t file_bytes,
			 struct error_text *problem);

#endif
