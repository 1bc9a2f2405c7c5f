/* Reads and writes of a peer's registered memory. */
#include "node.h"

#define LONG_BYTES (CHUNK_BYTES + MIB)

static const size_t lengths[] = { 0, 1, 4 * KIB, EAGER_BYTES, ANNOUNCED_BYTES, LONG_BYTES };
static const struct node_options one_sided = { ONE_SIDED_CAPS, .counts = true };

static ssize_t
access_with(void *bytes, size_t length, uint64_t offset, uint64_t key, void *context,
	    uint64_t flags)
{
	const struct fi_msg_rma message = { &(struct iovec){ bytes, length },
					    NULL,
					    1,
					    a->peer,
					    &(struct fi_rma_iov){ offset, length, key },
					    1,
					    context,
					    42 };

	return (flags & FI_READ ? fi_readmsg : fi_writemsg)(a->ep, &message, flags);
}

static void
write_and_read_every_length(char *memory)
{
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		char *source = pattern(lengths[i]), *copy = blank(lengths[i]);

		POST(fi_write(a->ep, source, lengths[i], NULL, a->peer, 3, KEY, source));
		assert_int_equal(expect(a, source, 0).flags, FI_RMA | FI_WRITE);
		assert_same(memory + 3, source, lengths[i]);
		assert_int_equal(memory[2] | memory[3 + lengths[i]], 0);
		POST(fi_read(a->ep, copy, lengths[i], NULL, a->peer, 3, KEY, copy));
		assert_int_equal(expect(a, copy, 0).flags, FI_RMA | FI_READ);
		assert_same(copy, source, lengths[i]);
	}
}

static void
every_length_is_written_and_read_while_the_target_makes_no_call(void **state UNUSED)
{
	setenv("FI_WEFT_IMPAIR", "loss=0.01,reorder=0.01", true);
	open_pair(one_sided);
	b->is_absent = true;
	write_and_read_every_length(expose(b, LONG_BYTES + 4, ALL_RIGHTS));
	assert_int_equal(fi_cntr_read(a->sent), 2 * COUNT_OF(lengths));
	assert_int_equal(fi_cntr_read(b->received), 2 * COUNT_OF(lengths));
	expect_nothing(b);
}

static void
an_endpoint_reaches_its_own_memory(void **state UNUSED)
{
	node_open(a, one_sided);
	meet(a, &a->name);
	write_and_read_every_length(expose(a, LONG_BYTES + 4, ALL_RIGHTS));
	POST(access_with(blank(1), 1, 0, KEY + 1, a, FI_WRITE));
	expect(a, a, FI_ENOKEY);
}

/* A refusal leaves the memory at both ends alone, and does not disturb the next access. */
static void
expect_refusal(size_t length, uint64_t offset, uint64_t key, uint64_t role, int error)
{
	char *own = memset(blank(length), 1, length);

	POST(access_with(own, length, offset, key, own, role));
	assert_non_null(strstr(expect(a, own, error).err_data, "target"));
	assert_null(memchr(own, 0, length));
}

static void
wrong_keys_and_bounds_are_refused(void **state UNUSED)
{
	static const uint64_t roles[] = { FI_READ, FI_WRITE };
	static const size_t sizes[] = { 2, ANNOUNCED_BYTES };

	open_pair(one_sided);

	char *memory = expose(b, MIB, ALL_RIGHTS), *copy = pattern(MIB);

	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t length = sizes[i / 2];

		expect_refusal(length, 0, KEY + 1, roles[i % 2], FI_ENOKEY);
		expect_refusal(length, MIB - length + 1, KEY, roles[i % 2], FI_EFAULT);
		expect_refusal(length, MIB + 1, KEY, roles[i % 2], FI_EFAULT);
		expect_refusal(length, UINT64_MAX, KEY, roles[i % 2], FI_EFAULT);
		expect_refusal(2 * MIB, 0, KEY, roles[i % 2], FI_EFAULT);
	}
	assert_int_equal(fi_cntr_readerr(a->sent), 20);
	assert_int_equal(fi_cntr_read(b->received) + fi_cntr_readerr(b->received), 0);
	assert_same(memory, blank(MIB), MIB);

	/* A long read that is refused keeps its place among those that are not. */
	POST(access_with(blank(MIB), MIB, 1, KEY, b, FI_READ));
	POST(access_with(copy, MIB, 0, KEY, copy, FI_READ));
	assert_int_equal(next_entry(a).err + next_entry(a).err, FI_EFAULT);
	assert_same(copy, memory, MIB);
}

