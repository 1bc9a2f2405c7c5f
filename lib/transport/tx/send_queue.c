#include "transport/tx/send_queue.h"

#include <errno.h>
#include <string.h>

#include "transport/wire/wire.h"

#define RING_MIN 2

/* Only a window and a queue of about 1 GiB each, full of empty messages, can come near it. */
#define RING_MAX (1u << 25)

static __rte_noinline int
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

/* Returns a length over any limit if the list is too long, or if the sum would overflow. */
static inline uint64_t
length_of(const struct weft_message *message)
{
	uint64_t length = 0;

	if (likely(message->part_count == 1))
		return message->parts[0].iov_len;
	if (message->part_count > WEFT_PARTS_MAX)
		return UINT64_MAX;
	for (uint32_t i = 0; i < message->part_count; i++)
		length += MIN(message->parts[i].iov_len, UINT32_MAX);
	return length;
}

static __rte_noinline int
borrow_list(struct queued_message *queued, struct send_queue *queue, struct transport *transport,
	    const struct weft_message *message)
{
	size_t list_bytes = message->part_count * sizeof(*message->parts);
	struct iovec *parts = pool_allocate(&transport->pool, list_bytes);

	if (!parts)
		return -ENOMEM;
	queued->data = memcpy(parts, message->parts, list_bytes);
	queued->part_count = message->part_count;
	queue->allocations++;
	return 0;
}

static inline int
pack(struct queued_message *queued, struct send_queue *queue, struct transport *transport,
     const struct send_limits *limits, const struct weft_message *message)
{
	uint32_t length = queued->length;
	uint8_t *at;

	if (queued->flags & WEFT_BUFFERED) {
		uint64_t arena_bytes = queue->arena_bytes + length + WEFT_ARENA_OVERHEAD;

		if (arena_bytes > limits->arena_bytes ||
		    !(at = arena_allocate(&transport->arena, length)))
			return -ENOBUFS;
		queue->arena_bytes = arena_bytes;
	} else if (!(at = pool_allocate(&transport->pool, length))) {
		return -ENOMEM;
	}
	queued->data = at;
	queue->allocations++;
	for (uint32_t i = 0; i < message->part_count; i++)
		if (message->parts[i].iov_len)
			at = mempcpy(at, message->parts[i].iov_base, message->parts[i].iov_len);
	return 0;
}

/*
 * An empty buffered message takes none of the arena, but it does take a place in the ring. So the
 * unsent messages that hold no bytes are limited to what the arena and the queue would count.
 */
static __rte_noinline bool
has_room_for_empty(const struct send_queue *queue, const struct transport *transport,
		   const struct send_limits *limits, uint64_t number)
{
	uint64_t bytes =
		MIN(limits->arena_bytes, transport->arena.region_bytes) + limits->unsent_charge;

	return number - queue->unsent < queue->allocations + howmany(bytes, WEFT_ARENA_OVERHEAD);
}

/* A direct message always has its WEFT_EVENT_SENT. */
static inline uint8_t
queued_flags_of(unsigned flags)
{
	return flags | (flags & WEFT_DIRECT ? WEFT_NOTIFY : 0);
}

bool
send_queue_append(struct send_queue *queue, struct pool *pool, const void *data, uint32_t length,
		  unsigned flags, void *context)
{
	void *copy = NULL;

	if (!(flags & WEFT_DIRECT) && length && unlikely(!(copy = pool_allocate(pool, length))))
		return false;
	*send_queue_at(queue, queue->accepted++) =
		(struct queued_message){ copy ? copy : data, context, length,
					 queued_flags_of(flags) };
	queue->unsent_charge += length + WIRE_CHARGE_BYTES;
	if (flags & (WEFT_DIRECT | WEFT_NOTIFY))
		queue->notifications++;
	if (copy) {
		queue->allocations++;
		memcpy(copy, data, length);
	}
	return true;
}

