/* From IDLE to CONNECTED. The engine deals with cookies, and with which connection is meant. */
#ifndef TRANSPORT_CONNECT_HANDSHAKE_H
#define TRANSPORT_CONNECT_HANDSHAKE_H

#include "crypto/noise.h"
#include "transport/connect/attempts.h"
#include "transport/wire/wire.h"

struct connection;

/* What the two hellos have settled. Until the peer's has come, it holds this side's offer. */
struct terms {
	uint64_t peer_tag;
	uint32_t timeout_ms;
	uint32_t message_limit_bytes;
	uint32_t channel;
	uint16_t features; /* WIRE_FEATURE bits; of this side's offer, only LOSSLESS */
	bool timeout_is_peers; /* the peer asked for no more than was agreed */
};

_Static_assert(WIRE_FEATURES_KNOWN <= UINT16_MAX, "`features` has room for every known bit");

/* What only the handshake needs. It is freed on connecting, to keep an idle endpoint small. */
struct handshake {
	uint64_t tag; /* for this side's hello */
	struct attempts attempts;
	uint8_t cookie[WIRE_COOKIE_BYTES];
	uint8_t transmissions; /* of this packet, saturating; only a single one gives an RTT */
};

/* A CONNECT that has passed the engine's checks. */
struct connect_request {
	struct wire_hello hello;
	struct noise noise; /* with a key: the state after reading the CONNECT */
	uint8_t local_id; /* the address that it was sent to */
};

/* Returns false for lack of memory. */
bool handshake_create(struct connection *connection, uint64_t tag);

/* Does nothing once the handshake is complete. */
void handshake_destroy(struct connection *connection);

void handshake_connect(struct connection *connection);

/* Returns 0 if this side can work with the peer, and otherwise the reason to refuse. */
enum wire_reason handshake_check(uint16_t version, const struct wire_hello *hello, bool has_key);

/* Whether an endpoint without a peer should give way to a connect that crosses its own. */
bool handshake_yields(const struct connection *connection, const struct wire_hello *hello);

/* Takes the request's sender as the peer. `passive` says that a listener made the connection. */
void handshake_accept(struct connection *connection, struct connect_request *request, bool passive);

/* A CONNECT shows that the peer is there, and has not had this side's CONNECT, ACCEPT or RESET. */
void handshake_repeat(struct connection *connection);

/* A repeat has been put off, so the time until the answer is no RTT. */
void handshake_on_delay(struct connection *connection);

/* Takes a verified COOKIE, ACCEPT or REFUSE. */
void handshake_on_answer(struct connection *connection, const struct wire_packet *packet);

/* Enters CONNECTED. Call it once the peer has shown that it knows this side's token. */
void handshake_complete(struct connection *connection);

/* The connector that this side accepted does not exist. */
void handshake_on_unknown(struct connection *connection);

/* Writes the state's CONNECT or ACCEPT, and returns its length. */
uint16_t handshake_write(struct connection *connection, uint8_t *packet);

#endif
