#include "fabric/protocol/high_flow.h"

#include "fabric/protocol/send.h"

struct waiting_message {
	STAILQ_ENTRY(waiting_message) entry;
	struct operation *send; /* or NULL for an answer, which has the rest */
	struct header header;
	struct iovec payload; /* which follows this struct */
};

/* One message of Weft's, made of one or more of the provider's. */
struct batch {
	struct header headers[WEFT_PARTS_MAX];
	struct iovec parts[WEFT_PARTS_MAX];
	unsigned header_count;
	unsigned part_count;
	size_t length;
};

/* A batch's arrays are long, and need no clearing. */
static void
batch_init(struct batch *batch)
{
	batch->header_count = batch->part_count = 0;
	batch->length = 0;
}

/* Takes as much of the parts as the header has for its payload. */
static void
batch_add(struct batch *batch, struct header header, const struct iovec *payload,
	  size_t payload_count)
{
	struct header *swapped = &batch->headers[batch->header_count++];

	header.flags |= HEADER_EXTENDED;
	*swapped = header_swapped(header);
	batch->parts[batch->part_count++] = (struct iovec){ swapped, header_bytes(&header) };
	batch->part_count += parts_slice(payload, payload_count, 0, header_payload_bytes(&header),
					 batch->parts + batch->part_count);
	batch->length += header_bytes(&header) + header_payload_bytes(&header);
}

/* Returns 0 or Weft's refusal. */
static int
batch_write(const struct batch *batch, struct peer_connection *connection,
	    struct operation *to_notify)
{
	const struct weft_message message = { batch->parts, batch->part_count,
					      WEFT_HIGH | (to_notify ? WEFT_NOTIFY : WEFT_COPY),
					      to_notify };
	int accepted = weft_send_burst(connection->handle, &message, 1);

	return MIN(accepted, 0);
}

int
high_flow_send(struct peer_connection *connection, const struct header *header,
	       const struct iovec *payload, size_t payload_count, struct operation *to_notify)
{
	struct batch batch;

	connection->has_sent = connection->peer->endpoint->domain->has_output = true;
	if (!STAILQ_EMPTY(&connection->waiting))
		return -FI_EAGAIN;
	batch_init(&batch);
	batch_add(&batch, *header, payload, payload_count);

	int error = batch_write(&batch, connection, to_notify);

	/* After a failure, its cause comes with the next poll. */
	return error == -ENOTCONN ? -FI_EAGAIN : error;
}

static struct pool *
pool_of(const struct peer_connection *connection)
{
	return &connection->peer->endpoint->domain->pool;
}

static struct waiting_message *
add_waiting(struct peer_connection *connection, struct operation *send, size_t payload_bytes)
{
	struct waiting_message *waiting =
		pool_allocate(pool_of(connection), sizeof(*waiting) + payload_bytes);

	if (!waiting)
		return NULL;
	*waiting =
		(struct waiting_message){ .send = send, .payload = { waiting + 1, payload_bytes } };
	STAILQ_INSERT_TAIL(&connection->waiting, waiting, entry);
	connection->waiting_reply_bytes += payload_bytes;
	return waiting;
}

int
high_flow_defer(struct peer_connection *connection, struct operation *send)
{
	return add_waiting(connection, send, 0) ? 0 : -FI_ENOMEM;
}

int
high_flow_cork(struct peer_connection *connection, struct operation *send)
{
	/* Messages that already wait have a flush coming, by a cork or by WRITABLE. */
	bool is_first = STAILQ_EMPTY(&connection->waiting);
	int error = high_flow_defer(connection, send);

	if (!error && is_first) {
		connection->corked = connection->has_sent = true;
		LIST_INSERT_HEAD(&connection->peer->endpoint->domain->corked, connection,
				 cork_entry);
	}
	return error;
}

static int
defer_answer(struct peer_connection *connection, struct header header, const struct iovec *payload,
	     size_t payload_count)
{
	struct waiting_message *waiting =
		add_waiting(connection, NULL, header_payload_bytes(&header));

	if (!waiting)
		return -FI_ENOMEM;
	waiting->header = header;
	parts_gather(payload, payload_count, waiting->payload.iov_base);
	return connection->waiting_reply_bytes > REPLY_BYTES_MAX ? -FI_EOVERRUN : 0;
}

void
high_flow_send_answer(struct peer_connection *connection, struct header header,
		      const struct iovec *payload, size_t payload_count)
{
	if (connection->has_ended)
		return;

	int error = high_flow_send(connection, &header, payload, payload_count, NULL);

	if (error == -FI_EAGAIN)
		error = defer_answer(connection, header, payload, payload_count);
	if (error)
		connection_on_refusal(connection, error);
}

/* Weft reports on a batch as a whole, so a send that needs its own report goes alone. */
static bool
can_join(const struct batch *batch, struct operation *send)
{
	return send && send->header.type == HEADER_EAGER && !send_to_notify(send) &&
	       batch->part_count + 1 + send->part_count <= WEFT_PARTS_MAX &&
	       batch->length + sizeof(struct header) + send->length <= EAGER_BYTES_MAX;
}

/* Writes the first waiting message and those that can join it. Returns how many, or the refusal. */
static int
write_waiting(struct peer_connection *connection)
{
	const struct waiting_message *waiting = STAILQ_FIRST(&connection->waiting);
	struct operation *send = waiting->send;
	struct batch batch;

	batch_init(&batch);
	if (send)
		send_choose_type(send);
	for (; waiting && connection->is_extended && !connection->peer_is_full &&
	       can_join(&batch, waiting->send);
	     waiting = STAILQ_NEXT(waiting, entry)) {
		struct header header = waiting->send->header;

		header.type = HEADER_BATCHED;
		batch_add(&batch, header, waiting->send->parts, waiting->send->part_count);
	}
	if (!batch.header_count && send)
		batch_add(&batch, send->header, send->parts, send->part_count);
	else if (!batch.header_count)
		batch_add(&batch, waiting->header, &waiting->payload, 1);

	int error = batch_write(&batch, connection, send ? send_to_notify(send) : NULL);

	return error ? error : (int)batch.header_count;
}

/* Returns the send of the message that it drops, or NULL. */
static struct operation *
drop_first(struct peer_connection *connection)
{
	struct waiting_message *first = STAILQ_FIRST(&connection->waiting);
	struct operation *send = first->send;

	STAILQ_REMOVE_HEAD(&connection->waiting, entry);
	connection->waiting_reply_bytes -= first->payload.iov_len;
	pool_release(pool_of(connection), first, sizeof(*first) + first->payload.iov_len);
	return send;
}

static void
uncork(struct peer_connection *connection)
{
	if (connection->corked)
		LIST_REMOVE(connection, cork_entry);
	connection->corked = false;
}

void
high_flow_flush(struct peer_connection *connection)
{
	uncork(connection);
	while (!STAILQ_EMPTY(&connection->waiting)) {
		int written = write_waiting(connection);

		if (written < 0) {
			connection_on_refusal(connection, written);
			return;
		}
		while (written--) {
			struct operation *send = drop_first(connection);

			if (send)
				send_on_copied(send);
		}
	}
	send_issue_held(connection);
	if (connection->peer->endpoint->closing)
		weft_close(connection->handle);
}

void
high_flows_uncork(struct domain *domain)
{
	while (!LIST_EMPTY(&domain->corked))
		high_flow_flush(LIST_FIRST(&domain->corked));
}

void
high_flow_discard(struct peer_connection *connection)
{
	uncork(connection);
	while (!STAILQ_EMPTY(&connection->waiting))
		drop_first(connection);
}
