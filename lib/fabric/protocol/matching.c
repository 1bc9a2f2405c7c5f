#include "fabric/protocol/matching.h"

#include "fabric/protocol/message.h"

#define LAST_MASK (MATCHING_MASKS - 1)

/* The index of messages leaves out no more bits than this, or it would tell too few apart. */
#define MESSAGES_IGNORE_BITS_MAX 8

void
matching_init(struct matching *matching)
{
	*matching = (struct matching){ .masks[LAST_MASK].ignore = UINT64_MAX };
	TAILQ_INIT(&matching->posted);
	TAILQ_INIT(&matching->unexpected);
	table_init(&matching->receives);
	table_init(&matching->messages);
}

void
matching_destroy(struct matching *matching)
{
	table_destroy(&matching->receives);
	table_destroy(&matching->messages);
}

static bool
matches(const struct operation *receive, const struct message *message)
{
	return !((receive->result.tag ^ message->header.tag) & ~receive->ignore) &&
	       (!receive->peer || receive->peer == message->peer) && !message->claimed;
}

static uint64_t
hash_of(const struct peer *peer, uint64_t tag, uint64_t ignore)
{
	return table_hash(tag & ~ignore, (uintptr_t)peer ^ ignore);
}

static unsigned
choose_mask(struct matching *matching, uint64_t ignore)
{
	unsigned unused = LAST_MASK;

	for (unsigned i = 0; i < MATCHING_MASKS; i++) {
		if (matching->masks[i].ignore == ignore)
			return i;
		if (!matching->masks[i].users)
			unused = MIN(unused, i);
	}
	if (unused != LAST_MASK)
		matching->masks[unused].ignore = ignore;
	return unused;
}

void
matching_add_receive(struct matching *matching, struct operation *receive)
{
	unsigned mask = choose_mask(matching, receive->ignore);

	receive->mask_index = (uint8_t)mask;
	receive->turn = matching->next_turn++;
	matching->masks[mask].users++;
	TAILQ_INSERT_TAIL(&matching->posted, receive, entry);
	table_insert(&matching->receives, &receive->indexed,
		     hash_of(receive->peer, receive->result.tag, matching->masks[mask].ignore));
}

void
matching_remove_receive(struct matching *matching, struct operation *receive)
{
	matching->masks[receive->mask_index].users--;
	TAILQ_REMOVE(&matching->posted, receive, entry);
	table_remove(&matching->receives, &receive->indexed);
}

/* Returns the first receive of the hash that matches, or `best` if that was posted earlier. */
static struct operation *
improve(const struct matching *matching, const struct message *message, uint64_t hash,
	struct operation *best)
{
	TABLE_FOREACH(entry, &matching->receives, hash) {
		struct operation *receive = TABLE_OWNER(struct operation, entry);

		if (best && best->turn < receive->turn)
			break;
		if (matches(receive, message))
			return receive;
	}
	return best;
}

struct operation *
matching_find_receive(const struct matching *matching, const struct message *message)
{
	struct operation *best = TAILQ_FIRST(&matching->posted);
	uint64_t tag = message->header.tag;

	if (!best || matches(best, message))
		return best;
	best = NULL;
	for (unsigned i = 0; i < MATCHING_MASKS; i++) {
		uint64_t ignore = matching->masks[i].ignore;

		if (!matching->masks[i].users)
			continue;
		best = improve(matching, message, hash_of(message->peer, tag, ignore), best);
		best = improve(matching, message, hash_of(NULL, tag, ignore), best);
	}
	return best;
}

static void
index_message(struct matching *matching, struct message *message)
{
	table_insert(&matching->messages, &message->indexed,
		     hash_of(message->peer, message->header.tag, matching->messages_ignore));
}

void
matching_add_message(struct matching *matching, struct message *message)
{
	TAILQ_INSERT_TAIL(&matching->unexpected, message, entry);
	TAILQ_INSERT_TAIL(&message->peer->unexpected[message_is_tagged(message)], message,
			  peer_entry);
	index_message(matching, message);
}

void
matching_remove_message(struct matching *matching, struct message *message)
{
	TAILQ_REMOVE(&matching->unexpected, message, entry);
	TAILQ_REMOVE(&message->peer->unexpected[message_is_tagged(message)], message, peer_entry);
	table_remove(&matching->messages, &message->indexed);
}

/* Returns false if the index cannot serve a receive that ignores these bits. */
static bool
widen_index(struct matching *matching, uint64_t ignore)
{
	uint64_t wider = matching->messages_ignore | ignore;
	struct message *message;

	if (wider == matching->messages_ignore)
		return true;
	if (__builtin_popcountll(wider) > MESSAGES_IGNORE_BITS_MAX)
		return false;
	matching->messages_ignore = wider;
	TAILQ_FOREACH(message, &matching->unexpected, entry) {
		table_remove(&matching->messages, &message->indexed);
		index_message(matching, message);
	}
	return true;
}

struct message *
matching_find_message(struct matching *matching, const struct operation *receive)
{
	struct message *message = NULL;

	if (TAILQ_EMPTY(&matching->unexpected))
		return NULL;
	if (!receive->peer) {
		TAILQ_FOREACH(message, &matching->unexpected, entry)
			if (matches(receive, message))
				break;
	} else if (widen_index(matching, receive->ignore)) {
		TABLE_FOREACH(
			entry, &matching->messages,
			hash_of(receive->peer, receive->result.tag, matching->messages_ignore))
			if (matches(receive, TABLE_OWNER(struct message, entry)))
				return TABLE_OWNER(struct message, entry);
	} else {
		TAILQ_FOREACH(message,
			      &receive->peer->unexpected[(receive->flags & FI_TAGGED) != 0],
			      peer_entry)
			if (matches(receive, message))
				break;
	}
	return message;
}
