/* Cuts chunks of a file into lines or records. Those that lie within one chunk are not copied. */
#ifndef PIPELINE_FILE_SPLITTER_H
#define PIPELINE_FILE_SPLITTER_H

#include "pipeline/file/file_format.h"

/* Set the first two members and zero the rest. */
struct splitter {
	enum file_format format; /* FORMAT_LINES, or any other for records */
	uint32_t limit_bytes;
	uint64_t count;
	char *carry; /* the start of a message whose end is in a later chunk */
	size_t carry_bytes;
	size_t carry_capacity;
};

/*
 * Takes from the front of `chunk`, and returns up to BATCH_MAX messages, or -1 with the cause. They
 * are valid as long as the chunk is, and until the next call.
 */
int splitter_split(struct splitter *splitter, struct iovec *chunk, struct message *messages,
		   struct error_text *problem);

/* At the end of the input: 1 for a last line that is not terminated, 0, or -1 for a part of a
 * record. */
int splitter_finish(struct splitter *splitter, struct message *message, struct error_text *problem);

void splitter_destroy(struct splitter *splitter);

#endif
