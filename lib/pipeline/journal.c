#include <errno.h>
#include <stdlib.h>

#include "pipeline/journal.h"

/* An entry is its length and its bytes, and never wraps. */
#define LENGTH_BYTES sizeof(uint32_t)

int
journal_init(struct journal *journal, size_t capacity)
{
	*journal = (struct journal){ .ring = malloc(capacity),
				     .capacity = capacity,
				     .wrap_offset = capacity };
	return journal->ring ? 0 : -ENOMEM;
}

void
journal_destroy(struct journal *journal)
{
	free(journal->ring);
	journal->ring = NULL;
}

bool
journal_append(struct journal *journal, const struct message *message)
{
	size_t bytes = LENGTH_BYTES + message->length;

	/* Starting afresh keeps a journal that is seldom full in few pages. */
	if (journal->oldest.number == journal->end.number) {
		journal->oldest.offset = journal->cursor.offset = journal->end.offset = 0;
		journal->wrap_offset = journal->capacity;
	} else if (journal->end.offset <= journal->oldest.offset) {
		if (bytes > journal->oldest.offset - journal->end.offset)
			return false;
	}
	if (bytes > journal->capacity - journal->end.offset) {
		if (bytes > journal->oldest.offset)
			return false;
		journal->wrap_offset = journal->end.offset;
		journal->end.offset = 0;
	}
	if (journal->cursor.number == journal->end.number)
		journal->cursor = journal->end;
	memcpy(journal->ring + journal->end.offset, &message->length, LENGTH_BYTES);
	if (message->length)
		memcpy(journal->ring + journal->end.offset + LENGTH_BYTES, message->data,
		       message->length);
	journal->end =
		(struct journal_place){ journal->end.number + 1, journal->end.offset + bytes };
	return true;
}

static struct message
step(const struct journal *journal, struct journal_place *place)
{
	const char *entry = journal->ring + place->offset;
	uint32_t length;

	memcpy(&length, entry, LENGTH_BYTES);
	place->offset += LENGTH_BYTES + length;
	if (++place->number != journal->end.number && place->offset == journal->wrap_offset)
		place->offset = 0;
	return (struct message){ entry + LENGTH_BYTES, length, 0, length };
}

unsigned
journal_peek(const struct journal *journal, struct message *messages, unsigned capacity)
{
	struct journal_place place = journal->cursor;
	unsigned count = 0;

	while (count < capacity && place.number != journal->end.number)
		messages[count++] = step(journal, &place);
	return count;
}

void
journal_advance(struct journal *journal, unsigned count)
{
	while (count--)
		step(journal, &journal->cursor);
}

void
journal_forget(struct journal *journal, uint64_t number)
{
	while (journal->oldest.number < MIN(number, journal->cursor.number)) {
		step(journal, &journal->oldest);
		if (journal->oldest.offset == 0)
			journal->wrap_offset = journal->capacity;
	}
}

size_t
journal_used_bytes(const struct journal *journal)
{
	if (journal->oldest.number == journal->end.number)
		return 0;
	if (journal->end.offset > journal->oldest.offset)
		return journal->end.offset - journal->oldest.offset;
	return journal->wrap_offset - journal->oldest.offset + journal->end.offset;
}
