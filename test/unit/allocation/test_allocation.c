/* Every allocation is failed in turn: there is an error or the right result, and no leak. */
#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

#include "test/support/seeded.h"
#include "test/unit/allocation/trial.h"

#define TRIAL_SECONDS 60
/* Trials mostly wait, for a peer that has given up. */
#define TRIALS_AT_ONCE 16
#define TRIALS_MAX 4096

enum outcome {
	REFUSED = 10,
	SURVIVED,
	UNDISTURBED
};

struct series {
	bool (*trial)(unsigned nth);
	bool starts_eal; /* which keeps descriptors for good */
};

static unsigned
descriptor_count(void)
{
	DIR *folder = opendir("/proc/self/fd");
	unsigned count = 0;

	require(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static enum outcome
run_trial(struct series series, unsigned nth)
{
	unsigned descriptors = descriptor_count();

	/* cmocka would carry on with the next test in this process. */
	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);
	signal(SIGFPE, SIG_DFL);
	signal(SIGILL, SIG_DFL);
	alarm(TRIAL_SECONDS);

	bool succeeded = series.trial(nth);

	require(failing_live_count() == 0);
	require(series.starts_eal || descriptor_count() == descriptors);
	require(succeeded || failing_has_struck());
	if (!failing_has_struck())
		return UNDISTURBED;
	return succeeded ? SURVIVED : REFUSED;
}

static void
fail_each_allocation(struct series series)
{
	unsigned started = 0, running = 0, refused = 0, broken = 0;
	static pid_t children[TRIALS_MAX];
	const char *only = getenv("WEFT_SEED");
	bool more = true;

	if (only) {
		run_trial(series, strtoul(only, NULL, 10));
		return;
	}
	while (more || running) {
		if (more && running < TRIALS_AT_ONCE) {
			assert_true(++started < TRIALS_MAX);
			children[started] = fork();
			if (children[started] == 0)
				_exit(run_trial(series, started));
			assert_true(children[started] > 0);
			running++;
			continue;
		}

		unsigned nth = started;
		int status;

		for (pid_t child = wait(&status); nth && children[nth] != child;)
			nth--;
		assert_true(nth > 0);
		running--;

		int outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);

		refused += outcome == REFUSED;
		if (outcome < REFUSED || outcome > UNDISTURBED) {
			print_error("status %d; to repeat, set WEFT_TEST and WEFT_SEED=%u\n",
				    outcome, nth);
			broken++;
		}
		more &= outcome != UNDISTURBED && broken < TRIALS_AT_ONCE;
	}
	print_message("%u trials, of which %u ended with an error\n", started, refused);
	assert_int_equal(broken, 0);
	assert_true(refused > 0);
}

#define SERIES(name, ...) \
	static void name(void **state) \
	{ \
		(void)state; \
		fail_each_allocation((struct series){ __VA_ARGS__ }); \
	}

SERIES(workers_on_sockets_outlive_any_failed_allocation, talk_over_sockets)
SERIES(workers_on_shm_outlive_any_failed_allocation, talk_over_shm)
SERIES(workers_on_rings_outlive_any_failed_allocation, talk_over_rings, .starts_eal = true)
SERIES(file_loads_rightly_or_says_out_of_memory, load_pipelines)
SERIES(lines_arrive_whole_or_the_run_fails, run_line_pipelines)
SERIES(packets_arrive_whole_or_the_run_fails, run_packet_pipelines)
SERIES(answers_arrive_whole_or_the_run_fails, run_command_pipelines)
SERIES(report_is_whole_or_absent, report_on_pipelines)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(workers_on_sockets_outlive_any_failed_allocation),
		cmocka_unit_test(workers_on_shm_outlive_any_failed_allocation),
		cmocka_unit_test(workers_on_rings_outlive_any_failed_allocation),
		cmocka_unit_test(file_loads_rightly_or_says_out_of_memory),
		cmocka_unit_test(lines_arrive_whole_or_the_run_fails),
		cmocka_unit_test(packets_arrive_whole_or_the_run_fails),
		cmocka_unit_test(answers_arrive_whole_or_the_run_fails),
		cmocka_unit_test(report_is_whole_or_absent),
	};

	if (getenv("WEFT_TEST"))
		cmocka_set_test_filter(getenv("WEFT_TEST"));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
