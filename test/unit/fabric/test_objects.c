/* Address vectors, event queues, and the order in which objects are bound and closed. */
#include <poll.h>

#include "node.h"

static void
both_kinds_of_vector_address_and_look_up(void **state)
{
	for (enum fi_av_type type = FI_AV_MAP; type <= FI_AV_TABLE; type++) {
		struct name found = { .length = 1 };

		open_pair((struct node_options){ .av_type = type });
		settle(a, b);
		OK(fi_av_lookup(a->av, a->peer, found.bytes, &found.length));
		assert_int_equal(found.length, b->name.length);
		assert_int_equal(found.bytes[found.length / 2], 0);
		OK(fi_av_lookup(a->av, a->peer, found.bytes, &found.length));
		assert_same(found.bytes, b->name.bytes, found.length);
		clean_up(state);
	}
}

static void
a_table_gives_the_lowest_free_index(void **state UNUSED)
{
	node_open(a, (struct node_options){ .av_type = FI_AV_TABLE });
	for (fi_addr_t i = 0; i < 100; i++)
		assert_int_equal(meet(a, &a->name), i);
	OK(fi_av_remove(a->av, (fi_addr_t[]){ 70, 0 }, 2, 0));
	assert_int_equal(fi_inject(a->ep, NULL, 0, 70), -FI_EINVAL);
	assert_int_equal(fi_av_remove(a->av, &(fi_addr_t){ 70 }, 1, 0), -FI_EINVAL);
	settle(a, a);
	assert_in_range(a->source, 1, 99);
	assert_int_equal(meet(a, &a->name), 0);
	assert_int_equal(meet(a, &a->name), 70);
	assert_int_equal(meet(a, &a->name), 100);
}

/* A name, then one that is no name, then a name again. */
static const char *
three_names(void)
{
	char *names = blank(3 * a->name.length);

	memcpy(names, a->name.bytes, a->name.length);
	memcpy(names + 2 * a->name.length, a->name.bytes, a->name.length);
	return names;
}

static void
a_bad_address_fails_alone(void **state UNUSED)
{
	fi_addr_t indexes[3];
	int errors[3];

	node_open(a, (struct node_options){ 0 });
	assert_int_equal(fi_av_insert(a->av, three_names(), 3, indexes, FI_SYNC_ERR, errors), 2);
	assert_int_equal(indexes[1], FI_ADDR_NOTAVAIL);
	assert_true(!errors[0] && errors[1] && !errors[2]);
}

static void
a_peer_can_be_named_by_host_and_port(void **state UNUSED)
{
	node_open(a, (struct node_options){ 0 });
	node_open(b, (struct node_options){ 0 });
	assert_int_equal(fi_av_insertsvc(a->av, "127.0.0.1", port_of(b), &a->peer, 0, NULL), 1);
	meet(b, &a->name);
	settle(a, b);
	assert_int_equal(a->source, a->peer);
}

static void
removal_leaves_transfers_under_way_unharmed(void **state UNUSED)
{
	char *source = pattern(MIB), *target = blank(MIB);

	open_pair((struct node_options){ 0 });
	POST(fi_trecv(b->ep, target, MIB, NULL, b->peer, 1, 0, b));
	POST(send_with(a, source, MIB, 1, a, 0));
	OK(fi_av_remove(a->av, &a->peer, 1, 0));
	OK(fi_av_remove(b->av, &b->peer, 1, 0));
	expect(a, a, 0);
	expect(b, b, 0);
	assert_same(target, source, MIB);
	meet(a, &b->name);
	meet(b, &a->name);
	settle(a, b);
}

static void
an_index_that_is_used_again_means_the_new_peer(void **state UNUSED)
{
	open_pair((struct node_options){ .av_type = FI_AV_TABLE });
	node_open(c, (struct node_options){ 0 });
	settle(a, b);
	OK(fi_av_remove(a->av, &a->peer, 1, 0));
	assert_int_equal(meet(a, &c->name), 0);
	meet(c, &a->name);
	settle(a, c);
}

static struct fid_eq *
open_events(void)
{
	struct fid_eq *events;

	OK(fi_eq_open(a->fabric, &(struct fi_eq_attr){ .flags = FI_WRITE, .wait_obj = FI_WAIT_FD },
		      &events, NULL));
	return events;
}

