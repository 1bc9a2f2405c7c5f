/* Messages that nobody has asked for yet, and the limit on their memory. */
#include "node.h"

/* A sender hears that its peer is full a window of 32 MiB and a queue of 4 MiB late at most. */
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
past_the_limit_long_injects_wait_and_nothing_is_lost(void **state UNUSED)
{
	const char *bytes = pattern(EAGER_BYTES + FLOOD_MESSAGES_MAX);

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1MiB", true);
	open_pair((struct node_options){ 0 });
	assert_int_equal(b->info->rx_attr->total_buffered_recv, MIB);
	settle(a, b);

	size_t count = flood(bytes);

	assert_true(count >= MIB / EAGER_BYTES);
	/* Short messages still come. */
	settle(a, b);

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

static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE,
				   FI_MATCH_COMPLETE };

/* Posts more than the limit and the transport hold. Message i has tag i and starts at byte i. */
static size_t
send_far_too_much(const char *bytes)
{
	const size_t count = 4 * FLOOD_MESSAGES_MAX;

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1MiB", true);
	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < count; i++)
		OK(send_with(a, bytes + i, EAGER_BYTES, i, a,
			     levels[i % COUNT_OF(levels)] | FI_MORE));
	POST(receive_with(b, NULL, 0, count, b, 0));
	OK(send_with(a, NULL, 0, count, a, 0));
	expect(b, b, 0);
	return count;
}

static void
past_the_limit_senders_announce_and_a_later_message_gets_through(void **state UNUSED)
{
	const char *bytes = pattern(2 * EAGER_BYTES);
	size_t count = send_far_too_much(bytes), completed = 0;
	struct fi_cq_tagged_entry entry;

	while (fi_cq_read(a->cq, &entry, 1) == 1)
		completed++;
	assert_in_range(completed, 1, FLOOD_MESSAGES_MAX);
	receive_flood(b, bytes, count);
	for (; completed <= count; completed++)
		expect(a, a, 0);

	/* With room again, a send needs no receive. */
	POST(fi_tinject(a->ep, bytes, EAGER_BYTES, a->peer, 0));
}

static void
announced_sends_fail_with_their_peer(void **state UNUSED)
{
	size_t count = send_far_too_much(pattern(2 * EAGER_BYTES)), failures = 0;

	node_close(b);
	for (size_t i = 0; i <= count; i++)
		failures += next_entry(a).err != 0;
	assert_true(failures > count / 2);
	expect_nothing(a);
}

/* That is how Open MPI answers a synchronous send. */
static void
an_empty_send_without_a_completion_is_never_refused(void **state UNUSED)
{
	const char *bytes = pattern(2 * EAGER_BYTES);
	const size_t count = 2 * FLOOD_MESSAGES_MAX;

	open_pair((struct node_options){ .bind_flags = FI_SELECTIVE_COMPLETION,
					 .op_flags = FI_COMPLETION });
	for (size_t i = 0; i < count; i++)
		OK(send_with(a, bytes + i, EAGER_BYTES, i, a, FI_COMPLETION | FI_MORE));
	for (size_t i = 0; i < 100; i++)
		OK(send_with(a, NULL, 0, count + i, NULL, 0));
	receive_flood(b, bytes, count);
	for (size_t i = 0; i < 100; i++) {
		POST(fi_trecv(b->ep, NULL, 0, NULL, b->peer, 0, ANY_TAG, b));
		assert_int_equal(expect(b, b, 0).tag, count + i);
	}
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
		TEST(past_the_limit_long_injects_wait_and_nothing_is_lost),
		TEST(past_the_limit_senders_announce_and_a_later_message_gets_through),
		TEST(announced_sends_fail_with_their_peer),
		TEST(an_empty_send_without_a_completion_is_never_refused),
		TEST(sends_to_self_obey_the_limit),
		TEST(a_full_endpoint_closes_and_its_sender_hears),
	};

	return RUN(tests);
}