static void
a_caller_is_refused_until_the_target_lists_it(void **state UNUSED)
{
	node_open(a, one_sided);
	node_open(b, one_sided);
	meet(a, &b->name);

	char *memory = expose(b, MIB, ALL_RIGHTS);

	expect_refusal(2, 0, KEY, FI_READ, FI_EPERM);
	expect_refusal(MIB, 0, KEY, FI_READ, FI_EPERM);
	expect_refusal(2, 0, KEY, FI_WRITE, FI_EPERM);
	assert_same(memory, blank(MIB), MIB);
	meet(b, &a->name);
	POST(access_with(blank(1), 1, 0, KEY, a, FI_WRITE));
	expect(a, a, 0);
}

static void
a_refused_inject_has_an_error_entry(void **state UNUSED)
{
	open_pair((struct node_options){ ONE_SIDED_CAPS });
	expose(b, 1, ALL_RIGHTS);
	POST(fi_inject_write(a->ep, "x", 1, a->peer, 0, KEY + 1));
	expect(a, NULL, FI_ENOKEY);
}

static void
rights_are_those_of_the_region_and_the_endpoint(void **state)
{
	static const struct {
		uint64_t caps, access, role;
	} cases[] = {
		{ FI_RMA, FI_REMOTE_READ, FI_WRITE },
		{ FI_RMA, FI_REMOTE_WRITE, FI_READ },
		{ FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ, ALL_RIGHTS, FI_WRITE },
		{ FI_ATOMIC, ALL_RIGHTS, FI_READ },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		node_open(a, one_sided);
		node_open(b, (struct node_options){ cases[i].caps });
		meet(a, &b->name);
		meet(b, &a->name);
		expose(b, MIB, cases[i].access);
		expect_refusal(1, 0, KEY, cases[i].role, FI_EACCES);
		expect_refusal(MIB, 0, KEY, cases[i].role, FI_EACCES);
		clean_up(state);
	}
}

static void
a_program_that_asked_only_for_messages_exposes_nothing(void **state UNUSED)
{
	node_open(a, one_sided);
	node_open(b, (struct node_options){ 0 });
	meet(a, &b->name);
	meet(b, &a->name);
	expose(b, 1, ALL_RIGHTS);
	expect_refusal(1, 0, KEY, FI_READ, FI_ENOKEY);
	assert_int_equal(fi_inject_write(b->ep, "", 1, b->peer, 0, KEY), -FI_EOPNOTSUPP);
}

static void
a_key_is_taken_until_its_region_closes(void **state UNUSED)
{
	struct fid_mr *other;

	open_pair(one_sided);
	expose(b, 1, ALL_RIGHTS);
	assert_int_equal(fi_mr_reg(b->domain, blank(1), 1, ALL_RIGHTS, 0, KEY, 0, &other, NULL),
			 -FI_ENOKEY);
	OK(fi_close(&b->region->fid));
	b->region = NULL;
	expect_refusal(1, 0, KEY, FI_WRITE, FI_ENOKEY);
	expose(b, 1, ALL_RIGHTS);
}

