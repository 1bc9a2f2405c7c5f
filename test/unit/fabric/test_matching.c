/* Which receive a message goes to: tags, sources, order, peeks, claims and cancellation. */
#include "node.h"

static const size_t both_ways[] = { 100, ANNOUNCED_BYTES };

static void
inject(struct node *node, uint64_t tag)
{
	POST(fi_tinject(node->ep, NULL, 0, node->peer, tag));
}

static void
post(struct node *node, fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	POST(fi_trecv(node->ep, NULL, 0, NULL, from, tag, ignore, context));
}

static void
a_message_takes_the_first_receive_whose_tag_fits(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });
	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, CONTEXT(1)));
	post(b, FI_ADDR_UNSPEC, UINT64_C(1) << 63, 0, CONTEXT(2));
	post(b, FI_ADDR_UNSPEC, 0x1f, 0x0f, CONTEXT(3));
	post(b, FI_ADDR_UNSPEC, 0, ANY_TAG, CONTEXT(4));
	inject(a, 0x12);
	inject(a, 0);
	inject(a, UINT64_C(1) << 63);
	POST(fi_inject(a->ep, NULL, 0, a->peer));
	assert_int_equal(expect(b, CONTEXT(3), 0).tag, 0x12);
	expect(b, CONTEXT(4), 0);
	expect(b, CONTEXT(2), 0);
	expect(b, CONTEXT(1), 0);
}

static void
a_short_message_does_not_overtake_a_long_one(void **state UNUSED)
{
	char *target = blank(MIB), *other = blank(MIB);

	open_pair((struct node_options){ 0 });
	POST(send_with(a, pattern(MIB), MIB, 1, NULL, 0));
	inject(a, 1);
	settle(a, b);
	POST(receive_with(b, target, MIB, 1, target, 0));
	POST(receive_with(b, other, MIB, 1, other, 0));
	for (unsigned i = 0; i < 2; i++) {
		struct fi_cq_err_entry entry = next_entry(b);

		assert_int_equal(entry.len, entry.op_context == target ? MIB : 0);
	}
}

static void
long_messages_may_be_received_in_any_order(void **state UNUSED)
{
	char *sources[20], *targets[COUNT_OF(sources)];

	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < COUNT_OF(sources); i++) {
		sources[i] = pattern(ANNOUNCED_BYTES + i);
		targets[i] = blank(ANNOUNCED_BYTES + i);
		POST(send_with(a, sources[i], ANNOUNCED_BYTES + i, i, NULL, 0));
	}
	settle(a, b);
	for (size_t i = COUNT_OF(sources); i--;)
		POST(receive_with(b, targets[i], ANNOUNCED_BYTES + i, i, NULL, 0));
	for (size_t i = 0; i < COUNT_OF(sources); i++) {
		expect(a, NULL, 0);
		expect(b, NULL, 0);
	}
	for (size_t i = 0; i < COUNT_OF(sources); i++)
		assert_same(targets[i], sources[i], ANNOUNCED_BYTES + i);
}

static void
a_directed_receive_takes_only_its_source(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });
	node_open(c, (struct node_options){ 0 });
	meet(c, &b->name);

	fi_addr_t from_a = b->peer, from_c = meet(b, &c->name);

	post(b, from_a, 1, 0, CONTEXT(1));
	inject(c, 1);
	settle(c, b);
	inject(a, 1);
	expect(b, CONTEXT(1), 0);
	assert_int_equal(b->source, from_a);
	post(b, from_a, 1, 0, CONTEXT(2));
	post(b, from_c, 1, 0, CONTEXT(3));
	expect(b, CONTEXT(3), 0);
	assert_int_equal(b->source, from_c);
	expect_nothing(b);
}

static void
without_their_capabilities_sources_are_ignored_and_unknown(void **state UNUSED)
{
	open_pair((struct node_options){ .caps = FI_TAGGED });
	post(b, meet(b, &b->name), 1, 0, CONTEXT(1));
	inject(a, 1);
	expect(b, CONTEXT(1), 0);
	assert_int_equal(b->source, FI_ADDR_NOTAVAIL);
}

static void
a_stranger_is_received_and_known_once_inserted(void **state UNUSED)
{
	node_open(a, (struct node_options){ 0 });
	node_open(b, (struct node_options){ 0 });
	meet(a, &b->name);
	inject(a, 1);
	inject(a, 2);
	post(b, FI_ADDR_UNSPEC, 2, 0, CONTEXT(2));
	expect(b, CONTEXT(2), 0);
	assert_int_equal(b->source, FI_ADDR_NOTAVAIL);
	post(b, meet(b, &a->name), 1, 0, CONTEXT(1));
	expect(b, CONTEXT(1), 0);
	assert_int_equal(b->source, b->peer);
	settle(b, a);
}

