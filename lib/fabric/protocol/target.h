/* Serving a peer's reads, writes and atomics. All under the domain's lock. */
#ifndef FABRIC_PROTOCOL_TARGET_H
#define FABRIC_PROTOCOL_TARGET_H

#include "fabric/protocol/connection.h"

void target_on_request(struct peer_connection *connection, const struct header *header,
		       const void *payload);

/* The bytes of a long read or write have crossed, or have failed to. Answers the peer. */
void target_finish(struct operation *access);

/* Serves, at once, a call that the endpoint makes on its own memory. */
int target_serve_self(struct peer *self, const struct request *request,
		      const struct header *header);

/* What an error in a DONE means, in words. */
const char *target_explain(int error);

#endif
