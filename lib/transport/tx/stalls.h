/* What keeps a sender from going faster, and for how long each cause has. */
#ifndef TRANSPORT_TX_STALLS_H
#define TRANSPORT_TX_STALLS_H

#include "transport/tx/send.h"

void stalls_update(struct connection *connection);

/* Call it when the connection's output has had its turn. */
static inline void
stalls_note(struct connection *connection)
{
	if (connection->held_by != STALL_APPLICATION ||
	    send_has_unsent(&connection->send[WEFT_LOW]) ||
	    send_has_unsent(&connection->send[WEFT_HIGH]))
		stalls_update(connection);
}

/* The flow is about to give its `sending` back. */
void stalls_keep(struct connection *connection, const struct send_flow *flow);

/* The four add up to the time since it connected. */
uint64_t stalls_total_ns(const struct connection *connection, enum stall stall);

#endif
