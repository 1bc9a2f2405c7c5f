#include <stdio.h>
#include <unistd.h>

#include "platform/eal/demands.h"
#include "test/support/last_error.h"

#define LCORE "--lcores=0@(2,3,5,8) "
#define PRIVATE "--no-shconf --file-prefix=PID"
#define IN_MEMORY "--in-memory --file-prefix=PID"

static char derived[1024];
static cpu_set_t with_hugepages;
static struct eal_demands demands;

static const struct driver_needs virtual_link = { .memory_bytes = 9 << 20,
						  .own_device = "net_memif0" };
static const struct driver_needs pci_link = { 9 << 20, .bus_device = "0000:3b:00.0,x=1" };

/* Leaves the command, without its first word, in `derived`. */
static int
derive(struct eal_plan plan, const char *user_text)
{
	static const int cpu_ids[] = { 2, 3, 5, 8 };
	char *text = strdup(user_text), *rest, prefix[64];
	const char *words[16];
	struct eal_arguments arguments;
	size_t used = 0;
	struct eal_cpus cpus = { .with_hugepages = with_hugepages };

	for (unsigned i = 0; i < 4; i++)
		CPU_SET(cpu_ids[i], &cpus.all);
	plan.arguments = words;
	for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
		words[plan.argument_count++] = word;

	int status = eal_arguments_derive(&plan, &cpus, &arguments);

	snprintf(prefix, sizeof(prefix), "--file-prefix=weft-%d", (int)getpid());
	for (unsigned i = 1; i < arguments.command.count; i++) {
		const char *word = arguments.command.words[i];

		used += snprintf(derived + used, sizeof(derived) - used, "%s%s", i > 1 ? " " : "",
				 strcmp(word, prefix) == 0 ? "--file-prefix=PID" : word);
	}
	if (status == 0)
		demands = eal_demands_of(&arguments.command);
	eal_arguments_free(&arguments);
	free(text);
	return status;
}

/* The user's words must follow the derived ones unchanged. */
static void
assert_derives(const struct driver_needs *link, const char *user_text, const char *expected)
{
	char whole[sizeof(derived)];

	snprintf(whole, sizeof(whole), "%s%s%s", expected, *user_text ? " " : "", user_text);
	assert_int_equal(derive((struct eal_plan){ .links = link, .link_count = 1 }, user_text), 0);
	assert_string_equal(derived, whole);
}

static void
only_a_pci_device_calls_for_pci_and_hugepages(void **state)
{
	(void)state;
	assert_derives(&virtual_link, "", LCORE "--no-pci --no-huge -m 74 " PRIVATE);
	assert_derives(&pci_link, "", LCORE "-a 0000:3b:00.0,x=1 -m 26 " IN_MEMORY);
}

static void
lcores_start_on_a_node_that_has_hugepages(void **state)
{
	struct eal_plan plan = { .links = &pci_link, .link_count = 1, .lcore_count = 2 };

	(void)state;
	CPU_SET(5, &with_hugepages);
	CPU_SET(8, &with_hugepages);
	assert_int_equal(derive(plan, ""), 0);
	assert_non_null(strstr(derived, "--lcores=0@(5),1@(8) "));
	assert_int_equal(derive(plan, "--no-huge"), 0);
	assert_non_null(strstr(derived, "--lcores=0@(2,3),1@(5,8) "));
	CPU_ZERO(&with_hugepages);
}

static void
the_main_lcores_cpus_are_read_from_every_spelling(void **state)
{
	static const struct {
		const char *text;
		unsigned count, cpus; /* a mask */
	} cases[] = {
		{ "", 1, 0x12c },
		{ "-l 6,2-4", 4, 0x4 },
		{ "-l 2-4 --main-lcore 3", 3, 0x8 },
		{ "-c 0x1a0", 3, 0x20 },
		{ "--lcores (0,4-5)@(1-2),7@3", 4, 0x6 },
		{ "--lcores (1,3),0@9 --main-lcore=3", 3, 0xa },
		{ "-l (((", 1, 0x1 },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		assert_int_equal(derive((struct eal_plan){ 0 }, cases[i].text), 0);
		assert_int_equal(demands.lcore_count, cases[i].count);
		for (unsigned cpu = 0; cpu < 32; cpu++)
			assert_int_equal(CPU_ISSET(cpu, &demands.main_cpus),
					 cases[i].cpus >> cpu & 1);
	}
}

static void
virtio_user_gets_single_file_segments_on_hugepages(void **state)
{
	struct eal_plan plan = { .has_virtio_user = true };

	(void)state;
	assert_int_equal(derive(plan, "--in-memory"), 0);
	assert_non_null(strstr(derived, "--single-file-segments"));
	assert_int_equal(derive(plan, ""), 0);
	assert_null(strstr(derived, "--single-file-segments"));
}

static void
the_users_choice_wins_in_every_spelling(void **state)
{
	static const char *const lcores[] = { "-l 0-1", "-l0",		"-c 3",
					      "-vc3",	"--lcores=0@1", "--lco 1" };
	static const char *const memory[] = { "-m 512", "-m512" };

	(void)state;
	for (unsigned i = 0; i < sizeof(lcores) / sizeof(*lcores); i++)
		assert_derives(&virtual_link, lcores[i], "--no-pci --no-huge -m 74 " PRIVATE);
	for (unsigned i = 0; i < sizeof(memory) / sizeof(*memory); i++)
		assert_derives(&virtual_link, memory[i], LCORE "--no-pci --no-huge " PRIVATE);
	assert_derives(&virtual_link, "--no-pci --no-huge --no-shconf --file-prefix=x",
		       LCORE "-m 74");
	/* A value is not mistaken for an option. */
	assert_derives(&virtual_link, "--trace -l", LCORE "--no-pci --no-huge -m 74 " PRIVATE);
}

