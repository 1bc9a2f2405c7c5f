/*
 * Where a connect sends its CONNECT: to each of the peer's addresses in turn (see RFC 8305), and
 * then from other ports. An earlier attempt stays open, since its answer is still taken.
 */
#ifndef TRANSPORT_CONNECT_ATTEMPTS_H
#define TRANSPORT_CONNECT_ATTEMPTS_H

#include "link/link.h"

struct connection;
struct path_addresses;

struct attempts {
	uint64_t begun_ns; /* the present one */
	uint8_t count; /* of those that have ended, saturating */
	uint8_t refused; /* a bit for each of the peer's addresses that has answered REFUSE */
	uint8_t refusal; /* the wire's reason in the last of those */
	bool rejected; /* a REFUSE or a report has come for the present one */
	bool has_cookie; /* the present one has been answered */
};

_Static_assert(LINK_PEER_ADDRESSES_MAX <= 8, "`refused` has a bit for each address");

/* All of these are for a connection in state CONNECTING. */

/* Whether the present attempt has failed, or had its time. */
bool attempts_want_next(const struct connection *connection);

/* Ends this attempt and gives the next address. Returns true if the port should change too. */
bool attempts_next(struct connection *connection, struct link_address *peer);

void attempts_begin(struct connection *connection, const struct path_addresses *addresses);

/* The present address has answered REFUSE. Returns true if every address has. */
bool attempts_on_refusal(struct connection *connection, uint32_t reason);

#endif