static void
closing_a_region_waits_for_the_transfer_that_has_begun(void **state UNUSED)
{
	const size_t length = 8 * CHUNK_BYTES;
	char *source = pattern(length);

	open_pair(one_sided);

	char *memory = expose(b, length, ALL_RIGHTS);

	POST(access_with(source, length, 0, KEY, a, FI_WRITE));
	POST(access_with(blank(1), 1, 0, KEY, b, FI_READ));
	expect(a, b, 0);
	OK(fi_close(&b->region->fid));
	b->region = NULL;
	assert_same(memory, source, length);
	expect(a, a, 0);
}

static void
parts_at_either_end_need_not_line_up(void **state UNUSED)
{
	char *source = pattern(MIB), *memory = blank(MIB), *copy = blank(MIB);
	const struct iovec exposed[] = { { memory + 100, MIB - 100 }, { memory, 100 } };

	open_pair(one_sided);
	OK(fi_mr_regv(b->domain, exposed, 2, ALL_RIGHTS, 0, KEY, 0, &b->region, NULL));
	for (size_t length = 200; length; length = length == MIB ? 0 : MIB) {
		const struct iovec sent[] = { { source, 7 }, { source + 7, length - 7 } };
		const struct iovec taken[] = { { copy, 150 }, { copy + 150, length - 150 } };

		POST(fi_writev(a->ep, sent, NULL, 2, a->peer, MIB - length, KEY, a));
		expect(a, a, 0);
		assert_same(memory, source + length - 100, 100);
		POST(fi_readv(a->ep, taken, NULL, 2, a->peer, MIB - length, KEY, a));
		expect(a, a, 0);
		assert_same(copy, source, length);
	}
}

static void
basic_regions_have_virtual_addresses_and_the_providers_keys(void **state UNUSED)
{
	open_pair((struct node_options){ ONE_SIDED_CAPS, .mr_mode = 1 /* FI_MR_BASIC */ });

	char *memory = expose(b, 8, ALL_RIGHTS);

	POST(access_with("written", 8, (uintptr_t)memory, fi_mr_key(b->region), a, FI_WRITE));
	expect(a, a, 0);
	assert_string_equal(memory, "written");
	expect_refusal(1, (uintptr_t)memory - 1, fi_mr_key(b->region), FI_WRITE, FI_EFAULT);
}

static void
data_reaches_the_target_after_the_bytes_and_takes_no_receive(void **state UNUSED)
{
	open_pair(one_sided);

	char *memory = expose(b, LONG_BYTES, ALL_RIGHTS);

	OK(fi_mr_bind(b->region, &b->sent->fid, FI_REMOTE_WRITE));
	POST(receive_with(b, NULL, 0, 0, b, 0));
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		char *source = pattern(lengths[i]);

		POST(fi_writedata(a->ep, source, lengths[i], NULL, i, a->peer, 0, KEY, a));

		struct fi_cq_err_entry entry = expect(b, NULL, 0);

		assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		assert_int_equal(entry.data, i);
		assert_int_equal(entry.len, lengths[i]);
		assert_int_equal(b->source, b->peer);
		assert_same(memory, source, lengths[i]);
		expect(a, a, 0);
	}
	assert_int_equal(fi_cntr_read(b->sent), COUNT_OF(lengths));
}

static void
short_accesses_keep_their_order_and_injects_count_once_delivered(void **state UNUSED)
{
	static uint64_t seen[2000];

	setenv("FI_WEFT_IMPAIR", "loss=0.02,reorder=0.05", true);
	open_pair((struct node_options){ ONE_SIDED_CAPS, FI_SELECTIVE_COMPLETION, .counts = true });
	expose(b, sizeof(*seen), ALL_RIGHTS);
	for (uint64_t i = 0; i < COUNT_OF(seen); i++) {
		POST(fi_inject_write(a->ep, &i, sizeof(i), a->peer, 0, KEY));
		POST(fi_read(a->ep, &seen[i], sizeof(*seen), NULL, a->peer, 0, KEY, NULL));
	}
	OK(fi_cntr_wait(a->sent, 2 * COUNT_OF(seen), PATIENCE_MS));
	for (uint64_t i = 0; i < COUNT_OF(seen); i++)
		assert_int_equal(seen[i], i);
	expect_nothing(a);
}

