#include "transport/path/pmtu.h"

#include "link/link.h"

/* Repeats of one segment after which the peer is asked whether it is there at all. */
#define REPEATS_TO_ASK 2

#define PROBE_TRIES 3
#define SEARCH_AGAIN_NS (10 * SECOND_NS)

static void
shrink(struct connection *connection)
{
	struct path_size *path = &connection->path;

	if (connection->packet_bytes == LINK_DATAGRAM_MIN)
		return;
	transport_count(connection->transport, COUNT_PACKET_SIZE_DROPS);
	/* Most often it was plain loss, and the first probe undoes this. */
	path->probe_bytes = connection->packet_bytes;
	path->ceiling_bytes = connection->packet_bytes;
	connection->size_probe_until_ns = 0;
	connection->size_probe_tries = 0;
	connection->packet_bytes = LINK_DATAGRAM_MIN;
}

void
pmtu_on_too_big(struct connection *connection)
{
	/* During a search, such reports are of packets from before it. */
	if (connection->packet_bytes == connection->path.limit_bytes ||
	    connection->path.probe_bytes == connection->path.limit_bytes)
		shrink(connection);
}

void
pmtu_on_repeat(struct connection *connection, struct segment *segment)
{
	if (connection_packet_for(connection, segment) <= LINK_DATAGRAM_MIN ||
	    connection_packet_for(connection, segment) > connection->packet_bytes)
		return;
	if (segment->repeats < REPEATS_TO_ASK) {
		segment->repeats++;
	} else if (segment->repeats == REPEATS_TO_ASK || connection->heard_ns <= segment->sent_ns) {
		segment->repeats = REPEATS_TO_ASK + 1;
		connection->due |= DUE_CONTROL | DUE_ASK;
	} else {
		segment->repeats = 0;
		shrink(connection);
	}
}

/* Halves what is still in doubt. */
static void
choose_next_probe(struct connection *connection)
{
	struct path_size *path = &connection->path;

	connection->size_probe_tries = 0;
	if (path->ceiling_bytes > connection->packet_bytes) {
		path->probe_bytes = (connection->packet_bytes + path->ceiling_bytes + 1) / 2;
		connection->size_probe_until_ns = 0;
		return;
	}
	path->probe_bytes = path->limit_bytes;
	path->ceiling_bytes = path->limit_bytes;
	connection->size_probe_until_ns = connection->transport->now_ns + SEARCH_AGAIN_NS;
}

uint16_t
pmtu_next_probe(struct connection *connection, uint64_t answer_wait_ns)
{
	struct path_size *path = &connection->path;

	if (connection->size_probe_tries == PROBE_TRIES) {
		path->ceiling_bytes = path->probe_bytes - 1;
		choose_next_probe(connection);
		if (!pmtu_wants_probe(connection))
			return 0;
	}
	transport_count(connection->transport, COUNT_SIZE_PROBES);
	connection->size_probe_tries++;
	connection->size_probe_until_ns = connection->transport->now_ns + answer_wait_ns;
	return path->probe_bytes;
}

void
pmtu_on_answer(struct connection *connection, uint32_t packet_bytes)
{
	struct path_size *path = &connection->path;

	if (packet_bytes <= connection->packet_bytes || packet_bytes > path->limit_bytes)
		return;
	connection->packet_bytes = packet_bytes;
	choose_next_probe(connection);
}
