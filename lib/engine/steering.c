#include "engine/steering.h"

#include "transport/wire.h"

struct link_steering
steering_rule(const struct link_datagram *datagram)
{
	struct wire_packet packet;

	/* These name a connection as the peer knows it, which says nothing of its worker. */
	if (datagram->marks & LINK_MARK_REPORT)
		return (struct link_steering){ .to = LINK_TO_ALL };
	if (!wire_parse(&packet, datagram->data, datagram->length))
		return (struct link_steering){ .to = LINK_TO_QUEUE };
	if (packet.header.type == WIRE_UNKNOWN)
		return (struct link_steering){ .to = LINK_TO_ALL };
	if (packet.header.type == WIRE_CONNECT && packet.body_bytes >= WIRE_HELLO_BYTES)
		return (struct link_steering){ LINK_TO_LISTENER,
					       wire_read_hello(packet.body).token };
	return (struct link_steering){ LINK_TO_QUEUE, packet.header.index / EPSTATE_LIMIT_MAX };
}
