#include "engine/scheduler.h"

#include "engine/prefetch.h"
#include "transport/tx/output.h"
#include "transport/wire/seal.h"

/* Packets in a flow's turn, when others wait behind it, unless the link's batch is longer. */
#define TURN_PACKETS 4

/* After this many full high turns a waiting low flow gets one: an eighth of a full link. */
#define HIGH_RUN_TURNS 7

/* Senders allow for a pause of this length before they probe. */
#define ACK_INTERVAL_NS LOSS_PROBE_SLACK_NS

static void
enqueue(struct weft_endpoint *endpoint, enum tx_queue tx_queue)
{
	if (endpoint->in_tx_queue[tx_queue])
		return;
	endpoint->in_tx_queue[tx_queue] = true;
	TAILQ_INSERT_TAIL(&endpoint_attachment(endpoint)->tx_queues[tx_queue], endpoint,
			  tx_queues[tx_queue]);
}

static struct weft_endpoint *
dequeue(struct attachment *attachment, enum tx_queue tx_queue)
{
	struct weft_endpoint *endpoint = TAILQ_FIRST(&attachment->tx_queues[tx_queue]);

	TAILQ_REMOVE(&attachment->tx_queues[tx_queue], endpoint, tx_queues[tx_queue]);
	endpoint->in_tx_queue[tx_queue] = false;

	const struct weft_endpoint *next = TAILQ_FIRST(&attachment->tx_queues[tx_queue]);

	if (next && prefetch_pays(endpoint_worker(endpoint))) {
		prefetch_endpoint(TAILQ_NEXT(next, tx_queues[tx_queue]));
		prefetch_sending(next);
	}
	/* It needs a review. A control packet is of neither flow, so either will do. */
	endpoint_touch_flows(endpoint, FLOWS_OF(tx_queue == TX_QUEUE_HIGH));
	return endpoint;
}

/* A lone ack waits for the short segment that is queued, and saves a packet. */
static inline void
enqueue_for_control(struct weft_endpoint *endpoint)
{
	const struct connection *connection = &endpoint->connection;
	unsigned priority = output_owes_only_ack(connection, WEFT_HIGH);

	if (output_has_control(connection) &&
	    !(output_owes_only_ack(connection, priority) && endpoint->in_tx_queue[priority] &&
	      output_has_room_for_ack(connection, priority)))
		enqueue(endpoint, TX_QUEUE_CONTROL);
}

void
scheduler_enqueue(struct weft_endpoint *endpoint)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (output_has_segments(&endpoint->connection, priority))
			enqueue(endpoint, priority);
	enqueue_for_control(endpoint);
}

void
scheduler_offer(struct weft_endpoint *endpoint)
{
	struct attachment *attachment = endpoint_attachment(endpoint);
	struct connection *connection = &endpoint->connection;

	for (unsigned priority = PRIORITIES; priority--;) {
		if (!(endpoint->touched & FLOWS_OF(priority)) ||
		    !output_has_segments(connection, priority))
			continue;

		unsigned room = scheduler_is_idle(attachment)
					? MIN(attachment_free_slots(attachment), TURN_PACKETS)
					: 0;
		unsigned sent = room ? output_segments(connection, priority,
						       attachment_next_slot(attachment), room)
				     : 0;

		attachment->filled_slots += sent;
		if (sent == room && output_has_segments(connection, priority))
			enqueue(endpoint, priority);
	}
	enqueue_for_control(endpoint);
}

static void
send_segments(struct attachment *attachment)
{
	struct endpoint_list *tx_queues = attachment->tx_queues;
	unsigned turn = MAX(TURN_PACKETS, attachment->queue->batch_count);
	unsigned room;

	while ((room = attachment_free_slots(attachment))) {
		bool low_waits = !TAILQ_EMPTY(&tx_queues[TX_QUEUE_LOW]);
		bool high_waits = !TAILQ_EMPTY(&tx_queues[TX_QUEUE_HIGH]);

		if (!low_waits && !high_waits)
			return;

		bool high =
			high_waits && (!low_waits || attachment->high_run < HIGH_RUN_TURNS * turn);
		enum weft_priority priority = high ? WEFT_HIGH : WEFT_LOW;
		struct weft_endpoint *endpoint = dequeue(attachment, (enum tx_queue)priority);

		if (!output_has_segments(&endpoint->connection, priority)) {
			enqueue_for_control(endpoint);
			continue;
		}
		if (!TAILQ_EMPTY(&tx_queues[TX_QUEUE_LOW]) ||
		    !TAILQ_EMPTY(&tx_queues[TX_QUEUE_HIGH]))
			room = MIN(room, turn);

		unsigned sent = output_segments(&endpoint->connection, priority,
						attachment_next_slot(attachment), room);

		attachment->filled_slots += sent;
		attachment->high_run = high && low_waits ? attachment->high_run + sent : 0;
		if (sent == room && output_has_segments(&endpoint->connection, priority))
			enqueue(endpoint, (enum tx_queue)priority);
		enqueue_for_control(endpoint);
	}
}

