/* Taps through the public calls, on a ring pair and on loopback sockets. */
#include <arpa/inet.h>
#include <stdio.h>
#include <time.h>

#include <weft_tap.h>

#include "support/units.h"
#include "test/support/last_error.h"

#define TAP(...) \
	(&(struct weft_tap_options){ .size = sizeof(struct weft_tap_options), __VA_ARGS__ })
#define DEADLINE_NS (60 * SECOND_NS)
#define FRAMES_MAX 64

static struct weft_worker *worker;
static struct weft_link *links[2];
static uint8_t pattern[WEFT_DATAGRAM_MAX + 256];
static uint64_t deadline_ns;

static void
open_rings(const char *near, const char *far, uint32_t mtu)
{
	for (unsigned side = 0; side < 2; side++) {
		const struct weft_link_options options = {
			sizeof(options),	  "ring",
			side ? far : near,	  .name = side ? "b" : "a",
			.peer = side ? "a" : "b", .mtu = mtu,
		};

		assert_int_equal(weft_link_open(&options, &links[side]), 0);
	}
}

static struct weft_tap *
open_tap(unsigned side, const struct weft_tap_options *options)
{
	struct weft_tap *tap;

	if (weft_tap_open(worker, links[side], options, &tap) < 0)
		fail_msg("%s", weft_last_error());
	return tap;
}

static void
turn(void)
{
	assert_true(weft_now_ns() < deadline_ns);
	weft_poll(worker, NULL, 0);
}

static int
offer(struct weft_tap *tap, const void *data, uint32_t length)
{
	int status;

	while ((status = weft_tap_send(tap, &(struct weft_packet){ data, .length = length }, 1)) ==
	       -EAGAIN)
		turn();
	return status;
}

static struct weft_packet
await(struct weft_tap *tap)
{
	struct weft_packet packet;

	while (weft_tap_receive(tap, &packet, 1) == 0)
		turn();
	return packet;
}

static void
expect(struct weft_tap *tap, const void *data, uint32_t length)
{
	struct weft_packet packet = await(tap);

	assert_int_equal(packet.length, length);
	assert_memory_equal(packet.data, data, length);
	memset((char *)packet.data - WEFT_PACKET_HEADROOM, 0xff, WEFT_PACKET_HEADROOM);
	weft_tap_consume(tap, 1);
}

static struct weft_tap_losses
losses_of(struct weft_tap *tap)
{
	struct weft_tap_losses losses = { sizeof(losses) };

	assert_int_equal(weft_tap_losses(tap, &losses), 0);
	return losses;
}

static void
assert_lossless(struct weft_tap *tap)
{
	struct weft_tap_losses losses = losses_of(tap), none = { sizeof(none) };

	assert_memory_equal(&losses, &none, sizeof(none));
}

static void
carry_every_size(struct weft_tap *out, struct weft_tap *in)
{
	static const uint32_t sizes[] = { 0,	1,    17,   1199, 1200, 1201, 1232,
					  1233, 1452, 1453, 1472, 1473, 9000, WEFT_DATAGRAM_MAX };

	for (unsigned i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		assert_int_equal(offer(out, pattern + i, sizes[i]), 1);
		expect(in, pattern + i, sizes[i]);
	}
	assert_refused(offer(out, pattern, WEFT_DATAGRAM_MAX + 1), -EMSGSIZE, "65507");
	while (weft_tap_flush(out) == -EAGAIN)
		turn();
	assert_lossless(in);
}

static void
datagrams_of_every_size_cross_ipv4_at_the_least_mtu(void **state)
{
	(void)state;
	open_rings("198.18.0.1/24", "198.18.0.2/24", 1228);

	struct weft_tap *in = open_tap(1, TAP(.port = 5000));
	struct weft_tap *out = open_tap(0, TAP(.port = 6000, .to = "198.18.0.2:5000"));
	uint8_t sender[16];

	carry_every_size(out, in);
	carry_every_size(open_tap(0, TAP(.to = "198.18.0.255:5000")), in);
	offer(out, pattern, 1);
	inet_pton(AF_INET6, "::ffff:198.18.0.1", sender);

	struct weft_packet packet = await(in);

	assert_memory_equal(packet.address, sender, sizeof(sender));
	assert_int_equal(packet.port, 6000);
	assert_in_range(packet.time_ns / SECOND_NS, time(NULL) - 60, time(NULL) + 1);
}

