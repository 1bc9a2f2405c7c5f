/* What keeps a sender from going faster, and for how long each cause has. */
#ifndef TRANSPORT_TX_STALLS_H
#define TRANSPORT_TX_STALLS_H

#include "transport/tx/send.h"

void holds_update(struct connection *connection);

/* Call it when the connection's output has had its turn. */
static inline void
holds_note(struct connection *connection)
{
	if (connection->held_by != HOLD_APPLICATION ||
	    send_has_unsent(&connection->send[WEFT_LOW]) ||
	    send_has_unsent(&connection->send[WEFT_HIGH]))
		holds_update(connection);
}

/* The flow is about to give its `sending` back. */
void holds_keep(struct connection *connection, const struct send_flow *flow);

/* The four add up to the time since it connected. */
uint64_t holds_total_ns(const struct connection *connection, enum hold hold);

#endif
