/* Peers that connect at once, compute, close, die or are replaced. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "node.h"

#define SHORT_TIMEOUT "1500ms"
#define SHORT_TIMEOUT_MS 1500

static void
send_numbers(struct node *node, unsigned count, uint64_t flags)
{
	for (uint64_t i = 0; i < count; i++)
		POST(send_with(node, &i, sizeof(i), 1, NULL, FI_INJECT | flags));
}

static void
receive_numbers(struct node *node, unsigned count)
{
	for (uint64_t i = 0, number; i < count; i++) {
		POST(fi_trecv(node->ep, &number, sizeof(number), NULL, node->peer, 1, 0, &number));
		expect(node, &number, 0);
		assert_int_equal(number, i);
	}
}

static const struct node_options quiet_sends = { .bind_flags = FI_SELECTIVE_COMPLETION,
						 .op_flags = FI_COMPLETION };

/* Each of the contexts from 1 to `count` fails once, in any order. */
static void
expect_failures(struct node *node, unsigned count)
{
	unsigned seen = 0;

	for (unsigned i = 0; i < count; i++) {
		struct fi_cq_err_entry entry = next_entry(node);

		assert_int_not_equal(entry.err, 0);
		assert_true(strlen(fi_cq_strerror(node->cq, entry.prov_errno, entry.err_data, NULL,
						  0)) > 0);
		assert_in_range((uintptr_t)entry.op_context, 1, count);
		seen |= 1u << (uintptr_t)entry.op_context;
	}
	assert_int_equal(seen, (2u << count) - 2);
	expect_nothing(node);
}

static void
first_sends_that_cross_all_arrive_in_order(void **state)
{
	for (unsigned round = 0; round < 4; round++) {
		open_pair(quiet_sends);
		send_numbers(a, 20, round & 1 ? FI_MORE : 0);
		send_numbers(b, 20, round & 2 ? FI_MORE : 0);
		receive_numbers(a, 20);
		receive_numbers(b, 20);
		clean_up(state);
	}
}

static void
a_peer_named_by_its_port_is_heard_out_when_it_closes(void **state UNUSED)
{
	const unsigned count = 60;
	char *message = pattern(EAGER_BYTES), *target = blank(EAGER_BYTES);

	node_open(a, quiet_sends);
	node_open(b, quiet_sends);
	assert_int_equal(fi_av_insertsvc(a->av, "127.0.0.1", port_of(b), &a->peer, 0, NULL), 1);
	meet(b, &a->name);
	send_numbers(a, 1, FI_MORE);
	send_numbers(b, 1, FI_MORE);
	settle(a, b);
	for (unsigned i = 0; i < count; i++)
		POST(fi_trecv(a->ep, target, EAGER_BYTES, NULL, a->peer, 2, 0, target));
	POST(fi_trecv(a->ep, NULL, 0, NULL, a->peer, 3, 0, a));
	for (unsigned i = 0; i < count; i++)
		POST(send_with(b, message, EAGER_BYTES, 2, NULL, FI_MORE));
	node_close(b);
	for (unsigned i = 0; i < count; i++)
		expect(a, target, 0);
	expect(a, a, FI_ESHUTDOWN);
}

static void
a_node_that_makes_no_call_repairs_losses_and_stays_alive(void **state UNUSED)
{
	char *source = pattern(MIB), *target = blank(MIB);

	setenv("FI_WEFT_TIMEOUT", SHORT_TIMEOUT, true);
	setenv("FI_WEFT_IMPAIR", "loss=0.05,seed=3", true);
	open_pair(quiet_sends);
	a->is_absent = true;
	send_numbers(a, 100, 0);
	POST(send_with(a, source, MIB, 2, NULL, 0));
	receive_numbers(b, 100);
	usleep(3 * SHORT_TIMEOUT_MS / 2 * 1000);
	POST(receive_with(b, target, MIB, 2, target, FI_COMPLETION));
	expect(b, target, 0);
	assert_same(target, source, MIB);
	settle(a, b);
}

static void
what_was_sent_before_a_close_still_arrives(void **state UNUSED)
{
	open_pair(quiet_sends);
	send_numbers(a, 1000, FI_MORE);
	node_close(a);
	receive_numbers(b, 1000);
	POST(fi_trecv(b->ep, NULL, 0, NULL, b->peer, 1, 0, b));
	expect(b, b, FI_ESHUTDOWN);
}

