#include "settings.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weft.h>

#define RPC_WINDOW_DEFAULT 32
#define IN_FLIGHT_MAX (1u << 22)
#define BUFFER_BYTES_MAX (2 * GIB)

const char *const link_names[] = { "ring", "memif", "socket", NULL };
const char *const mode_names[] = { "pingpong", "rpc", "stream", NULL };
const char *const send_names[] = { "copy", "buffered", "direct", NULL };

static const char help[] =
	"Usage: weft-perf [EAL options --] --link LINK --mode MODE [OPTION]...\n"
	"Runs both ends of a Weft connection, checks every message and reports the speed.\n"
	"\n"
	"  --link ring         two lcores of one process\n"
	"         memif        two processes\n"
	"         socket       two processes, on kernel UDP over loopback\n"
	"  --mode pingpong     one request, then its reply\n"
	"         rpc          a window of requests in flight\n"
	"         stream       one way, as fast as it goes\n"
	"  --size BYTES        of each message, 0 to 1GiB (default 64)\n"
	"  --window N          in flight per endpoint (default: rpc 32, stream no limit)\n"
	"  --endpoints N       connections (default 1)\n"
	"  --send MODE         copy, buffered or direct (default direct)\n"
	"  --loss FRACTION     drop packets both ways, and compare with no loss\n"
	"  --encrypt           use a key, and compare with a second link that has none\n"
	"  --raw               compare with the bare link\n"
	"  --workers N         N lcores, each with both ends of a ring; compare with one\n"
	"  --time SECONDS      to measure for, comparisons included (default 3)\n"
	"  --json              print one JSON object\n"
	"  --help, --version\n"
	"\n"
	"Exit status: 0 no errors, 1 errors or a failed end, 2 bad usage.\n";

enum option_id {
	OPTION_LINK = 256, /* past every short option */
	OPTION_MODE,
	OPTION_SIZE,
	OPTION_WINDOW,
	OPTION_ENDPOINTS,
	OPTION_SEND,
	OPTION_LOSS,
	OPTION_ENCRYPT,
	OPTION_RAW,
	OPTION_WORKERS,
	OPTION_TIME,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_VERSION,
};

static const struct option options[] = {
	{ "link", required_argument, NULL, OPTION_LINK },
	{ "mode", required_argument, NULL, OPTION_MODE },
	{ "size", required_argument, NULL, OPTION_SIZE },
	{ "window", required_argument, NULL, OPTION_WINDOW },
	{ "endpoints", required_argument, NULL, OPTION_ENDPOINTS },
	{ "send", required_argument, NULL, OPTION_SEND },
	{ "loss", required_argument, NULL, OPTION_LOSS },
	{ "encrypt", no_argument, NULL, OPTION_ENCRYPT },
	{ "raw", no_argument, NULL, OPTION_RAW },
	{ "workers", required_argument, NULL, OPTION_WORKERS },
	{ "time", required_argument, NULL, OPTION_TIME },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "help", no_argument, NULL, OPTION_HELP },
	{ "version", no_argument, NULL, OPTION_VERSION },
	{ 0 },
};

/* What an option's number may be, and the words that say so. */
struct range {
	const char *option;
	enum quantity quantity;
	double min;
	double max;
	const char *expected;
};

static const struct range size_range = {
	.option = "--size",
	.quantity = QUANTITY_SIZE,
	.max = WEFT_MESSAGE_LIMIT_MAX,
	.expected = "whole bytes from 0 to 1GiB, such as 64, 64KiB or 1MiB",
};

static const struct range window_range = {
	.option = "--window",
	.quantity = QUANTITY_COUNT,
	.min = 1,
	.max = IN_FLIGHT_MAX,
	.expected = "a whole number from 1 to 4194304",
};

static const struct range endpoints_range = {
	.option = "--endpoints",
	.quantity = QUANTITY_COUNT,
	.min = 1,
	.max = 131072,
	.expected = "a whole number from 1 to 131072",
};

static const struct range workers_range = {
	.option = "--workers",
	.quantity = QUANTITY_COUNT,
	.min = 1,
	.max = WORKERS_MAX,
	.expected = "a whole number from 1 to 16",
};

static const struct range loss_range = {
	.option = "--loss",
	.quantity = QUANTITY_FRACTION,
	.max = 0.99,
	.expected = "a fraction from 0 to 0.99, such as 0.01 or 1%",
};

static const struct range time_range = {
	.option = "--time",
	.quantity = QUANTITY_DURATION,
	.min = MILLISECOND_NS,
	.max = 86400 * SECOND_NS,
	.expected = "seconds from 0.001 to 86400",
};

static double
parse_number(const struct range *range, const char *text)
{
	bool whole = range->quantity == QUANTITY_COUNT || range->quantity == QUANTITY_SIZE;
	long double precise = 0;
	bool parsed = quantity_parse(range->quantity, text, &precise);
	/* Rounding to a double makes 1.1kB exactly 1100. */
	double value = (double)precise;

	if (!parsed || value < range->min || value > range->max || (whole && value != floor(value)))
		errx(STATUS_USAGE, "%s: expected %s, not '%s'", range->option, range->expected,
		     text);
	return value;
}

