#include "transport/rx/parts.h"

#include "link/link.h"
#include "transport/rx/receive.h"

_Static_assert(WIRE_HEADER_BYTES + WIRE_PART_PREFIX_BYTES + WIRE_PART_BYTES + AEAD_TAG_BYTES <=
		       LINK_DATAGRAM_MIN,
	       "every path carries a part");
_Static_assert(LINK_DATAGRAM_MAX <= 16 * WIRE_PART_BYTES, "16 bits say which parts are missing");

static bool
is_well_formed(const struct wire_packet *packet, const struct wire_header *segment,
	       struct wire_part part)
{
	uint32_t offset = part.index * WIRE_PART_BYTES;

	return wire_is_segment(segment->type) && wire_is_well_formed(segment) &&
	       part.segment_bytes <= LINK_DATAGRAM_MAX && offset < part.segment_bytes &&
	       packet->body_bytes - WIRE_PART_PREFIX_BYTES ==
		       MIN(WIRE_PART_BYTES, part.segment_bytes - offset);
}

/* A flow joins one segment at a time: parts are sent back to back, and sent again if need be. */
static struct buffered_segment *
joining(struct transport *transport, struct receive_flow *flow, uint32_t sequence, uint32_t bytes)
{
	uint32_t charge = bytes + WIRE_CHARGE_BYTES;
	struct buffered_segment *buffered = flow->extra->parts;

	if (!receive_extra_claim(transport, flow))
		return NULL;
	if (buffered && buffered->number == sequence && buffered->bytes == bytes)
		return buffered;
	if (buffered)
		buffered_segment_destroy(transport, buffered);
	flow->extra->parts = NULL;
	if (budget_admits(&transport->budget,
			  sequence == flow->window.next ? BUDGET_PASSES : BUDGET_EARLY, charge))
		flow->extra->parts =
			buffered_segment_create(transport, bytes, charge, ACCOUNT_SHORT);
	if (flow->extra->parts) {
		flow->extra->parts->number = sequence;
		flow->extra->parts->missing_parts = (1u << howmany(bytes, WIRE_PART_BYTES)) - 1;
	}
	return flow->extra->parts;
}

void
parts_receive(struct connection *connection, const struct wire_packet *packet,
	      struct arrival arrival)
{
	struct transport *transport = connection->transport;
	struct receive_flow *flow = &connection->receive[packet->header.flags & WIRE_FLAG_HIGH];
	struct wire_packet segment = { .header = packet->header };
	struct wire_part part = { 0 };

	if (packet->body_bytes > WIRE_PART_PREFIX_BYTES)
		part = wire_read_part(packet->body);
	segment.header.type = part.type;
	if (!is_well_formed(packet, &segment.header, part)) {
		transport_count(transport, DROP_MALFORMED);
		return;
	}

	struct buffered_segment *buffered =
		joining(transport, flow, packet->header.sequence, part.segment_bytes);

	if (!buffered) {
		/* The segment may be here already, and only its acknowledgement lost. */
		control_owe_ack(&connection->control, flow->priority);
		transport_count(transport, DROP_NO_BUDGET);
		return;
	}
	if (!(buffered->missing_parts & 1u << part.index)) {
		transport_count(transport, DROP_DUPLICATE);
		return;
	}
	memcpy(buffered->data + part.index * WIRE_PART_BYTES, packet->body + WIRE_PART_PREFIX_BYTES,
	       packet->body_bytes - WIRE_PART_PREFIX_BYTES);
	buffered->missing_parts &= ~(1u << part.index);
	if (buffered->missing_parts)
		return;

	struct event_sink no_room = { 0 };
	struct receive_plan plan;

	flow->extra->parts = NULL;
	segment.body = buffered->data;
	segment.body_bytes = buffered->bytes;
	receive_plan(connection, &segment, &no_room, &plan);
	if (plan.destination)
		memcpy(plan.destination, buffered->data, buffered->bytes);
	receive_commit(connection, &segment, &plan, &no_room, arrival);
	buffered_segment_destroy(transport, buffered);
}