/*
 * One ack does for a whole received burst, and for the next few if they are already waiting. The
 * other control packets share its queue, and so its wait.
 */
static bool
control_may_wait(const struct attachment *attachment, uint64_t now_ns)
{
	return attachment_has_input(attachment) ||
	       (attachment->backlogged && !attachment->control_overdue &&
		now_ns - attachment->control_sent_ns < ACK_INTERVAL_NS);
}

/* Returns false if the link filled up before the queue was empty. */
static bool
send_control(struct attachment *attachment, uint64_t now_ns)
{
	for (unsigned sent = 0; !TAILQ_EMPTY(&attachment->tx_queues[TX_QUEUE_CONTROL]);) {
		if (attachment->filled_slots && !attachment_free_slots(attachment))
			attachment_flush(attachment, now_ns);
		if (!attachment_free_slots(attachment) || sent == LINK_BURST)
			return false;

		struct connection *connection = &dequeue(attachment, TX_QUEUE_CONTROL)->connection;

		if (output_has_control(connection)) {
			output_control(connection, attachment_next_slot(attachment));
			attachment->filled_slots++;
			attachment->control_sent_ns = now_ns;
			sent++;
		}
	}
	return true;
}

/* Whether several endpoints wait with segments of one priority. */
static bool
has_crowd(const struct attachment *attachment)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct weft_endpoint *first = TAILQ_FIRST(&attachment->tx_queues[priority]);

		if (first && TAILQ_NEXT(first, tx_queues[priority]))
			return true;
	}
	return false;
}

void
scheduler_serve_queues(struct attachment *attachment, uint64_t now_ns)
{
	/* Segments go first so that acknowledgements can ride on them, but not twice in a row. */
	if (unlikely(attachment->control_overdue)) {
		send_control(attachment, now_ns);
		if (attachment->filled_slots)
			attachment_flush(attachment, now_ns);
	}
	send_segments(attachment);
	/*
	 * A received burst can bring a burst of answers. If those were all that left, a queue of
	 * endpoints would never drain, and each would be visited twice for each message.
	 */
	if (attachment->filled_slots && has_crowd(attachment)) {
		attachment_flush(attachment, now_ns);
		send_segments(attachment);
	}
	attachment->control_overdue =
		!control_may_wait(attachment, now_ns) && !send_control(attachment, now_ns);
}

struct link_datagram *
scheduler_take_slot(struct weft_worker *worker, const struct path_addresses *addresses)
{
	struct attachment *attachment = addresses->attachment;

	if (attachment->filled_slots && !attachment_free_slots(attachment))
		attachment_flush(attachment, worker->transport.now_ns);
	if (!attachment_free_slots(attachment)) {
		transport_count(&worker->transport, DROP_REPLY);
		return NULL;
	}

	struct link_datagram *slot = attachment_next_slot(attachment);

	slot->peer = addresses->peer;
	slot->local_port = addresses->local_port;
	slot->local_id = addresses->local_id;
	slot->marks = LINK_MARK_HIGH_PRIORITY;
	attachment->filled_slots++;
	return slot;
}

void
scheduler_reply(struct weft_worker *worker, const struct path_addresses *addresses,
		const struct wire_header *header, const void *body, size_t body_bytes)
{
	struct link_datagram *slot = scheduler_take_slot(worker, addresses);

	if (!slot)
		return;

	uint8_t *at = wire_write_header(slot->data, header);

	if (body_bytes)
		at = mempcpy(at, body, body_bytes);
	slot->length = seal_crc(slot->data, at);
}
