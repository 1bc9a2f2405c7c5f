/*
 * Connections on a link that neither loses nor damages packets. They have no CRC, no cwnd and no
 * repairs, so the sender lets go of a message as soon as it is in a packet.
 *
 * The receiver can then refuse no segment, and must have room for all the credit that it grants.
 * It offers WIRE_FEATURE_LOSSLESS only if it can set that room aside in its budget.
 */
#ifndef TRANSPORT_LOSSLESS_H
#define TRANSPORT_LOSSLESS_H

#include "transport/connection.h"

/* For a new connection on such a link. Does nothing if the budget has no room to promise. */
void lossless_offer(struct connection *connection);

/* Gives the room back, and takes the feature out of the connection's terms. */
void lossless_withdraw(struct connection *connection);

/* The room that is set aside for the connection, or 0. */
uint32_t lossless_promised_bytes(const struct connection *connection);

/* These two stand in for credit_widen() and credit_top_up(). */
void lossless_widen(struct budget *budget, struct credit *credit);
void lossless_top_up(const struct connection *connection, struct receive_flow *flow);

#endif
