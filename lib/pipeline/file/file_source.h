/*
 * What read and run share: a source of a reader's input. Its chunks are passed on in place as
 * bytes, or else cut into messages.
 */
#ifndef PIPELINE_FILE_FILE_SOURCE_H
#define PIPELINE_FILE_FILE_SOURCE_H

#include "pipeline/file/reader.h"
#include "pipeline/file/splitter.h"

enum pace {
	PACE_NONE,
	PACE_RECORDED
};

/* The stage's options. */
struct file_options {
	const char *path;
	json_t *command; /* in place of a path */
	uint64_t format;
	uint64_t size;
	uint64_t pace;
};

/* The start of the stage's state. */
struct file_source {
	struct reader *reader;
	enum {
		SOURCE_NEW,
		SOURCE_OPENING,
		SOURCE_OPEN
	} step;
	struct stream *stream;
	bool stopped;
	bool awaits_command; /* and holds the pipeline until that has ended */

	unsigned pushed; /* bytes: chunks that the next stage took, and may still be reading */

	struct splitter splitter;
	bool has_chunk;
	struct iovec rest; /* of that chunk */
	unsigned batch_next;
	unsigned batch_due;
	unsigned batch_count;
	struct message batch[BATCH_MAX];

	/* When the first packet was recorded, and when it was passed on. */
	uint64_t recorded_ns;
	uint64_t began_ns;
};

/* A stage's table takes each of these as the function of the same name. */
int file_source_check(struct plan_stage *stage, struct traffic *traffic,
		      struct error_text *problem);
int file_source_start(struct stage *stage, struct error_text *problem);
void file_source_close(struct stage *stage);
bool file_source_poll(struct stage *stage);
void file_source_stop(struct stage *stage, enum stop_cause cause);
void file_source_answered(struct stage *stage, struct stream *stream);

#endif
