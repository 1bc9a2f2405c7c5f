/* When operations complete, and how queues and counters show it. */
#include <poll.h>

#include "node.h"

static void
selective_queues_report_only_on_request_and_errors(void **state UNUSED)
{
	char bytes[2] = "x";

	open_pair((struct node_options){ .bind_flags = FI_SELECTIVE_COMPLETION });
	POST(receive_with(b, bytes, 1, 1, CONTEXT(1), 0));
	POST(receive_with(b, bytes, 1, 2, CONTEXT(2), 0));
	POST(receive_with(b, bytes, 1, 3, CONTEXT(3), FI_COMPLETION));
	POST(fi_tsend(a->ep, "y", 1, NULL, a->peer, 1, CONTEXT(1)));
	POST(send_with(a, "yz", 2, 2, CONTEXT(2), 0));
	POST(send_with(a, "y", 1, 3, CONTEXT(3), FI_COMPLETION));
	expect(b, CONTEXT(2), FI_ETRUNC);
	expect(b, CONTEXT(3), 0);
	expect(a, CONTEXT(3), 0);
	settle(a, b);
}

static void
default_flags_apply_to_calls_that_take_none(void **state UNUSED)
{
	uint64_t flags = FI_TRANSMIT;

	open_pair((struct node_options){ .bind_flags = FI_SELECTIVE_COMPLETION,
					 .op_flags = FI_COMPLETION });
	POST(send_with(a, NULL, 0, 1, CONTEXT(1), 0));
	POST(fi_tinject(a->ep, NULL, 0, a->peer, 1));
	POST(fi_tsend(a->ep, NULL, 0, NULL, a->peer, 1, CONTEXT(2)));
	expect(a, CONTEXT(2), 0);
	OK(fi_control(&a->ep->fid, FI_GETOPSFLAG, &flags));
	assert_true(flags & FI_COMPLETION);
	OK(fi_control(&a->ep->fid, FI_SETOPSFLAG, &(uint64_t){ FI_TRANSMIT }));
	POST(fi_tsend(a->ep, NULL, 0, NULL, a->peer, 1, CONTEXT(3)));
	settle(a, b);
	expect_nothing(a);
}

static void
levels_below_match_need_no_receive_and_free_the_buffer(void **state UNUSED)
{
	static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE };
	const char *message = pattern(EAGER_BYTES);
	char *source = blank(EAGER_BYTES), *target = blank(EAGER_BYTES);

	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < COUNT_OF(levels); i++) {
		memcpy(source, message, EAGER_BYTES);
		POST(send_with(a, source, EAGER_BYTES, 1, source, levels[i]));
		expect(a, source, 0);
		memset(source, 0, EAGER_BYTES);
		POST(receive_with(b, target, EAGER_BYTES, 1, target, 0));
		expect(b, target, 0);
		assert_same(target, message, EAGER_BYTES);
	}
}

static void
only_inject_complete_succeeds_without_a_peer(void **state)
{
	static const uint64_t levels[] = { FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE,
					   FI_MATCH_COMPLETE };

	for (size_t i = 0; i < COUNT_OF(levels); i++) {
		setenv("FI_WEFT_TIMEOUT", "50ms", true);
		open_pair((struct node_options){ 0 });
		node_close_endpoint(b);
		POST(send_with(a, "x", 1, 1, CONTEXT(1), FI_INJECT_COMPLETE | FI_MORE));
		POST(send_with(a, "x", 1, 1, CONTEXT(2), levels[i]));
		expect(a, CONTEXT(1), 0);
		assert_int_not_equal(next_entry(a).err, 0);
		clean_up(state);
	}
}

static void
the_inject_complete_parameter_lowers_only_the_default_level(void **state UNUSED)
{
	setenv("FI_WEFT_INJECT_COMPLETE", "1", true);
	node_open(a, (struct node_options){ 0 });
	node_open(b, (struct node_options){ 0 });
	meet(a, &b->name);
	OK(fi_control(&a->ep->fid, FI_SETOPSFLAG, &(uint64_t){ FI_TRANSMIT | FI_MATCH_COMPLETE }));
	POST(send_with(a, "x", 1, 1, CONTEXT(1), FI_MATCH_COMPLETE));
	POST(fi_tsend(a->ep, "y", 1, NULL, a->peer, 2, CONTEXT(2)));
	expect(a, CONTEXT(2), 0);
	expect_nothing(a);
	POST(receive_with(b, blank(1), 1, 1, b, 0));
	expect(a, CONTEXT(1), 0);
}

static void
delivery_complete_means_that_the_data_is_in_the_buffer(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });
	for (size_t length = 16; length <= MIB; length *= 16) {
		char *source = pattern(length), *target = blank(length);
		struct fi_cq_tagged_entry entry;

		POST(receive_with(b, target, length, 1, target, 0));
		POST(send_with(a, source, length, 1, source, FI_DELIVERY_COMPLETE));
		expect(a, source, 0);
		assert_int_equal(fi_cq_read(b->cq, &entry, 1), 1);
		assert_same(target, source, length);
	}
}

