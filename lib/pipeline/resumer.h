/*
 * A send's `reconnect`. It stands between a stream and the stage's connections, keeps each message
 * until the far sink has consumed it, and after a failure starts again from there.
 */
#ifndef PIPELINE_RESUMER_H
#define PIPELINE_RESUMER_H

#include "pipeline/journal.h"

struct resumer_set {
	struct stage *stage;
	const char *to;
	uint64_t journal_bytes;
	uint64_t patience_ns;
	uint64_t reconnects;
	uint64_t possible_repeats;
	LIST_HEAD(, resumer) all;
};

struct resumer;

/* NULL once it has answered the stream, for lack of memory. */
struct resumer *resumer_create(struct resumer_set *set, struct stream *stream);

unsigned resumer_push(struct resumer *resumer, const struct message *messages, unsigned count);
uint64_t resumer_consumed(const struct resumer *resumer);

/* The resumer opens each attempt with stream_open_within(), and is its `from_state`. */
void resumer_note_connected(struct stream *attempt);
void resumer_answered(struct stream *attempt);

bool resumer_set_poll(struct resumer_set *set);
void resumer_set_close(struct resumer_set *set);

#endif
