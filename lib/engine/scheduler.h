/* Whose packets go next on a link. */
#ifndef ENGINE_SCHEDULER_H
#define ENGINE_SCHEDULER_H

#include "engine/endpoint.h"

/* Puts the endpoint in the transmit queues for which it has output. */
void scheduler_enqueue(struct weft_endpoint *endpoint);

/*
 * As scheduler_enqueue() for the touched flows, but if no other endpoint waits, this one takes its
 * first turn at once. Call scheduler_run() next.
 */
void scheduler_offer(struct weft_endpoint *endpoint);

void scheduler_serve_queues(struct attachment *attachment, uint64_t now_ns);

/*
 * A slot for a packet that does not wait in a queue, addressed and counted as filled. The caller
 * writes the packet and its length, and flushes the attachment. NULL, after counting the drop, if
 * the link is full.
 */
struct link_datagram *scheduler_take_slot(struct weft_worker *worker,
					  const struct path_addresses *addresses);

/* Answers a packet that has no endpoint to answer it. The caller flushes the attachment. */
void scheduler_reply(struct weft_worker *worker, const struct path_addresses *addresses,
		     const struct wire_header *header, const void *body, size_t body_bytes);

static inline bool
scheduler_is_idle(const struct attachment *attachment)
{
	return TAILQ_EMPTY(&attachment->tx_queues[TX_QUEUE_LOW]) &&
	       TAILQ_EMPTY(&attachment->tx_queues[TX_QUEUE_HIGH]) &&
	       TAILQ_EMPTY(&attachment->tx_queues[TX_QUEUE_CONTROL]);
}

/* Transmits a burst of segments and the control packets that are due, as far as the link allows. */
static inline void
scheduler_run(struct attachment *attachment, uint64_t now_ns)
{
	if (unlikely(attachment->queue->slot_count < attachment->queue->slot_capacity))
		attachment_flush(attachment, now_ns);
	if (!scheduler_is_idle(attachment))
		scheduler_serve_queues(attachment, now_ns);
	if (attachment->filled_slots)
		attachment_flush(attachment, now_ns);
}

#endif
