/* weft-ctl: the operator's tool. */
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include <weft.h>
#include <weft_eal.h>

#include "doctor.h"
#include "monitor/places.h"
#include "views.h"

#define STATUS_USAGE 2
#define CLEAR_SCREEN "\033[H\033[J"

struct request {
	const char *argument; /* or NULL */
	const char *peer; /* or NULL */
	bool json;
	bool all;
	bool endpoints;
	double interval_seconds;
	unsigned count; /* or 0 */
};

static unsigned
parse_count(const char *what, const char *text)
{
	char *end;
	long long value = strtoll(text, &end, 10);

	if (*end || value < 1 || value > INT_MAX)
		errx(STATUS_USAGE, "expected %s, not \"%s\"", what, text);
	return (unsigned)value;
}

static json_t *
read_chosen(const struct request *request, unsigned parts)
{
	unsigned pid = request->argument ? parse_count("a process id", request->argument) : 0;
	json_t *processes = processes_read(pid, parts);

	if (pid && !json_array_size(processes))
		errx(EXIT_FAILURE, "process %u is not among those that \"weft-ctl list\" shows",
		     pid);
	return processes;
}

/* Prints them if JSON is wanted, lets go of them, and returns the exit status. */
static int
finish(const struct request *request, json_t *processes)
{
	int status = EXIT_SUCCESS;

	if (request->json) {
		json_dumpf(processes, stdout, JSON_INDENT(2));
		putchar('\n');
	} else if (!json_array_size(processes)) {
		const char *place = getenv(PLACE_VARIABLE);

		warnx("found no process in %s",
		      place && place[0] ? place : PLACE_OF_ROOT " or " PLACE_OF_USER "UID");
	}
	EACH(process, processes)
		if (json_object_get(process, "error"))
			status = EXIT_FAILURE;
	json_decref(processes);
	return status;
}

static int
list(const struct request *request)
{
	json_t *processes = processes_read(0, request->json ? 0 : PART_STATS);

	if (!request->json)
		view_list(processes);
	return finish(request, processes);
}

static int
stats(const struct request *request)
{
	json_t *processes = read_chosen(request, PART_STATS);

	if (!request->json)
		view_stats(processes, request->all);
	return finish(request, processes);
}

/* A host alone stands for all its ports. */
static void
keep_peer(json_t *process, const char *peer)
{
	json_t *kept = json_array();
	size_t length = strlen(peer);

	EACH(row, json_object_get(process, "endpoints")) {
		const char *name = text_of(row, "name");

		name += name[0] == '[' && peer[0] != '[';
		if (!is_kind(row, "endpoint") ||
		    (strncmp(name, peer, length) == 0 &&
		     (!name[length] || name[length] == ']' || name + length == strrchr(name, ':'))))
			json_array_append(kept, row);
	}
	json_object_set_new(process, "endpoints", kept);
}

static int
endpoints(const struct request *request)
{
	json_t *processes = read_chosen(request, PART_ENDPOINTS);

	EACH(process, request->peer ? processes : NULL)
		keep_peer(process, request->peer);
	if (!request->json)
		view_endpoints(processes);
	return finish(request, processes);
}

static int
metrics(const struct request *request)
{
	json_t *processes =
		read_chosen(request, PART_STATS | (request->endpoints ? PART_ENDPOINTS : 0));

	view_metrics(processes);
	json_decref(processes);
	return EXIT_SUCCESS;
}

static int
top(const struct request *request)
{
	time_t whole = (time_t)request->interval_seconds;
	const struct timespec interval = {
		whole, (long)((request->interval_seconds - (double)whole) * 1e9)
	};
	json_t *earlier = read_chosen(request, PART_STATS | PART_ENDPOINTS);

	for (unsigned shown = 0; !request->count || shown < request->count; shown++) {
		struct winsize window;

		nanosleep(&interval, NULL);

		json_t *processes = read_chosen(request, PART_STATS | PART_ENDPOINTS);
		bool on_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;

		fputs(on_terminal ? CLEAR_SCREEN : shown ? "\n" : "", stdout);
		view_top(earlier, processes,
			 on_terminal && window.ws_row > 1 ? window.ws_row - 1u : UINT_MAX);
		json_decref(earlier);
		earlier = processes;
		if (fflush(stdout))
			break;
	}
	json_decref(earlier);
	return EXIT_SUCCESS;
}

static int
doctor(const struct request *request)
{
	return doctor_run(request->json);
}

static int
keygen(const struct request *request)
{
	if (weft_key_create(request->argument) < 0)
		errx(EXIT_FAILURE, "%s", weft_last_error());
	return EXIT_SUCCESS;
}

