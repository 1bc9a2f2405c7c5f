/* A net of either family that records the frames which it sends. */
#ifndef TEST_UNIT_NET_NET_FIXTURE_H
#define TEST_UNIT_NET_NET_FIXTURE_H

#include <arpa/inet.h>

#include "net/frame.h"
#include "support/util.h"
#include "test/support/seeded.h"
#include "test/unit/net/known_frames.h"

#define OUR_MAC 0x02, 0, 0, 0, 0, 0x01
#define PEER_MAC 0x02, 0, 0, 0, 0, 0x02
#define BROADCAST_MAC 0xff, 0xff, 0xff, 0xff, 0xff, 0xff
#define OUR_IP 198, 18, 0, 1
#define PEER_IP 198, 18, 0, 2
#define OUR_SUBNET "198.18.0.1/16"
#define OUR_SUBNET6 "2001:db8::1/64"
#define PEER "198.18.0.2:50000"
#define PEER6 "[2001:db8::2]:50000"
#define OUR_PORT 7400
#define PEER_PORT 50000
#define PEER_HOST 2
#define DATAGRAM_BYTES 1472
#define SENT_MAX 128

/* Offsets in an untagged frame. */
enum {
	SOURCE_MAC = 6,
	ETHER_TYPE = 12,
	IP = 14,
	IP_LENGTH = 16,
	IP_FRAGMENT = 20,
	IP4_PROTOCOL = 23,
	IP_SUM = 24,
	IP_SOURCE = 26,
	IP_DESTINATION = 30,
	PAYLOAD = 34,
	IP6_LENGTH = 18,
	IP6_PROTOCOL = 20,
	IP6_HOP_LIMIT = 21,
	IP6_SOURCE = 22,
	IP6_DESTINATION = 38,
	PAYLOAD6 = 54,
};

struct frame {
	unsigned length;
	uint8_t bytes[9216];
};

static struct net net;
static uint64_t counters[LINK_COUNTER_COUNT];
static struct frame sent[SENT_MAX];
static unsigned sent_count;
static struct net_ports ports;
static uint64_t clock_ns;
static struct link_datagram received;
static struct link_datagram reports[NET_REPORTS_MAX];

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

static inline struct net_config
config_at(const char *address)
{
	struct net_config config = {
		.mac = { { OUR_MAC } },
		.mtu = RTE_ETHER_MTU,
		.dscp = { 0, 46 },
		.ports = &ports,
		.counters = counters,
		.send = record,
	};

	assert_int_equal(subnet_parse(address, &config.subnet), 0);
	return config;
}

static inline void
start_with(struct net_config config)
{
	memset(counters, 0, sizeof(counters));
	memset(&ports, 0, sizeof(ports));
	sent_count = 0;
	clock_ns = 0;
	net_init(&net, &config);
	assert_int_equal(net_bind(&net, OUR_PORT), OUR_PORT);
}

static inline int
start_net(void **state __rte_unused)
{
	start_with(config_at(OUR_SUBNET));
	return 0;
}

static inline int
start_net6(void **state __rte_unused)
{
	start_with(config_at(OUR_SUBNET6));
	return 0;
}

#define net_test(function) cmocka_unit_test_setup(function, start_net)
#define net6_test(function) cmocka_unit_test_setup(function, start_net6)
#define both_families(function) \
	net_test(function), \
	{ \
		.name = #function " (IPv6)", .test_func = function, .setup_func = start_net6 \
	}

static inline struct frame
frame_of(const char *hex)
{
	struct frame frame = { 0 };

	for (; *hex; hex += 2) {
		hex += *hex == ' ';
		frame.bytes[frame.length++] = strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	}
	return frame;
}

static inline void
assert_frame(const struct frame *frame, const char *hex)
{
	struct frame expected = frame_of(hex);

	assert_int_equal(frame->length, expected.length);
	assert_memory_equal(frame->bytes, expected.bytes, expected.length);
}

static inline void
put16(struct frame *frame, unsigned offset, unsigned value)
{
	frame->bytes[offset] = value >> 8;
	frame->bytes[offset + 1] = value;
}

static inline unsigned
get16(const struct frame *frame, unsigned offset)
{
	return frame->bytes[offset] << 8 | frame->bytes[offset + 1];
}

