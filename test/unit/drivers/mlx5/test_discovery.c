/* What happens before there is an EAL: finding cards, checking options and planning. */
#include <weft_eal.h>

#include "drivers/mlx5/discovery.h"
#include "test/unit/drivers/host.h"
#include "weft/drivers.h"

#define LINK(...) \
	(&(struct weft_link_options){ \
		.size = sizeof(struct weft_link_options), .driver = "ethdev", __VA_ARGS__ })
#define IPV4_LINK(...) LINK(.address = OWN_IPV4 "/24", __VA_ARGS__)

static const struct driver_needs *
plan(const struct weft_link_options *options)
{
	static struct driver_needs needs;
	const struct driver *driver;
	struct driver_config config;
	const char *member;

	assert_int_equal(drivers_configure(options, &driver, &config, &member), 0);
	needs = (struct driver_needs){ 0 };
	driver->plan(&config, &needs);
	return &needs;
}

static void
a_card_is_found_by_interface_or_by_address(void **state __rte_unused)
{
	const struct mlx5_card cards[] = {
		{ "cx0", CARD_PCI, CARD_NODE, CARD_MTU },
		{ "jumbo0", "0000:3b:00.1", -1, 9000 },
	};

	for (size_t i = 0; i < 2 * RTE_DIM(cards); i++) {
		const struct mlx5_card *expected = &cards[i / 2];
		struct mlx5_card card;

		assert_true(
			mlx5_discover(i % 2 ? expected->interface : expected->pci_address, &card));
		assert_string_equal(card.interface, expected->interface);
		assert_string_equal(card.pci_address, expected->pci_address);
		assert_int_equal(card.node, expected->node);
		assert_int_equal(card.mtu, expected->mtu);
	}
}

static void
representors_infiniband_and_other_cards_are_not_found(void **state __rte_unused)
{
	const char *const names[] = {
		"cx0v0", "cx0v1", "ib0", "0000:5e:00.0", "old0", "0000:86:00.0", "mlx5_0",
		"cx",	 ".",	  ".."
	};
	struct mlx5_card card;

	for (size_t i = 0; i < RTE_DIM(names); i++)
		if (mlx5_discover(names[i], &card))
			fail_msg("%s was found", names[i]);
}

static void
the_eal_is_told_the_address_of_an_interface(void **state __rte_unused)
{
	assert_string_equal(plan(IPV4_LINK(.device = "cx0"))->bus_device, CARD_PCI);
	assert_string_equal(plan(IPV4_LINK(.device = "cx0,dv_flow_en=0"))->bus_device,
			    CARD_PCI ",dv_flow_en=0");
	assert_string_equal(plan(IPV4_LINK(.device = "0000:86:00.0"))->bus_device, "0000:86:00.0");
}

static void
memory_is_planned_for_the_mtu_of_the_interface(void **state __rte_unused)
{
	uint64_t jumbo = plan(IPV4_LINK(.device = "0000:86:00.0", .mtu = 9000))->memory_bytes;

	assert_int_equal(plan(IPV4_LINK(.device = "jumbo0"))->memory_bytes, jumbo);
	assert_true(plan(IPV4_LINK(.device = "cx0"))->memory_bytes < jumbo);
}

static void
a_tuning_adds_the_arguments_that_the_user_left_out(void **state __rte_unused)
{
	assert_string_equal(plan(IPV4_LINK(.device = "3b:00.0", .tuning = "latency"))->bus_device,
			    CARD_PCI ",txqs_min_inline=0,sq_db_nc=0,rxq_cqe_comp_en=0");
	assert_string_equal(plan(IPV4_LINK(.device = "cx0,txq_inline_mpw=64,rxq_pkt_pad_en=0",
					   .tuning = "throughput"))
				    ->bus_device,
			    CARD_PCI ",txqs_min_inline=0,rxq_cqe_comp_en=1,txq_inline_mpw=64,"
				     "rxq_pkt_pad_en=0");
}

static void
a_mistake_is_named_before_the_eal_starts(void **state __rte_unused)
{
	char long_device[2 * DRIVER_DEVICE_TEXT_BYTES] = "cx0,key=";
	const char *many_arguments =
		"cx0,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,0,1,2,3,4,5,6";
	const struct {
		const struct weft_link_options *options;
		const char *member, *words;
	} cases[] = {
		{ IPV4_LINK(.device = "lo"), "device", "\"net_af_xdp0,iface=lo\"" },
		{ IPV4_LINK(.device = long_device), "device", "at most 1023 characters" },
		{ IPV4_LINK(.device = many_arguments), "device", "at most 32" },
		{ IPV4_LINK(.device = "cx0", .mtu = 1500), "mtu", "which is 1400 and not 1500" },
		{ LINK(.address = OWN_IPV6 "/64", .device = "small0"), "mtu", "at least 1280" },
		{ IPV4_LINK(.device = "net_null0", .tuning = "latency"), "tuning",
		  "not a ConnectX" },
		{ IPV4_LINK(.device = "net_null0", .no_isolation = true), "no_isolation",
		  "not a ConnectX" },
	};

	memset(long_device + strlen(long_device), 'x', DRIVER_DEVICE_TEXT_BYTES);
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		const char *member;

		assert_refused(weft_link_check(cases[i].options, &member), -EINVAL, cases[i].words);
		assert_string_equal(member, cases[i].member);
	}
}

static void
options_for_another_machine_pass_the_check(void **state __rte_unused)
{
	assert_int_equal(weft_link_check(IPV4_LINK(.device = "ens9", .tuning = "latency"), NULL),
			 0);
	assert_int_equal(weft_link_check(IPV4_LINK(.device = "cx0", .mtu = CARD_MTU), NULL), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_card_is_found_by_interface_or_by_address),
		cmocka_unit_test(representors_infiniband_and_other_cards_are_not_found),
		cmocka_unit_test(the_eal_is_told_the_address_of_an_interface),
		cmocka_unit_test(memory_is_planned_for_the_mtu_of_the_interface),
		cmocka_unit_test(a_tuning_adds_the_arguments_that_the_user_left_out),
		cmocka_unit_test(a_mistake_is_named_before_the_eal_starts),
		cmocka_unit_test(options_for_another_machine_pass_the_check),
	};

	return host_enter() ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED_PROGRAM;
}
