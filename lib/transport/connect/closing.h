/* The clean end of each direction: END, then the far application's CONFIRM. */
#ifndef TRANSPORT_CONNECT_CLOSING_H
#define TRANSPORT_CONNECT_CLOSING_H

#include "transport/wire/wire.h"

struct connection;

struct closing {
	uint8_t sent; /* the closing bits of this side's STATUS */
	uint8_t received; /* the peer's */
	bool requested; /* the application has called weft_close() */
	bool lingering; /* the connection has ended, and waits for the peer to learn that */
};

int closing_close(struct connection *connection);
int closing_confirm(struct connection *connection);

/* Sends END if the application has closed and the peer has everything. */
void closing_advance(struct connection *connection);

/* Returns false if the peer's bits answer one that this side never sent. */
bool closing_bits_are_plausible(const struct connection *connection, uint16_t bits);
void closing_on_bits(struct connection *connection, uint16_t bits);

/* For a connection that has ended: repeats its last packet for a while, until that is answered. */
void closing_start_lingering(struct connection *connection);

/* The peer needs to be told nothing more, or cannot be. */
void closing_stop_lingering(struct connection *connection);

static inline bool
closing_awaits_answer(const struct closing *closing)
{
	/* Each SEEN bit is one above the bit that it answers. */
	return closing->sent & ~(closing->received >> 1) & (WIRE_END | WIRE_CONFIRM);
}

#endif
