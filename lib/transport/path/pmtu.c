#include "transport/path/pmtu.h"

#include "link/link.h"
#include "transport/connection.h"

/* Repeats of one segment after which the peer is asked whether it is there at all. */
#define REPEATS_TO_ASK 2

#define PROBE_TRIES 3
#define SEARCH_AGAIN_NS (10 * SECOND_NS)

static void
shrink(struct connection *connection)
{
	struct pmtu *pmtu = &connection->path.pmtu;

	if (pmtu->packet_bytes == LINK_DATAGRAM_MIN)
		return;
	transport_count(connection->transport, COUNT_PACKET_SIZE_DROPS);
	/* Most often it was plain loss, and the first probe undoes this. */
	pmtu->probe_bytes = pmtu->packet_bytes;
	pmtu->ceiling_bytes = pmtu->packet_bytes;
	pmtu->probe_until_ns = 0;
	pmtu->probe_tries = 0;
	pmtu->packet_bytes = LINK_DATAGRAM_MIN;
}

void
pmtu_on_too_big(struct connection *connection)
{
	const struct pmtu *pmtu = &connection->path.pmtu;

	/* During a search, a report is about a packet that was sent before the search began. */
	if (pmtu->packet_bytes == pmtu->limit_bytes || pmtu->probe_bytes == pmtu->limit_bytes)
		shrink(connection);
}

void
pmtu_on_repeat(struct connection *connection, struct segment *segment,
	       const struct pmtu_proof *proof)
{
	const struct pmtu *pmtu = &connection->path.pmtu;

	if (connection_packet_for(connection, segment) <= LINK_DATAGRAM_MIN ||
	    connection_packet_for(connection, segment) > pmtu->packet_bytes)
		return;
	/* A packet as large has arrived since, so this was plain loss. */
	if (proof->sent_ns >= segment->sent_ns && proof->body_bytes >= segment->body_bytes) {
		segment->repeats = 0;
	} else if (segment->repeats < REPEATS_TO_ASK) {
		segment->repeats++;
	} else if (segment->repeats == REPEATS_TO_ASK ||
		   connection->timers.heard_ns <= segment->sent_ns) {
		segment->repeats = REPEATS_TO_ASK + 1;
		control_ask(&connection->control);
	} else {
		segment->repeats = 0;
		shrink(connection);
	}
}

/* A binary search between the size in use and the ceiling. */
static void
choose_next_probe(struct connection *connection)
{
	struct pmtu *pmtu = &connection->path.pmtu;

	pmtu->probe_tries = 0;
	if (pmtu->ceiling_bytes > pmtu->packet_bytes) {
		pmtu->probe_bytes = (pmtu->packet_bytes + pmtu->ceiling_bytes + 1) / 2;
		pmtu->probe_until_ns = 0;
		return;
	}
	pmtu->probe_bytes = pmtu->limit_bytes;
	pmtu->ceiling_bytes = pmtu->limit_bytes;
	pmtu->probe_until_ns = connection->transport->now_ns + SEARCH_AGAIN_NS;
}

uint16_t
pmtu_next_probe(struct connection *connection, uint64_t answer_wait_ns)
{
	struct pmtu *pmtu = &connection->path.pmtu;

	if (pmtu->probe_tries == PROBE_TRIES) {
		pmtu->ceiling_bytes = pmtu->probe_bytes - 1;
		choose_next_probe(connection);
		if (!pmtu_wants_probe(pmtu, connection->timers.heard_ns))
			return 0;
	}
	transport_count(connection->transport, COUNT_SIZE_PROBES);
	pmtu->probe_tries++;
	pmtu->probe_until_ns = connection->transport->now_ns + answer_wait_ns;
	return pmtu->probe_bytes;
}

void
pmtu_on_answer(struct connection *connection, uint32_t packet_bytes)
{
	struct pmtu *pmtu = &connection->path.pmtu;

	if (packet_bytes <= pmtu->packet_bytes || packet_bytes > pmtu->limit_bytes)
		return;
	pmtu->packet_bytes = packet_bytes;
	choose_next_probe(connection);
}