/* Leaves a with four operations that need its peer, which has announced a message with tag 2. */
static void
start_work(void)
{
	POST(send_with(a, blank(MIB), MIB, 7, CONTEXT(1), 0));
	POST(send_with(a, "x", 1, 7, CONTEXT(2), FI_MATCH_COMPLETE));
	POST(fi_trecv(a->ep, NULL, 0, NULL, a->peer, 7, 0, CONTEXT(3)));
	POST(fi_recv(a->ep, NULL, 0, NULL, a->peer, CONTEXT(4)));
}

static void
expect_new_work_to_fail(void)
{
	POST(send_with(a, "x", 1, 7, CONTEXT(1), 0));
	POST(fi_trecv(a->ep, NULL, 0, NULL, a->peer, 7, 0, CONTEXT(2)));
	POST(receive_with(a, blank(MIB), MIB, 2, CONTEXT(3), 0));
	expect_failures(a, 3);

	ssize_t result = fi_tinject(a->ep, "x", 1, a->peer, 7);

	assert_true(result < 0 && result != -FI_EAGAIN);
}

static void
a_closed_peer_fails_what_waits_for_it(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });
	POST(send_with(b, blank(MIB), MIB, 2, NULL, 0));
	start_work();
	POST(receive_with(a, NULL, 0, 9, a, 0));
	settle(a, b);
	node_close_endpoint(b);
	expect_nothing(b);
	expect_failures(a, 4);
	expect_new_work_to_fail();
	meet(a, &a->name);
	POST(fi_tinject(a->ep, NULL, 0, a->peer, 9));
	expect(a, a, 0);
}

static void
swap_names(struct node *node, int from, int to)
{
	struct name name;

	assert_int_equal(write(to, &node->name, sizeof(name)), sizeof(name));
	assert_int_equal(read(from, &name, sizeof(name)), sizeof(name));
	meet(node, &name);
}

/* Opens a, and a peer in another process that announces a message with tag 2 and then sleeps. */
static pid_t
open_with_child(void)
{
	int down[2], up[2];

	OK(pipe(down));
	OK(pipe(up));

	pid_t child = fork();

	assert_true(child >= 0);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		setenv("CMOCKA_TEST_ABORT", "1", true);
		node_open(b, (struct node_options){ 0 });
		swap_names(b, down[0], up[1]);
		POST(send_with(b, blank(MIB), MIB, 2, NULL, 0));
		POST(send_with(b, blank(MIB), MIB, 3, NULL, 0));
		POST(fi_tinject(b->ep, NULL, 0, b->peer, 1));
		sleep(PATIENCE_MS / 1000);
		_exit(1);
	}
	close(up[1]);
	node_open(a, (struct node_options){ 0 });
	swap_names(a, up[0], down[1]);
	close(up[0]);
	close(down[0]);
	close(down[1]);
	POST(receive_with(a, NULL, 0, 1, a, 0));
	expect(a, a, 0);
	return child;
}

static void
end_child(pid_t child)
{
	OK(kill(child, SIGKILL));
	assert_int_equal(waitpid(child, NULL, 0), child);
}

static void
a_killed_peer_fails_what_waits_for_it(void **state UNUSED)
{
	setenv("FI_WEFT_TIMEOUT", SHORT_TIMEOUT, true);

	pid_t child = open_with_child();

	start_work();
	end_child(child);
	POST(receive_with(a, blank(MIB), MIB, 3, CONTEXT(5), 0));
	expect_failures(a, 5);
	expect_new_work_to_fail();
}

static void
on_request_a_killed_peer_fails_receives_from_any_source(void **state UNUSED)
{
	setenv("FI_WEFT_TIMEOUT", SHORT_TIMEOUT, true);
	setenv("FI_WEFT_FAIL_ANY_SOURCE", "1", true);

	pid_t child = open_with_child();

	POST(receive_with(a, NULL, 0, 7, CONTEXT(1), 0));
	POST(fi_recv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, CONTEXT(2)));
	end_child(child);
	expect_failures(a, 2);
	POST(fi_recv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, CONTEXT(1)));
	expect_failures(a, 1);
}

static void
a_peer_that_closes_never_fails_receives_from_any_source(void **state UNUSED)
{
	setenv("FI_WEFT_FAIL_ANY_SOURCE", "1", true);
	open_pair((struct node_options){ 0 });
	settle(a, b);
	POST(receive_with(a, NULL, 0, 7, CONTEXT(2), 0));
	POST(fi_trecv(a->ep, NULL, 0, NULL, a->peer, 7, 0, CONTEXT(1)));
	node_close(b);
	expect_failures(a, 1);
}

