#include "engine/steering.h"

#include "transport/wire/wire.h"

struct link_steering
steering_rule(const struct link_datagram *datagram)
{
	/* A report names a connection as the peer knows it, which says nothing of its worker. */
	if (datagram->marks & LINK_MARK_REPORT)
		return (struct link_steering){ .to = LINK_TO_ALL };
	if (datagram->length < WIRE_HEADER_BYTES)
		return (struct link_steering){ .to = LINK_TO_QUEUE };

	/* Only the header is read, since what follows it may be encrypted. */
	const struct wire_header header = wire_read_header(datagram->data);

	if (header.type == WIRE_UNKNOWN)
		return (struct link_steering){ .to = LINK_TO_ALL };
	if (header.type == WIRE_CONNECT && datagram->length >= WIRE_HEADER_BYTES + WIRE_HELLO_BYTES)
		return (struct link_steering){
			LINK_TO_LISTENER, wire_read_hello(datagram->data + WIRE_HEADER_BYTES).token
		};
	return (struct link_steering){ LINK_TO_QUEUE, header.index / EPSTATE_LIMIT_MAX };
}
