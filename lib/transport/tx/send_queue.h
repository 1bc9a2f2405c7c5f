/* The messages of one flow, from the call that accepts them until the peer has them. */
#ifndef TRANSPORT_TX_SEND_QUEUE_H
#define TRANSPORT_TX_SEND_QUEUE_H

#include <weft.h>

#include "transport/transport.h"

struct queued_message {
	const void *data; /* the bytes, or with several parts a copy of the caller's gather list */
	void *context;
	uint32_t length;
	uint8_t flags; /* the mode, and WEFT_NOTIFY if an event is owed */
	uint8_t part_count; /* 0 when `data` is the bytes */
};

/* Messages are numbered from 0, and reported <= received <= unsent <= accepted. */
struct send_queue {
	struct queued_message *ring;
	uint64_t reported;
	uint64_t received;
	uint64_t unsent; /* the first with bytes that no segment has yet */
	uint64_t accepted;
	uint64_t unsent_charge;
	uint64_t arena_bytes;
	uint32_t cut_bytes; /* of the first unsent message, already in segments */
	uint32_t capacity;
	uint32_t allocations; /* messages with memory of the pool or the arena */
	uint32_t notifications; /* events owed, now or later */
};

static inline struct queued_message *
send_queue_at(const struct send_queue *queue, uint64_t number)
{
	return &queue->ring[number & (queue->capacity - 1)];
}

/* How many more messages the ring holds before it must grow. */
static inline uint32_t
send_queue_room(const struct send_queue *queue)
{
	return queue->capacity - (uint32_t)(queue->accepted - queue->reported);
}

/* Takes a copied or direct message for which the ring has room. False for lack of memory. */
bool send_queue_append(struct send_queue *queue, struct pool *pool, const void *data,
		       uint32_t length, unsigned flags, void *context);

struct send_limits {
	uint64_t arena_bytes; /* the queue's own share */
	uint32_t message_bytes;
	uint32_t unsent_charge;
};

/*
 * Takes messages for as long as they have the first one's flags, which are valid, and fit.
 * Returns how many, and sets `error` if it refuses one.
 */
unsigned send_queue_push(struct send_queue *queue, struct transport *transport,
			 const struct send_limits *limits, const struct weft_message *messages,
			 unsigned count, int *error);

/* Frees the bytes of the messages from `first` up to `end`, once. Their events are still owed. */
void send_queue_release_bytes(struct send_queue *queue, struct transport *transport, uint64_t first,
			      uint64_t end);

/* The same, but quick for a queue that has only borrowed bytes. */
static inline void
send_queue_free_bytes(struct send_queue *queue, struct transport *transport, uint64_t first,
		      uint64_t end)
{
	if (queue->allocations)
		send_queue_release_bytes(queue, transport, first, end);
}

/* Gives the ring back, forgetting any events. No message may still hold bytes. */
void send_queue_release(struct send_queue *queue, struct transport *transport);

/* The message's bytes from an offset within it, as far as they lie together. */
static inline struct iovec
send_queue_span(const struct queued_message *message, uint32_t offset)
{
	const struct iovec *part = message->data;

	if (likely(!message->part_count))
		return (struct iovec){ (uint8_t *)message->data + offset,
				       message->length - offset };
	for (; offset >= part->iov_len; part++)
		offset -= part->iov_len;
	return (struct iovec){ (uint8_t *)part->iov_base + offset, part->iov_len - offset };
}

/* Copies part of a message out. */
void send_queue_copy(const struct queued_message *message, uint32_t offset, uint32_t length,
		     uint8_t *destination);

#endif
