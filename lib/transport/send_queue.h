/* The messages of one flow, from the call that accepts them until the peer has them. */
#ifndef TRANSPORT_SEND_QUEUE_H
#define TRANSPORT_SEND_QUEUE_H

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
	uint32_t capacity;
	uint32_t notifications; /* events owed, now or later */
};

static inline struct queued_message *
send_queue_at(const struct send_queue *queue, uint64_t number)
{
	return &queue->ring[number & (queue->capacity - 1)];
}

/* -ENOMEM, or -ENOBUFS for a buffered message, changes nothing. */
int send_queue_push(struct send_queue *queue, struct transport *transport,
		    const struct weft_message *message, uint32_t length);

/* The peer has every message before `number`: lets go of their bytes. */
void send_queue_retire(struct send_queue *queue, struct transport *transport, uint64_t number);

/* Lets go of the bytes of all the others. Their events are still owed. Call it once. */
void send_queue_abandon(struct send_queue *queue, struct transport *transport);

/* Gives the ring back, forgetting any events. No message may still hold bytes. */
void send_queue_release(struct send_queue *queue, struct transport *transport);

/* Copies part of a message out, and returns the running CRC with those bytes added. */
uint32_t send_queue_copy(const struct queued_message *message, uint32_t offset, uint32_t length,
			 uint8_t *destination, uint32_t crc);

#endif
