/* The FI_WEFT_ parameters. No device is opened: fi_getinfo() only reads their names. */
#include <stdio.h>

#include <weft.h>
#include <weft_eal.h>

#include "node.h"

struct setting {
	const char *name, *value;
};

static int
offer(struct fi_info **info)
{
	return fi_getinfo(API_VERSION, NULL, NULL, 0, NULL, info);
}

static void
assert_offer(struct setting setting, int expected)
{
	struct fi_info *info = NULL;

	setenv(setting.name, setting.value, true);

	int result = offer(&info);

	fi_freeinfo(info);
	if (result != expected)
		fail_msg("%s=%s gave %d", setting.name, setting.value, result);
}

static void
a_mistyped_name_is_refused(void **state UNUSED)
{
	static const char *const names[] = { "FI_WEFT_KEYFILE", "FI_WEFT_KEY", "FI_WEFT_key_file",
					     "FI_WEFT_KEY_FILES" };

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		assert_offer((struct setting){ names[i], "key" }, -FI_ENODATA);
		unsetenv(names[i]);
	}
}

static void
every_parameter_is_listed_with_help(void **state UNUSED)
{
	static const char *const names[] = { "FI_WEFT_IFACE",
					     "FI_WEFT_DEVICE",
					     "FI_WEFT_ADDRESS",
					     "FI_WEFT_GATEWAY",
					     "FI_WEFT_EAL",
					     "FI_WEFT_MTU",
					     "FI_WEFT_KEY_FILE",
					     "FI_WEFT_IMPAIR",
					     "FI_WEFT_TIMEOUT",
					     "FI_WEFT_UNEXPECTED_LIMIT",
					     "FI_WEFT_INJECT_COMPLETE",
					     "FI_WEFT_FAIL_ANY_SOURCE",
					     "FI_WEFT_SHM",
					     "FI_WEFT_BATCH" };
	struct fi_param *parameters;
	int count;

	OK(fi_getparams(&parameters, &count));
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		int at = 0;

		while (at < count && strcmp(parameters[at].name, names[i]) != 0)
			at++;
		if (at == count || !parameters[at].help_string[0])
			fail_msg("%s is not listed", names[i]);
	}
	fi_freeparams(parameters);
}

static void
good_values_give_a_working_pair(void **state)
{
	static const struct setting good[] = {
		{ "FI_WEFT_IFACE", "127.0.0.1" }, { "FI_WEFT_IFACE", "127.1.2.3/8" },
		{ "FI_WEFT_TIMEOUT", "30" },	  { "FI_WEFT_TIMEOUT", "0.5 min" },
		{ "FI_WEFT_TIMEOUT", "" },	  { "FI_WEFT_UNEXPECTED_LIMIT", "1.5GB" },
		{ "FI_WEFT_MTU", "1280" },	  { "FI_WEFT_IMPAIR", "duplicate=0.5, seed=4" },
	};

	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_offer(good[i], 0);
		open_pair((struct node_options){ 0 });
		settle(a, b);
		clean_up(state);
	}
}

static void
bad_values_withdraw_the_provider(void **state)
{
	static const struct setting bad[] = {
		{ "FI_WEFT_IFACE", "no-such-one" },
		{ "FI_WEFT_IFACE", "127.1.0.0/16" },
		{ "FI_WEFT_IFACE", "127.0.0.0/" },
		{ "FI_WEFT_IFACE", "127.0.0.1/33" },
		{ "FI_WEFT_TIMEOUT", "soon" },
		{ "FI_WEFT_TIMEOUT", "1ms" },
		{ "FI_WEFT_TIMEOUT", "2h" },
		{ "FI_WEFT_TIMEOUT", "nan" },
		{ "FI_WEFT_UNEXPECTED_LIMIT", "0" },
		{ "FI_WEFT_UNEXPECTED_LIMIT", "-1" },
		{ "FI_WEFT_UNEXPECTED_LIMIT", "5 apples" },
		{ "FI_WEFT_MTU", "70000" },
		{ "FI_WEFT_IMPAIR", "loss" },
		{ "FI_WEFT_IMPAIR", "loss=1%" },
		{ "FI_WEFT_IMPAIR", "loss=-1" },
		{ "FI_WEFT_IMPAIR", "lose=0.1" },
		{ "FI_WEFT_ADDRESS", "198.18.0.1/24" },
		{ "FI_WEFT_EAL", "--no-huge" },
		{ "FI_WEFT_DEVICE", "net_null0" },
		{ "FI_WEFT_INJECT_COMPLETE", "maybe" },
		{ "FI_WEFT_FAIL_ANY_SOURCE", "2" },
		{ "FI_WEFT_BATCH", "some" },
	};

	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		assert_offer(bad[i], -FI_ENODATA);
		clean_up(state);
	}
}