static inline unsigned
add_words(const struct frame *frame, unsigned from, unsigned end, unsigned sum)
{
	for (unsigned i = from; i < end; i++)
		sum += frame->bytes[i] << (i % 2 ? 0 : 8);
	while (sum > 0xffff)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static inline void
mend_ip_checksum(struct frame *frame)
{
	put16(frame, IP_SUM, 0);
	put16(frame, IP_SUM, ~add_words(frame, IP, IP + (frame->bytes[IP] & 0xfu) * 4, 0));
}

/* Makes the lengths and checksums of an untagged UDP or ICMP frame fit its contents. */
static inline void
mend(struct frame *frame)
{
	bool is_ipv4 = get16(frame, ETHER_TYPE) == RTE_ETHER_TYPE_IPV4;
	unsigned start = is_ipv4 ? PAYLOAD : PAYLOAD6;
	unsigned protocol = frame->bytes[is_ipv4 ? IP4_PROTOCOL : IP6_PROTOCOL];
	unsigned pseudo_sum = add_words(frame, is_ipv4 ? IP_SOURCE : IP6_SOURCE, start, 0);

	if (is_ipv4) {
		put16(frame, IP_LENGTH, frame->length - IP);
		mend_ip_checksum(frame);
	} else {
		put16(frame, IP6_LENGTH, frame->length - start);
	}
	if (protocol == IPPROTO_HOPOPTS) {
		protocol = frame->bytes[start];
		start += 8;
	}
	if (protocol == IPPROTO_UDP)
		put16(frame, start + 4, frame->length - start);
	pseudo_sum = protocol == IPPROTO_ICMP ? 0 : pseudo_sum + protocol + frame->length - start;

	unsigned field = start + (protocol == IPPROTO_UDP ? 6 : 2);

	put16(frame, field, 0);

	unsigned sum = add_words(frame, start, frame->length, pseudo_sum);

	put16(frame, field, sum == 0xffff ? sum : ~sum);
}

/* The frame is copied to memory of exactly its length, so that a sanitizer sees any overrun. */
static inline bool
arrives_with(const struct frame *frame, unsigned offloads)
{
	static uint8_t data[sizeof(frame->bytes)];
	uint8_t *copy = memcpy(malloc(frame->length + !frame->length), frame->bytes, frame->length);

	/* A worker's burst is uninitialised, so every member has to be written. */
	memset(&received, 0xee, sizeof(received));

	bool delivered = net_unframe(&net, copy, frame->length, offloads, &received, clock_ns);

	if (delivered) {
		assert_int_equal(received.local_id, 0);
		assert_true(received.data + received.length <= copy + frame->length);
		received.data = memcpy(data, received.data, received.length);
	}
	free(copy);
	return delivered;
}

static inline bool
arrives(const struct frame *frame)
{
	return arrives_with(frame, 0);
}

static inline bool
hex_arrives(const char *hex)
{
	struct frame frame = frame_of(hex);

	return arrives(&frame);
}

static inline void
assert_datagram(const struct link_datagram *datagram, const char *peer, const char *data,
		uint8_t marks)
{
	char text[64];

	link_address_format(&datagram->peer, text, sizeof(text));
	assert_string_equal(text, peer);
	assert_int_equal(datagram->local_port, OUR_PORT);
	assert_int_equal(datagram->length, strlen(data));
	assert_memory_equal(datagram->data, data, datagram->length);
	assert_int_equal(datagram->marks, marks);
}

static inline uint64_t
sum_of_counters(void)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < LINK_COUNTER_COUNT; i++)
		sum += counters[i];
	return sum;
}

/* And nothing else happens. */
static inline void
assert_dropped(const struct frame *frame, enum link_counter reason)
{
	memset(counters, 0, sizeof(counters));
	assert_false(arrives(frame));
	assert_int_equal(counters[reason], 1);
	assert_int_equal(sum_of_counters(), 1);
}

static inline unsigned
run_timers(uint64_t now_ns)
{
	clock_ns = now_ns;
	return net_run_timers(&net, now_ns, LINK_BANK_POLL, reports);
}

/* Until none is left. Returns how many reports the last made. */
static inline unsigned
run_all_timers(void)
{
	unsigned count = 0;

	while (net.deadline_ns != UINT64_MAX)
		count = run_timers(net.deadline_ns);
	return count;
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
frame_to(struct link_address peer, const void *data, unsigned length, uint8_t marks)
{
	struct frame frame = { 0 };
	const struct link_datagram datagram = {
		.data = memcpy(frame.bytes + net.header_bytes, data, length),
		.peer = peer,
		.local_port = OUR_PORT,
		.length = length,
		.marks = marks,
	};
	unsigned frame_bytes = net.header_bytes + length;

	frame.length = net_frame(&net, &datagram, clock_ns) ? frame_bytes : 0;
	return frame;
}

static inline struct frame
frame_for(unsigned host, const void *data, unsigned length)
{
	struct link_address peer = { .port = PEER_PORT };

	link_address_set_ipv4(&peer, htonl(RTE_IPV4(198u, 18, 0, 0) + host));
	return frame_to(peer, data, length, 0);
}

static inline struct link_address
address_of(const char *text)
{
	struct link_address address;

	assert_int_equal(link_address_parse(text, &address), 0);
	return address;
}

static inline struct frame
hello_to(const char *peer, uint8_t marks)
{
	return frame_to(address_of(peer), "hello", 5, marks);
}

#endif
