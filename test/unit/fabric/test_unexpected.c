/* Messages that nobody has asked for yet, and the limit on their memory. */
#include "node.h"

/* Beyond the limit are only the receiving window of 32 MiB and the sending queue of 4 MiB. */
#define FLOOD_MESSAGES_MAX (40 * MIB / EAGER_BYTES)
#define STALLED_MS 300

static void
unmatched_messages_do_not_block_those_behind_them(void **state UNUSED)
{
	const uint64_t count = 20000;
	uint64_t number;

	open_pair((struct node_options){ 0 });
	POST(send_with(a, blank(MIB), MIB, 2, NULL, 0));
	for (uint64_t i = 0; i < count; i++)
		POST(fi_tinject(a->ep, &i, sizeof(i), a->peer, 1));
	settle(a, b);
	for (uint64_t i = 0; i < count; i++) {
		POST(receive_with(b, &number, sizeof(number), 1, b, 0));
		expect(b, b, 0);
		assert_int_equal(number, i);
	}
}

/* Sends from a until it is refused for a while. Message i has tag i and starts at byte i. */
static size_t
flood(const char *bytes)
{
	size_t count = 0;

	for (uint64_t since_ms = now_ms(); now_ms() - since_ms < STALLED_MS;) {
		ssize_t result = fi_tinject(a->ep, bytes + count, EAGER_BYTES, a->peer, count);

		if (result == -FI_EAGAIN) {
			keep_waiting(since_ms);
			continue;
		}
		OK(result);
		assert_in_range(++count, 0, FLOOD_MESSAGES_MAX);
		since_ms = now_ms();
	}
	return count;
}

static void
receive_flood(struct node *node, const char *bytes, size_t count)
{
	char *target = blank(EAGER_BYTES);

	for (size_t i = 0; i < count; i++) {
		POST(fi_trecv(node->ep, target, EAGER_BYTES, NULL, FI_ADDR_UNSPEC, 0, ANY_TAG,
			      target));
		assert_int_equal(expect(node, target, 0).tag, i);
		assert_same(target, bytes + i, EAGER_BYTES);
	}
}

static void
past_the_limit_the_sender_waits_and_nothing_is_lost(void **state UNUSED)
{
	const char *bytes = pattern(EAGER_BYTES + FLOOD_MESSAGES_MAX);

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1MiB", true);
	open_pair((struct node_options){ 0 });
	assert_int_equal(b->info->rx_attr->total_buffered_recv, MIB);
	settle(a, b);

	size_t count = flood(bytes);

	assert_true(count >= MIB / EAGER_BYTES);
	/* The endpoint has taken in only the start of it. */
	POST(receive_with(b, NULL, 0, count - 1, b, FI_PEEK));
	expect(b, b, FI_ENOMSG);

	/* Another peer's expected messages still come. */
	node_open(c, (struct node_options){ 0 });
	meet(c, &b->name);
	meet(b, &c->name);
	settle(c, b);

	receive_flood(b, bytes, count);
	POST(receive_with(b, NULL, 0, 1, b, 0));
	POST(fi_tinject(a->ep, NULL, 0, a->peer, 1));
	expect(b, b, 0);
}

/* That is how Open MPI answers a synchronous send. */
static void
an_empty_send_without_a_completion_is_never_refused(void **state UNUSED)
{
	const char *bytes = pattern(EAGER_BYTES + FLOOD_MESSAGES_MAX);
	const struct node_options options = { .bind_flags = FI_SELECTIVE_COMPLETION,
					      .op_flags = FI_COMPLETION };

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1", true);
	open_pair(options);

	size_t count = flood(bytes);

	for (size_t i = 0; i < 100; i++)
		OK(send_with(a, NULL, 0, count + i, NULL, 0));
	receive_flood(b, bytes, count);
	for (size_t i = 0; i < 100; i++) {
		POST(fi_trecv(b->ep, NULL, 0, NULL, b->peer, 0, ANY_TAG, b));
		assert_int_equal(expect(b, b, 0).tag, count + i);
	}
}

static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE,
				   FI_MATCH_COMPLETE };

/* Leaves a with a full flow, and a send of each level behind it. Returns the flood's count. */
static size_t
send_behind_flood(const char *bytes)
{
	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1", true);
	open_pair((struct node_options){ 0 });

	size_t count = flood(bytes);

	for (size_t i = 0; i < COUNT_OF(levels); i++)
		OK(send_with(a, bytes + count + i, EAGER_BYTES, count + i, CONTEXT(i + 1),
			     levels[i]));
	return count;
}

static void
sends_with_a_completion_wait_in_order_for_a_full_flow(void **state UNUSED)
{
	const char *bytes = pattern(2 * EAGER_BYTES + FLOOD_MESSAGES_MAX);
	size_t count = send_behind_flood(bytes);
	unsigned seen = 0;

	receive_flood(b, bytes, count + COUNT_OF(levels));
	for (size_t i = 0; i < COUNT_OF(levels); i++) {
		struct fi_cq_err_entry entry = next_entry(a);

		OK(entry.err);
		seen |= 1u << (uintptr_t)entry.op_context;
	}
	assert_int_equal(seen, (2u << COUNT_OF(levels)) - 2);
}

static void
sends_that_wait_for_a_full_flow_fail_with_their_peer(void **state UNUSED)
{
	const char *bytes = pattern(2 * EAGER_BYTES + FLOOD_MESSAGES_MAX);
	size_t count = send_behind_flood(bytes);

	/* A closing endpoint discards what comes, so enough must wait that some never leave. */
	for (size_t i = 0; i < 10 * FLOOD_MESSAGES_MAX; i++)
		OK(send_with(a, bytes, EAGER_BYTES, count, a, FI_INJECT_COMPLETE | FI_MORE));
	node_close(b);

	size_t failures = 0;

	for (size_t i = 0; i < COUNT_OF(levels) + 10 * FLOOD_MESSAGES_MAX; i++)
		failures += next_entry(a).err != 0;
	assert_true(failures > COUNT_OF(levels));
	expect_nothing(a);
}

static void
sends_to_self_obey_the_limit(void **state UNUSED)
{
	const char *bytes = pattern(EAGER_BYTES + FLOOD_MESSAGES_MAX);

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1MiB", true);
	node_open(a, (struct node_options){ 0 });
	meet(a, &a->name);
	assert_int_equal(flood(bytes), MIB / EAGER_BYTES);
	receive_flood(a, bytes, MIB / EAGER_BYTES);
	OK(fi_tinject(a->ep, NULL, 0, a->peer, 0));
}

static void
a_full_endpoint_closes_and_its_sender_hears(void **state UNUSED)
{
	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1", true);
	open_pair((struct node_options){ 0 });
	POST(send_with(a, NULL, 0, 1, a, FI_DELIVERY_COMPLETE));
	expect(a, a, 0);
	POST(send_with(a, NULL, 0, 1, a, FI_MATCH_COMPLETE));
	node_close(b);
	expect(a, a, FI_ESHUTDOWN);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(unmatched_messages_do_not_block_those_behind_them),
		TEST(past_the_limit_the_sender_waits_and_nothing_is_lost),
		TEST(an_empty_send_without_a_completion_is_never_refused),
		TEST(sends_with_a_completion_wait_in_order_for_a_full_flow),
		TEST(sends_that_wait_for_a_full_flow_fail_with_their_peer),
		TEST(sends_to_self_obey_the_limit),
		TEST(a_full_endpoint_closes_and_its_sender_hears),
	};

	return RUN(tests);
}
