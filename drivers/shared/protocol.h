/*
 * What a client and its server tell each other. Each of a client's queues connects to the server's
 * socket, and gets a welcome with a channel. From then on the client writes only to the channel, so
 * its requests keep their order among its datagrams, and a busy server reads no socket.
 */
#ifndef DRIVERS_SHARED_PROTOCOL_H
#define DRIVERS_SHARED_PROTOCOL_H

#include "channel/channel.h"
#include "net/subnet.h"

/* For each of a client's queues. */
#define SHARED_PORTS_MAX 256

/* On the socket, with the channel's memfd unless there is an error. */
struct shared_welcome {
	uint16_t version; /* CHANNEL_VERSION */
	uint16_t error; /* a positive errno, or 0 */
	uint16_t datagram_bytes;
	struct subnet subnet;
};

/* The labels of records. The server writes only datagrams. */
enum shared_label {
	SHARED_DATAGRAM,
	SHARED_BIND,
	SHARED_UNBIND,
};

/* In front of each datagram. */
struct shared_envelope {
	_Alignas(uint32_t) struct link_address peer;
	uint16_t local_port;
	uint8_t marks;
	uint8_t error;
};

struct shared_request {
	uint64_t link_id; /* random, so only the queues of one link can share a port */
	uint16_t port;
	uint8_t queue_id;
};

/* On the socket, for each SHARED_BIND. */
struct shared_answer {
	uint16_t port;
	uint16_t error; /* a positive errno, or 0 */
};

/* Returns false if the ring is full. */
static inline bool
shared_write_datagram(struct channel *channel, const struct link_datagram *datagram)
{
	const struct shared_envelope envelope = { datagram->peer, datagram->local_port,
						  datagram->marks, datagram->error };
	uint32_t length = sizeof(envelope) + datagram->length;
	uint8_t *at = channel_reserve(channel, length);

	if (unlikely(!at))
		return false;
	channel_copy(mempcpy(at, &envelope, sizeof(envelope)), datagram->data, datagram->length);
	channel_commit(channel, length, SHARED_DATAGRAM);
	return true;
}

/* Returns false unless the record is a datagram of up to `most_bytes`. Its data stays in place. */
static inline bool
shared_read_datagram(const struct channel_record *record, unsigned most_bytes,
		     struct link_datagram *datagram)
{
	struct shared_envelope envelope;

	if (unlikely(record->length <= sizeof(envelope) ||
		     record->length - sizeof(envelope) > most_bytes))
		return false;
	memcpy(&envelope, record->data, sizeof(envelope));
	/* The compiler must not read it again, after the caller's checks. */
	atomic_signal_fence(memory_order_seq_cst);
	*datagram = (struct link_datagram){
		.data = record->data + sizeof(envelope),
		.peer = envelope.peer,
		.local_port = envelope.local_port,
		.length = record->length - sizeof(envelope),
		.marks = envelope.marks,
		.error = envelope.marks & LINK_MARK_REFUSED ? envelope.error : 0,
	};
	return true;
}

#endif
