/* Sending segments again, and in parts if they no longer fit a packet. Both return a length. */
#ifndef TRANSPORT_TX_REPAIR_H
#define TRANSPORT_TX_REPAIR_H

#include "transport/connection.h"

/* Writes the next packet of a flow that has a lost segment, or whose probe is due. */
uint16_t repair_send(struct connection *connection, struct send_flow *flow, uint8_t *packet);

/* Writes the first part of the segment that has just been cut. The others follow as repairs. */
uint16_t repair_split_newest(struct connection *connection, struct send_flow *flow, uint8_t flags,
			     uint8_t *packet);

#endif
