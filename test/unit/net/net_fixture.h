/* A net at 198.18.0.1/16 that records the frames which it sends. */
#ifndef TEST_UNIT_LINKS_NET_FIXTURE_H
#define TEST_UNIT_LINKS_NET_FIXTURE_H

#include <arpa/inet.h>

#include "net/frame.h"
#include "test/support/seeded.h"

#define OUR_MAC 0x02, 0, 0, 0, 0, 0x01
#define PEER_MAC 0x02, 0, 0, 0, 0, 0x02
#define BROADCAST_MAC 0xff, 0xff, 0xff, 0xff, 0xff, 0xff
#define OUR_IP 198, 18, 0, 1
#define PEER_IP 198, 18, 0, 2
#define OUR_PORT 7400
#define PEER_PORT 50000
#define PEER_HOST 2
#define DATAGRAM_BYTES 1472
#define SENT_MAX 128

struct frame {
	unsigned length;
	uint8_t bytes[2048];
};

static struct net net;
static uint64_t counters[LINK_COUNTER_COUNT];
static struct frame sent[SENT_MAX];
static unsigned sent_count;

static inline struct frame
frame_make(const void *bytes, unsigned length)
{
	struct frame frame = { .length = length };

	memcpy(frame.bytes, bytes, length);
	return frame;
}

static inline void
record(void *context, const void *bytes, unsigned length)
{
	(void)context;
	sent[sent_count++ % SENT_MAX] = frame_make(bytes, length);
}

static inline int
start_net(void **state)
{
	struct net_config config = {
		.mac = { { OUR_MAC } },
		.datagram_bytes = DATAGRAM_BYTES,
		.counters = counters,
		.send = record,
	};

	(void)state;
	memset(counters, 0, sizeof(counters));
	sent_count = 0;
	assert_int_equal(subnet_parse("198.18.0.1/16", &config.subnet), 0);
	net_init(&net, &config);
	assert_int_equal(net_bind(&net, OUR_PORT), OUR_PORT);
	return 0;
}

#define net_test(function) cmocka_unit_test_setup(function, start_net)

/* The frame is copied to memory of exactly its length, so that a sanitizer sees any overrun. */
static inline bool
arrives(const struct frame *frame)
{
	uint8_t *copy = malloc(frame->length + !frame->length);
	struct link_datagram datagram;
	bool delivered = net_unframe(&net, memcpy(copy, frame->bytes, frame->length), frame->length,
				     &datagram);

	if (delivered)
		assert_true(datagram.data + datagram.length <= copy + frame->length);
	free(copy);
	return delivered;
}

/* From 198.18.0.0 plus `host`, whose Ethernet address ends in the same two bytes. */
static inline struct frame
arp_from(unsigned host, uint8_t opcode)
{
	uint8_t high = host >> 8, low = host;
	/* clang-format off */
	const uint8_t bytes[] = {
		BROADCAST_MAC, 0x02, 0, 0, 0, high, low, 0x08, 0x06,
		0, 1, 0x08, 0x00, 6, 4, 0, opcode,
		0x02, 0, 0, 0, high, low, 198, 18, high, low,
		0, 0, 0, 0, 0, 0, OUR_IP,
	};
	/* clang-format on */

	return frame_make(bytes, sizeof(bytes));
}

static inline void
host_answers(unsigned host)
{
	struct frame reply = arp_from(host, 2);

	assert_false(arrives(&reply));
}

/* Leaves the frame's length 0 if the datagram cannot go yet. */
static inline struct frame
frame_for(unsigned host, const void *data, unsigned length, uint64_t now_ns)
{
	struct frame frame = { 0 };
	struct link_datagram datagram = {
		.data = memcpy(frame.bytes + NET_HEADER_BYTES, data, length),
		.peer.port = PEER_PORT,
		.local_port = OUR_PORT,
		.length = length,
	};

	link_address_set_ipv4(&datagram.peer, htonl(RTE_IPV4(198u, 18, 0, 0) + host));
	if (net_frame(&net, &datagram, now_ns))
		frame.length = NET_HEADER_BYTES + length;
	return frame;
}

#endif
