/* weft-rsh: its command line, which is ssh's as far as that makes sense. */
#include <argz.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>

#include "client.h"
#include "pipeline/file/standard_fds.h"
#include "pipeline/remote/connection.h"
#include "request.h"
#include "server.h"
#include "session.h"

#define USAGE "usage: weft-rsh [OPTION]... [USER@]HOST COMMAND..."
#define TIMEOUT_DEFAULT "2min"

/* As ssh's. */
#define STATUS_FAILED 255

/* Those that only say how to log in. */
#define SSH_OPTIONS "46aCkqTvxB:b:c:F:I:i:J:l:m:o:p:"

enum {
	OPTION_PORTS = 256,
	OPTION_TIMEOUT,
	OPTION_FAR_PROGRAM,
	OPTION_SERVER,
	OPTION_HELP,
	OPTION_VERSION,
};

struct arguments {
	struct client_options client;
	char *ssh_options; /* an argz vector */
	size_t ssh_options_bytes;
	bool has_no_input;
	bool only_checks;
	int action; /* OPTION_SERVER or one after it; or 0 */
};

static void
print_help(void)
{
	puts(USAGE
	     "\n"
	     "\n"
	     "Runs a command on another host, as ssh does, and carries its input and output over "
	     "Weft.\n"
	     "It logs in with ssh, which starts weft-rsh there and passes it a new key. The "
	     "session is\n"
	     "then encrypted UDP, and survives loss, outages and a change of address. It has no "
	     "terminal.\n"
	     "\n"
	     "  rsync -a --partial -e weft-rsh photos/ host:photos/\n"
	     "\n"
	     "Options:\n"
	     "  -l USER             log in as this user\n"
	     "  -G                  only check ssh's options, as git does before it uses them\n"
	     "  -n                  give the command no input\n"
	     "  --ports FIRST-LAST  the far end takes the first free UDP port of these (default\n"
	     "                      WEFT_RSH_PORTS, here or else there, or " PORTS_DEFAULT ")\n"
	     "  --timeout TIME      the silence that ends the session (default " TIMEOUT_DEFAULT
	     ")\n"
	     "  --far-program PATH  where weft-rsh is on the host (default on its PATH)\n"
	     "  --help, --version\n"
	     "\n"
	     "These go to ssh: -4 -6 -a -B -b -C -c -F -I -i -J -k -m -o -p -q -T -v -x.\n"
	     "WEFT_SSH replaces the ssh command.\n"
	     "\n"
	     "Exit status: the command's, or 255 if the connection failed.");
}

static int
add_ssh_option(struct arguments *arguments, int letter)
{
	return argz_add(&arguments->ssh_options, &arguments->ssh_options_bytes,
			(char[]){ '-', (char)letter, '\0' }) ||
	       (optarg && argz_add(&arguments->ssh_options, &arguments->ssh_options_bytes, optarg));
}

/* Reads options from `optind` up to the next other word. */
static int
parse_options(int argc, char **argv, struct arguments *arguments, struct error_text *problem)
{
	static const struct option long_options[] = {
		{ "ports", required_argument, NULL, OPTION_PORTS },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "far-program", required_argument, NULL, OPTION_FAR_PROGRAM },
		{ "server", no_argument, NULL, OPTION_SERVER },
		{ "help", no_argument, NULL, OPTION_HELP },
		{ "version", no_argument, NULL, OPTION_VERSION },
		{ 0 },
	};

	for (int code;
	     (code = getopt_long(argc, argv, "+:Gn" SSH_OPTIONS, long_options, NULL)) != -1;) {
		if (code == ':')
			return error_text_set(problem, "%s needs a value", argv[optind - 1]);
		if (code == '?' && optopt == 's')
			return error_text_set(
				problem,
				"there are no subsystems; for scp, use scp -O -S weft-rsh");
		if (code == '?' && optopt > 0 && optopt < OPTION_PORTS)
			return error_text_set(problem,
					      "there is no option -%c: weft-rsh runs one command, "
					      "with no terminal and no forwarding",
					      optopt);
		if (code == '?')
			return error_text_set(problem, "unknown option %s", argv[optind - 1]);
		if (code == 'n')
			arguments->has_no_input = true;
		else if (code == 'G')
			arguments->only_checks = true;
		else if (code == OPTION_PORTS)
			arguments->client.ports = optarg;
		else if (code == OPTION_TIMEOUT)
			arguments->client.timeout = optarg;
		else if (code == OPTION_FAR_PROGRAM)
			arguments->client.far_program = optarg;
		else if (code >= OPTION_SERVER)
			arguments->action = code;
		else if (add_ssh_option(arguments, code))
			return error_text_set(problem, "out of memory");
	}
	return 0;
}

