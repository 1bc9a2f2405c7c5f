/*
 * An endpoint's posted receives and unexpected messages, indexed so that each finds the oldest of
 * the other that suits it. Under the domain's lock.
 */
#ifndef FABRIC_PROTOCOL_MATCHING_H
#define FABRIC_PROTOCOL_MATCHING_H

#include "fabric/protocol/operation.h"

#define MATCHING_MASKS 8

TAILQ_HEAD(message_list, message);

/*
 * An MPI ignores a protocol bit or two even in an "exact" tag. So a receive is indexed by its peer
 * and the bits that it does not ignore, and a message looks once for each mask that is in use.
 */
struct matching {
	struct operation_list posted;
	struct table receives;
	struct {
		uint64_t ignore;
		size_t users;
	} masks[MATCHING_MASKS]; /* the last ignores all, and serves when the others are taken */
	uint64_t next_turn;

	struct message_list unexpected;
	struct table messages; /* by peer, and by the tag without `messages_ignore` */
	uint64_t messages_ignore;
};

void matching_init(struct matching *matching);
void matching_destroy(struct matching *matching);

void matching_add_receive(struct matching *matching, struct operation *receive);
void matching_remove_receive(struct matching *matching, struct operation *receive);
struct operation *matching_find_receive(const struct matching *matching,
					const struct message *message);

void matching_add_message(struct matching *matching, struct message *message);
void matching_remove_message(struct matching *matching, struct message *message);
struct message *matching_find_message(struct matching *matching, const struct operation *receive);

#endif
