/* Copies of messages, kept in order until they are forgotten, with a cursor that can go back. */
#ifndef PIPELINE_JOURNAL_H
#define PIPELINE_JOURNAL_H

#include "pipeline/stage.h"

struct journal_place {
	uint64_t number;
	size_t offset;
};

/* oldest <= cursor <= end, by number. */
struct journal {
	char *ring;
	size_t capacity;
	size_t wrap_offset; /* where the entries stop before they go on at 0; else the capacity */
	struct journal_place oldest;
	struct journal_place cursor;
	struct journal_place end;
};

/* Returns 0 or -ENOMEM. A message takes at most WEFT_ARENA_OVERHEAD beyond its length. */
int journal_init(struct journal *journal, size_t capacity);
void journal_destroy(struct journal *journal);

/* Takes a whole message. False if there is no room now. */
bool journal_append(struct journal *journal, const struct message *message);

/* Shows messages from the cursor on, without moving it. Returns how many. */
unsigned journal_peek(const struct journal *journal, struct message *messages, unsigned capacity);
void journal_advance(struct journal *journal, unsigned count);

/* Forgets those before `number`, as far as the cursor. */
void journal_forget(struct journal *journal, uint64_t number);

/* Counts the four bytes that each message takes beyond its length. */
size_t journal_used_bytes(const struct journal *journal);

static inline void
journal_rewind(struct journal *journal)
{
	journal->cursor = journal->oldest;
}

#endif
