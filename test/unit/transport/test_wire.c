/* The bytes here follow doc/protocol.md, and were not made by the code under test. */
#include "support/util.h"
#include "test/support/seeded.h"
#include "transport/wire/sack.h"
#include "transport/wire/seal.h"

static const uint8_t segment[] =
	"\x01\x03\x01\x00\x14\x13\x12\x11\x24\x23\x22\x21" /* header */
	"\xf1\xff\xff\xff\xf0\xff\xff\xff"
	"\xf2\xff\xff\xff\x00\x00\x01\x00\xf3\xff\xff\xff" /* acknowledgement */
	"\xf4\xff\xff\xff\xdc\x05\x00\x00\x05\x00\x06\x01"
	"\x02\x00\x09\x00" /* range */
	"\x02\x00\x68\x69" /* body */
	"\xe3\xb5\xd7\x8f";

#define SEGMENT_BYTES (sizeof(segment) - 1)

static void
segment_is_written_as_specified(void **state __rte_unused)
{
	const struct wire_header header = { WIRE_WHOLE, WIRE_FLAG_HIGH | WIRE_FLAG_ACK(0),
					    1,		0x11121314,
					    0x21222324, WIRE_ORIGIN + 1,
					    WIRE_ORIGIN };
	const struct wire_ack ack = {
		WIRE_ORIGIN + 2, 0x10000, WIRE_ORIGIN + 3, WIRE_ORIGIN + 4, 1500, 0, 5, 0, 6, 1
	};
	uint8_t packet[SEGMENT_BYTES];
	uint8_t *at = wire_write_ack(wire_write_header(packet, &header), &ack);

	at = mempcpy(wire_write_range(at, (struct window_range){ 2, 9 }), "\2\0hi", 4);
	assert_int_equal(seal_crc(packet, at), SEGMENT_BYTES);
	assert_memory_equal(packet, segment, SEGMENT_BYTES);
}

static void
hello_is_written_as_specified(void **state __rte_unused)
{
	const struct wire_hello hello = {
		.index = 1,
		.token = 2,
		.features_offered = 3,
		.features_required = 4,
		.channel = 5,
		.message_limit_bytes = 6,
		.timeout_ms = 7,
		.credit_bytes = 8,
		.packet_bytes = 9,
		.tag = 10 + (UINT64_C(11) << 32),
	};
	uint8_t bytes[WIRE_HELLO_BYTES];

	wire_write_hello(bytes, &hello);
	for (unsigned i = 0; i < WIRE_HELLO_BYTES; i++)
		assert_int_equal(bytes[i], i % 4 ? 0 : i / 4 + 1);
}

static bool
passes(const uint8_t *bytes, uint32_t length)
{
	struct wire_packet packet;

	return wire_parse(&packet, bytes, length) && seal_verify(&packet);
}

static void
every_flipped_bit_and_every_cut_is_caught(void **state __rte_unused)
{
	uint8_t packet[SEGMENT_BYTES];

	assert_true(passes(segment, SEGMENT_BYTES));
	for (unsigned bit = 0; bit < 8 * SEGMENT_BYTES; bit++) {
		memcpy(packet, segment, SEGMENT_BYTES);
		packet[bit / 8] ^= 1 << bit % 8;
		assert_false(passes(packet, SEGMENT_BYTES));
		assert_false(passes(segment, bit / 8));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(segment_is_written_as_specified),
		cmocka_unit_test(hello_is_written_as_specified),
		cmocka_unit_test(every_flipped_bit_and_every_cut_is_caught),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