static void
match_complete_waits_for_the_receive(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });
	for (size_t length = 16; length <= MIB; length *= 256) {
		POST(send_with(a, pattern(length), length, 1, a, FI_MATCH_COMPLETE));
		settle(a, b);
		expect_nothing(a);
		POST(receive_with(b, blank(length), length, 1, b, 0));
		expect(a, a, 0);
		expect(b, b, 0);
	}
	meet(a, &a->name);
	POST(send_with(a, NULL, 0, 1, a, FI_MATCH_COMPLETE));
	expect_nothing(a);
	POST(receive_with(a, NULL, 0, 1, a, 0));
	expect(a, a, 0);
	expect(a, a, 0);
}

static void
each_format_fills_exactly_its_own_entries(void **state UNUSED)
{
	static const size_t sizes[] = { [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
					[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
					[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
					[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry) };
	const size_t count = 50; /* more than the size that the queue was opened with */

	for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format < COUNT_OF(sizes); format++) {
		char *entries = blank(count * sizes[format]), target[3];

		node_open(a, (struct node_options){ .format = format, .counts = true });
		meet(a, &a->name);
		for (size_t i = 0; i < count; i++) {
			POST(receive_with(a, target, sizeof(target), i, CONTEXT(i), 0));
			POST(fi_tinjectdata(a->ep, "ab", 2, 100 + i, a->peer, i));
		}
		OK(fi_cntr_wait(a->received, count, PATIENCE_MS));
		assert_int_equal(fi_cq_read(a->cq, entries, count), count);
		for (size_t i = 0; i < count; i++) {
			const struct fi_cq_tagged_entry expected = {
				CONTEXT(i), FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA,
				2,	    NULL,
				100 + i,    i
			};

			assert_same(entries + i * sizes[format], &expected, sizes[format]);
		}
		node_close(a);
	}
}

static void
an_error_is_read_apart_and_described(void **state UNUSED)
{
	char data[8], text[64];
	struct fi_cq_err_entry error = { .err_data = data, .err_data_size = sizeof(data) };
	struct fi_cq_tagged_entry entry;

	node_open(a, (struct node_options){ 0 });
	assert_int_equal(fi_cq_readerr(a->cq, &error, 0), -FI_EAGAIN);
	POST(receive_with(a, NULL, 0, 1, a, 0));
	OK(fi_cancel(&a->ep->fid, a));
	assert_int_equal(fi_cq_read(a->cq, &entry, 1), -FI_EAVAIL);
	assert_int_equal(fi_cq_sread(a->cq, &entry, 1, NULL, -1), -FI_EAVAIL);
	assert_int_equal(fi_cq_readerr(a->cq, &error, 0), 1);
	assert_ptr_equal(error.err_data, data);
	assert_in_range(error.err_data_size, 1, sizeof(data));
	assert_non_null(fi_cq_strerror(a->cq, error.prov_errno, NULL, text, sizeof(text)));
	assert_string_equal(text, fi_strerror(FI_ECANCELED));
	expect_nothing(a);
}

static void
a_blocking_read_ends_with_an_entry_or_its_timeout(void **state)
{
	static const enum fi_wait_obj kinds[] = { FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD };
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		open_pair((struct node_options){ .wait = kinds[i] });

		uint64_t since_ms = now_ms();

		assert_int_equal(fi_cq_sread(b->cq, &entry, 1, NULL, 0), -FI_EAGAIN);
		assert_int_equal(fi_cq_sread(b->cq, &entry, 1, NULL, 30), -FI_EAGAIN);
		assert_in_range(now_ms() - since_ms, 30, PATIENCE_MS);
		POST(receive_with(b, blank(MIB), MIB, 1, b, 0));
		POST(send_with(a, blank(MIB), MIB, 1, a, 0));
		assert_int_equal(fi_cq_sreadfrom(b->cq, &entry, 1, &source, NULL, PATIENCE_MS), 1);
		assert_int_equal(entry.len, MIB);
		assert_int_equal(source, b->peer);
		clean_up(state);
	}
}

static void
a_signal_is_not_used_up_by_a_read_that_had_an_entry(void **state UNUSED)
{
	struct fi_cq_tagged_entry entry;
	uint64_t since_ms = now_ms();

	node_open(a, (struct node_options){ 0 });
	meet(a, &a->name);
	POST(send_with(a, NULL, 0, 1, a, 0));
	OK(fi_cq_signal(a->cq));
	assert_int_equal(fi_cq_sread(a->cq, &entry, 1, NULL, PATIENCE_MS), 1);
	assert_int_equal(fi_cq_sread(a->cq, &entry, 1, NULL, PATIENCE_MS), -FI_EAGAIN);
	assert_true(now_ms() - since_ms < PATIENCE_MS);
}

static void
descriptors_are_quiet_after_trywait_until_there_is_news(void **state UNUSED)
{
	open_pair((struct node_options){ .wait = FI_WAIT_FD, .counts = true });

	struct fid *objects[] = { &b->cq->fid, &b->received->fid };
	struct pollfd watched[] = { { .events = POLLIN }, { .events = POLLIN } };

	for (unsigned round = 1; round <= 3; round++) {
		POST(receive_with(b, NULL, 0, 1, b, 0));
		OK(fi_trywait(b->fabric, objects, 2));
		for (unsigned i = 0; i < 2; i++)
			OK(fi_control(objects[i], FI_GETWAIT, &watched[i].fd));
		assert_int_equal(poll(watched, 2, 0), 0);
		POST(fi_tinject(a->ep, NULL, 0, a->peer, 1));
		for (unsigned i = 0; i < 2; i++) {
			assert_int_equal(poll(&watched[i], 1, PATIENCE_MS), 1);
			assert_int_equal(fi_trywait(b->fabric, &objects[i], 1), -FI_EAGAIN);
		}
		expect(b, b, 0);
		assert_int_equal(fi_cntr_read(b->received), round);
	}
}

static void
counters_count_every_operation_even_without_an_entry(void **state UNUSED)
{
	open_pair((struct node_options){ .bind_flags = FI_SELECTIVE_COMPLETION, .counts = true });
	for (unsigned i = 0; i < 3; i++)
		POST(receive_with(b, blank(MIB), MIB, 1, NULL, 0));
	POST(fi_tinject(a->ep, "x", 1, a->peer, 1));
	POST(send_with(a, "x", 1, 1, NULL, 0));
	POST(send_with(a, blank(MIB), MIB, 1, NULL, 0));
	OK(fi_cntr_wait(a->sent, 3, PATIENCE_MS));
	OK(fi_cntr_wait(b->received, 3, PATIENCE_MS));
	assert_int_equal(fi_cntr_wait(b->received, 4, 10), -FI_ETIMEDOUT);
	assert_int_equal(fi_cntr_read(a->sent), 3);
	assert_int_equal(fi_cntr_read(a->received) + fi_cntr_read(b->sent), 0);
	expect_nothing(a);
	expect_nothing(b);
	POST(receive_with(b, NULL, 0, 1, b, 0));
	POST(fi_tinject(a->ep, "x", 1, a->peer, 1));
	expect(b, b, FI_ETRUNC);
	assert_int_equal(fi_cntr_readerr(b->received), 1);
	assert_int_equal(fi_cntr_read(b->received), 3);
}

static void
counters_can_be_set_and_added_to(void **state UNUSED)
{
	node_open(a, (struct node_options){ .counts = true });
	OK(fi_cntr_add(a->sent, 50));
	OK(fi_cntr_set(a->sent, 5));
	OK(fi_cntr_add(a->sent, 2));
	OK(fi_cntr_seterr(a->sent, 3));
	OK(fi_cntr_adderr(a->sent, 1));
	assert_int_equal(fi_cntr_read(a->sent), 7);
	assert_int_equal(fi_cntr_readerr(a->sent), 4);
	OK(fi_cntr_wait(a->sent, 7, 0));
}

/* On loopback, a's message has reached b's socket on return, and b has made no call since. */
static void
leave_a_message_for_b(void)
{
	setenv("FI_WEFT_SHM", "0", true);
	open_pair((struct node_options){ 0 });
	settle(a, b);
	POST(receive_with(b, NULL, 0, 1, CONTEXT(1), 0));
	/* Long enough for b's domain to count as quiet. */
	for (int i = 0; i < 20; i++) {
		usleep(200);
		expect_nothing(b);
	}
	OK(fi_tinject(a->ep, NULL, 0, a->peer, 1));
}

static void
each_read_polls_for_a_caller_that_does_not_spin(void **state UNUSED)
{
	struct fi_cq_tagged_entry entry;

	leave_a_message_for_b();
	usleep(200);
	assert_int_equal(fi_cq_read(b->cq, &entry, 1), 1);
}

static void
a_call_to_oneself_polls_for_the_others(void **state UNUSED)
{
	struct fi_cq_tagged_entry entries[3];

	leave_a_message_for_b();
	OK(fi_tsend(b->ep, NULL, 0, NULL, meet(b, &b->name), 2, CONTEXT(2)));
	assert_int_equal(fi_cq_read(b->cq, entries, COUNT_OF(entries)), 2);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(selective_queues_report_only_on_request_and_errors),
		TEST(default_flags_apply_to_calls_that_take_none),
		TEST(levels_below_match_need_no_receive_and_free_the_buffer),
		TEST(only_inject_complete_succeeds_without_a_peer),
		TEST(the_inject_complete_parameter_lowers_only_the_default_level),
		TEST(delivery_complete_means_that_the_data_is_in_the_buffer),
		TEST(match_complete_waits_for_the_receive),
		TEST(each_format_fills_exactly_its_own_entries),
		TEST(an_error_is_read_apart_and_described),
		TEST(a_blocking_read_ends_with_an_entry_or_its_timeout),
		TEST(a_signal_is_not_used_up_by_a_read_that_had_an_entry),
		TEST(descriptors_are_quiet_after_trywait_until_there_is_news),
		TEST(counters_count_every_operation_even_without_an_entry),
		TEST(counters_can_be_set_and_added_to),
		TEST(each_read_polls_for_a_caller_that_does_not_spin),
		TEST(a_call_to_oneself_polls_for_the_others),
	};

	return RUN(tests);
}