static const struct command {
	const char *name;
	const char *argument; /* in brackets if it may be left out */
	const char *options; /* their letters in the table below */
	int (*run)(const struct request *request);
	const char *help;
} commands[] = {
	{ "list", "", "j", list, "the processes that run Weft" },
	{ "stats", "[PID]", "ja", stats, "counters of links, workers, clients, stages and FIFOs" },
	{ "endpoints", "[PID]", "jp", endpoints,
	  "each connection, and what holds its sender back" },
	{ "top", "[PID]", "in", top, "live rates" },
	{ "metrics", "[PID]", "e", metrics, "the counters as Prometheus text" },
	{ "doctor", "", "j", doctor, "check this host's set-up; it changes nothing" },
	{ "keygen", "FILE", "", keygen, "write a new key for key_file; it never overwrites" },
	{ 0 },
};

static const struct option options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "all", no_argument, NULL, 'a' },
	{ "endpoints", no_argument, NULL, 'e' },
	{ "interval", required_argument, NULL, 'i' },
	{ "count", required_argument, NULL, 'n' },
	{ "peer", required_argument, NULL, 'p' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'v' },
	{ 0 },
};

static void
print_help(void)
{
	puts("usage: weft-ctl COMMAND [OPTION]... [ARGUMENT]\n\n"
	     "Looks inside the processes that run Weft: all of this user's, or for root "
	     "everyone's.\n\nCommands:");
	for (const struct command *command = commands; command->name; command++)
		printf("  %s %-*s%s\n", command->name, 20 - (int)strlen(command->name),
		       command->argument, command->help);
	puts("\nOptions:\n"
	     "  --json               list, stats, endpoints, doctor: print JSON\n"
	     "  --all                stats: show counters that are 0 too\n"
	     "  --peer HOST[:PORT]   endpoints: only those with this address\n"
	     "  --endpoints          metrics: add series for each endpoint\n"
	     "  --interval SECONDS   top: the time between screens (default 1)\n"
	     "  --count N            top: stop after so many screens\n"
	     "  --help               print this\n"
	     "  --version            print the version\n\n"
	     "Exit status: 0 done, 1 failed, 2 bad usage.");
}

/* Sets a bit in `given` for each option, by its place in the table. */
static void
parse_options(int argc, char **argv, struct request *request, unsigned *given)
{
	char *end;

	for (int letter, index = 0;
	     (letter = getopt_long(argc, argv, "h", options, &index)) != -1;) {
		*given |= 1u << index;
		request->json |= letter == 'j';
		request->all |= letter == 'a';
		request->endpoints |= letter == 'e';
		if (letter == 'p') {
			request->peer = optarg;
		} else if (letter == 'n') {
			request->count = parse_count("a count from 1", optarg);
		} else if (letter == 'i') {
			request->interval_seconds = strtod(optarg, &end);
			if ((*end && strcmp(end, "s") != 0) ||
			    !(request->interval_seconds >= 0.01 &&
			      request->interval_seconds <= 3600))
				errx(STATUS_USAGE, "expected from 0.01 to 3600 seconds, not \"%s\"",
				     optarg);
		} else if (letter == 'h') {
			print_help();
			exit(EXIT_SUCCESS);
		} else if (letter == 'v') {
			exit(puts("weft-ctl " WEFT_VERSION) < 0);
		} else if (letter == '?') {
			exit(STATUS_USAGE);
		}
	}
}

static const struct command *
parse(int argc, char **argv, struct request *request)
{
	const struct command *command = commands;
	unsigned given = 0;

	parse_options(argc, argv, request, &given);
	if (optind == argc)
		errx(STATUS_USAGE, "expected a command (see --help)");
	while (command->name && strcmp(argv[optind], command->name) != 0)
		command++;
	if (!command->name)
		errx(STATUS_USAGE, "unknown command \"%s\" (see --help)", argv[optind]);
	for (unsigned i = 0; options[i].name; i++)
		if (given >> i & 1 && !strchr(command->options, options[i].val))
			errx(STATUS_USAGE, "%s has no --%s", command->name, options[i].name);

	int count = argc - optind - 1;
	int most = command->argument[0] != '\0';

	if (count > most || (count < most && command->argument[0] != '['))
		errx(STATUS_USAGE, "usage: weft-ctl %s %s", command->name, command->argument);
	request->argument = argv[optind + 1];
	return command;
}

int
main(int argc, char **argv)
{
	struct request request = { .interval_seconds = 1 };
	int status = parse(argc, argv, &request)->run(&request);

	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write standard output");
	return status;
}
