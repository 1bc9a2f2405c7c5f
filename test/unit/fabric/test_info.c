/* fi_getinfo(): hints are honoured or refused, and never ignored. */
#include "node.h"

static struct fi_info *
granted(uint32_t version, struct fi_info *hints)
{
	struct fi_info *info = NULL;

	OK(fi_getinfo(version, NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	assert_null(info->next);
	return info;
}

static uint64_t
caps_granted(struct fi_info *hints)
{
	struct fi_info *info = granted(API_VERSION, hints);
	uint64_t caps = info->caps;

	assert_false((info->tx_attr->caps | info->rx_attr->caps | info->domain_attr->caps) & ~caps);
	fi_freeinfo(info);
	return caps & ~(FI_LOCAL_COMM | FI_REMOTE_COMM);
}

static void
without_hints_it_shows_all_that_it_has_and_no_more(void **state UNUSED)
{
	struct fi_info *info = granted(API_VERSION, NULL);

	assert_string_equal(info->fabric_attr->prov_name, "weft");
	assert_string_equal(info->domain_attr->name, "lo");
	assert_int_equal(info->ep_attr->type, FI_EP_RDM);
	assert_int_equal(info->caps, FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_MULTI_RECV |
					     FI_DIRECTED_RECV | FI_SOURCE | FI_LOCAL_COMM | FI_RMA |
					     FI_ATOMIC | FI_READ | FI_WRITE | ALL_RIGHTS |
					     FI_FENCE | FI_RMA_EVENT | FI_REMOTE_COMM);
	assert_int_equal(info->mode, 0);
	assert_int_equal(info->domain_attr->mr_mode, 0);
	assert_int_equal(info->domain_attr->threading, FI_THREAD_SAFE);
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	assert_int_equal(info->tx_attr->comp_order | info->rx_attr->comp_order, 0);
	assert_true(info->ep_attr->max_msg_size > UINT32_MAX);
	fi_freeinfo(info);
}

static void
open_mpi_gets_what_it_asks_for(void **state UNUSED)
{
	const uint64_t caps = FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM | FI_DIRECTED_RECV;
	struct fi_info *hints = hints_for(caps);

	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
	*hints->domain_attr = (struct fi_domain_attr){ .threading = FI_THREAD_DOMAIN,
						       .resource_mgmt = FI_RM_ENABLED,
						       .av_type = FI_AV_MAP,
						       .cq_data_size = 4 };

	struct fi_info *info = granted(FI_VERSION(1, 5), hints);

	assert_int_equal(info->caps, caps | FI_SEND | FI_RECV);
	assert_int_equal(info->tx_attr->op_flags & info->rx_attr->op_flags, FI_COMPLETION);
	assert_int_equal(info->tx_attr->msg_order & info->rx_attr->msg_order & FI_ORDER_SAS,
			 FI_ORDER_SAS);
	assert_int_equal(info->domain_attr->threading, FI_THREAD_DOMAIN);
	assert_int_equal(info->domain_attr->av_type, FI_AV_MAP);
	assert_true(info->domain_attr->cq_data_size >= 4);
	assert_true(info->ep_attr->mem_tag_format >> 63);
	fi_freeinfo(info);
}

static void
primary_capabilities_are_given_only_on_request(void **state UNUSED)
{
	assert_int_equal(caps_granted(hints_for(FI_TAGGED)), FI_TAGGED | FI_SEND | FI_RECV);
	assert_int_equal(caps_granted(hints_for(0)),
			 FI_MSG | FI_TAGGED | FI_MULTI_RECV | FI_SEND | FI_RECV);
	assert_int_equal(caps_granted(hints_for(FI_RMA)), FI_RMA | FI_READ | FI_WRITE | ALL_RIGHTS);
	assert_int_equal(caps_granted(hints_for(FI_MSG | FI_SEND)), FI_MSG | FI_SEND);
	assert_int_equal(caps_granted(hints_for(FI_TAGGED | FI_RECV | FI_SOURCE)),
			 FI_TAGGED | FI_RECV | FI_SOURCE);
}

static void
hints_for_one_side_leave_the_other_alone(void **state UNUSED)
{
	struct fi_info *hints = hints_for(FI_TAGGED);

	hints->tx_attr->caps = FI_TAGGED | FI_SEND;
	assert_int_equal(caps_granted(hints), FI_TAGGED | FI_SEND | FI_RECV);
}

static void
its_own_answer_is_good_as_hints(void **state UNUSED)
{
	fi_freeinfo(granted(API_VERSION, granted(API_VERSION, NULL)));
}

static void
hints_may_lack_their_attributes(void **state UNUSED)
{
	struct fi_info *info;

	OK(fi_getinfo(API_VERSION, NULL, NULL, 0, &(struct fi_info){ .caps = FI_MSG }, &info));
	assert_true(info->caps & FI_MSG);
	fi_freeinfo(info);
}

static void
old_versions_get_an_old_registration_mode(void **state UNUSED)
{
	struct fi_info *info = granted(FI_VERSION(1, 4), hints_for(FI_MSG));

	assert_int_equal(info->domain_attr->mr_mode, 2 /* FI_MR_SCALABLE */);
	fi_freeinfo(info);
}

static void
assert_refused(struct fi_info *hints, const char *what)
{
	struct fi_info *info = NULL;
	int result = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);

	fi_freeinfo(hints);
	fi_freeinfo(info);
	if (result != -FI_ENODATA)
		fail_msg("%s gave %d", what, result);
}

#define REFUSED(assignment) \
	(hints = hints_for(FI_MSG), hints->assignment, assert_refused(hints, #assignment))

static void
what_it_lacks_is_refused(void **state UNUSED)
{
	static const uint64_t lacking[] = { FI_MULTICAST,    FI_COLLECTIVE, FI_HMEM,
					    FI_TRIGGER,	     FI_SOURCE_ERR, FI_SHARED_AV,
					    FI_NAMED_RX_CTX, FI_RMA_PMEM };
	struct fi_info *hints;

	for (size_t i = 0; i < COUNT_OF(lacking); i++)
		REFUSED(caps |= lacking[i]);
	REFUSED(addr_format = FI_ADDR_STR);
	REFUSED(ep_attr->type = FI_EP_MSG);
	REFUSED(ep_attr->type = FI_EP_DGRAM);
	REFUSED(ep_attr->protocol = FI_PROTO_UDP);
	REFUSED(ep_attr->tx_ctx_cnt = 2);
	REFUSED(ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT);
	REFUSED(tx_attr->caps = FI_TRIGGER);
	REFUSED(tx_attr->tclass = FI_TC_DSCP | 64);
	REFUSED(tx_attr->rma_iov_limit = 2);
	REFUSED(ep_attr->max_order_waw_size = ANNOUNCED_BYTES);
	REFUSED(tx_attr->op_flags = FI_COMMIT_COMPLETE);
	REFUSED(tx_attr->msg_order = FI_ORDER_SAW);
	REFUSED(tx_attr->comp_order = 0x1ff /* FI_ORDER_STRICT */);
	REFUSED(tx_attr->inject_size = EAGER_BYTES + 1);
	REFUSED(tx_attr->iov_limit = 9);
	REFUSED(rx_attr->iov_limit = 9);
	REFUSED(rx_attr->comp_order = 1 << 16 /* FI_ORDER_DATA */);
	REFUSED(domain_attr->cq_data_size = 9);
	REFUSED(domain_attr->ep_cnt = 1000000);
	REFUSED(domain_attr->tx_ctx_cnt = 1000000);
	REFUSED(domain_attr->max_err_data = 1000000);
	REFUSED(domain_attr->max_ep_srx_ctx = 1);
	REFUSED(domain_attr->name = strdup("another"));
	REFUSED(fabric_attr->name = strdup("another"));
}

static void
node_and_service_name_a_source_or_a_destination(void **state UNUSED)
{
	struct fi_info *info;
	char text[80];

	node_open(a, (struct node_options){ 0 });
	OK(fi_getinfo(API_VERSION, "127.0.0.1", "4711", 0, NULL, &info));
	fi_av_straddr(a->av, info->dest_addr, text, &(size_t){ sizeof(text) });
	assert_non_null(strstr(text, "127.0.0.1:4711"));
	fi_freeinfo(info);
	OK(fi_getinfo(API_VERSION, "127.0.0.1", "4712", FI_SOURCE, NULL, &info));
	assert_null(info->dest_addr);
	fi_av_straddr(a->av, info->src_addr, text, &(size_t){ sizeof(text) });
	assert_non_null(strstr(text, "127.0.0.1:4712"));
	fi_freeinfo(info);
	assert_int_equal(fi_getinfo(API_VERSION, "127.0.0.9", NULL, FI_SOURCE, NULL, &info),
			 -FI_ENODATA);
	assert_int_equal(fi_getinfo(API_VERSION, "no number", NULL, FI_NUMERICHOST, NULL, &info),
			 -FI_ENODATA);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(without_hints_it_shows_all_that_it_has_and_no_more),
		TEST(open_mpi_gets_what_it_asks_for),
		TEST(primary_capabilities_are_given_only_on_request),
		TEST(hints_for_one_side_leave_the_other_alone),
		TEST(its_own_answer_is_good_as_hints),
		TEST(hints_may_lack_their_attributes),
		TEST(old_versions_get_an_old_registration_mode),
		TEST(what_it_lacks_is_refused),
		TEST(node_and_service_name_a_source_or_a_destination),
	};

	return RUN(tests);
}
