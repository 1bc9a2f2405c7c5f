#include "settings.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weft.h>

#define RPC_WINDOW_DEFAULT 32
#define ENDPOINTS_MAX 131072
#define IN_FLIGHT_MAX (1u << 22)
#define BUFFER_BYTES_MAX (UINT64_C(2) << 30)
#define TIME_MIN_S 0.001
#define TIME_MAX_S 86400

const char *const link_names[] = { "ring", "memif", NULL };
const char *const mode_names[] = { "pingpong", "rpc", "stream", NULL };
const char *const send_names[] = { "copy", "buffered", "direct", NULL };

static const char help[] =
	"Usage: weft-perf [EAL options --] --link LINK --mode MODE [OPTION]...\n"
	"Runs both ends of a Weft connection, checks every message and reports the speed.\n"
	"\n"
	"  --link ring         two lcores of one process\n"
	"         memif        two processes\n"
	"  --mode pingpong     one request, then its reply\n"
	"         rpc          a window of requests in flight\n"
	"         stream       one way, as fast as it goes\n"
	"  --size BYTES        of each message, 0 to 1GiB (default 64)\n"
	"  --window N          in flight per endpoint (default: rpc 32, stream no limit)\n"
	"  --endpoints N       connections (default 1)\n"
	"  --send MODE         copy, buffered or direct (default direct)\n"
	"  --loss FRACTION     drop packets both ways, and compare with no loss\n"
	"  --raw               compare with the bare link\n"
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
	OPTION_RAW,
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
	{ "raw", no_argument, NULL, OPTION_RAW },
	{ "time", required_argument, NULL, OPTION_TIME },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "help", no_argument, NULL, OPTION_HELP },
	{ "version", no_argument, NULL, OPTION_VERSION },
	{ 0 },
};

struct unit {
	const char *suffix;
	double scale;
};

/* A number, and the words that tell the user what it may be. */
struct quantity {
	const char *option;
	const char *expected;
	double min;
	double max;
	bool whole;
	const struct unit *units;
};

static const struct unit no_units[] = { { "", 1 }, { 0 } };
static const struct unit fraction_units[] = { { "", 1 }, { "%", 0.01 }, { 0 } };
static const struct unit time_units[] = { { "", 1 }, { "s", 1 }, { "ms", 1e-3 }, { 0 } };
static const struct unit size_units[] = {
	{ "", 1 },	    { "B", 1 },		{ "KiB", 1 << 10 },
	{ "MiB", 1 << 20 }, { "GiB", 1 << 30 }, { "kB", 1e3 },
	{ "MB", 1e6 },	    { "GB", 1e9 },	{ 0 },
};

static const struct quantity size_quantity = {
	.option = "--size",
	.expected = "whole bytes from 0 to 1GiB, such as 64, 64KiB or 1MiB",
	.max = WEFT_MESSAGE_LIMIT_MAX,
	.whole = true,
	.units = size_units,
};

static const struct quantity window_quantity = {
	.option = "--window",
	.expected = "a whole number from 1 to 4194304",
	.min = 1,
	.max = IN_FLIGHT_MAX,
	.whole = true,
	.units = no_units,
};

static const struct quantity endpoints_quantity = {
	.option = "--endpoints",
	.expected = "a whole number from 1 to 131072",
	.min = 1,
	.max = ENDPOINTS_MAX,
	.whole = true,
	.units = no_units,
};

static const struct quantity loss_quantity = {
	.option = "--loss",
	.expected = "a fraction from 0 to 0.99, such as 0.01 or 1%",
	.max = 0.99,
	.units = fraction_units,
};

static const struct quantity time_quantity = {
	.option = "--time",
	.expected = "seconds from 0.001 to 86400",
	.min = TIME_MIN_S,
	.max = TIME_MAX_S,
	.units = time_units,
};

static double
parse_quantity(const struct quantity *quantity, const char *text)
{
	char *suffix;
	double number = strtod(text, &suffix);
	double value = NAN;

	if (suffix != text) {
		suffix += strspn(suffix, " ");
		for (const struct unit *unit = quantity->units; unit->suffix; unit++)
			if (strcasecmp(suffix, unit->suffix) == 0)
				value = number * unit->scale;
	}
	/* Decimal fractions are inexact: 1.1kB comes to a little over 1100. */
	if (quantity->whole)
		value = fabs(value - round(value)) < 1e-6 ? round(value) : NAN;
	if (isnan(value) || value < quantity->min || value > quantity->max)
		errx(STATUS_USAGE, "%s: expected %s, not '%s'", quantity->option,
		     quantity->expected, text);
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
			settings->size_bytes = (uint32_t)parse_quantity(&size_quantity, optarg);
			break;
		case OPTION_WINDOW:
			settings->window = (uint32_t)parse_quantity(&window_quantity, optarg);
			break;
		case OPTION_ENDPOINTS:
			settings->endpoints = (uint32_t)parse_quantity(&endpoints_quantity, optarg);
			break;
		case OPTION_SEND:
			settings->send = parse_choice("--send", send_names, optarg);
			break;
		case OPTION_LOSS:
			settings->loss = parse_quantity(&loss_quantity, optarg);
			settings->lossy = true;
			break;
		case OPTION_RAW:
			settings->raw = true;
			break;
		case OPTION_TIME:
			settings->time_s = parse_quantity(&time_quantity, optarg);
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
		.time_s = 3,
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
}

uint64_t
settings_timeout_ns(const struct settings *settings)
{
	/* No worker is polled in a raw slice, which lasts until its last messages are through. */
	const uint64_t allowance_ns_per_byte = 20;

	return 5 * NS_PER_S +
	       allowance_ns_per_byte * settings->size_bytes * (uint64_t)settings->endpoints;
}
