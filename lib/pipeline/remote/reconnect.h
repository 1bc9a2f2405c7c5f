/*
 * A send's `reconnect`. It stands between a stream and the stage's connections, keeps each message
 * until the far sink has consumed it, and after a failure starts again from there. What it gives
 * up on goes to a backlog file.
 */
#ifndef PIPELINE_REMOTE_RECONNECT_H
#define PIPELINE_REMOTE_RECONNECT_H

#include "pipeline/remote/journal.h"

/* Set the first five members and zero the rest. */
struct resumer_set {
	struct stage *stage;
	const char *to;
	uint64_t journal_bytes;
	uint64_t patience_ns;
	void (*abort)(struct stream *attempt, const char *reason);

	uint64_t stopped_ns; /* when a signal came, or 0 */
	uint64_t reconnects;
	uint64_t possible_repeats;
	LIST_HEAD(, resumer) all;
	LIST_HEAD(, resumer) active; /* all but those that are connected and have nothing to do */
};

struct resumer;

/* On the main thread. It shows the receiver's absence and the backlog to weft-ctl. */
int resumer_set_start(struct resumer_set *set, struct error_text *problem);

/* NULL once it has answered the stream, for lack of memory. */
struct resumer *resumer_create(struct resumer_set *set, struct stream *stream);

unsigned resumer_push(struct resumer *resumer, const struct message *messages, unsigned count);
uint64_t resumer_consumed(const struct resumer *resumer);

/* Its stream has ended, or has new drops. */
void resumer_note_change(struct resumer *resumer);

/* The resumer opens each attempt with stream_open_within(), and is its `from_state`. */
void resumer_note_connected(struct stream *attempt);
void resumer_answered(struct stream *attempt);

bool resumer_set_poll(struct resumer_set *set);

/* It blocks until what is unconfirmed has been saved. */
void resumer_set_close(struct resumer_set *set);

#endif