static void
datagrams_of_every_size_cross_ipv6(void **state)
{
	(void)state;
	open_rings("2001:db8::1/64", "2001:db8::2/64", 1280);
	carry_every_size(open_tap(0, TAP(.to = "[2001:db8::2]:5000")),
			 open_tap(1, TAP(.port = 5000)));
	carry_every_size(open_tap(0, TAP(.to = "[ff15::7]:5000")),
			 open_tap(1, TAP(.port = 5000, .group = "ff15::7")));
}

static void
a_group_tap_hears_only_its_group_and_source(void **state)
{
	(void)state;
	open_rings("198.18.0.1/24", "198.18.0.2/24", 0);

	struct weft_tap *deaf[] = {
		open_tap(1, TAP(.port = 5000)),
		open_tap(1, TAP(.port = 5001, .group = "232.1.1.1")),
		open_tap(1, TAP(.port = 5000, .group = "232.129.1.1")),
		open_tap(1, TAP(.port = 5000, .group = "232.1.1.1", .source = "198.18.0.9")),
	};
	struct weft_packet packet;

	carry_every_size(
		open_tap(0, TAP(.to = "232.1.1.1:5000")),
		open_tap(1, TAP(.port = 5000, .group = "232.1.1.1", .source = "198.18.0.1")));
	for (unsigned i = 0; i < 4; i++) {
		assert_int_equal(weft_tap_receive(deaf[i], &packet, 1), 0);
		assert_lossless(deaf[i]);
	}
}

/* Returns how many fragments the datagram has become. They stay in the buffer of `wire`. */
static unsigned
record_fragments(struct weft_tap *wire, uint32_t length, struct weft_packet *fragments)
{
	struct weft_packet frames[FRAMES_MAX];
	unsigned count = 0;

	offer(open_tap(0, TAP(.to = "198.18.0.255:5000")), pattern, length);
	weft_tap_stop(wire);
	for (unsigned i = 0, all = weft_tap_receive(wire, frames, FRAMES_MAX); i < all; i++)
		if (frames[i].length > 100)
			fragments[count++] = frames[i];
	return count;
}

static void
fragments_may_come_reversed_and_twice_but_a_missing_or_damaged_one_is_a_loss(void **state)
{
	struct weft_packet fragments[FRAMES_MAX] = { 0 };
	uint8_t damaged[1514];

	(void)state;
	open_rings("198.18.0.1/24", "198.18.0.2/24", 0);

	unsigned count = record_fragments(open_tap(1, TAP(.capture = true)), 30000, fragments);
	struct weft_tap *in = open_tap(1, TAP(.port = 5000));
	struct weft_tap *other = open_tap(1, TAP(.port = 5001));
	struct weft_tap *raw = open_tap(0, TAP(.inject = true));

	assert_int_equal(count, 21);
	for (unsigned i = 2 * count - 1; i > 0; i--)
		offer(raw, fragments[i / 2].data, fragments[i / 2].length);
	expect(in, pattern, 30000);
	assert_lossless(in);

	memcpy(damaged, fragments[5].data, sizeof(damaged));
	damaged[1000]++;
	for (unsigned i = 0; i < count; i++)
		offer(raw, i == 5 ? damaged : fragments[i].data, fragments[i].length);
	for (unsigned i = 0; i < count - 1; i++)
		offer(raw, fragments[i].data, fragments[i].length);
	while (losses_of(in).incomplete == 0) {
		turn();
		weft_wait(worker, SECOND_NS / 10);
	}
	assert_int_equal(losses_of(in).incomplete, 1);
	assert_int_equal(losses_of(in).damaged, 1);
	assert_int_equal(weft_tap_receive(in, fragments, 1), 0);
	assert_lossless(other);
}

static void
a_full_buffer_drops_the_newest_and_keeps_order_as_it_wraps(void **state)
{
	(void)state;
	open_rings("198.18.0.1/24", "198.18.0.2/24", 0);

	struct weft_tap *in = open_tap(1, TAP(.port = 5000, .buffer_bytes = 128 << 10));
	struct weft_tap *out = open_tap(0, TAP(.to = "198.18.0.2:5000"));
	struct weft_packet held[200];

	for (unsigned i = 0; i < 2000 + 50; i++) {
		if (i < 2000)
			offer(out, pattern + i % 256, i * 7 % 1400);
		turn();
		if (i >= 50)
			expect(in, pattern + (i - 50) % 256, (i - 50) * 7 % 1400);
	}
	assert_lossless(in);
	for (unsigned i = 0; i < 200; i++)
		offer(out, pattern + i, 1000);
	weft_tap_stop(in);

	unsigned count = weft_tap_receive(in, held, 200);

	assert_in_range(count, 120, 131);
	assert_int_equal(losses_of(in).buffer_full, 200 - count);
	for (unsigned i = 0; i < count; i++)
		expect(in, pattern + i, 1000);
}

