/*
 * The packet size that the path carries, found without relying on ICMP (see RFC 8899). A connection
 * starts at the agreed size, falls to the least one on suspicion, and probes its way back up.
 */
#ifndef TRANSPORT_PATH_PMTU_H
#define TRANSPORT_PATH_PMTU_H

#include "support/util.h"

struct connection;
struct segment;

/* Packed, so that struct path can use what would be its padding. */
struct __attribute__((packed)) pmtu {
	uint64_t probe_until_ns; /* no probe is sent until the peer has been heard after this */
	uint16_t packet_bytes; /* the size in use */
	uint16_t limit_bytes; /* agreed with the peer */
	uint16_t ceiling_bytes; /* the largest that has not failed */
	uint16_t probe_bytes;
	uint16_t heard_bytes; /* the size of the peer's probe, until it is answered */
	uint8_t probe_tries;
};

/* The latest of the largest segments that a flow has had acknowledged. */
struct pmtu_proof {
	uint64_t sent_ns;
	uint16_t body_bytes;
};

static inline void
pmtu_on_delivery(struct pmtu_proof *proof, uint16_t body_bytes, uint64_t sent_ns)
{
	if (body_bytes >= proof->body_bytes)
		*proof = (struct pmtu_proof){ sent_ns, body_bytes };
}

static inline void
pmtu_agree(struct pmtu *pmtu, uint32_t peer_packet_bytes)
{
	pmtu->packet_bytes = MIN(pmtu->packet_bytes, peer_packet_bytes);
	pmtu->limit_bytes = pmtu->packet_bytes;
}

/* Forgets what was learned, as for a new path. */
static inline void
pmtu_restart(struct pmtu *pmtu)
{
	*pmtu = (struct pmtu){ .packet_bytes = pmtu->limit_bytes,
			       .limit_bytes = pmtu->limit_bytes };
}

/* ICMP says that a segment was too big. */
void pmtu_on_too_big(struct connection *connection);

/* A segment is about to be sent again. */
void pmtu_on_repeat(struct connection *connection, struct segment *segment,
		    const struct pmtu_proof *proof);

/* If the peer is heard after the last probe's deadline, that probe was too big. */
static inline bool
pmtu_wants_probe(const struct pmtu *pmtu, uint64_t heard_ns)
{
	return pmtu->packet_bytes < pmtu->limit_bytes && heard_ns >= pmtu->probe_until_ns;
}

/* Returns the size of the probe to send now, or 0 if the search has ended. */
uint16_t pmtu_next_probe(struct connection *connection, uint64_t answer_wait_ns);

/* The peer has received a probe of this size. */
void pmtu_on_answer(struct connection *connection, uint32_t packet_bytes);

#endif