unsigned
send_queue_push(struct send_queue *queue, struct transport *transport,
		const struct send_limits *limits, const struct weft_message *messages,
		unsigned count, int *error)
{
	uint32_t flags = messages[0].flags;
	uint8_t queued_flags = queued_flags_of(flags);
	uint64_t charge_limit = flags & WEFT_BUFFERED ? UINT64_MAX : limits->unsent_charge;
	uint64_t charge = queue->unsent_charge;

	if (unlikely(!send_queue_room(queue)) && (*error = grow(queue, transport)))
		return 0;

	const struct send_queue ring = { .ring = queue->ring, .capacity = queue->capacity };
	uint64_t first = queue->accepted;
	unsigned taken = 0;
	int refusal = 0;

	count = MIN(count, send_queue_room(queue));
	for (; taken < count && messages[taken].flags == flags; taken++) {
		const struct weft_message *message = &messages[taken];
		struct queued_message *queued = send_queue_at(&ring, first + taken);
		uint64_t length = length_of(message);

		if (unlikely(length > limits->message_bytes)) {
			refusal = message->part_count > WEFT_PARTS_MAX ? -EINVAL : -EMSGSIZE;
			break;
		}
		if (unlikely(charge >= charge_limit)) {
			refusal = -EAGAIN;
			break;
		}
		queued->context = message->context;
		queued->length = length;
		queued->flags = queued_flags;
		queued->part_count = 0;
		if ((flags & WEFT_DIRECT) && likely(message->part_count == 1)) {
			queued->data = message->parts[0].iov_base;
		} else if (length) {
			refusal = flags & WEFT_DIRECT
					  ? borrow_list(queued, queue, transport, message)
					  : pack(queued, queue, transport, limits, message);
			if (refusal)
				break;
		} else if ((flags & WEFT_BUFFERED) &&
			   !has_room_for_empty(queue, transport, limits, first + taken)) {
			refusal = -ENOBUFS;
			break;
		} else {
			queued->data = NULL;
		}
		charge += length + WIRE_CHARGE_BYTES;
	}
	queue->accepted = first + taken;
	queue->unsent_charge = charge;
	if (queued_flags & WEFT_NOTIFY)
		queue->notifications += taken;
	*error = refusal;
	return taken;
}

__rte_noinline void
send_queue_release_bytes(struct send_queue *queue, struct transport *transport, uint64_t first,
			 uint64_t end)
{
	/* A copy, since any store to a freed block could otherwise have changed it. */
	const struct send_queue ring = { .ring = queue->ring, .capacity = queue->capacity };
	uint32_t allocations = queue->allocations;

	for (uint64_t number = first; number != end; number++) {
		const struct queued_message *queued = send_queue_at(&ring, number);
		void *data = (void *)queued->data;

		if (likely(!(queued->flags & (WEFT_DIRECT | WEFT_BUFFERED)) && queued->length)) {
			pool_release(&transport->pool, data, queued->length);
		} else if (queued->part_count) {
			pool_release(&transport->pool, data,
				     queued->part_count * sizeof(struct iovec));
		} else if (queued->flags & WEFT_BUFFERED && queued->length) {
			arena_free(&transport->arena, data);
			queue->arena_bytes -= queued->length + WEFT_ARENA_OVERHEAD;
		} else {
			continue;
		}
		allocations--;
	}
	queue->allocations = allocations;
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

__rte_noinline void
send_queue_copy(const struct queued_message *message, uint32_t offset, uint32_t length,
		uint8_t *destination)
{
	if (!message->part_count) {
		if (length)
			memcpy(destination, (const uint8_t *)message->data + offset, length);
		return;
	}
	for (const struct iovec *part = message->data; length; part++) {
		uint32_t skipped = MIN(offset, part->iov_len);
		uint32_t bytes = MIN(part->iov_len - skipped, length);

		if (bytes)
			destination =
				mempcpy(destination, (uint8_t *)part->iov_base + skipped, bytes);
		offset -= skipped;
		length -= bytes;
	}
}
