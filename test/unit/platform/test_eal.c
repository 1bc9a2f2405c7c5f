/* The EAL starts once in a process, so each test runs in a child, whose output is collected. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_version.h>

#include <weft_eal.h>

#include "platform/eal/eal.h"
#include "test/support/last_error.h"

#define NOBODY 65534
#define LCORES 5

struct scenario {
	void (*run)(void);
	const char *prints; /* something on standard error, or NULL for nothing at all */
	bool prints_usage; /* on standard output, which otherwise stays empty */
};

/* What a failing EAL prints past its log. */
#define FATAL_LINE (RTE_VERSION < RTE_VERSION_NUM(24, 11, 0, 0) ? "EAL: FATAL: " : NULL)

static const struct weft_link_options ring = {
	sizeof(ring), "ring", "198.18.0.1/24", .name = "a", .peer = "b",
};

static void
read_back(int file, char *text, size_t capacity)
{
	ssize_t length = pread(file, text, capacity - 1, 0);

	text[length > 0 ? length : 0] = '\0';
	close(file);
}

static void
run_in_child(void **state)
{
	const struct scenario *scenario = *state;
	int out = memfd_create("out", 0), err = memfd_create("err", 0), status;
	char out_text[4096], err_text[4096];

	fflush(NULL);

	pid_t child = fork();

	if (child == 0) {
		setenv("CMOCKA_TEST_ABORT", "1", 1);
		dup2(out, STDOUT_FILENO);
		dup2(err, STDERR_FILENO);
		scenario->run();
		fflush(NULL);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	read_back(out, out_text, sizeof(out_text));
	read_back(err, err_text, sizeof(err_text));
	if (status != 0 || (scenario->prints ? !strstr(err_text, scenario->prints) : *err_text))
		fail_msg("status %#x, and on standard error: %s", status, err_text);
	if (scenario->prints_usage)
		assert_non_null(strstr(out_text, "Usage"));
	else
		assert_string_equal(out_text, "");
}

#define child_test(function, ...) \
	{ \
#function, run_in_child, .initial_state = &(struct scenario) \
		{ \
			function, __VA_ARGS__ \
		} \
	}

static int
start_with(const char *first, const char *second)
{
	return weft_eal_start(&(struct weft_eal_options){
		.size = sizeof(struct weft_eal_options),
		.arguments = (const char *[]){ first, second },
		.argument_count = second ? 2 : 1,
	});
}

static struct weft_link_options
ethdev(const char *device)
{
	return (struct weft_link_options){ sizeof(ring), "ethdev", "198.18.0.1/24", device };
}

static void
an_ordinary_user_opens_a_link_silently_and_leaves_no_files(void)
{
	char directory[] = "/tmp/weft-test-XXXXXX", inner[64];
	struct weft_link *link;

	if (getuid() == 0)
		assert_int_equal(setuid(NOBODY), 0);
	assert_non_null(mkdtemp(directory));
	setenv("RUNTIME_DIRECTORY", directory, 1);
	assert_int_equal(weft_link_open(&ring, &link), 0);
	assert_refused(weft_eal_start(NULL), -EALREADY, "already");

	weft_eal_stop(); /* too early, so it does nothing */
	assert_int_equal(weft_link_close(link), 0);
	weft_eal_stop();
	assert_refused(weft_link_open(&ring, &link), -EALREADY, "twice");
	snprintf(inner, sizeof(inner), "%s/dpdk", directory);
	assert_int_equal(rmdir(inner), 0);
	assert_int_equal(rmdir(directory), 0);
}

static atomic_uint arrivals;
static cpu_set_t cpus_of[RTE_MAX_LCORE];

static void
meet_the_others(unsigned lcore, void *argument)
{
	(void)argument;
	sched_getaffinity(0, sizeof(cpu_set_t), &cpus_of[lcore]);
	for (arrivals++; arrivals < LCORES;)
		sched_yield();
}

static void
more_lcores_than_cpus_run_at_once_within_the_affinity(void)
{
	static const unsigned wanted[LCORES] = { 1, 2, 3, 40, 127 };
	unsigned lcores[LCORES];
	cpu_set_t one_cpu, after;

	CPU_ZERO(&one_cpu);
	CPU_SET(sched_getcpu(), &one_cpu);
	assert_int_equal(sched_setaffinity(0, sizeof(one_cpu), &one_cpu), 0);
	assert_refused(weft_eal_run(meet_the_others, NULL), -ENODEV, "no EAL");
	assert_int_equal(weft_eal_start(&(struct weft_eal_options){ sizeof(struct weft_eal_options),
								    .lcores = wanted,
								    .lcore_count = LCORES }),
			 0);
	assert_int_equal(weft_eal_lcores(lcores, LCORES), LCORES);
	assert_memory_equal(lcores, wanted, sizeof(wanted));
	assert_int_equal(weft_eal_run(meet_the_others, NULL), 0);
	for (unsigned i = 0; i < LCORES; i++) {
		assert_true(CPU_EQUAL(&cpus_of[wanted[i]], &one_cpu));
		assert_int_equal(weft_eal_lcore_node(wanted[i]), weft_eal_lcore_node(wanted[0]));
	}
	assert_int_equal(weft_eal_lcore_node(0), -1);
	assert_int_equal(weft_eal_lcore_node(5000), -1);
	sched_getaffinity(0, sizeof(after), &after);
	assert_true(CPU_EQUAL(&after, &one_cpu));
}

static void
lcores_that_need_no_eal_are_plain_threads(void)
{
	static const unsigned wanted[LCORES] = { 1, 2, 3, 40, 127 };
	const struct weft_eal_options options = {
		.size = sizeof(options),
		.links = (const struct weft_link_options *[]){ NULL },
		.lcores = wanted,
		.lcore_count = LCORES,
	};
	unsigned lcores[LCORES];
	struct weft_link *link;

	assert_int_equal(weft_eal_start(&options), 0);
	assert_refused(weft_eal_start(&options), -EALREADY, "already");
	assert_int_equal(weft_eal_lcores(lcores, LCORES), LCORES);
	assert_memory_equal(lcores, wanted, sizeof(wanted));
	assert_int_equal(weft_eal_lcore_move(40, weft_eal_lcore_node(1)), 0);
	assert_int_equal(weft_eal_lcore_node(40), weft_eal_lcore_node(1));
	assert_refused(weft_eal_lcore_move(0, -1), -ENOENT, "no lcore 0");
	assert_int_equal(weft_eal_run(meet_the_others, NULL), 0);
	for (unsigned i = 0; i < LCORES; i++)
		assert_true(CPU_COUNT(&cpus_of[wanted[i]]) > 0);
	assert_false(eal_is_running());

	/* A link that was not announced starts an EAL beside them. */
	assert_int_equal(weft_link_open(&ring, &link), 0);
	assert_true(eal_is_running());
	assert_int_equal(weft_eal_lcores(NULL, 0), LCORES);
	assert_int_equal(weft_link_close(link), 0);
	weft_eal_stop();
	assert_int_equal(weft_eal_lcores(NULL, 0), 0);
}

static void
note_cpus(unsigned lcore, void *argument)
{
	(void)argument;
	sched_getaffinity(0, sizeof(cpu_set_t), &cpus_of[lcore]);
}

static void
the_caller_is_pinned_only_while_it_runs_as_the_main_lcore(void)
{
	cpu_set_t before, after;
	char map[32];

	sched_getaffinity(0, sizeof(before), &before);
	snprintf(map, sizeof(map), "0@%d", sched_getcpu());
	assert_int_equal(start_with("--lcores", map), 0);
	sched_getaffinity(0, sizeof(after), &after);
	assert_true(CPU_EQUAL(&before, &after));
	assert_int_equal(weft_eal_run(note_cpus, NULL), 0);
	assert_int_equal(CPU_COUNT(&cpus_of[0]), 1);
	sched_getaffinity(0, sizeof(after), &after);
	assert_true(CPU_EQUAL(&before, &after));
}

static void
an_unknown_option_is_named_and_no_usage_is_printed(void)
{
	assert_refused(start_with("--help", NULL), -EINVAL, "help");
	assert_refused(start_with("--no-such-option", NULL), -EINVAL, "--no-such-option");
}

static void
a_bad_value_is_explained_in_the_eals_words(void)
{
	assert_refused(start_with("-l", "x"), -EINVAL, "core list");
}

/* The user's arguments give lcore 7 alone. */
static int
start_needing(const unsigned *lcores, unsigned count)
{
	char map[32];

	snprintf(map, sizeof(map), "--lcores=7@%d", sched_getcpu());
	return weft_eal_start(&(struct weft_eal_options){
		.size = sizeof(struct weft_eal_options),
		.arguments = (const char *[]){ map },
		.argument_count = 1,
		.lcores = lcores,
		.lcore_count = count,
	});
}

static void
the_users_lcores_replace_those_that_were_listed(void)
{
	unsigned lcores[] = { 0, 1 };

	assert_int_equal(start_needing(lcores, 2), 0);
	assert_int_equal(weft_eal_lcores(lcores, 2), 1);
	assert_int_equal(lcores[0], 7);
	assert_refused(weft_eal_lcore_move(7, 0), -EPERM, "arguments");
}

static void
a_bare_count_of_lcores_takes_the_users_ids(void)
{
	assert_int_equal(start_needing(NULL, 1), 0);
}

static void
too_few_lcores_are_refused(void)
{
	assert_refused(start_needing(NULL, 2), -EINVAL, "2 lcores are needed");
}

static void
missing_hugepages_are_named(void)
{
	assert_true(start_with("--huge-dir", "/nonexistent") < 0);
	assert_non_null(strstr(weft_last_error(), "--no-huge"));
}

static void
a_log_level_sends_the_log_to_standard_error(void)
{
	assert_int_equal(start_with("--log-level", "info"), 0);
}

static void
a_device_that_cannot_be_had_is_explained(void)
{
	struct weft_link_options options = ethdev("net_null0,size=x,nonsense=1");
	struct weft_link *link;

	assert_int_equal(start_with("-m", "8"), 0);
	assert_refused(weft_link_open(&options, &link), -ENODEV, "net_null0");
	assert_non_null(strstr(weft_last_error(), "DPDK: "));
	options = ethdev("nonsense");
	assert_refused(weft_link_open(&options, &link), -ENODEV, "there is no device nonsense");
	options = ethdev("ffff:ff:1f.7");
	assert_refused(weft_link_open(&options, &link), -ENODEV, "--no-pci");
	assert_refused(weft_link_open(&ring, &link), -ENOMEM, "raise its -m");
	assert_int_equal(rte_eth_dev_count_avail(), 0);
}

static void
an_applications_own_eal_keeps_its_ports_and_its_log(void)
{
	char *words[] = { "test",	 "--no-huge",	   "-m128",	      "--no-pci",
			  "--no-shconf", "--no-telemetry", "--vdev=net_null0" };
	struct weft_link_options by_name = ethdev("net_null0"), by_number = ethdev("0");
	struct weft_link *link, *second;

	assert_true(rte_eal_init(RTE_DIM(words), words) >= 0);

	FILE *log = rte_log_get_stream();

	assert_refused(weft_eal_start(NULL), -EALREADY, "already");
	assert_int_equal(weft_link_open(&by_name, &link), 0);
	assert_refused(weft_link_open(&by_number, &second), -EBUSY, "another link");
	assert_int_equal(weft_link_close(link), 0);
	assert_int_equal(weft_link_open(&by_number, &link), 0);
	assert_int_equal(weft_link_close(link), 0);
	weft_eal_stop();
	assert_int_equal(rte_eth_dev_count_avail(), 1);
	assert_ptr_equal(rte_log_get_stream(), log);
	assert_int_equal(rte_eal_cleanup(), 0);
}

static void
a_link_takes_its_memif_arguments_from_the_users_vdev(void)
{
	struct weft_link_options options = ethdev("net_memif0");
	char directory[] = "/tmp/weft-test-XXXXXX", path[64], vdev[160];
	struct weft_link *link;

	assert_non_null(mkdtemp(directory));
	snprintf(path, sizeof(path), "%s/socket", directory);
	snprintf(vdev, sizeof(vdev), "--vdev=net_memif0,role=server,socket-abstract=no,socket=%s",
		 path);
	assert_int_equal(weft_eal_start(&(struct weft_eal_options){
				 .size = sizeof(struct weft_eal_options),
				 .arguments = (const char *[]){ vdev },
				 .argument_count = 1,
				 .links = (const struct weft_link_options *[]){ &options },
				 .link_count = 1,
			 }),
			 0);
	assert_int_equal(weft_link_open(&options, &link), 0);
	assert_int_equal(access(path, F_OK), 0);
	assert_int_equal(weft_link_close(link), 0);
	assert_int_equal(rmdir(directory), 0);
}

static void
the_planned_memory_holds_every_link_at_any_mtu(void)
{
	static const uint32_t mtus[] = { 1500, 1500, 1500, 1500, 2500, 4000, 9000, 16412 };
	static const char *const names[] = { "a", "b", "c", "d", "e", "f", "g", "h" };
	struct weft_link_options links[RTE_DIM(mtus)];
	const struct weft_link_options *list[RTE_DIM(mtus)];
	struct weft_link *link;

	for (unsigned i = 0; i < RTE_DIM(mtus); i++) {
		links[i] = ring;
		links[i].name = names[i];
		links[i].peer = names[i ^ 1];
		links[i].mtu = mtus[i];
		list[i] = &links[i];
	}
	assert_int_equal(weft_eal_start(&(struct weft_eal_options){ sizeof(struct weft_eal_options),
								    .links = list,
								    .link_count = RTE_DIM(list) }),
			 0);
	for (unsigned i = 0; i < RTE_DIM(mtus); i++)
		assert_int_equal(weft_link_open(list[i], &link), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		child_test(an_ordinary_user_opens_a_link_silently_and_leaves_no_files, NULL),
		child_test(more_lcores_than_cpus_run_at_once_within_the_affinity, NULL),
		child_test(lcores_that_need_no_eal_are_plain_threads, NULL),
		child_test(the_caller_is_pinned_only_while_it_runs_as_the_main_lcore, NULL),
		child_test(an_unknown_option_is_named_and_no_usage_is_printed, NULL),
		child_test(a_bad_value_is_explained_in_the_eals_words, FATAL_LINE,
			   .prints_usage = true),
		child_test(the_users_lcores_replace_those_that_were_listed, NULL),
		child_test(a_bare_count_of_lcores_takes_the_users_ids, NULL),
		child_test(too_few_lcores_are_refused, NULL),
		child_test(missing_hugepages_are_named, FATAL_LINE),
		child_test(a_log_level_sends_the_log_to_standard_error, "EAL: "),
		child_test(a_device_that_cannot_be_had_is_explained, NULL),
		child_test(an_applications_own_eal_keeps_its_ports_and_its_log, "EAL: "),
		child_test(a_link_takes_its_memif_arguments_from_the_users_vdev, NULL),
		child_test(the_planned_memory_holds_every_link_at_any_mtu, NULL),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
