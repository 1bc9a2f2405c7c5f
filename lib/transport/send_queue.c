#include "transport/send_queue.h"

#include <errno.h>

#include "checksum/crc32c.h"
#include "transport/wire.h"

#define RING_MIN 4

/* Only empty buffered messages, which no other limit counts, can come near it. */
#define RING_MAX (1u << 25)

static int
grow(struct send_queue *queue, struct transport *transport)
{
	uint32_t capacity = MAX(2 * queue->capacity, RING_MIN);
	struct queued_message *ring = NULL;

	if (capacity <= RING_MAX)
		ring = pool_allocate(&transport->pool, capacity * sizeof(*ring));
	if (!ring)
		return -ENOMEM;
	for (uint64_t number = queue->reported; number != queue->accepted; number++)
		ring[number & (capacity - 1)] = *send_queue_at(queue, number);
	if (queue->ring)
		pool_release(&transport->pool, queue->ring, queue->capacity * sizeof(*ring));
	queue->ring = ring;
	queue->capacity = capacity;
	return 0;
}

static int
borrow(struct queued_message *queued, struct transport *transport,
       const struct weft_message *message)
{
	if (likely(message->part_count == 1)) {
		queued->data = message->parts[0].iov_base;
		return 0;
	}

	size_t list_bytes = message->part_count * sizeof(*message->parts);
	struct iovec *parts = pool_allocate(&transport->pool, list_bytes);

	if (!parts)
		return -ENOMEM;
	queued->data = memcpy(parts, message->parts, list_bytes);
	queued->part_count = message->part_count;
	return 0;
}

static int
pack(struct queued_message *queued, struct send_queue *queue, struct transport *transport,
     const struct weft_message *message)
{
	uint8_t *at;

	if (queued->flags & WEFT_BUFFERED) {
		at = arena_allocate(&transport->arena, queued->length);
		if (!at)
			return -ENOBUFS;
		queue->arena_bytes += queued->length + WEFT_ARENA_OVERHEAD;
	} else {
		at = pool_allocate(&transport->pool, queued->length);
		if (!at)
			return -ENOMEM;
	}
	queued->data = at;
	for (uint32_t i = 0; i < message->part_count; i++)
		if (message->parts[i].iov_len)
			at = mempcpy(at, message->parts[i].iov_base, message->parts[i].iov_len);
	return 0;
}

int
send_queue_push(struct send_queue *queue, struct transport *transport,
		const struct weft_message *message, uint32_t length)
{
	if (unlikely(queue->accepted - queue->reported == queue->capacity) &&
	    grow(queue, transport))
		return -ENOMEM;

	struct queued_message *queued = send_queue_at(queue, queue->accepted);
	bool direct = message->flags & WEFT_DIRECT;

	*queued = (struct queued_message){
		.context = message->context,
		.length = length,
		.flags = message->flags | (direct ? WEFT_NOTIFY : 0),
	};
	if (length) {
		int error = direct ? borrow(queued, transport, message)
				   : pack(queued, queue, transport, message);

		if (unlikely(error))
			return error;
	}
	queue->notifications += (queued->flags & WEFT_NOTIFY) != 0;
	queue->unsent_charge += length + WIRE_CHARGE_BYTES;
	queue->accepted++;
	return 0;
}

static void
release_bytes(struct send_queue *queue, struct transport *transport, uint64_t first, uint64_t end)
{
	for (uint64_t number = first; number != end; number++) {
		const struct queued_message *queued = send_queue_at(queue, number);
		void *data = (void *)queued->data;

		if (queued->flags & WEFT_DIRECT) {
			if (unlikely(queued->part_count))
				pool_release(&transport->pool, data,
					     queued->part_count * sizeof(struct iovec));
		} else if (!queued->length) {
			continue;
		} else if (queued->flags & WEFT_BUFFERED) {
			arena_free(&transport->arena, data);
			queue->arena_bytes -= queued->length + WEFT_ARENA_OVERHEAD;
		} else {
			pool_release(&transport->pool, data, queued->length);
		}
	}
}

void
send_queue_retire(struct send_queue *queue, struct transport *transport, uint64_t number)
{
	release_bytes(queue, transport, queue->received, number);
	queue->received = number;
	if (!queue->notifications)
		queue->reported = number;
}

void
send_queue_abandon(struct send_queue *queue, struct transport *transport)
{
	release_bytes(queue, transport, queue->received, queue->accepted);
}

void
send_queue_release(struct send_queue *queue, struct transport *transport)
{
	if (queue->ring)
		pool_release(&transport->pool, queue->ring, queue->capacity * sizeof(*queue->ring));
	queue->ring = NULL;
	queue->capacity = 0;
	queue->notifications = 0;
	queue->reported = queue->accepted;
}

uint32_t
send_queue_copy(const struct queued_message *message, uint32_t offset, uint32_t length,
		uint8_t *destination, uint32_t crc)
{
	if (likely(!message->part_count))
		return crc32c_copy(crc, destination, (const uint8_t *)message->data + offset,
				   length);

	for (const struct iovec *part = message->data; length; part++) {
		if (offset >= part->iov_len) {
			offset -= part->iov_len;
			continue;
		}

		uint32_t bytes = MIN(length, part->iov_len - offset);

		crc = crc32c_copy(crc, destination, (const uint8_t *)part->iov_base + offset,
				  bytes);
		destination += bytes;
		length -= bytes;
		offset = 0;
	}
	return crc;
}
