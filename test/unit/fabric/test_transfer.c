/* Every form of send and receive, at the sizes where the way of carrying a message changes. */
#include "node.h"

#define PARTS 8
#define TAG UINT64_C(0xfedcba9876543210)
#define DATA UINT64_C(0x8899aabbccddeeff)
#define SENT CONTEXT(1)
#define RECEIVED CONTEXT(2)

enum form {
	PLAIN,
	VECTOR,
	MESSAGE,
	WITH_DATA,
	INJECT,
	INJECT_WITH_DATA,
	FORMS
};

struct transfer {
	struct node *from, *to;
	uint64_t kind;
	enum form send_form, receive_form;
	size_t length;
	bool is_unexpected;
};

/* Uneven parts, one of them empty, that lie in memory in the reverse of their order. */
static void
scatter(char *memory, size_t length, unsigned skew, struct iovec *parts)
{
	for (unsigned i = 0; i < PARTS; i++) {
		size_t taken = i == PARTS - 1 ? length : i == skew ? 0 : length / (2 + skew + i);

		length -= taken;
		parts[i] = (struct iovec){ memory + length, taken };
	}
}

static ssize_t
start_send(const struct transfer *transfer, const char *bytes, const struct iovec *parts)
{
	struct fid_ep *ep = transfer->from->ep;
	fi_addr_t to = transfer->from->peer;
	size_t length = transfer->length;
	bool tagged = transfer->kind == FI_TAGGED;

	switch (transfer->send_form) {
	case PLAIN:
		return tagged ? fi_tsend(ep, bytes, length, NULL, to, TAG, SENT)
			      : fi_send(ep, bytes, length, NULL, to, SENT);
	case VECTOR:
		return tagged ? fi_tsendv(ep, parts, NULL, PARTS, to, TAG, SENT)
			      : fi_sendv(ep, parts, NULL, PARTS, to, SENT);
	case MESSAGE:
		return tagged ? fi_tsendmsg(ep,
					    &(struct fi_msg_tagged){ parts, NULL, PARTS, to, TAG, 0,
								     SENT, DATA },
					    FI_REMOTE_CQ_DATA)
			      : fi_sendmsg(ep,
					   &(struct fi_msg){ parts, NULL, PARTS, to, SENT, DATA },
					   FI_REMOTE_CQ_DATA);
	case WITH_DATA:
		return tagged ? fi_tsenddata(ep, bytes, length, NULL, DATA, to, TAG, SENT)
			      : fi_senddata(ep, bytes, length, NULL, DATA, to, SENT);
	case INJECT:
		return tagged ? fi_tinject(ep, bytes, length, to, TAG)
			      : fi_inject(ep, bytes, length, to);
	default:
		return tagged ? fi_tinjectdata(ep, bytes, length, DATA, to, TAG)
			      : fi_injectdata(ep, bytes, length, DATA, to);
	}
}

static ssize_t
start_receive(const struct transfer *transfer, char *bytes, const struct iovec *parts)
{
	struct fid_ep *ep = transfer->to->ep;
	fi_addr_t from = transfer->to->peer;
	bool tagged = transfer->kind == FI_TAGGED;

	switch (transfer->receive_form) {
	case PLAIN:
		return tagged ? fi_trecv(ep, bytes, transfer->length, NULL, from, TAG, 0, RECEIVED)
			      : fi_recv(ep, bytes, transfer->length, NULL, from, RECEIVED);
	case VECTOR:
		return tagged ? fi_trecvv(ep, parts, NULL, PARTS, from, TAG, 0, RECEIVED)
			      : fi_recvv(ep, parts, NULL, PARTS, from, RECEIVED);
	default:
		return tagged ? fi_trecvmsg(ep,
					    &(struct fi_msg_tagged){ parts, NULL, PARTS, from, TAG,
								     0, RECEIVED, 0 },
					    0)
			      : fi_recvmsg(
					ep,
					&(struct fi_msg){ parts, NULL, PARTS, from, RECEIVED, 0 },
					FI_TRANSMIT_COMPLETE);
	}
}

