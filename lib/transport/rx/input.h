/* A packet whose index and token name this connection, not yet verified. */
#ifndef TRANSPORT_RX_INPUT_H
#define TRANSPORT_RX_INPUT_H

#include "transport/events.h"

enum input_result {
	INPUT_DONE,
	INPUT_LATER, /* untouched: offer it again in the next poll */
	INPUT_ANSWER_UNKNOWN,
	INPUT_PATH_PROBE, /* a verified CHALLENGE or RESPONSE, which is the engine's to handle */
};

/* `congested` is the packet's ECN mark. */
enum input_result input_packet(struct connection *connection, const struct wire_packet *packet,
			       bool congested, struct arrival arrival, struct event_sink *sink);

/*
 * The network reports on a packet of this type that the connection sent. Anyone on the path can say
 * that, so it may shrink packets or explain a failure, but never causes one.
 */
void input_report(struct connection *connection, const struct link_datagram *report, uint8_t type);

/* Takes a LINK_MARK_HANGUP for the connection's addresses. A connect goes on trying. */
void input_hangup(struct connection *connection);

#endif
