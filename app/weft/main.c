/* weft: runs a pipeline file. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "pipeline/output.h"
#include "pipeline/run.h"

#define USAGE "weft [EAL options --] [--set NAME=VALUE]... [--check] [--report FILE] PIPELINE.json"

/* timeout(1) signals its child and then the whole group, which is one request and not two. */
#define SIGNAL_ECHO_NS (50 * MILLISECOND_NS)

/* After the second signal, how long peers and files may take to be told. */
#define LAST_RESORT_SECONDS 3

struct command {
	const char *const *eal_arguments;
	unsigned eal_argument_count;
	const char **settings;
	unsigned setting_count;
	const char *report_path;
	const char *pipeline_path;
	bool check;
	bool help;
	bool version;
};

static atomic_uint interrupts;

static void
log_line(const char *line)
{
	fprintf(stderr, "weft: %s\n", line);
}

static void
log_for_run(void *context, const char *line)
{
	(void)context;
	log_line(line);
}

static void
on_alarm(int number)
{
	(void)number;
	_exit(RUN_FAILED);
}

static void
on_interrupt(int number)
{
	static _Atomic uint64_t last_ns;
	static atomic_int last_number;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	uint64_t now_ns = (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;

	if (atomic_exchange(&last_number, number) == number &&
	    now_ns - atomic_load(&last_ns) < SIGNAL_ECHO_NS)
		return;
	atomic_store(&last_ns, now_ns);
	if (atomic_fetch_add(&interrupts, 1) == 1) {
		sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
		alarm(LAST_RESORT_SECONDS);
	}
	bell_ring_all();
}

static void
handle_signals(void)
{
	struct sigaction interrupt = { .sa_handler = on_interrupt, .sa_flags = SA_RESTART };

	sigfillset(&interrupt.sa_mask);
	sigaction(SIGINT, &interrupt, NULL);
	sigaction(SIGTERM, &interrupt, NULL);
	/* Both come back from write() as errors, which can then be explained. */
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
}

static int
parse_command(int argc, char **argv, struct command *command, struct problem *problem)
{
	static const struct option options[] = {
		{ "set", required_argument, NULL, 's' },    { "check", no_argument, NULL, 'c' },
		{ "report", required_argument, NULL, 'r' }, { "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },	    { 0 },
	};

	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], "--") == 0) {
			command->eal_arguments = (const char *const *)argv + 1;
			command->eal_argument_count = (unsigned)i - 1;
			argc -= i;
			argv += i;
			break;
		}
	opterr = 0;
	for (int letter; (letter = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (letter == ':')
			return problem_set(problem, "%s needs a value", argv[optind - 1]);
		if (letter == '?' && strncmp(argv[optind - 1], "--", 2) != 0)
			return problem_set(problem, "unknown option -%c (EAL options go before --)",
					   optopt);
		if (letter == '?')
			return problem_set(problem, "unknown option %s (EAL options go before --)",
					   argv[optind - 1]);
		if (letter == 's')
			command->settings[command->setting_count++] = optarg;
		if (letter == 'r')
			command->report_path = optarg;
		command->check |= letter == 'c';
		command->help |= letter == 'h';
		command->version |= letter == 'v';
	}
	if (argc - optind != 1 && !command->help && !command->version)
		return problem_set(problem, "expected one pipeline file, not %d", argc - optind);
	if (command->report_path && !command->report_path[0])
		return problem_set(problem, "--report needs a value");
	command->pipeline_path = argv[optind];
	return 0;
}

static void
print_help(void)
{
	puts("usage: " USAGE "\n"
	     "\n"
	     "Runs the pipelines in a JSON file until every source has ended and all is "
	     "delivered.\n"
	     "The first SIGINT or SIGTERM ends the sources and drains; the second stops at once.\n"
	     "\n"
	     "  --set NAME=VALUE  give ${NAME} this value\n"
	     "  --check           check the file and print the plan, without running it\n"
	     "  --report FILE     write the final counters as JSON; - is standard output\n"
	     "  --help, --version\n"
	     "\n"
	     "Exit status: 0 all delivered, 1 failed while running, 2 bad usage or "
	     "configuration.\n");
	plan_print_help(stdout);
}

static int
write_report(const char *path, json_t *report, struct problem *problem)
{
	char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
	struct output output;
	int result = text ? output_open(&output, path, false, problem)
			  : problem_set(problem, "out of memory");

	if (text && result == 0 &&
	    (output_write(&output, text, strlen(text), problem) ||
	     output_write(&output, "\n", 1, problem) || output_commit(&output, problem))) {
		output_abandon(&output, problem);
		result = -1;
	}
	free(text);
	json_decref(report);
	return result;
}

static void
log_about_file(const struct command *command, const struct problem *problem)
{
	struct problem line;

	problem_set(&line, "%s: %s", command->pipeline_path, problem->text);
	log_line(line.text);
}

static enum run_status
run_plan(const struct command *command, struct plan *plan)
{
	struct run_options options = {
		.eal_arguments = command->eal_arguments,
		.eal_argument_count = command->eal_argument_count,
		.interrupts = &interrupts,
		.log = log_for_run,
	};
	struct run *run = run_create(plan, &options);
	struct problem problem;

	if (!run) {
		log_line("out of memory");
		return RUN_FAILED;
	}
	handle_signals();

	enum run_status status = run_execute(run, &problem);

	if (problem.text[0])
		log_about_file(command, &problem);
	else
		run_log_summary(run);
	if (command->report_path && status != RUN_MISCONFIGURED &&
	    write_report(command->report_path, run_report(run, status, &problem), &problem)) {
		log_line(problem.text);
		status = RUN_FAILED;
	}
	run_free(run);
	return status;
}

static int
check_files(const struct command *command, const struct plan *plan, struct problem *problem)
{
	if (plan_check_overlap(plan, command->pipeline_path, command->report_path, problem))
		return -1;
	/* A file may be checked far from the machine that holds its inputs. */
	if (command->check)
		return 0;
	if (plan_check_access(plan, problem))
		return -1;
	return command->report_path ? output_check(command->report_path, false, problem) : 0;
}

static enum run_status
run_file(const struct command *command)
{
	struct problem problem;
	struct plan *plan = plan_load(command->pipeline_path, command->settings,
				      command->setting_count, &problem);
	enum run_status status = RUN_DELIVERED;

	if (!plan || check_files(command, plan, &problem)) {
		log_about_file(command, &problem);
		status = RUN_MISCONFIGURED;
	} else if (command->check) {
		plan_print(plan, stdout);
	} else {
		status = run_plan(command, plan);
	}
	plan_free(plan);
	return status;
}

int
main(int argc, char **argv)
{
	struct command command = { .settings = calloc((size_t)argc, sizeof(char *)) };
	enum run_status status = RUN_DELIVERED;
	struct problem problem;

	if (!command.settings) {
		log_line("out of memory");
		status = RUN_FAILED;
	} else if (parse_command(argc, argv, &command, &problem)) {
		fprintf(stderr, "weft: %s\nusage: %s\n", problem.text, USAGE);
		status = RUN_MISCONFIGURED;
	} else if (command.help) {
		print_help();
	} else if (command.version) {
		puts("weft " WEFT_VERSION);
	} else {
		status = run_file(&command);
	}
	free(command.settings);
	if (fflush(stdout)) {
		fprintf(stderr, "weft: cannot write standard output: %s\n", strerror(errno));
		status = RUN_FAILED;
	}
	return (int)status;
}