static void
links_without_an_address_carry_frames_unchanged_and_add_none(void **state)
{
	uint8_t tagged[9018];

	(void)state;
	open_rings(NULL, NULL, 9000);

	struct weft_tap *in = open_tap(1, TAP(.capture = true));
	struct weft_tap *out = open_tap(0, TAP(.inject = true, .capture = true)), *refused;
	struct weft_packet packet;

	memcpy(tagged, pattern, sizeof(tagged));
	memcpy(tagged + 12, (uint8_t[]){ 0x81, 0x00 }, 2);
	offer(out, pattern, 14);
	offer(out, tagged, sizeof(tagged));
	expect(in, pattern, 14);
	expect(in, tagged, sizeof(tagged));
	assert_refused(offer(out, pattern, 9015), -EMSGSIZE, "MTU of 9000");
	assert_refused(offer(out, pattern, 13), -EMSGSIZE, "too few");
	assert_refused(offer(in, pattern, 60), -EINVAL, "not opened for sending");
	assert_refused(weft_listen(worker, links[0], 7400, NULL), -EINVAL, "no address");
	assert_refused(weft_tap_open(worker, links[0], TAP(.port = 1), &refused), -EINVAL,
		       "no address");
	assert_int_equal(weft_tap_receive(out, &packet, 1), 0);
}

static void
a_port_is_for_weft_or_for_a_tap(void **state)
{
	(void)state;
	open_rings("198.18.0.1/24", "198.18.0.2/24", 0);

	struct weft_tap *tap = open_tap(0, TAP(.port = 5000)), *refused;

	assert_int_equal(weft_listen(worker, links[0], 7400, NULL), 7400);
	assert_refused(weft_tap_open(worker, links[0], TAP(.port = 7400), &refused), -EADDRINUSE,
		       "7400");
	assert_refused(weft_tap_open(worker, links[0], TAP(.port = 5000), &refused), -EADDRINUSE,
		       "5000");
	assert_refused(weft_listen(worker, links[0], 5000, NULL), -EADDRINUSE, "5000");
	weft_tap_close(tap);
	assert_int_equal(weft_listen(worker, links[0], 5000, NULL), 5000);
}

/* Returns the next IGMP message of this type that has a router alert and a TTL of 1. */
static const uint8_t *
await_report(struct weft_tap *wire, uint8_t type)
{
	static uint8_t report[32];

	for (bool found = false; !found; weft_tap_consume(wire, 1)) {
		struct weft_packet frame = await(wire);
		const uint8_t *ip = (const uint8_t *)frame.data + 14;

		found = ip[0] == 0x46 && ip[8] == 1 && ip[9] == IPPROTO_IGMP && ip[24] == type;
		memcpy(report, ip + 24, frame.length - 38 < 32 ? frame.length - 38 : 32);
	}
	return report;
}

static void
a_group_is_joined_repeatedly_answered_for_and_left_in_the_querier_s_version(void **state)
{
	/* A general query of version 2, to be answered within a tenth of a second. */
	static const uint8_t query[60] = {
		0x01, 0x00, 0x5e, 0, 0,	  1, 2, 0, 0,	 0, 0,	  9,	0x08,
		0x00, 0x45, 0,	  0, 28,  0, 0, 0, 0,	 1, 2,	  0xd9, 0xdf,
		0,    0,    0,	  0, 224, 0, 0, 1, 0x11, 1, 0xee, 0xfe,
	};
	static const uint8_t allowed[] = { 5, 0, 0, 1, 232, 1, 2, 3, 198, 18, 0, 9 };

	(void)state;
	open_rings(NULL, "198.18.0.2/24", 0);

	struct weft_tap *wire = open_tap(0, TAP(.capture = true, .inject = true));
	struct weft_tap *in =
		open_tap(1, TAP(.port = 1, .group = "232.1.2.3", .source = "198.18.0.9"));

	for (unsigned i = 0; i < 3; i++)
		assert_memory_equal(await_report(wire, 0x22) + 8, allowed, sizeof(allowed));
	offer(wire, query, sizeof(query));
	assert_memory_equal(await_report(wire, 0x16) + 4, allowed + 4, 4);
	weft_tap_close(in);
	assert_memory_equal(await_report(wire, 0x17) + 4, allowed + 4, 4);
}

