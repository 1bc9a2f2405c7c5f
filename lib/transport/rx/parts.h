/* Joining a segment that came in parts, because the path no longer carries it whole. */
#ifndef TRANSPORT_RX_PARTS_H
#define TRANSPORT_RX_PARTS_H

#include "transport/connection.h"

/* Takes a verified PART. After the last one, the flow receives the segment. */
void parts_receive(struct connection *connection, const struct wire_packet *packet,
		   struct arrival arrival);

#endif
