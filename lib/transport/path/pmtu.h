/*
 * The packet size that the path carries, found without relying on ICMP (see RFC 8899). A connection
 * starts at the agreed size, falls to the least one on suspicion, and probes its way back up.
 */
#ifndef TRANSPORT_PATH_PMTU_H
#define TRANSPORT_PATH_PMTU_H

#include "transport/connection.h"

/* ICMP says so of a segment. */
void pmtu_on_too_big(struct connection *connection);

/* A segment is about to be sent again. */
void pmtu_on_repeat(struct connection *connection, struct segment *segment);

/* Hearing the peer after the last probe's time is up shows that it was the size that failed. */
static inline bool
pmtu_wants_probe(const struct connection *connection)
{
	return connection->packet_bytes < connection->path.limit_bytes &&
	       connection->heard_ns >= connection->size_probe_until_ns;
}

/* Returns the size of the probe to send now, or 0 if the search has ended. */
uint16_t pmtu_next_probe(struct connection *connection, uint64_t answer_wait_ns);

/* The peer has received a probe of this size. */
void pmtu_on_answer(struct connection *connection, uint32_t packet_bytes);

#endif