static void
closing_does_not_wait_for_ever_for_a_frozen_peer(void **state UNUSED)
{
	setenv("FI_WEFT_TIMEOUT", SHORT_TIMEOUT, true);

	pid_t child = open_with_child();
	uint64_t since_ms = now_ms();

	OK(kill(child, SIGSTOP));
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	start_work();
	POST(send_with(a, "x", 1, 7, CONTEXT(5), 0));
	POST(receive_with(a, blank(MIB), MIB, 3, CONTEXT(6), 0));
	node_close_endpoint(a);
	end_child(child);
	assert_in_range(now_ms() - since_ms, 0, PATIENCE_MS);
}

static void
a_new_program_on_an_old_port_is_not_taken_for_the_old(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });

	const char *port = port_of(b);

	node_close(b);
	node_open(b, (struct node_options){ .port = port });
	POST(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, ANY_TAG, b));
	POST(send_with(a, NULL, 0, 1, CONTEXT(1), FI_DELIVERY_COMPLETE));
	POST(fi_trecv(a->ep, NULL, 0, NULL, a->peer, 0, ANY_TAG, CONTEXT(2)));
	expect_failures(a, 2);
	expect_nothing(b);
	meet(a, &b->name);
	POST(fi_tinject(a->ep, NULL, 0, a->peer, 2));
	assert_int_equal(expect(b, b, 0).tag, 2);
}

static void
a_peer_named_by_its_port_may_be_replaced(void **state UNUSED)
{
	node_open(a, (struct node_options){ 0 });
	node_open(b, (struct node_options){ 0 });

	const char *port = port_of(b);

	for (unsigned life = 0; life < 3; life++) {
		meet(b, &a->name);
		POST(fi_tinject(b->ep, NULL, 0, b->peer, 1));
		POST(receive_with(a, NULL, 0, 1, a, 0));
		expect(a, a, 0);
		if (life == 0)
			assert_int_equal(
				fi_av_insertsvc(a->av, "127.0.0.1", port, &a->peer, 0, NULL), 1);
		settle(a, b);
		node_close(b);
		node_open(b, (struct node_options){ .port = port });
	}
}

static void
closing_with_work_outstanding_reports_nothing_and_frees_the_buffers(void **state UNUSED)
{
	const size_t length = 2 * CHUNK_BYTES;
	char *source = calloc(1, length), *target = malloc(length);
	struct fi_context claim;

	open_pair((struct node_options){ 0 });
	POST(send_with(a, source, length, 1, NULL, 0));
	POST(send_with(a, source, length, 2, NULL, 0));
	POST(send_with(b, blank(length), length, 1, NULL, 0));
	POST(send_with(b, blank(length), length, 2, NULL, 0));
	settle(a, b);
	POST(receive_with(a, NULL, 0, 2, &claim, FI_PEEK | FI_CLAIM));
	expect(a, &claim, 0);
	POST(receive_with(a, NULL, 0, 3, NULL, 0));
	meet(a, &a->name);
	POST(send_with(a, source, length, 4, NULL, 0));
	POST(receive_with(b, blank(length), length, 1, NULL, 0));
	POST(receive_with(a, target, length, 1, NULL, 0));
	node_close_endpoint(a);
	free(source);
	free(target);
	for (unsigned i = 0; i < 3; i++)
		next_entry(b);
	expect_nothing(b);
}

static void
a_forked_child_that_closes_everything_leaves_its_parent_working(void **state UNUSED)
{
	int status;

	open_pair((struct node_options){ .counts = true });
	settle(a, b);

	pid_t child = fork();

	if (!child) {
		setenv("CMOCKA_TEST_ABORT", "1", true);
		alarm(PATIENCE_MS / 1000);
		node_close(a);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	OK(status);
	settle(a, b);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(first_sends_that_cross_all_arrive_in_order),
		TEST(a_peer_named_by_its_port_is_heard_out_when_it_closes),
		TEST(a_node_that_makes_no_call_repairs_losses_and_stays_alive),
		TEST(what_was_sent_before_a_close_still_arrives),
		TEST(a_closed_peer_fails_what_waits_for_it),
		TEST(a_killed_peer_fails_what_waits_for_it),
		TEST(on_request_a_killed_peer_fails_receives_from_any_source),
		TEST(a_peer_that_closes_never_fails_receives_from_any_source),
		TEST(closing_does_not_wait_for_ever_for_a_frozen_peer),
		TEST(a_new_program_on_an_old_port_is_not_taken_for_the_old),
		TEST(a_peer_named_by_its_port_may_be_replaced),
		TEST(closing_with_work_outstanding_reports_nothing_and_frees_the_buffers),
		TEST(a_forked_child_that_closes_everything_leaves_its_parent_working),
	};

	return RUN(tests);
}
