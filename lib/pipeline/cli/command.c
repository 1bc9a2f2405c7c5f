/* The weft command: its arguments, signals and exit status. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "pipeline/cli/console.h"
#include "pipeline/cli/describe.h"
#include "pipeline/file/output.h"
#include "pipeline/file/standard_fds.h"
#include "pipeline/run/pipelines.h"
#include "pipeline/run/run.h"

#define USAGE \
	"weft [EAL options --] [--set NAME=VALUE]... [--check | --graph] [--report FILE] " \
	"PIPELINE.json"

/* timeout(1) signals its child and then the whole group, which is one request and not two. */
#define SIGNAL_ECHO_NS (50 * MS_NS)

/* After the second signal, the process exits this much later even if it is stuck. */
#define LAST_RESORT_SECONDS 3

struct command {
	const char **eal_arguments;
	const char **settings;
	unsigned setting_count;
	const char *report_path;
	const char *pipeline_path;
	const struct weft_stage_type *const *stages;
	bool check;
	bool graph;
	bool schema;
	bool help;
	bool version;
};

/* The run that the signal handlers act on. */
static struct weft_pipelines *_Atomic running;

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
	struct weft_pipelines *pipelines = atomic_load(&running);

	if (!pipelines)
		return;
	if (atomic_load(&pipelines->interrupts) == 1) {
		sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
		alarm(LAST_RESORT_SECONDS);
	}
	weft_pipelines_stop(pipelines);
}

static void
on_reopen(int number)
{
	struct weft_pipelines *pipelines = atomic_load(&running);

	(void)number;
	if (pipelines)
		weft_pipelines_reopen(pipelines);
}

static bool
has_output_to_reopen(const struct plan *plan)
{
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		if (stage->reopens)
			return true;
	return false;
}

static void
handle_signals(const struct plan *plan)
{
	struct sigaction interrupt = { .sa_handler = on_interrupt, .sa_flags = SA_RESTART };
	struct sigaction reopen = { .sa_handler = on_reopen, .sa_flags = SA_RESTART };
	struct sigaction inherited;

	sigfillset(&interrupt.sa_mask);
	/* For any but a collector, SIGHUP says that the terminal has gone. nohup ignores it. */
	sigaction(SIGHUP, NULL, &inherited);
	if (has_output_to_reopen(plan))
		sigaction(SIGHUP, &reopen, NULL);
	else if (inherited.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &interrupt, NULL);
	sigaction(SIGINT, &interrupt, NULL);
	sigaction(SIGTERM, &interrupt, NULL);
	/* If a parent left it ignored, the kernel would discard the exit status of a command. */
	sigaction(SIGCHLD, NULL, &inherited);
	if (inherited.sa_handler == SIG_IGN)
		sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	/* A closed pipe and a file size limit then come back from write() as errors. */
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
}

static int
parse_command(int argc, char **argv, struct command *command, struct error_text *problem)
{
	static const struct option options[] = {
		{ "set", required_argument, NULL, 's' },    { "check", no_argument, NULL, 'c' },
		{ "report", required_argument, NULL, 'r' }, { "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },	    { "graph", no_argument, NULL, 'g' },
		{ "schema", no_argument, NULL, 'm' },	    { 0 },
	};

	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], "--") == 0) {
			memcpy(command->eal_arguments, argv + 1, (size_t)(i - 1) * sizeof(*argv));
			argc -= i;
			argv += i;
			break;
		}
	opterr = 0;
	optind = 0;
	for (int letter; (letter = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (letter == ':')
			return error_text_set(problem, "%s needs a value", argv[optind - 1]);
		if (letter == '?' && strncmp(argv[optind - 1], "--", 2) != 0)
			return error_text_set(
				problem, "unknown option -%c (EAL options go before --)", optopt);
		if (letter == '?')
			return error_text_set(problem,
					      "unknown option %s (EAL options go before --)",
					      argv[optind - 1]);
		if (letter == 's')
			command->settings[command->setting_count++] = optarg;
		if (letter == 'r')
			command->report_path = optarg;
		command->check |= letter == 'c';
		command->graph |= letter == 'g';
		command->schema |= letter == 'm';
		command->help |= letter == 'h';
		command->version |= letter == 'v';
	}
	if (argc - optind != 1 && !command->help && !command->version && !command->schema)
		return error_text_set(problem, "expected one pipeline file, not %d", argc - optind);
	if (command->report_path && !command->report_path[0])
		return error_text_set(problem, "--report needs a value");
	command->pipeline_path = argv[optind];
	return 0;
}

static void
print_help(const struct catalogue *catalogue)
{
	puts("usage: " USAGE "\n"
	     "\n"
	     "Runs the pipelines in a JSON file until every source has ended and all is "
	     "delivered.\n"
	     "The first SIGINT or SIGTERM ends the sources and drains; the second stops at once.\n"
	     "SIGHUP makes a collector open its files again.\n"
	     "\n"
	     "  --set NAME=VALUE  give ${NAME} this value\n"
	     "  --check           check the file and print the plan, without running it\n"
	     "  --graph           likewise, but print it for Graphviz\n"
	     "  --schema          print the JSON Schema of pipeline files\n"
	     "  --report FILE     write the final counters as JSON; - is standard output\n"
	     "  --help, --version\n"
	     "\n"
	     "Exit status: 0 all delivered, 1 failed while running, 2 bad usage or "
	     "configuration.\n");
	describe_keys(catalogue, stdout);
}