static void
asynchronous_insertion_reports_errors_and_then_the_count(void **state)
{
	struct fi_eq_err_entry error = { .err_data = state };
	struct fi_eq_entry entry;
	struct fid_av *vector;
	fi_addr_t indexes[3];
	uint32_t type;

	node_open(a, (struct node_options){ 0 });

	struct fid_eq *events = open_events();

	OK(fi_av_open(a->domain, &(struct fi_av_attr){ .flags = FI_EVENT }, &vector, NULL));
	assert_int_equal(fi_av_insert(vector, three_names(), 3, indexes, 0, a), -FI_ENOEQ);
	OK(vector->fid.ops->bind(&vector->fid, &events->fid, 0));
	OK(fi_av_insert(vector, three_names(), 3, indexes, 0, a));
	assert_int_equal(fi_eq_sread(events, &type, &entry, sizeof(entry), PATIENCE_MS, 0),
			 -FI_EAVAIL);
	assert_int_equal(fi_eq_readerr(events, &error, 0), sizeof(error));
	assert_true(error.fid == &vector->fid && error.context == a && error.data == 1 &&
		    error.err > 0);
	assert_null(error.err_data);
	assert_int_equal(fi_eq_read(events, &type, &entry, sizeof(entry), 0), sizeof(entry));
	assert_int_equal(type, FI_AV_COMPLETE);
	assert_true(entry.fid == &vector->fid && entry.context == a && entry.data == 2);
	assert_int_equal(fi_close(&events->fid), -FI_EBUSY);
	OK(fi_close(&vector->fid));
	OK(fi_close(&events->fid));
}

static void
an_event_queue_carries_what_is_written(void **state UNUSED)
{
	struct fi_eq_entry entry, written = { .data = 9 };
	struct pollfd watched = { .events = POLLIN };
	uint32_t type;

	node_open(a, (struct node_options){ 0 });

	struct fid_eq *events = open_events();
	struct fid *object = &events->fid;

	OK(fi_control(object, FI_GETWAIT, &watched.fd));
	assert_int_equal(fi_eq_sread(events, &type, &entry, sizeof(entry), 10, 0), -FI_EAGAIN);
	OK(fi_trywait(a->fabric, &object, 1));
	assert_int_equal(poll(&watched, 1, 0), 0);
	assert_int_equal(fi_eq_write(events, FI_NOTIFY, &written, sizeof(written), 0),
			 sizeof(written));
	assert_int_equal(poll(&watched, 1, 0), 1);
	assert_int_equal(fi_trywait(a->fabric, &object, 1), -FI_EAGAIN);
	assert_int_equal(fi_eq_read(events, &type, &entry, 1, 0), -FI_ETOOSMALL);
	assert_int_equal(fi_eq_read(events, &type, &entry, sizeof(entry), FI_PEEK), sizeof(entry));
	assert_int_equal(fi_eq_read(events, &type, &entry, sizeof(entry), 0), sizeof(entry));
	assert_true(type == FI_NOTIFY && entry.data == 9);
	assert_int_equal(fi_eq_read(events, &type, &entry, sizeof(entry), 0), -FI_EAGAIN);
	OK(fi_close(object));
}

static void
an_endpoint_works_only_once_bound_and_enabled(void **state UNUSED)
{
	size_t length = 0;

	node_open(a, (struct node_options){ .stays_disabled = true });
	assert_int_equal(fi_getname(&a->ep->fid, NULL, &length), -FI_ETOOSMALL);
	assert_int_equal(length, a->name.length);
	assert_int_equal(fi_inject(a->ep, NULL, 0, meet(a, &a->name)), -FI_EOPBADSTATE);
	assert_int_equal(fi_enable(a->ep), -FI_ENOAV);
	OK(fi_ep_bind(a->ep, &a->av->fid, 0));
	OK(fi_ep_bind(a->ep, &a->cq->fid, FI_TRANSMIT));
	assert_int_equal(fi_enable(a->ep), -FI_ENOCQ);
	assert_int_equal(fi_ep_bind(a->ep, &a->cq->fid, FI_TRANSMIT), -FI_EINVAL);
	OK(fi_ep_bind(a->ep, &a->cq->fid, FI_RECV));
	OK(fi_enable(a->ep));
	settle(a, a);
}

