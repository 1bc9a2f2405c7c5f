#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pipeline/stages/shared/flow_hash.h"
#include "pipeline/stream_format.h"

#define MACS 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 2
#define IPV4(flags, offset, from, to) \
	0x08, 0, 0x45, 0, 0, 28, 0, 9, flags, offset, 64, 17, 0, 0, 198, 18, 0, from, 198, 18, 0, to
#define PACKET(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ })

static struct flow_hasher hasher;

static uint32_t
hash(const uint8_t *packet, size_t length)
{
	/* Every shorter copy too, on the heap, so that a sanitizer sees a read past its end. */
	for (size_t cut = 1; cut < length; cut++) {
		uint8_t *copy = memcpy(malloc(cut), packet, cut);

		flow_hash_packet(&(struct flow_hasher){ 0 }, LINK_TYPE_ETHERNET, copy, cut);
		free(copy);
	}
	return flow_hash_packet(&hasher, LINK_TYPE_ETHERNET, packet, length);
}

static void
a_conversation_is_one_flow_with_its_replies_tags_and_fragments(void **state)
{
	uint32_t flow = hash(PACKET(MACS, IPV4(0, 0, 1, 2), 0, 53, 9, 9));

	(void)state;
	assert_int_equal(hash(PACKET(MACS, IPV4(0, 0, 2, 1), 9, 9, 0, 53)), flow);
	assert_int_equal(
		hash(PACKET(MACS, 0x88, 0xa8, 0, 1, 0x81, 0, 0, 2, IPV4(0, 0, 1, 2), 0, 53, 9, 9)),
		flow);
	assert_int_equal(hash(PACKET(MACS, IPV4(0x20, 0, 1, 2), 0, 53, 9, 9)), flow);
	assert_int_equal(hash(PACKET(MACS, IPV4(0, 100, 1, 2), 1, 2, 3, 4)), flow);
	assert_int_not_equal(hash(PACKET(MACS, IPV4(0, 0, 1, 2), 0, 53, 9, 8)), flow);
	assert_int_not_equal(hash(PACKET(MACS, IPV4(0, 0, 1, 3), 0, 53, 9, 9)), flow);
}

int
main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_conversation_is_one_flow_with_its_replies_tags_and_fragments) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
