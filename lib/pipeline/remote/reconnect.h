/*
 * The `reconnect` key of send. A struct reconnect stands between one stream and the stage's
 * connections. It keeps each message until the far sink has consumed it, and after a failure starts
 * a new attempt from there. Messages that it gives up on go to a backlog file.
 */
#ifndef PIPELINE_REMOTE_RECONNECT_H
#define PIPELINE_REMOTE_RECONNECT_H

#include "pipeline/journal.h"
#include "pipeline/remote/lookup.h"

/* Set the first six members and zero the rest. */
struct reconnect_set {
	struct stage *stage;
	const char *to;
	struct lookup *lookup;
	uint64_t journal_bytes;
	uint64_t reconnect_for_ns;
	void (*abort)(struct stream *attempt, const char *reason);

	uint64_t stopped_ns; /* when a signal came, or 0 */
	uint64_t reconnects;
	uint64_t possible_repeats;
	LIST_HEAD(, reconnect) all;
	LIST_HEAD(, reconnect) active; /* all but those that are connected and have nothing to do */
};

struct reconnect;

/* Shows the receiver's absence and the backlog to weft-ctl. Call it on the main thread. */
int reconnect_set_start(struct reconnect_set *set, struct error_text *problem);

/* Without memory it fails the stream and returns NULL. */
struct reconnect *reconnect_create(struct reconnect_set *set, struct stream *stream);

unsigned reconnect_push(struct reconnect *reconnect, const struct message *messages,
			unsigned count);
uint64_t reconnect_consumed(const struct reconnect *reconnect);

/* Its stream has ended, or has new drops. */
void reconnect_note_change(struct reconnect *reconnect);

/* The reconnect opens each attempt with stream_open_within(), and is its `from_state`. */
void reconnect_note_connected(struct stream *attempt);
void reconnect_answered(struct stream *attempt);

bool reconnect_set_poll(struct reconnect_set *set);

/* Blocks until the unconfirmed messages have been saved. */
void reconnect_set_close(struct reconnect_set *set);

#endif