static void
what_is_not_there_is_refused(void **state UNUSED)
{
	struct fid_ep *endpoint;
	struct fid_pep *passive;
	struct fid_cq *queue;

	node_open(a, (struct node_options){ .caps = FI_MSG | FI_SEND });
	assert_int_equal(fi_recv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPNOTSUPP);
	assert_int_equal(fi_scalable_ep(a->domain, a->info, &endpoint, NULL), -FI_ENOSYS);
	assert_int_equal(fi_passive_ep(a->fabric, a->info, &passive, NULL), -FI_ENOSYS);
	assert_int_equal(fi_cq_open(a->domain, &(struct fi_cq_attr){ .wait_obj = FI_WAIT_SET },
				    &queue, NULL),
			 -FI_ENOSYS);
	a->info->caps |= FI_TRIGGER;
	assert_int_equal(fi_endpoint(a->domain, a->info, &endpoint, NULL), -FI_EINVAL);
}

static void
an_object_in_use_refuses_to_close_and_keeps_working(void **state UNUSED)
{
	struct fid_mr *region;

	open_pair((struct node_options){ .counts = true });

	struct fid_eq *events = open_events();
	struct fid *used[] = { &a->cq->fid,	&a->av->fid,	 &a->sent->fid,
			       &a->domain->fid, &a->fabric->fid, &events->fid };

	OK(fi_domain_bind(a->domain, &events->fid, 0));
	OK(fi_mr_reg(a->domain, blank(1), 1, FI_SEND, 0, 0, 0, &region, NULL));
	for (size_t i = 0; i < COUNT_OF(used); i++)
		assert_int_equal(fi_close(used[i]), -FI_EBUSY);
	settle(a, b);
	node_close_endpoint(a);
	for (size_t i = 0; i < 3; i++)
		OK(fi_close(used[i]));
	OK(fi_close(&a->received->fid));
	assert_int_equal(fi_close(&a->domain->fid), -FI_EBUSY);
	OK(fi_close(&region->fid));
	OK(fi_close(&a->domain->fid));
	assert_int_equal(fi_close(&a->fabric->fid), -FI_EBUSY);
	OK(fi_close(&events->fid));
	*a = (struct node){ a->info, a->fabric };
}

static void
endpoints_can_share_a_domain_a_vector_and_a_queue(void **state UNUSED)
{
	struct fid_ep *second;
	struct name name = { .length = sizeof(name.bytes) };
	char *source = pattern(MIB), *target = blank(MIB);

	node_open(a, (struct node_options){ 0 });
	OK(fi_endpoint(a->domain, a->info, &second, NULL));
	OK(fi_ep_bind(second, &a->av->fid, 0));
	OK(fi_ep_bind(second, &a->cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(second));
	OK(fi_getname(&second->fid, name.bytes, &name.length));
	POST(fi_recv(second, target, MIB, NULL, meet(a, &a->name), NULL));
	POST(fi_send(a->ep, source, MIB, NULL, meet(a, &name), NULL));
	expect(a, NULL, 0);
	expect(a, NULL, 0);
	assert_same(target, source, MIB);
	OK(fi_close(&second->fid));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(both_kinds_of_vector_address_and_look_up),
		TEST(a_table_gives_the_lowest_free_index),
		TEST(a_bad_address_fails_alone),
		TEST(a_peer_can_be_named_by_host_and_port),
		TEST(removal_leaves_transfers_under_way_unharmed),
		TEST(an_index_that_is_used_again_means_the_new_peer),
		TEST(asynchronous_insertion_reports_errors_and_then_the_count),
		TEST(an_event_queue_carries_what_is_written),
		TEST(an_endpoint_works_only_once_bound_and_enabled),
		TEST(what_is_not_there_is_refused),
		TEST(an_object_in_use_refuses_to_close_and_keeps_working),
		TEST(endpoints_can_share_a_domain_a_vector_and_a_queue),
	};

	return RUN(tests);
}
