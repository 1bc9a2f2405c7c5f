/*
 * Where a writer's thread puts messages: a file or a pipe. It sees to it that a file holds whole
 * messages, that they go to the file that has the name, and that publishing one destroys nothing
 * that may still be wanted.
 *
 * These calls block. Those that return int give 0, or -1 with the cause in `problem`.
 */
#ifndef PIPELINE_FILE_DESTINATION_H
#define PIPELINE_FILE_DESTINATION_H

#include "pipeline/file/file_format.h"
#include "pipeline/file/output.h"

struct destination_options {
	const char *path;
	enum file_format format;
	enum output_policy policy; /* any but OUTPUT_REPLACE makes a log, which may be rotated */
	struct stream_format stream_format; /* of the first sender */
	bool has_several_senders;
};

/* Set the first four members and zero the rest. */
struct destination {
	const struct destination_options *options;
	const atomic_bool *cancelled; /* ends a wait for a pipe's reader */
	void (*note)(void *context, const char *line);
	void *note_context;

	struct output output;
	uint64_t unsettled_bytes; /* since a message last ended in a file that had its name */
	bool has_messages;
	char marker[OUTPUT_PATH_BYTES]; /* the name of PATH.unfinished if that exists, or empty */
};

/* Unless this fails, end with a commit that succeeds, a suspend or an abandon. */
int destination_open(struct destination *destination, struct error_text *problem);

int destination_write(struct destination *destination, const void *data, size_t length,
		      bool ends_message, struct error_text *problem);

/* If a log has lost its name, goes on in the file that has it now. Any other file fails. */
int destination_follow(struct destination *destination, struct error_text *problem);

/*
 * What has been written is on disk. With `publish` it may be confirmed: it is under the final name,
 * or has been read from the pipe.
 */
int destination_sync(struct destination *destination, bool publish, struct error_text *problem);

int destination_commit(struct destination *destination, struct error_text *problem);

/* Whether any of what was written is under the final name. */
bool destination_has_published(const struct destination *destination);

/* Closes a file that holds all that was confirmed, and that a later run is to add to. */
void destination_suspend(struct destination *destination);

/* Appends to `problem` what has become of the data. */
void destination_abandon(struct destination *destination, struct error_text *problem);

#endif
