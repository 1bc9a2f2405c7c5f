/* FI_WEFT_BATCH. The provider's messages pass through the wrapper below on their way to Weft. */
#include <dlfcn.h>
#include <stdatomic.h>

#include <weft.h>

#include "node.h"

/* As doc/provider.md gives them. */
#define TYPE_BATCHED 5
#define FLAG_EXTENDED 0x10
#define LENGTH_OFFSET 24

#define SEND_COUNT 200
#define FRAGMENT_BYTES (4 * KIB)

static atomic_uint batches;
static atomic_bool hides_offer, overstates_length;

int
weft_send_burst(struct weft_endpoint *endpoint, const struct weft_message *messages, unsigned count)
{
	__typeof__(weft_send_burst) *real = dlsym(RTLD_NEXT, "weft_send_burst");
	uint8_t *header = messages->parts[0].iov_base;

	if (!(messages->flags & WEFT_HIGH))
		return real(endpoint, messages, count);
	batches += header[0] == TYPE_BATCHED;
	if (hides_offer)
		header[1] &= ~FLAG_EXTENDED;
	if (overstates_length && header[0] == TYPE_BATCHED)
		header[LENGTH_OFFSET + 7] = 0xff;
	return real(endpoint, messages, count);
}

static void
open_batching_pair(void)
{
	setenv("FI_WEFT_BATCH", "4KiB", true);
	open_pair((struct node_options){ 0 });
	settle(a, b);
	batches = 0;
}

static int
stop_altering(void **state)
{
	hides_offer = overstates_length = false;
	return clean_up(state);
}

/* Mostly fragments, with every other kind of message between them. */
static size_t
length_of(size_t number)
{
	static const size_t others[] = { 0, 100, EAGER_BYTES, ANNOUNCED_BYTES };

	return number % 20 == 19 ? others[number / 20 % COUNT_OF(others)] : FRAGMENT_BYTES + number;
}

static void
transfer_mixture(void)
{
	const char *bytes = pattern(ANNOUNCED_BYTES + SEND_COUNT);
	char *target = blank(ANNOUNCED_BYTES);

	for (size_t i = 0; i < SEND_COUNT; i++)
		OK(send_with(a, bytes + i, length_of(i), i, a,
			     i % 47 == 46   ? FI_TRANSMIT_COMPLETE
			     : i % 47 == 23 ? FI_MATCH_COMPLETE
					    : FI_INJECT_COMPLETE));
	for (size_t i = 0; i < SEND_COUNT; i++) {
		POST(fi_trecv(b->ep, target, ANNOUNCED_BYTES, NULL, b->peer, 0, ANY_TAG, b));

		struct fi_cq_err_entry entry = expect(b, b, 0);

		assert_int_equal(entry.tag, i);
		assert_int_equal(entry.len, length_of(i));
		assert_same(target, bytes + i, entry.len);
	}
	for (size_t i = 0; i < SEND_COUNT; i++)
		expect(a, a, 0);
	expect_nothing(a);
}

static void
batched_sends_arrive_whole_and_in_order_among_others(void **state UNUSED)
{
	open_batching_pair();
	transfer_mixture();
	assert_true(batches > 0);
}

static void
a_peer_that_does_not_offer_batches_gets_none(void **state UNUSED)
{
	hides_offer = true;
	open_batching_pair();
	transfer_mixture();
	assert_int_equal(batches, 0);
}

static void
a_corked_send_leaves_without_another_call_and_before_a_close(void **state UNUSED)
{
	const char *bytes = pattern(FRAGMENT_BYTES);

	open_batching_pair();
	a->is_absent = true;
	for (unsigned closes = 0; closes < 2; closes++) {
		char *target = blank(FRAGMENT_BYTES);

		POST(receive_with(b, target, FRAGMENT_BYTES, 1, b, 0));
		OK(send_with(a, bytes, FRAGMENT_BYTES, 1, a, FI_INJECT_COMPLETE));
		if (closes)
			node_close(a);
		expect(b, b, 0);
		assert_same(target, bytes, FRAGMENT_BYTES);
	}
}

static void
a_length_beyond_the_batch_breaks_the_connection(void **state UNUSED)
{
	open_batching_pair();
	overstates_length = true;
	POST(fi_trecv(b->ep, blank(MIB), MIB, NULL, b->peer, 1, 0, b));
	OK(send_with(a, pattern(FRAGMENT_BYTES), FRAGMENT_BYTES, 1, a, FI_INJECT_COMPLETE));
	expect(b, b, FI_ECONNABORTED);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(batched_sends_arrive_whole_and_in_order_among_others),
		cmocka_unit_test_teardown(a_peer_that_does_not_offer_batches_gets_none,
					  stop_altering),
		TEST(a_corked_send_leaves_without_another_call_and_before_a_close),
		cmocka_unit_test_teardown(a_length_beyond_the_batch_breaks_the_connection,
					  stop_altering),
	};

	/* Using the library keeps it among this program's own, where dlsym() looks. */
	return weft_now_ns() ? RUN(tests) : EXIT_FAILURE;
}
