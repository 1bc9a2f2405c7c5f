/* Buffers that take many messages. */
#include "node.h"

static char *
post_buffer(size_t length, size_t least_bytes)
{
	const struct iovec part = { blank(length), length };

	OK(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least_bytes,
		     sizeof(least_bytes)));
	POST(fi_recvmsg(b->ep, &(struct fi_msg){ &part, NULL, 1, FI_ADDR_UNSPEC, part.iov_base, 0 },
			FI_MULTI_RECV));
	return part.iov_base;
}

static const char *
send_one(size_t length)
{
	const char *message = pattern(length);

	POST(fi_send(a->ep, message, length, NULL, a->peer, NULL));
	return message;
}

static void
open_with_quiet_sender(uint64_t bind_flags)
{
	node_open(a, (struct node_options){ .bind_flags = FI_SELECTIVE_COMPLETION });
	node_open(b, (struct node_options){ .bind_flags = bind_flags });
	meet(a, &b->name);
	meet(b, &a->name);
}

static void
expect_message(const char *buffer, size_t offset, const char *message, size_t length, bool is_last)
{
	struct fi_cq_err_entry entry = expect(b, buffer, 0);

	assert_int_equal(entry.flags, FI_RECV | FI_MSG | (is_last ? FI_MULTI_RECV : 0));
	assert_ptr_equal(entry.buf, buffer + offset);
	assert_int_equal(entry.len, length);
	assert_same(entry.buf, message, length);
}

static void
messages_are_packed_until_less_than_the_minimum_is_left(void **state UNUSED)
{
	open_with_quiet_sender(0);

	const char *early = send_one(100);

	settle(a, b);

	char *first = post_buffer(350, 100), *second = post_buffer(350, 100);
	size_t least_bytes = 0;

	expect_message(first, 0, early, 100, false);
	expect_message(first, 100, send_one(150), 150, false);
	expect_message(first, 250, send_one(0), 0, false);
	expect_message(first, 250, send_one(1), 1, true);
	expect_message(second, 0, send_one(10), 10, false);
	OK(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least_bytes,
		     &(size_t){ sizeof(least_bytes) }));
	assert_int_equal(least_bytes, 100);
}

static void
a_message_that_does_not_fit_moves_on_to_the_next_buffer(void **state UNUSED)
{
	open_with_quiet_sender(0);

	char *first = post_buffer(300, 10), *second = post_buffer(300, 10);

	expect_message(first, 0, send_one(200), 200, false);

	const char *message = send_one(200);

	assert_int_equal(expect(b, first, 0).flags, FI_MULTI_RECV);
	expect_message(second, 0, message, 200, false);
}

static void
a_message_longer_than_a_whole_buffer_is_truncated(void **state UNUSED)
{
	open_with_quiet_sender(0);

	char *buffer = post_buffer(100, 10);

	send_one(130);
	assert_int_equal(expect(b, buffer, FI_ETRUNC).olen, 30);
	assert_int_equal(expect(b, buffer, 0).flags, FI_MULTI_RECV);
}

static void
a_buffer_is_released_only_after_its_long_message(void **state UNUSED)
{
	open_with_quiet_sender(0);

	const char *slow = send_one(MIB), *quick = send_one(100);

	settle(a, b);

	char *buffer = post_buffer(MIB + 100, 10);

	expect_message(buffer, MIB, quick, 100, false);
	expect_message(buffer, 0, slow, MIB, true);
}

static void
the_release_is_reported_even_if_messages_are_not(void **state UNUSED)
{
	open_with_quiet_sender(FI_SELECTIVE_COMPLETION);

	char *buffer = post_buffer(200, 10);

	send_one(100);
	send_one(100);
	assert_true(expect(b, buffer, 0).flags & FI_MULTI_RECV);
	expect_nothing(b);
}

static void
a_cancelled_buffer_is_released(void **state UNUSED)
{
	open_with_quiet_sender(0);

	char *buffer = post_buffer(200, 10);

	expect_message(buffer, 0, send_one(10), 10, false);
	OK(fi_cancel(&b->ep->fid, buffer));
	assert_true(expect(b, buffer, FI_ECANCELED).flags & FI_MULTI_RECV);
}

static void
closing_drops_a_buffer_with_a_message_on_its_way(void **state UNUSED)
{
	open_with_quiet_sender(0);
	send_one(CHUNK_BYTES);
	settle(a, b);
	post_buffer(2 * CHUNK_BYTES, 10);
	node_close_endpoint(b);
	expect_nothing(b);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(messages_are_packed_until_less_than_the_minimum_is_left),
		TEST(a_message_that_does_not_fit_moves_on_to_the_next_buffer),
		TEST(a_message_longer_than_a_whole_buffer_is_truncated),
		TEST(a_buffer_is_released_only_after_its_long_message),
		TEST(the_release_is_reported_even_if_messages_are_not),
		TEST(a_cancelled_buffer_is_released),
		TEST(closing_drops_a_buffer_with_a_message_on_its_way),
	};

	return RUN(tests);
}
