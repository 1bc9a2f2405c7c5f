/* The clean end of each direction: END, then the far application's CONFIRM. */
#ifndef TRANSPORT_CONNECT_CLOSING_H
#define TRANSPORT_CONNECT_CLOSING_H

#include "transport/connection.h"

int closing_close(struct connection *connection);
int closing_confirm(struct connection *connection);

/* Says END if the application has closed and the peer has everything. */
void closing_advance(struct connection *connection);

/* False if the peer answers something that this side never said. */
bool closing_bits_are_plausible(const struct connection *connection, uint16_t bits);
void closing_on_bits(struct connection *connection, uint16_t bits);

static inline bool
closing_awaits_answer(const struct connection *connection)
{
	/* Each SEEN bit is one above the bit that it answers. */
	return connection->closing_said & ~(connection->closing_heard >> 1) &
	       (WIRE_END | WIRE_CONFIRM);
}

#endif