static void
check_entry(const struct transfer *transfer, struct fi_cq_err_entry entry)
{
	bool has_data = transfer->send_form == MESSAGE || transfer->send_form == WITH_DATA ||
			transfer->send_form == INJECT_WITH_DATA;

	OK(entry.err);
	if (entry.op_context == SENT) {
		assert_int_equal(entry.flags, FI_SEND | transfer->kind);
		return;
	}
	assert_ptr_equal(entry.op_context, RECEIVED);
	assert_int_equal(entry.flags,
			 FI_RECV | transfer->kind | (has_data ? FI_REMOTE_CQ_DATA : 0));
	assert_int_equal(entry.len, transfer->length);
	if (has_data)
		assert_int_equal(entry.data, DATA);
	if (transfer->kind == FI_TAGGED)
		assert_int_equal(entry.tag, TAG);
}

static void
carry(struct transfer transfer, const char *message)
{
	size_t length = transfer.length, offset = 0;
	char *source = malloc(MAX(length, 1)), *target = calloc(1, MAX(length, 1));
	struct iovec sent[PARTS] = { { source, length } }, received[PARTS] = { { target, length } };
	bool injects = transfer.send_form >= INJECT;

	if (transfer.send_form == VECTOR || transfer.send_form == MESSAGE)
		scatter(source, length, 1, sent);
	if (transfer.receive_form != PLAIN)
		scatter(target, length, 2, received);
	for (unsigned i = 0; i < PARTS && offset < length; offset += sent[i++].iov_len)
		memcpy(sent[i].iov_base, message + offset, sent[i].iov_len);
	if (!transfer.is_unexpected)
		POST(start_receive(&transfer, target, received));
	POST(start_send(&transfer, source, sent));
	if (injects)
		memset(source, 0, length);
	if (transfer.is_unexpected && transfer.from != transfer.to) {
		POST(receive_with(transfer.to, NULL, 0, 0, NULL, 0));
		POST(fi_tinject(transfer.from->ep, NULL, 0, transfer.from->peer, 0));
		expect(transfer.to, NULL, 0);
	}
	if (transfer.is_unexpected)
		POST(start_receive(&transfer, target, received));
	check_entry(&transfer, next_entry(transfer.to));
	if (!injects)
		check_entry(&transfer, next_entry(transfer.from));
	offset = 0;
	for (unsigned i = 0; i < PARTS && offset < length; offset += received[i++].iov_len)
		assert_same(received[i].iov_base, message + offset, received[i].iov_len);
	expect_nothing(transfer.from);
	free(source);
	free(target);
}

static void
carry_in_every_form(struct node *from, struct node *to)
{
	static const size_t lengths[] = {
		0, 1, 1500, 9000, EAGER_BYTES - 1, EAGER_BYTES, ANNOUNCED_BYTES
	};
	const char *message = pattern(2 * EAGER_BYTES);

	for (size_t i = 0; i < COUNT_OF(lengths); i++)
		for (enum form form = 0; form < (lengths[i] > EAGER_BYTES ? INJECT : FORMS); form++)
			for (unsigned way = 0; way < 12; way++)
				carry((struct transfer){ from, to, way & 1 ? FI_TAGGED : FI_MSG,
							 form, way / 4, lengths[i], way & 2 },
				      message++);
}

static void
every_form_of_send_reaches_every_form_of_receive(void **state UNUSED)
{
	open_pair((struct node_options){ 0 });
	carry_in_every_form(a, b);
}

static void
every_form_works_to_self(void **state UNUSED)
{
	node_open(a, (struct node_options){ 0 });
	meet(a, &a->name);
	carry_in_every_form(a, a);
	carry((struct transfer){ a, a, FI_TAGGED, VECTOR, VECTOR, CHUNK_BYTES + 1, true },
	      pattern(CHUNK_BYTES + 1));
}

static void
every_length_around_a_packet_arrives(void **state UNUSED)
{
	const char *message = pattern(4 * KIB);

	setenv("FI_WEFT_MTU", "1500", true);
	open_pair((struct node_options){ 0 });
	for (size_t length = 1340; length <= 1500; length++)
		carry((struct transfer){ a, b, FI_TAGGED, PLAIN, PLAIN, length }, message++);
}

static void
long_messages_arrive_whole_across_chunks(void **state UNUSED)
{
	const char *message = pattern(3 * CHUNK_BYTES);

	open_pair((struct node_options){ 0 });
	carry((struct transfer){ a, b, FI_MSG, PLAIN, PLAIN, CHUNK_BYTES - 1 }, message);
	carry((struct transfer){ a, b, FI_TAGGED, WITH_DATA, VECTOR, CHUNK_BYTES, true },
	      message + 1);
	carry((struct transfer){ b, a, FI_MSG, VECTOR, PLAIN, CHUNK_BYTES + 1 }, message + 2);
	carry((struct transfer){ a, b, FI_TAGGED, MESSAGE, MESSAGE, 3 * CHUNK_BYTES - 3 },
	      message + 3);
}

