/* How a connection fails, and the words for why. */
#ifndef TRANSPORT_CONNECT_FAILURE_H
#define TRANSPORT_CONNECT_FAILURE_H

#include "transport/wire/wire.h"

struct connection;

/* With a key, anyone could have sent an UNKNOWN, so it counts for no more than an ICMP report. */
#define REPORT_FORGOTTEN 0x80

struct failure {
	union {
		const char *reason; /* once the connection has failed */
		uint64_t denied_since_ns; /* until then: see failure_on_report() */
	};
	uint32_t connect_timeout_ms; /* or 0 if only the connection's timeout applies */
	uint16_t denied_s; /* when the last denial came, in seconds that wrap */
	int16_t error; /* 0 until the connection has failed */
	uint8_t wire_reason;
	uint8_t report; /* may explain the present silence: an ICMP report's marks, or
			   REPORT_FORGOTTEN */
	bool awaits_stopped_peer; /* as the endpoint's option */
	bool owns_reason; /* `reason` is from the pool */
	uint8_t send_error; /* the errno with which this host last refused a packet, or 0 */
	uint16_t send_error_s; /* when, in seconds that wrap */
};

/* Fails for a cause on this side, and tells the peer. `text` is the application's, or NULL. */
void connection_reset(struct connection *connection, enum wire_reason reason, const char *text);

/* Fails because the peer said so, in a RESET or REFUSE. */
void connection_fail_by_peer(struct connection *connection, const struct wire_packet *packet);

/* Returns `peer_reason` of struct weft_endpoint_info. */
const char *connection_peer_reason(const struct connection *connection);

/* The link knows that the peer has gone. */
void connection_fail_by_hangup(struct connection *connection);

/* The peer answered UNKNOWN. */
void connection_forgotten(struct connection *connection);

/*
 * Takes an ICMP report's marks, or REPORT_FORGOTTEN, for a connection that has not ended. A closed
 * port and REPORT_FORGOTTEN are denials: the peer's host says that the connection does not exist.
 * Anyone can forge one, so the peer is asked, and the connection fails only if denials keep coming
 * for the connect timeout while the peer says nothing.
 */
void failure_on_report(struct connection *connection, uint8_t report);

/* Whether a denial has come since the peer was last heard. */
bool failure_is_denied(const struct connection *connection);

/* This host would not send one of the connection's packets. That may explain a timeout. */
void failure_on_send_error(struct connection *connection, uint8_t error);

/* Frees the reason. */
void failure_destroy(struct connection *connection);

#endif
