/* A file for the messages that a send with `reconnect` has given up on, in a format for `read`. */
#ifndef PIPELINE_REMOTE_BACKLOG_H
#define PIPELINE_REMOTE_BACKLOG_H

#include "pipeline/file/writer.h"
#include "pipeline/journal.h"

/* Zeroed, it has no file. It makes one for its first message. */
struct backlog {
	struct writer *writer;
	uint64_t messages;
	struct error_text failure; /* empty unless messages are being lost */
};

/* Moves as many of the stream's messages out of the journal as fit now. Returns whether any did. */
bool backlog_take(struct backlog *backlog, const struct stream *stream, struct journal *journal);

/* After the last message, in every turn until it returns true. It tells the user where they are. */
bool backlog_close(struct backlog *backlog, struct stage *stage);

#endif
