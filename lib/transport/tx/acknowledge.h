/* What a sender does with an acknowledgement. */
#ifndef TRANSPORT_TX_ACKNOWLEDGE_H
#define TRANSPORT_TX_ACKNOWLEDGE_H

#include "transport/connection.h"

/* `bytes` is an ack as the wire has it, with its ranges. */

/* Returns false if the ack speaks of data that was never sent, or breaks the format. */
bool acknowledge_is_plausible(const struct send_flow *flow, const uint8_t *bytes);

/* Applies an ack that is plausible, and newer than the last. */
void acknowledge(struct connection *connection, unsigned priority, const uint8_t *bytes,
		 const struct arrival *arrival);

/* Acts on the deferred acknowledgement, if there is one, and returns its connection. */
static inline struct connection *
acknowledge_deferred(struct transport *transport)
{
	struct deferred_ack *deferred = &transport->deferred;
	struct connection *connection = deferred->connection;

	if (connection) {
		deferred->connection = NULL;
		acknowledge(connection, deferred->priority, deferred->bytes, &deferred->arrival);
	}
	return connection;
}

/*
 * Declares overtaken segments lost once they are old enough. Call it again at `loss_deadline_ns`.
 */
void acknowledge_detect_loss(struct connection *connection, struct send_flow *flow,
			     uint64_t now_ns);

#endif