/* Each side fences too, so an answer that waited behind a fence would never come. */
static void
a_fence_holds_back_what_follows_a_long_write(void **state UNUSED)
{
	char *source = pattern(LONG_BYTES), last = 0;

	open_pair(one_sided);

	char *memory = expose(b, LONG_BYTES, ALL_RIGHTS);

	expose(a, LONG_BYTES, ALL_RIGHTS);
	POST(fi_write(b->ep, source, LONG_BYTES, NULL, b->peer, 0, KEY, NULL));
	POST(send_with(b, NULL, 0, 2, NULL, FI_FENCE));
	POST(access_with(source, LONG_BYTES, 0, KEY, source, FI_WRITE));
	POST(access_with(&last, 1, LONG_BYTES - 8, KEY, &last, FI_READ | FI_FENCE));
	POST(send_with(a, NULL, 0, 1, NULL, 0));
	POST(receive_with(b, NULL, 0, 1, b, 0));
	while (next_entry(b).op_context != b)
		continue;
	assert_same(memory, source, LONG_BYTES);
	expect(a, source, 0);
	while (next_entry(a).op_context != &last)
		continue;
	assert_int_equal(last, source[LONG_BYTES - 8]);
}

static void
reads_beyond_what_a_target_keeps_wait_their_turn(void **state UNUSED)
{
	const size_t count = 2000;
	char *copy = blank(EAGER_BYTES);

	open_pair(one_sided);

	char *memory = memset(expose(b, EAGER_BYTES, ALL_RIGHTS), 5, EAGER_BYTES);

	for (size_t i = 0; i < count; i++)
		OK(access_with(copy, EAGER_BYTES, 0, KEY, CONTEXT(i + 1), FI_READ | FI_MORE));
	for (size_t i = 0; i < count; i++)
		expect(a, CONTEXT(i + 1), 0);
	assert_same(copy, memory, EAGER_BYTES);
}

static void
every_access_ends_when_its_target_closes(void **state UNUSED)
{
	const size_t count = 60;
	char *own = pattern(LONG_BYTES);

	open_pair(one_sided);
	expose(b, LONG_BYTES, ALL_RIGHTS);
	settle(a, b);
	for (size_t i = 0; i < count; i++)
		OK(access_with(own, lengths[i / 2 % COUNT_OF(lengths)], 0, KEY, a,
			       (i % 2 ? FI_READ : FI_WRITE) | (i == count / 2 ? FI_FENCE : 0)));
	node_close(b);
	for (size_t i = 0; i < count; i++)
		assert_ptr_equal(next_entry(a).op_context, a);
	expect_nothing(a);
	assert_true(fi_cntr_readerr(a->sent) > 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_length_is_written_and_read_while_the_target_makes_no_call),
		TEST(an_endpoint_reaches_its_own_memory),
		TEST(wrong_keys_and_bounds_are_refused),
		TEST(a_caller_is_refused_until_the_target_lists_it),
		TEST(a_refused_inject_has_an_error_entry),
		TEST(rights_are_those_of_the_region_and_the_endpoint),
		TEST(a_program_that_asked_only_for_messages_exposes_nothing),
		TEST(a_key_is_taken_until_its_region_closes),
		TEST(closing_a_region_waits_for_the_transfer_that_has_begun),
		TEST(parts_at_either_end_need_not_line_up),
		TEST(basic_regions_have_virtual_addresses_and_the_providers_keys),
		TEST(data_reaches_the_target_after_the_bytes_and_takes_no_receive),
		TEST(short_accesses_keep_their_order_and_injects_count_once_delivered),
		TEST(a_fence_holds_back_what_follows_a_long_write),
		TEST(reads_beyond_what_a_target_keeps_wait_their_turn),
		TEST(every_access_ends_when_its_target_closes),
	};

	return RUN(tests);
}