/* A mistake is better named before the login than after it. */
static int
check_values(const struct client_options *client, struct error_text *problem)
{
	static const struct option_spec spec = { "--timeout", OPTION_DURATION, .min = 5 * SECOND_NS,
						 .max = TIMEOUT_MAX_NS };
	json_t *timeout = json_string_nocheck(client->timeout);
	uint64_t timeout_ns;
	uint16_t first, last;
	int result = option_parse(&spec, timeout, (struct json_path){ "--timeout" }, &timeout_ns,
				  problem);

	json_decref(timeout);
	if (result == 0 && client->host.name[0] == '-')
		return error_text_set(problem, "a host cannot start with \"-\"");
	return result || (client->ports[0] && ports_parse(client->ports, &first, &last, problem))
		       ? -1
		       : 0;
}

/* As ssh does, it takes options after the host too, and joins the command's words with spaces. */
static int
parse(int argc, char **argv, struct arguments *arguments, struct error_text *problem)
{
	struct client_options *client = &arguments->client;
	size_t command_bytes;

	if (parse_options(argc, argv, arguments, problem))
		return -1;
	if (arguments->action)
		return 0;
	if (optind == argc)
		return error_text_set(problem, "expected a host and a command");
	client->host.name = argv[optind++];
	if (strcmp(argv[optind - 2], "--") != 0 && parse_options(argc, argv, arguments, problem))
		return -1;
	if (optind == argc && !arguments->only_checks)
		return error_text_set(problem, "expected a command; for a terminal, use ssh");
	if (argz_create(argv + optind, &client->command, &command_bytes))
		return error_text_set(problem, "out of memory");
	argz_stringify(client->command, command_bytes, ' ');
	return check_values(client, problem);
}

static int
run_client(struct arguments *arguments, struct error_text *problem)
{
	size_t count = argz_count(arguments->ssh_options, arguments->ssh_options_bytes);
	char **words = calloc(count + 1, sizeof(*words));

	if (!words)
		return error_text_set(problem, "out of memory");
	argz_extract(arguments->ssh_options, arguments->ssh_options_bytes, words);
	arguments->client.host.ssh_options = words;
	arguments->client.host.ssh_option_count = (int)count;
	if (arguments->has_no_input)
		session_detach_fd(STDIN_FILENO);

	int status = arguments->only_checks
			     ? (uint8_t)login_read_settings(&arguments->client.host, NULL)
			     : client_run(&arguments->client, problem);

	free(words);
	return status;
}

int
main(int argc, char **argv)
{
	char *ports = getenv("WEFT_RSH_PORTS");
	struct arguments arguments = {
		.client = { .ports = ports ? ports : "",
			    .timeout = TIMEOUT_DEFAULT,
			    .far_program = "weft-rsh" },
	};
	struct error_text problem;

	standard_fds_reserve();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);

	bool is_usage_wrong = parse(argc, argv, &arguments, &problem);
	int status = 0;

	if (is_usage_wrong)
		status = -1;
	else if (arguments.action == OPTION_HELP)
		print_help();
	else if (arguments.action == OPTION_VERSION)
		puts("weft-rsh " WEFT_VERSION);
	else
		status = arguments.action ? server_run(&problem) : run_client(&arguments, &problem);
	if (status < 0)
		fprintf(stderr, "weft-rsh: %s\n%s", problem.text, is_usage_wrong ? USAGE "\n" : "");
	free(arguments.ssh_options);
	free(arguments.client.command);
	if (status >= 0)
		return status;
	/* The near end must be able to tell the far end's failure from ssh's. */
	return arguments.action == OPTION_SERVER ? EXIT_FAILURE : STATUS_FAILED;
}
