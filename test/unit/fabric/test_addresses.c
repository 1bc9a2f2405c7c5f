/* Address formats, and the links that the provider opens. It calls the wrappers below. */
#include <arpa/inet.h>
#include <dlfcn.h>

#include <weft.h>

#include "node.h"

static struct weft_link *shm_link, *connected_link;
static uint8_t socket_dscp[2];

int
weft_link_open(const struct weft_link_options *options, struct weft_link **link)
{
	__typeof__(weft_link_open) *real = dlsym(RTLD_NEXT, "weft_link_open");
	int result = real(options, link);

	if (strcmp(options->driver, "shm") == 0)
		shm_link = *link;
	else
		memcpy(socket_dscp, options->dscp, sizeof(socket_dscp));
	return result;
}

int
weft_endpoint_create(struct weft_worker *worker, struct weft_link *link, const char *peer,
		     const struct weft_endpoint_options *options, struct weft_endpoint **endpoint)
{
	__typeof__(weft_endpoint_create) *real = dlsym(RTLD_NEXT, "weft_endpoint_create");

	connected_link = link;
	return real(worker, link, peer, options, endpoint);
}

static void
peers_on_one_host_use_shm_if_both_have_it(void **state)
{
	for (unsigned i = 0; i < 2; i++) {
		setenv("FI_WEFT_SHM", i ? "0" : "", true);
		node_open(a, (struct node_options){ 0 });
		unsetenv("FI_WEFT_SHM");
		node_open(b, (struct node_options){ 0 });
		meet(a, &b->name);
		meet(b, &a->name);
		POST(fi_trecv(b->ep, NULL, 0, NULL, b->peer, 1, 0, b));
		assert_int_equal(connected_link == shm_link, i == 0);
		POST(fi_tinject(a->ep, NULL, 0, a->peer, 1));
		expect(b, b, 0);
		assert_int_equal(b->source, b->peer);
		clean_up(state);
	}
}

static void
a_sockaddr_names_an_endpoint(void **state UNUSED)
{
	struct sockaddr_in names[2];

	open_pair((struct node_options){ .address_format = FI_SOCKADDR });
	assert_int_equal(a->info->addr_format, FI_SOCKADDR_IN);
	assert_int_equal(a->name.length, sizeof(*names));
	memcpy(names, b->name.bytes, sizeof(*names));
	assert_string_equal(inet_ntoa(names[0].sin_addr), "127.0.0.1");
	OK(fi_av_lookup(a->av, a->peer, &names[1], &(size_t){ sizeof(*names) }));
	assert_memory_equal(&names[0], &names[1], sizeof(*names));
	settle(a, b);
	assert_int_equal(a->source, a->peer);
	names[0].sin_family = AF_UNIX;
	assert_int_equal(fi_av_insert(a->av, names, 2, NULL, 0, NULL), 1);
}

static void
a_traffic_class_becomes_the_dscp_of_both_flows(void **state)
{
	const uint32_t classes[][2] = { { FI_TC_UNSPEC, 0 },
					{ FI_TC_BEST_EFFORT, WEFT_DSCP_ZERO },
					{ FI_TC_LOW_LATENCY, 46 },
					{ FI_TC_BULK_DATA, 10 },
					{ fi_tc_dscp_set(63), 63 } };

	for (size_t i = 0; i < COUNT_OF(classes); i++) {
		node_open(a, (struct node_options){ .traffic_class = classes[i][0] });
		assert_int_equal(a->info->tx_attr->tclass, classes[i][0]);
		assert_int_equal(socket_dscp[WEFT_LOW], classes[i][1]);
		assert_int_equal(socket_dscp[WEFT_HIGH], classes[i][1]);
		clean_up(state);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(peers_on_one_host_use_shm_if_both_have_it),
		TEST(a_sockaddr_names_an_endpoint),
		TEST(a_traffic_class_becomes_the_dscp_of_both_flows),
	};

	/* Using the library keeps it among this program's own, where dlsym() looks. */
	return weft_now_ns() ? RUN(tests) : EXIT_FAILURE;
}