/* Returns the message, which b then holds as unexpected with tag 1. */
static const char *
leave_unexpected(size_t length)
{
	const char *message = pattern(length);
	const struct iovec part = { (void *)message, length };

	POST(fi_tsendmsg(a->ep, &(struct fi_msg_tagged){ &part, NULL, 1, a->peer, 1, 0, a, 77 },
			 FI_REMOTE_CQ_DATA | FI_MATCH_COMPLETE));
	settle(a, b);
	return message;
}

static struct fi_cq_err_entry
ask(struct fi_context *context, uint64_t flags, int error)
{
	/* The parts of a discard are ignored, whatever they are. */
	const struct fi_msg_tagged message = { NULL,	       NULL, flags & FI_DISCARD ? 1 : 0,
					       FI_ADDR_UNSPEC, 1,    0,
					       context,	       0 };

	POST(fi_trecvmsg(b->ep, &message, flags));
	return expect(b, context, error);
}

static void
a_peek_describes_a_message_and_leaves_it(void **state UNUSED)
{
	struct fi_context context;

	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < COUNT_OF(both_ways); i++) {
		ask(&context, FI_PEEK, FI_ENOMSG);

		const char *message = leave_unexpected(both_ways[i]);
		struct fi_cq_err_entry entry = ask(&context, FI_PEEK, 0);
		char *target = blank(both_ways[i]);

		assert_int_equal(entry.len, both_ways[i]);
		assert_int_equal(entry.tag, 1);
		assert_int_equal(entry.data, 77);
		assert_true(entry.flags & FI_REMOTE_CQ_DATA);
		assert_null(entry.buf);
		assert_int_equal(b->source, b->peer);
		settle(b, a);
		POST(receive_with(b, target, both_ways[i], 1, target, 0));
		expect(b, target, 0);
		assert_same(target, message, both_ways[i]);
		expect(a, a, 0);
	}
}

static void
a_claimed_message_goes_only_to_its_claimant(void **state UNUSED)
{
	struct fi_context claim, other;

	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < COUNT_OF(both_ways); i++) {
		const char *message = leave_unexpected(both_ways[i]);
		char *target = blank(both_ways[i]);

		ask(&claim, FI_PEEK | FI_CLAIM, 0);
		ask(&other, FI_PEEK, FI_ENOMSG);
		post(b, FI_ADDR_UNSPEC, 1, 0, &other);
		expect_nothing(b);
		POST(receive_with(b, target, both_ways[i], 999, &claim, FI_CLAIM));
		assert_int_equal(expect(b, &claim, 0).tag, 1);
		assert_same(target, message, both_ways[i]);
		expect(a, a, 0);
		inject(a, 1);
		expect(b, &other, 0);
	}
}

static void
a_claim_after_a_missed_peek_is_refused(void **state UNUSED)
{
	struct fi_context claim;

	memset(&claim, 0x5a, sizeof(claim));
	open_pair((struct node_options){ 0 });
	ask(&claim, FI_PEEK | FI_CLAIM, FI_ENOMSG);
	assert_int_equal(receive_with(b, NULL, 0, 1, &claim, FI_CLAIM), -FI_EINVAL);
	assert_int_equal(receive_with(b, NULL, 0, 1, NULL, FI_PEEK | FI_CLAIM), -FI_EINVAL);
	assert_int_equal(receive_with(b, NULL, 0, 1, &claim, FI_DISCARD), -FI_EINVAL);
}

static void
a_discard_drops_the_message_and_completes_its_send(void **state UNUSED)
{
	struct fi_context context;

	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < 2 * COUNT_OF(both_ways); i++) {
		leave_unexpected(both_ways[i / 2]);
		if (i % 2)
			ask(&context, FI_PEEK | FI_CLAIM, 0);
		ask(&context, (i % 2 ? FI_CLAIM : FI_PEEK) | FI_DISCARD, 0);
		expect(a, a, 0);
		ask(&context, FI_PEEK, FI_ENOMSG);
	}
}

