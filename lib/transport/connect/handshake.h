/* From IDLE to CONNECTED. The engine deals with cookies, and with which connection is meant. */
#ifndef TRANSPORT_CONNECT_HANDSHAKE_H
#define TRANSPORT_CONNECT_HANDSHAKE_H

#include "transport/connection.h"

void handshake_connect(struct connection *connection);

/* 0 if this side can work with the peer, or why not. */
enum wire_reason handshake_check(uint16_t version, const struct wire_hello *hello, bool has_key);

/* Whether an endpoint without a peer should give way to a connect that crosses its own. */
bool handshake_yields(const struct connection *connection, const struct wire_hello *hello);

/* Takes a checked CONNECT for the peer. With a key, `noise` has read it. */
void handshake_accept(struct connection *connection, const struct wire_hello *hello,
		      struct noise *noise);

/* A verified COOKIE, ACCEPT or REFUSE. */
void handshake_on_answer(struct connection *connection, const struct wire_packet *packet);

/* The peer has shown that it knows this side's token. */
void handshake_complete(struct connection *connection);

/* The connector that this side accepted does not exist. */
void handshake_on_unknown(struct connection *connection);

/* Writes the state's CONNECT or ACCEPT, and returns its length. */
uint16_t handshake_write(struct connection *connection, uint8_t *packet);

#endif