static void
a_faulty_network_changes_nothing(void **state UNUSED)
{
	const char *message = pattern(MIB);

	setenv("FI_WEFT_IMPAIR", "loss=0.03,reorder=0.05,duplicate=0.05,corrupt=0.01,seed=7", true);
	open_pair((struct node_options){ 0 });
	for (size_t length = 1; length < MIB; length *= 3)
		carry((struct transfer){ a, b, FI_TAGGED, VECTOR, VECTOR, length, length & 2 },
		      message++);
}

static void
truncate_one(size_t length, size_t room, bool is_unexpected)
{
	const char *message = pattern(length);
	char *target = blank(room + 1);
	struct fi_cq_err_entry entry;

	if (!is_unexpected)
		POST(receive_with(b, target, room, TAG, RECEIVED, 0));
	POST(fi_tsenddata(a->ep, message, length, NULL, DATA, a->peer, TAG, SENT));
	if (is_unexpected) {
		POST(receive_with(b, NULL, 0, 0, NULL, 0));
		POST(fi_tinject(a->ep, NULL, 0, a->peer, 0));
		expect(b, NULL, 0);
		POST(receive_with(b, target, room, TAG, RECEIVED, 0));
	}
	entry = expect(b, RECEIVED, FI_ETRUNC);
	assert_int_equal(entry.len, room);
	assert_int_equal(entry.olen, length - room);
	assert_int_equal(entry.tag, TAG);
	assert_int_equal(entry.data, DATA);
	assert_same(target, message, room);
	assert_int_equal(target[room], 0);
	expect(a, SENT, 0);
}

static void
truncation_keeps_the_start_and_reports_the_rest(void **state UNUSED)
{
	static const size_t cases[][2] = { { 100, 99 }, { 100, 0 },	  { EAGER_BYTES, 10 },
					   { MIB, 10 }, { MIB, MIB - 1 }, { MIB, 0 } };

	open_pair((struct node_options){ 0 });
	for (size_t i = 0; i < 2 * COUNT_OF(cases); i++)
		truncate_one(cases[i / 2][0], cases[i / 2][1], i % 2);
	carry((struct transfer){ a, b, FI_MSG, PLAIN, PLAIN, MIB }, pattern(MIB));
}

static void
calls_past_the_stated_limits_are_refused(void **state UNUSED)
{
	const struct iovec parts[PARTS + 1] = { 0 };
	const char *message = blank(ANNOUNCED_BYTES);

	open_pair((struct node_options){ 0 });
	assert_int_equal(a->info->tx_attr->inject_size, 256);
	assert_int_equal(a->info->tx_attr->iov_limit, PARTS);
	assert_int_equal(fi_inject(a->ep, message, ANNOUNCED_BYTES, a->peer), -FI_EMSGSIZE);
	assert_int_equal(send_with(a, message, ANNOUNCED_BYTES, 0, SENT, FI_INJECT), -FI_EMSGSIZE);
	assert_int_equal(fi_sendv(a->ep, parts, NULL, PARTS + 1, a->peer, SENT), -FI_EINVAL);
	assert_int_equal(fi_recvv(a->ep, parts, NULL, PARTS + 1, a->peer, RECEIVED), -FI_EINVAL);
	assert_int_equal(fi_send(a->ep, message, 1, NULL, a->peer + 1, SENT), -FI_EINVAL);
	assert_int_equal(fi_send(a->ep, message, 1, NULL, FI_ADDR_UNSPEC, SENT), -FI_EINVAL);
	assert_int_equal(send_with(a, message, 1, 0, SENT, FI_TRIGGER), -FI_EBADFLAGS);
	assert_int_equal(receive_with(a, NULL, 0, 0, RECEIVED, FI_MULTI_RECV), -FI_EBADFLAGS);
	expect_nothing(a);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_form_of_send_reaches_every_form_of_receive),
		TEST(every_form_works_to_self),
		TEST(every_length_around_a_packet_arrives),
		TEST(long_messages_arrive_whole_across_chunks),
		TEST(a_faulty_network_changes_nothing),
		TEST(truncation_keeps_the_start_and_reports_the_rest),
		TEST(calls_past_the_stated_limits_are_refused),
	};

	return RUN(tests);
}
