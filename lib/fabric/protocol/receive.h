/* Matching messages with receives, each in the order of their coming. Under the domain's lock. */
#ifndef FABRIC_PROTOCOL_RECEIVE_H
#define FABRIC_PROTOCOL_RECEIVE_H

#include "fabric/protocol/connection.h"

int receive_post(struct endpoint *endpoint, const struct request *request);

/* Cancels a receive, but only one that has not been matched. */
void receive_cancel(struct endpoint *endpoint, const void *context);

/* `payload` is NULL for an announcement. */
void receive_on_message(struct peer_connection *connection, const struct header *header,
			const void *payload);

/* Takes a message that the endpoint sends to itself. */
int receive_from_self(struct peer *self, const struct request *request,
		      const struct header *header);

/* The peer has died, not closed. Call it before receive_on_loss(). `error` is positive. */
void receive_on_failure(const struct peer *peer, int error, const char *reason);

/* Fails what waits for the connection or its peer. Whole messages can still be received. */
void receive_on_loss(struct peer_connection *connection);

/* Drops the receives and messages of an endpoint that is closing. */
void receive_discard_all(struct endpoint *endpoint);

#endif