static void
a_cancelled_receive_is_an_error_and_takes_nothing(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });
	post(b, b->peer, 1, 0, CONTEXT(1));
	post(b, b->peer, 1, 0, CONTEXT(1));
	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, CONTEXT(2)));
	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	OK(fi_cancel(&b->ep->fid, CONTEXT(2)));
	assert_int_equal(expect(b, CONTEXT(2), FI_ECANCELED).flags, FI_RECV | FI_MSG);
	OK(fi_cancel(&b->ep->fid, CONTEXT(1)));
	expect(b, CONTEXT(1), FI_ECANCELED);
	OK(fi_cancel(&b->ep->fid, NULL));
	OK(fi_cancel(&b->ep->fid, CONTEXT(3)));
	expect_nothing(b);
	inject(a, 1);
	expect(b, CONTEXT(1), 0);
}

static void
a_matched_receive_completes_despite_a_cancel(void **state UNUSED)
{
	char *target = blank(MIB);

	open_pair((struct node_options){ 0 });

	const char *message = leave_unexpected(MIB);

	POST(receive_with(b, target, MIB, 1, target, 0));
	OK(fi_cancel(&b->ep->fid, target));
	expect(b, target, 0);
	assert_same(target, message, MIB);
}

/* A model that searches a list says which receive each message takes. */
static void
the_oldest_receive_wins_whatever_it_ignores(void **state UNUSED)
{
	static struct {
		uint64_t tag, ignore;
		bool is_taken;
	} receives[3000];
	unsigned seed = 1;

	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < COUNT_OF(receives); i++) {
		receives[i].tag = rand_r(&seed) % 256;
		receives[i].ignore = i % 100 == 99 ? ANY_TAG
				     : i % 2	   ? 0
						   : (unsigned)rand_r(&seed) % 16;
		receives[i].is_taken = false;
		POST(fi_trecv(b->ep, NULL, 0, NULL, rand_r(&seed) % 2 ? b->peer : FI_ADDR_UNSPEC,
			      receives[i].tag, receives[i].ignore, &receives[i]));
	}
	for (size_t sent = 0; sent < COUNT_OF(receives); sent++) {
		uint64_t tag = rand_r(&seed) % 256;
		size_t i = 0;

		while (i < COUNT_OF(receives) &&
		       (receives[i].is_taken || (receives[i].tag ^ tag) & ~receives[i].ignore))
			i++;
		if (i == COUNT_OF(receives))
			continue;
		POST(fi_tinject(a->ep, NULL, 0, a->peer, tag));
		expect(b, &receives[i], 0);
		receives[i].is_taken = true;
	}
}

/* With a search of lists each half would take minutes. MPICH ignores one bit of an exact tag. */
static void
many_tags_match_in_reverse_order(void **state UNUSED)
{
	const uint64_t count = 200000, ignore = UINT64_C(1) << 60;

	node_open(a, (struct node_options){ 0 });
	meet(a, &a->name);
	for (uint64_t tag = 0; tag < count; tag++) {
		OK(fi_trecv(a->ep, NULL, 0, NULL, a->peer, tag, ignore, CONTEXT(tag)));
		OK(fi_tinject(a->ep, NULL, 0, a->peer, (count + tag) | (tag % 2 ? ignore : 0)));
	}
	for (uint64_t tag = count; tag-- > 0;) {
		OK(fi_tinject(a->ep, NULL, 0, a->peer, tag));
		expect(a, CONTEXT(tag), 0);
		OK(fi_trecv(a->ep, NULL, 0, NULL, a->peer, count + tag, ignore, a));
		assert_int_equal(expect(a, a, 0).tag & ~ignore, count + tag);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_message_takes_the_first_receive_whose_tag_fits),
		TEST(a_short_message_does_not_overtake_a_long_one),
		TEST(long_messages_may_be_received_in_any_order),
		TEST(a_directed_receive_takes_only_its_source),
		TEST(without_their_capabilities_sources_are_ignored_and_unknown),
		TEST(a_stranger_is_received_and_known_once_inserted),
		TEST(a_peek_describes_a_message_and_leaves_it),
		TEST(a_claimed_message_goes_only_to_its_claimant),
		TEST(a_claim_after_a_missed_peek_is_refused),
		TEST(a_discard_drops_the_message_and_completes_its_send),
		TEST(a_cancelled_receive_is_an_error_and_takes_nothing),
		TEST(a_matched_receive_completes_despite_a_cancel),
		TEST(the_oldest_receive_wins_whatever_it_ignores),
		TEST(many_tags_match_in_reverse_order),
	};

	return RUN(tests);
}
