/*
 * Receiving the middle of a long message, a run of packets at a time. These are nearly all the
 * packets of bulk traffic, and they differ only in their numbers.
 */
#ifndef TRANSPORT_RX_FRAGMENTS_H
#define TRANSPORT_RX_FRAGMENTS_H

#include "link/link.h"
#include "transport/events.h"

/*
 * Takes unverified datagrams from the connection's link, up to the first that is anything else.
 * Returns how many it has dealt with.
 */
unsigned fragments_receive(struct connection *connection, enum weft_priority priority,
			   const struct link_datagram *datagrams, unsigned count,
			   const struct arrival *arrival, struct event_sink *sink);

#endif
