/*
 * The middle of a long message, a run of packets at a time. These are nearly all the packets of
 * bulk traffic, and they differ only in their numbers, so the rules are checked once for the run.
 * Each call stops at anything unusual, and leaves that to the general path.
 */
#ifndef TRANSPORT_FRAGMENTS_H
#define TRANSPORT_FRAGMENTS_H

#include "link/link.h"
#include "transport/connection.h"

/*
 * Call it only if output_has_segments(). Sets the data and length of up to `count` slots; returns
 * how many.
 */
unsigned fragments_send(struct connection *connection, enum weft_priority priority,
			struct link_datagram *slots, unsigned count);

/* Takes unverified datagrams from the connection's link. Returns how many it has dealt with. */
unsigned fragments_receive(struct connection *connection, enum weft_priority priority,
			   const struct link_datagram *datagrams, unsigned count,
			   struct arrival arrival);

#endif