static int
write_report(const char *path, const struct weft_pipelines *pipelines, struct error_text *problem)
{
	char *text = weft_pipelines_report(pipelines);
	struct output output;
	int result = text ? output_open(&output, path, OUTPUT_REPLACE, DEFFILEMODE, problem)
			  : error_text_set(problem, "out of memory");

	if (text && result == 0 &&
	    (output_write(&output, text, strlen(text), problem) ||
	     output_write(&output, "\n", 1, problem) || output_commit(&output, problem))) {
		output_abandon(&output, problem);
		result = -1;
	}
	free(text);
	return result;
}

/* The monitor refuses a name that is too long or not UTF-8, which a path may be. */
static void
start_monitor(const char *pipeline_path)
{
	struct error_text text;

	error_text_set(&text, "%s %s", program_invocation_short_name, pipeline_path);
	if (weft_monitor_start(text.text) == 0 || weft_monitor_start("weft") == 0)
		return;
	error_text_set(&text, "warning: weft-ctl will not see this process: %s", weft_last_error());
	console_log(NULL, text.text);
}

static enum run_status
run_pipelines(const struct command *command, struct weft_pipelines *pipelines)
{
	int error = console_start_queue(pipelines->run);
	struct error_text problem;

	if (error) {
		error_text_set(&problem,
			       "cannot start a thread for the log: %s; see ulimit -u and -n",
			       strerror(error));
		console_log(NULL, problem.text);
		return RUN_FAILED;
	}
	atomic_store(&running, pipelines);
	handle_signals(pipelines->plan);
	console_show_progress(pipelines->run);
	start_monitor(command->pipeline_path);
	weft_pipelines_run(pipelines);
	console_end_queue();
	weft_monitor_stop();
	console_hide_progress();
	if (!pipelines->problem.text[0])
		run_log_summary(pipelines->run);

	enum run_status status = pipelines->status;

	if (command->report_path && status != RUN_MISCONFIGURED &&
	    write_report(command->report_path, pipelines, &problem)) {
		console_log(NULL, problem.text);
		status = RUN_FAILED;
	}
	atomic_store(&running, NULL);
	return status;
}

/* A file may be checked far from the machine that holds its inputs. */
static int
describe(const struct command *command, const struct weft_pipelines *pipelines,
	 struct error_text *problem)
{
	const struct run_options *options = &pipelines->run->options;
	struct plan_eal eal;

	if (command->graph) {
		describe_graph(pipelines->plan, stdout);
		return 0;
	}
	plan_eal(pipelines->plan, options->eal_arguments, options->eal_argument_count, &eal);
	return describe_plan(pipelines->plan, &eal, stdout, problem);
}

static enum run_status
run_file(const struct command *command)
{
	const struct weft_pipelines_options options = {
		.size = sizeof(options),
		.path = command->pipeline_path,
		.settings = command->settings,
		.eal_arguments = command->eal_arguments,
		.stages = command->stages,
		.log = console_log,
	};
	bool only_describes = command->check || command->graph;
	enum run_status status = RUN_DELIVERED;
	struct weft_pipelines *pipelines;
	struct error_text problem;
	int error = weft_pipelines_load(&options, &pipelines);

	if (error == -EINVAL)
		return RUN_MISCONFIGURED;
	if (error) {
		console_log(NULL, strerror(-error));
		return RUN_FAILED;
	}
	if (plan_check_overlap(pipelines->plan, command->pipeline_path, command->report_path,
			       &problem) ||
	    (only_describes ? describe(command, pipelines, &problem)
			    : command->report_path && output_check(command->report_path,
								   OUTPUT_REPLACE, &problem))) {
		pipelines_log_problem(pipelines, &problem);
		status = RUN_MISCONFIGURED;
	} else if (!only_describes) {
		status = run_pipelines(command, pipelines);
	}
	weft_pipelines_free(pipelines);
	return status;
}

static enum run_status
print_keys(const struct command *command)
{
	struct error_text problem;
	struct catalogue *catalogue = catalogue_create(command->stages, &problem);

	if (!catalogue) {
		console_log(NULL, problem.text);
		return RUN_MISCONFIGURED;
	}
	if (command->help) {
		print_help(catalogue);
	} else {
		json_t *schema = describe_schema(catalogue);

		json_dumpf(schema, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
		json_decref(schema);
		putchar('\n');
	}
	free(catalogue);
	return RUN_DELIVERED;
}

int
weft_pipeline_main(int argc, char **argv, const struct weft_stage_type *const *stages)
{
	struct command command = {
		.settings = calloc((size_t)argc + 1, sizeof(char *)),
		.eal_arguments = calloc((size_t)argc + 1, sizeof(char *)),
		.stages = stages,
	};
	enum run_status status = RUN_DELIVERED;
	struct error_text problem;

	standard_fds_reserve();
	if (!command.settings || !command.eal_arguments) {
		console_log(NULL, "out of memory");
		status = RUN_FAILED;
	} else if (parse_command(argc, argv, &command, &problem)) {
		fprintf(stderr, "weft: %s\nusage: %s\n", problem.text, USAGE);
		status = RUN_MISCONFIGURED;
	} else if (command.help || command.schema) {
		status = print_keys(&command);
	} else if (command.version) {
		puts("weft " WEFT_VERSION);
	} else {
		status = run_file(&command);
	}
	free(command.settings);
	free(command.eal_arguments);
	if (fflush(stdout) || ferror(stdout)) {
		status = errno == EBADF ? RUN_MISCONFIGURED : RUN_FAILED;
		fprintf(stderr, "weft: cannot write standard output: %s\n", strerror(errno));
	}
	return (int)status;
}