/* On a port that Weft has just found free. */
static struct weft_tap *
open_on_loopback(struct weft_tap **out)
{
	const struct weft_link_options options = { sizeof(options), "socket", "127.0.0.1" };
	char to[WEFT_ADDRESS_TEXT_BYTES];

	assert_int_equal(weft_link_open(&options, &links[0]), 0);

	int port = weft_listen(worker, links[0], 0, NULL);

	weft_unlisten(worker, links[0], port);

	struct weft_tap *in = open_tap(0, TAP(.port = port, .buffer_bytes = 64 << 20));

	snprintf(to, sizeof(to), "127.0.0.1:%d", port);
	*out = open_tap(0, TAP(.to = to));
	return in;
}

static void
a_socket_carries_every_size_and_wakes_its_worker(void **state)
{
	struct weft_tap *out, *in = open_on_loopback(&out);

	(void)state;
	carry_every_size(out, in);
	offer(out, pattern, 10);
	for (uint64_t until_ns = weft_now_ns() + SECOND_NS / 100; weft_now_ns() < until_ns;)
		assert_int_equal(weft_wait(worker, DEADLINE_NS), 0);
	expect(in, pattern, 10);
	weft_tap_close(in);
	for (unsigned i = 0; i < 10; i++)
		assert_int_equal(offer(out, pattern, 10), 1);
}

static void
what_a_socket_drops_at_the_very_end_is_counted(void **state)
{
	struct weft_tap *out, *in = open_on_loopback(&out);
	struct weft_packet held[500];

	(void)state;
	for (unsigned i = 0; i < 500; i++)
		assert_int_equal(offer(out, pattern, 60000), 1);
	weft_tap_stop(in);
	offer(out, pattern, 1);

	unsigned count = weft_tap_receive(in, held, 500);

	assert_in_range(count, 1, 499);
	assert_int_equal(losses_of(in).socket_overflow, 500 - count);
}

static void
mistakes_name_their_option(void **state)
{
	const struct weft_link_options socket = { sizeof(socket), "socket", "127.0.0.1" };
	const struct weft_link_options ring = { sizeof(ring), "ring", "198.18.0.1/24", .name = "a",
						.peer = "b" };
	const struct {
		const struct weft_link_options *link;
		const struct weft_tap_options *tap;
		const char *member, *words;
	} cases[] = {
		{ &socket, NULL, "port", "needs one of" },
		{ &socket, TAP(.capture = true), "link", "no frames" },
		{ &socket, TAP(.port = 1, .group = "ff15::1"), "group", "IPv4" },
		{ &socket, TAP(.to = "0.0.0.0:5"), "to", "host, group or broadcast" },
		{ &ring, TAP(.port = 1, .capture = true), "capture", "not both" },
		{ &ring, TAP(.port = 1, .buffer_bytes = 1), "buffer_bytes", "128 KiB" },
		{ &ring, TAP(.port = 1, .group = "198.18.0.2"), "group", "multicast" },
		{ &ring, TAP(.port = 1, .source = "198.18.0.2"), "source", "no group" },
		{ &ring, TAP(.port = 1, .group = "232.0.0.1", .source = "::1"), "source", "IPv4" },
		{ &ring, TAP(.to = "198.18.1.2:5"), "to", "no gateway" },
		{ &ring, TAP(.to = "[ff15::1]:5"), "to", "IPv4" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		const char *member;

		assert_refused(weft_tap_check(cases[i].link, cases[i].tap, &member), -EINVAL,
			       cases[i].words);
		assert_string_equal(member, cases[i].member);
	}
}

static int
set_up(void **state)
{
	(void)state;
	deadline_ns = weft_now_ns() + DEADLINE_NS;
	return weft_worker_create(NULL, &worker);
}

/* The worker closes the taps. */
static int
tear_down(void **state)
{
	(void)state;
	weft_worker_destroy(worker);

	int status = weft_link_close(links[0]) | weft_link_close(links[1]);

	links[0] = links[1] = NULL;
	return status;
}

#define tap_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		tap_test(datagrams_of_every_size_cross_ipv4_at_the_least_mtu),
		tap_test(datagrams_of_every_size_cross_ipv6),
		tap_test(a_group_tap_hears_only_its_group_and_source),
		tap_test(
			fragments_may_come_reversed_and_twice_but_a_missing_or_damaged_one_is_a_loss),
		tap_test(a_full_buffer_drops_the_newest_and_keeps_order_as_it_wraps),
		tap_test(links_without_an_address_carry_frames_unchanged_and_add_none),
		tap_test(a_port_is_for_weft_or_for_a_tap),
		tap_test(
			a_group_is_joined_repeatedly_answered_for_and_left_in_the_querier_s_version),
		tap_test(a_socket_carries_every_size_and_wakes_its_worker),
		tap_test(what_a_socket_drops_at_the_very_end_is_counted),
		tap_test(mistakes_name_their_option),
	};

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i * 2654435761u >> 13);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