static void
values_that_the_link_refuses_fail_the_domain(void **state)
{
	static const struct setting bad[] = { { "FI_WEFT_IMPAIR", "loss=2" },
					      { "FI_WEFT_MTU", "10" },
					      { "FI_WEFT_KEY_FILE",
						PROVIDER_DIRECTORY "/no-such-key" },
					      { "FI_WEFT_KEY_FILE", "" } };

	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		setenv(bad[i].name, bad[i].value, true);
		OK(offer(&a->info));
		OK(fi_fabric(a->info->fabric_attr, &a->fabric, NULL));
		assert_true(fi_domain(a->fabric, a->info, &a->domain, NULL) < 0);
		clean_up(state);
	}
}

static void
assert_place(const char *device, const char *address)
{
	struct fi_info *info;
	char text[80];

	OK(offer(&info));
	assert_string_equal(info->domain_attr->name, device);
	fi_av_straddr(a->av, info->src_addr, text, &(size_t){ sizeof(text) });
	assert_non_null(strstr(text, address));
	fi_freeinfo(info);
}

static void
a_rank_takes_its_own_device_and_address(void **state UNUSED)
{
	node_open(a, (struct node_options){ 0 });
	unsetenv("FI_WEFT_IFACE");
	setenv("FI_WEFT_DEVICE", "net_null0;net_null1,size=64", true);
	setenv("FI_WEFT_ADDRESS", "198.18.0.10/24", true);
	setenv("OMPI_COMM_WORLD_RANK", "2", true);
	setenv("OMPI_COMM_WORLD_LOCAL_RANK", "1", true);
	assert_place("net_null1", "198.18.0.12:");
	setenv("FI_WEFT_ADDRESS", "198.18.0.1/24; 198.18.0.5/24; 198.18.0.9/24", true);
	assert_place("net_null1", "198.18.0.9:");
	assert_offer((struct setting){ "FI_WEFT_ADDRESS", "198.18.0.1/24;198.18.0.2/24" },
		     -FI_ENODATA);
	assert_offer((struct setting){ "FI_WEFT_ADDRESS", "198.18.0.254/24" }, -FI_ENODATA);
	assert_offer((struct setting){ "FI_WEFT_ADDRESS", "198.18.0.1" }, -FI_ENODATA);
	assert_offer((struct setting){ "FI_WEFT_ADDRESS", "198.18.0.1/24" }, 0);
	assert_offer((struct setting){ "OMPI_COMM_WORLD_LOCAL_RANK", "2" }, -FI_ENODATA);
}

static void
only_peers_with_the_key_get_in(void **state UNUSED)
{
	char path[sizeof(PROVIDER_DIRECTORY) + 32];

	snprintf(path, sizeof(path), PROVIDER_DIRECTORY "/key-%d", getpid());
	node_open(c, (struct node_options){ 0 });
	OK(weft_key_create(path));
	setenv("FI_WEFT_KEY_FILE", path, true);
	open_pair((struct node_options){ 0 });
	OK(unlink(path));
	settle(a, b);
	meet(c, &b->name);
	POST(send_with(c, NULL, 0, 1, c, 0));
	expect(c, c, FI_EACCES);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_mistyped_name_is_refused),
		TEST(every_parameter_is_listed_with_help),
		TEST(good_values_give_a_working_pair),
		TEST(bad_values_withdraw_the_provider),
		TEST(values_that_the_link_refuses_fail_the_domain),
		TEST(a_rank_takes_its_own_device_and_address),
		TEST(only_peers_with_the_key_get_in),
	};

	return RUN(tests);
}