static void
nothing_is_derived_that_conflicts_with_the_users_options(void **state)
{
	(void)state;
	assert_derives(&virtual_link, "--in-memory", LCORE "--no-pci -m 26 --file-prefix=PID");
	assert_derives(&virtual_link, "--socket-mem=64,64", LCORE "--no-pci " IN_MEMORY);
	assert_derives(&virtual_link, "--huge-unlink", LCORE "--no-pci -m 26 " PRIVATE);
	assert_derives(&virtual_link, "--iova-mode pa", LCORE "--no-pci -m 26 " IN_MEMORY);
	assert_derives(&virtual_link, "--iova-mode va", LCORE "--no-pci --no-huge -m 74 " PRIVATE);
	assert_derives(&virtual_link, "--proc-type=primary", LCORE "--no-pci -m 26");
	assert_derives(&virtual_link, "--allow 01:00.0", LCORE "-m 26 " IN_MEMORY);
	assert_derives(&pci_link, "--legacy-mem", LCORE "-a 0000:3b:00.0,x=1 -m 26 " PRIVATE);
	assert_derives(&pci_link, "--no-huge", LCORE "-a 0000:3b:00.0,x=1 -m 74 " PRIVATE);
	assert_derives(&pci_link, "-a 3B:00.0,x=2", LCORE "-m 26 " IN_MEMORY);
	assert_derives(&pci_link, "-b 01:00.0", LCORE "-m 26 " IN_MEMORY);
	assert_derives(&pci_link, "--no-pci", LCORE "--no-huge -m 74 " PRIVATE);
}

static void
assert_lcore_map(const unsigned *lcores, unsigned count, const char *user_text, const char *map)
{
	assert_int_equal(
		derive((struct eal_plan){ .lcores = lcores, .lcore_count = count }, user_text), 0);
	derived[strcspn(derived, " ")] = '\0';
	assert_string_equal(derived + strlen("--lcores="), map);
}

static void
lcores_divide_the_allowed_cpus_or_take_turns_on_them(void **state)
{
	static const unsigned lcores[] = { 7, 1, 7, 4, 0, 9 };

	(void)state;
	assert_lcore_map(lcores, 3, "", "1@(2,3),7@(5,8)");
	assert_lcore_map(NULL, 2, "", "0@(2,3),1@(5,8)");
	assert_lcore_map(lcores, 4, "", "1@(2),4@(3),7@(5,8)");
	assert_lcore_map(lcores, 6, "", "0@(2),1@(3),4@(5),7@(8),9@(2)");
	assert_lcore_map(lcores, 1, "--main-lcore 3", "3@(2,3),7@(5,8)");
	assert_refused(
		derive((struct eal_plan){ .lcores = (unsigned[]){ 5000 }, .lcore_count = 1 }, ""),
		-EINVAL, "not 5000");
}

static void
a_memif_device_that_a_link_names_is_left_to_its_driver(void **state)
{
	struct eal_plan plan = { .links = &virtual_link, .link_count = 1 };

	(void)state;
	assert_int_equal(derive(plan, "-l0 --vdev net_memif0,id=1 --vdev=net_memif01 -v "
				      "--vdev=net_memif0 -n 4"),
			 0);
	assert_string_equal(derived,
			    "--no-pci --no-huge -m 74 " PRIVATE " -l0 --vdev=net_memif01 -v -n 4");
}

static void
help_and_stray_words_are_refused_and_getopt_is_left_as_it_was(void **state)
{
	static const char *const help[] = { "-h", "-vh", "--help", "--he", "--log-level help" };
	struct eal_plan plan = { 0 };

	(void)state;
	optind = 5;
	for (unsigned i = 0; i < sizeof(help) / sizeof(*help); i++)
		assert_refused(derive(plan, help[i]), -EINVAL, "help");
	assert_refused(derive(plan, "-l 0 1"), -EINVAL, "not \"1\"");
	assert_refused(derive(plan, "-- x.json"), -EINVAL, "not \"x.json\"");
	assert_int_equal(derive(plan, "--of-a-later-release value"), 0);
	assert_int_equal(optind, 5);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_pci_device_calls_for_pci_and_hugepages),
		cmocka_unit_test(lcores_start_on_a_node_that_has_hugepages),
		cmocka_unit_test(the_main_lcores_cpus_are_read_from_every_spelling),
		cmocka_unit_test(virtio_user_gets_single_file_segments_on_hugepages),
		cmocka_unit_test(the_users_choice_wins_in_every_spelling),
		cmocka_unit_test(nothing_is_derived_that_conflicts_with_the_users_options),
		cmocka_unit_test(lcores_divide_the_allowed_cpus_or_take_turns_on_them),
		cmocka_unit_test(a_memif_device_that_a_link_names_is_left_to_its_driver),
		cmocka_unit_test(help_and_stray_words_are_refused_and_getopt_is_left_as_it_was),
	};

	/* One that cannot be written would add --no-telemetry. */
	setenv("RUNTIME_DIRECTORY", "/var/tmp", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