/* `text` is NULL if the option was left out. */
static unsigned
parse_choice(const char *option, const char *const *names, const char *text)
{
	char expected[80] = "";

	for (unsigned i = 0; names[i]; i++) {
		size_t used = strlen(expected);
		const char *joint = names[i + 1] ? ", " : " or ";

		if (text && strcmp(text, names[i]) == 0)
			return i;
		snprintf(expected + used, sizeof(expected) - used, "%s%s", i ? joint : "",
			 names[i]);
	}
	if (!text)
		errx(STATUS_USAGE, "%s is required: %s (see --help)", option, expected);
	errx(STATUS_USAGE, "%s: expected %s, not '%s'", option, expected, text);
}

/* Takes what precedes "--" for the EAL, and returns the index of the argument before our first. */
static int
split_eal_arguments(struct settings *settings, int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--") == 0) {
			settings->eal_arguments = (const char *const *)argv + 1;
			settings->eal_argument_count = i - 1;
			return i;
		}
	}
	return 0;
}

static void
parse_options(struct settings *settings, int argc, char **argv)
{
	const char *link = NULL;
	const char *mode = NULL;

	for (;;) {
		const char *word = argv[optind];
		int id = getopt_long(argc, argv, "+:h", options, NULL);

		if (id == -1)
			break;
		switch (id) {
		case OPTION_LINK:
			link = optarg;
			break;
		case OPTION_MODE:
			mode = optarg;
			break;
		case OPTION_SIZE:
			settings->size_bytes = (uint32_t)parse_number(&size_range, optarg);
			break;
		case OPTION_WINDOW:
			settings->window = (uint32_t)parse_number(&window_range, optarg);
			break;
		case OPTION_ENDPOINTS:
			settings->endpoints = (uint32_t)parse_number(&endpoints_range, optarg);
			break;
		case OPTION_SEND:
			settings->send = parse_choice("--send", send_names, optarg);
			break;
		case OPTION_LOSS:
			settings->loss = parse_number(&loss_range, optarg);
			settings->lossy = true;
			break;
		case OPTION_ENCRYPT:
			settings->encrypt = true;
			break;
		case OPTION_RAW:
			settings->raw = true;
			break;
		case OPTION_WORKERS:
			settings->workers = (uint32_t)parse_number(&workers_range, optarg);
			break;
		case OPTION_TIME:
			settings->time_ns = (uint64_t)parse_number(&time_range, optarg);
			break;
		case OPTION_JSON:
			settings->json = true;
			break;
		case 'h':
		case OPTION_HELP:
			fputs(help, stdout);
			exit(EXIT_SUCCESS);
		case OPTION_VERSION:
			puts("weft-perf " WEFT_VERSION);
			exit(EXIT_SUCCESS);
		case ':':
			errx(STATUS_USAGE, "%s needs a value", word);
		default:
			errx(STATUS_USAGE,
			     "unknown option '%s' (see --help; EAL options end with --)", word);
		}
	}
	if (optind < argc)
		errx(STATUS_USAGE, "unexpected argument '%s' (see --help)", argv[optind]);
	settings->link = parse_choice("--link", link_names, link);
	settings->mode = parse_choice("--mode", mode_names, mode);
}

void
settings_parse(struct settings *settings, int argc, char **argv)
{
	*settings = (struct settings){
		.send = SEND_DIRECT,
		.size_bytes = 64,
		.endpoints = 1,
		.time_ns = 3 * SECOND_NS,
	};

	int skipped = split_eal_arguments(settings, argc, argv);

	parse_options(settings, argc - skipped, argv + skipped);

	if (settings->mode == MODE_PINGPONG && settings->window > 1)
		errx(STATUS_USAGE, "--window: pingpong has one request in flight; use --mode rpc");
	if (settings->mode != MODE_STREAM && settings->window == 0)
		settings->window = settings->mode == MODE_RPC ? RPC_WINDOW_DEFAULT : 1;
	if ((uint64_t)settings->window * settings->endpoints > IN_FLIGHT_MAX)
		errx(STATUS_USAGE, "--window times --endpoints must be at most %u", IN_FLIGHT_MAX);
	if ((uint64_t)settings->size_bytes * settings->endpoints > BUFFER_BYTES_MAX)
		errx(STATUS_USAGE, "--size times --endpoints must be at most 2GiB");
	if (settings->workers &&
	    (settings->link != LINK_RING || settings->raw || settings->lossy || settings->encrypt))
		errx(STATUS_USAGE,
		     "--workers needs --link ring, without --raw, --loss or --encrypt");
	if ((uint64_t)settings->size_bytes * settings->endpoints * settings->workers >
	    BUFFER_BYTES_MAX)
		errx(STATUS_USAGE, "--size times --endpoints times --workers must be at most 2GiB");
}

uint64_t
settings_timeout_ns(const struct settings *settings)
{
	/* No worker is polled in a raw slice, which lasts until its last messages are through. */
	const uint64_t allowance_ns_per_byte = 20;

	return 5 * SECOND_NS +
	       allowance_ns_per_byte * settings->size_bytes * (uint64_t)settings->endpoints;
}
