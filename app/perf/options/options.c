#include "app/perf/options/options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LISTEN_HOST_DEFAULT "127.0.0.1"
#define QUALIFY_TIME_NS (60 * SECOND_NS)
#define QUALIFY_QUEUES 4

static const char help[] =
	"Usage: weft-perf [EAL options --] --link LINK --mode MODE [OPTION]...\n"
	"  or:  weft-perf [EAL options --] --listen [ADDRESS][:PORT] [OPTION]...\n"
	"  or:  weft-perf [EAL options --] --connect HOST[:PORT] [OPTION]...\n"
	"  or:  weft-perf [EAL options --] -i [OPTION]...\n"
	"Sends messages over Weft, checks every one and reports the speed.\n"
	"\n"
	"Both ends on this host:\n"
	"  --link LINK           ring: two lcores of one process; memif: two processes;\n"
	"                        socket: two processes, on kernel UDP over loopback;\n"
	"                        shm: two processes, on shared memory\n"
	"  --encrypt             use a key, and compare with a second link that has none\n"
	"\n"
	"Two hosts:\n"
	"  -s, --listen [ADDRESS][:PORT]  serve tests (default 127.0.0.1:7420)\n"
	"  -c, --connect HOST[:PORT]      choose a test, and run it with that listener\n"
	"  -1, --one-off         the listener exits after one client\n"
	"  --device DEVICE       a DPDK port or device string (default: kernel UDP)\n"
	"  --shared SOCKET       the port that a server shares there, in place of a device\n"
	"  --address ADDRESS     this host's; a device needs one, such as 198.18.0.1/24\n"
	"  --gateway ADDRESS     a device's router to other subnets\n"
	"  --vlan N              a device's VLAN\n"
	"  --mtu BYTES           the link's (default 1500); the lower end's applies\n"
	"  --key-file FILE       encrypt, and admit only a peer with the same key\n"
	"  --qualify             with --connect: check this end's card in about a minute, and\n"
	"                        print a report for a bug; --workers sets a NIC's queues (4)\n"
	"\n"
	"The test:\n"
	"  --mode MODE           pingpong: one request, then its reply; rpc: a window of\n"
	"                        requests; stream: one way (default, except with --link)\n"
	"  -R, --reverse         the server sends the stream or the requests\n"
	"  --bidir               a stream in each direction\n"
	"  --size BYTES          of each message, 0 to 1GiB (default 64); a list such as\n"
	"                        64,1KiB or doublings such as 64:1MiB test each in turn\n"
	"  --size-file FILE      mix sizes: each line has a size and a weight\n"
	"  --rate RATE           offer so many messages a second, or a rate such as 1Gbit;\n"
	"                        round trips then count from when each request was due\n"
	"  --window N            in flight per endpoint (default: rpc 32, stream no limit)\n"
	"  --endpoints N         connections on each lcore (default 1)\n"
	"  --workers N           two hosts: N lcores, with a port each from PORT on; a ring:\n"
	"                        N lcores that each run both ends, compared with one\n"
	"  --send MODE           copy, buffered or direct (default direct)\n"
	"  --priority PRIORITY   low or high (default low)\n"
	"  --burst N             most messages in one call, 1 to 128 (default 128)\n"
	"  --loss FRACTION       drop packets both ways, and compare with no loss\n"
	"  --raw                 compare with the bare link\n"
	"  -t, --time SECONDS    to measure each size for, comparisons included (default 3)\n"
	"\n"
	"Control and output:\n"
	"  -i, --interactive     take commands at a prompt, as dpdk-testpmd does; with no\n"
	"                        --link, --listen or --connect, on a ring\n"
	"  --cmdline-file FILE   run the prompt's commands in FILE first\n"
	"  --stats-period SECONDS  print live figures to standard error (default: 1 on two\n"
	"                        hosts without -i, otherwise 0 for none)\n"
	"  -J, --json            print the result as one JSON object\n"
	"  --csv                 print it as a heading and a row for each size\n"
	"  -h, --help            print this text\n"
	"  --version             print the version\n"
	"\n"
	"Exit status: 0 no errors, 1 errors or a failed end, 2 bad usage.\n";

enum option_id {
	OPTION_ENCRYPT = 256, /* past every short option */
	OPTION_DEVICE,
	OPTION_SHARED,
	OPTION_ADDRESS,
	OPTION_GATEWAY,
	OPTION_KEY_FILE,
	OPTION_BIDIR,
	OPTION_RAW,
	OPTION_QUALIFY,
	OPTION_CMDLINE_FILE,
	OPTION_CSV,
	OPTION_VERSION,
};

/* For settings_set(). Each gets an id of its own. */
#define SETTING(name) \
	{ \
		name, required_argument, NULL, OPTION_VERSION + __LINE__ \
	}

static const struct option options[] = {
	/* These choose the test. */
	SETTING("mode"),
	{ "reverse", no_argument, NULL, 'R' },
	{ "bidir", no_argument, NULL, OPTION_BIDIR },
	SETTING("size"),
	SETTING("size-file"),
	SETTING("rate"),
	SETTING("window"),
	SETTING("endpoints"),
	SETTING("send"),
	SETTING("priority"),
	SETTING("burst"),
	SETTING("loss"),
	{ "raw", no_argument, NULL, OPTION_RAW },
	{ "qualify", no_argument, NULL, OPTION_QUALIFY },
	{ "time", required_argument, NULL, 't' },
	{ "json", no_argument, NULL, 'J' },
	{ "csv", no_argument, NULL, OPTION_CSV },
	/* The rest do not choose the test, so a listener may take them. */
	SETTING("link"),
	SETTING("workers"),
	SETTING("stats-period"),
	{ "encrypt", no_argument, NULL, OPTION_ENCRYPT },
	{ "listen", optional_argument, NULL, 's' },
	{ "connect", required_argument, NULL, 'c' },
	{ "one-off", no_argument, NULL, '1' },
	{ "device", required_argument, NULL, OPTION_DEVICE },
	{ "shared", required_argument, NULL, OPTION_SHARED },
	{ "address", required_argument, NULL, OPTION_ADDRESS },
	{ "gateway", required_argument, NULL, OPTION_GATEWAY },
	SETTING("vlan"),
	SETTING("mtu"),
	{ "key-file", required_argument, NULL, OPTION_KEY_FILE },
	{ "interactive", no_argument, NULL, 'i' },
	{ "cmdline-file", required_argument, NULL, OPTION_CMDLINE_FILE },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, OPTION_VERSION },
	{ 0 },
};

/* A bit for each option that was given, by its place above. */
typedef uint64_t option_set;

static option_set
bit_of(const char *name)
{
	unsigned index = 0;

	while (strcmp(options[index].name, name) != 0)
		index++;
	return UINT64_C(1) << index;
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

static bool
take_option(struct settings *settings, const struct option *option, const char *value,
	    struct error_text *error)
{
	switch (option->val) {
	case 's':
	case 'c':
		settings->part = option->val == 's' ? PART_LISTEN : PART_CONNECT;
		return !value || address_parse(&settings->listener, value, error);
	case '1':
		return settings->one_off = true;
	case 'R':
	case OPTION_BIDIR:
		settings->direction = option->val == 'R' ? TO_CLIENT : BOTH_WAYS;
		return true;
	case 'J':
	case OPTION_CSV:
		settings->format = option->val == 'J' ? FORMAT_JSON : FORMAT_CSV;
		return true;
	case 'i':
		return settings->interactive = true;
	case OPTION_ENCRYPT:
		return settings->encrypt = true;
	case OPTION_RAW:
		return settings->raw = true;
	case OPTION_QUALIFY:
		return settings->qualify = true;
	case OPTION_DEVICE:
		settings->device = value;
		return true;
	case OPTION_SHARED:
		settings->shared = value;
		return true;
	case OPTION_ADDRESS:
		settings->address = value;
		return true;
	case OPTION_GATEWAY:
		settings->gateway = value;
		return true;
	case OPTION_KEY_FILE:
		settings->key_file = value;
		return true;
	case OPTION_CMDLINE_FILE:
		settings->command_file = value;
		return true;
	case 'h':
		fputs(help, stdout);
		exit(EXIT_SUCCESS);
	case OPTION_VERSION:
		puts("weft-perf " WEFT_VERSION);
		exit(EXIT_SUCCESS);
	default:
		return settings_set(settings, option->name, value, error);
	}
}

static const char *
advice_on_unknown(int letter)
{
	switch (letter) {
	case 'P':
		return "for parallel connections write --endpoints N";
	case 'p':
		return "the port goes with the address, as HOST:PORT";
	case 'b':
		return "for a fixed rate write --rate, as in --rate 100Mbit";
	default:
		return "see --help";
	}
}

static option_set
take_options(struct settings *settings, int argc, char **argv)
{
	option_set given = 0;

	for (;;) {
		const char *word = argv[optind];
		int id = getopt_long(argc, argv, "+:sc:1Rt:iJh", options, NULL);
		const struct option *option = options;
		struct error_text error;

		if (id == -1)
			break;
		if (id == ':')
			errx(STATUS_USAGE, "%s needs a value", word);
		while (option->name && option->val != id)
			option++;
		if (!option->name)
			errx(STATUS_USAGE, "unknown option '%s' (%s; EAL options end with --)",
			     word, advice_on_unknown(optopt));
		/* getopt sees an optional value only after "=". */
		if (id == 's' && !optarg && optind < argc && argv[optind] != word &&
		    argv[optind][0] != '-')
			optarg = argv[optind++];
		if (!take_option(settings, option, optarg, &error))
			errx(STATUS_USAGE, "--%s: %s", option->name, error.text);
		given |= bit_of(option->name);
	}
	if (optind < argc)
		errx(STATUS_USAGE, "unexpected argument '%s' (see --help)", argv[optind]);
	return given;
}

static void
refuse(option_set unwanted, const char *why)
{
	if (unwanted)
		errx(STATUS_USAGE, "--%s %s", options[__builtin_ctzll(unwanted)].name, why);
}

static void
refuse_together(option_set given, const char *one, const char *other)
{
	if ((given & bit_of(one)) && (given & bit_of(other)))
		errx(STATUS_USAGE, "--%s and --%s exclude each other", one, other);
}

static void
check_one_host(const struct settings *settings, option_set given)
{
	refuse(given & (bit_of("device") | bit_of("shared") | bit_of("address") |
			bit_of("gateway") | bit_of("vlan") | bit_of("mtu") | bit_of("key-file")),
	       "needs --listen or --connect");
	if (settings->prompted) {
		refuse(given & bit_of("workers"), "at a prompt needs --listen or --connect");
		return;
	}
	if (!(given & bit_of("link")))
		errx(STATUS_USAGE, "--link is required: ring, memif, socket or shm; or else "
				   "--listen, --connect or -i (see --help)");
	if (!(given & bit_of("mode")))
		errx(STATUS_USAGE, "--mode is required: pingpong, rpc or stream (see --help)");
}

/* A listener's own address can come with --listen or --address. */
static void
settle_listener(struct settings *settings)
{
	char *host = settings->listener.host;
	int length = settings->address ? (int)strcspn(settings->address, "/") : 0;

	if (settings->listener.port == 0 && settings->lcores > 1)
		errx(STATUS_USAGE, "--listen: several --workers need a port other than 0");
	if (!settings->address) {
		if (!*host)
			snprintf(host, HOST_BYTES,
				 settings->shared ? "0.0.0.0" : LISTEN_HOST_DEFAULT);
		settings->address = host;
		return;
	}
	if (*host && ((int)strlen(host) != length || strncmp(host, settings->address, length) != 0))
		errx(STATUS_USAGE, "--listen and --address name different addresses");
	snprintf(host, HOST_BYTES, "%.*s", length, settings->address);
}

static void
settle_two_hosts(struct settings *settings, option_set given)
{
	refuse(given & bit_of("link"), "runs both ends, so not with --listen or --connect");
	refuse(given & bit_of("encrypt"), "needs --link; two hosts take --key-file");
	refuse_together(given, "shared", "device");
	refuse_together(given, "shared", "address");
	refuse_together(given, "shared", "raw");
	if (settings->device && !settings->address)
		errx(STATUS_USAGE, "--device needs an --address, such as 198.18.0.1/24");
	if (!settings->device)
		refuse(given & bit_of("gateway"),
		       "needs --device; sockets use the kernel's routes");
	settings->link = LINK_SOCKET;
	settings->lcores = settings->workers ? settings->workers : 1;
	settings->workers = 0;
	if (!(given & bit_of("stats-period")) && !settings->interactive)
		settings->stats_period_ns = SECOND_NS;
	if (settings->listener.port + settings->lcores > UINT16_MAX)
		errx(STATUS_USAGE,
		     "expected a port up to %u, to leave one for each lcore and for raw",
		     UINT16_MAX - settings->lcores);
	if (settings->part == PART_LISTEN) {
		refuse(given & (bit_of("link") - 1), "is for the client, which chooses the test");
		settle_listener(settings);
	} else if (!*settings->listener.host || settings->listener.port == 0) {
		errx(STATUS_USAGE, "--connect: expected a host, and no port of 0");
	}
}

static void
settle_qualifier(struct settings *settings, option_set given)
{
	if (settings->part != PART_CONNECT)
		errx(STATUS_USAGE,
		     "--qualify needs --connect, and a weft-perf --listen on that host");
	refuse(given & ((bit_of("qualify") - 1) | bit_of("csv") | bit_of("stats-period") |
			bit_of("interactive") | bit_of("cmdline-file")),
	       "does not go with --qualify, which chooses its own tests");
	if (!settings->timed)
		settings->time_ns = QUALIFY_TIME_NS;
	/* One worker reads all of a virtual device's queues, and af_xdp cannot start twice. */
	if (!settings->workers && settings->device && !strstr(settings->device, "net_"))
		settings->workers = QUALIFY_QUEUES;
}

void
options_parse(struct settings *settings, int argc, char **argv)
{
	settings_init(settings);
	settings->mode = MODE_STREAM;

	int skipped = split_eal_arguments(settings, argc, argv);
	option_set given = take_options(settings, argc - skipped, argv + skipped);

	refuse_together(given, "listen", "connect");
	refuse_together(given, "reverse", "bidir");
	refuse_together(given, "size", "size-file");
	refuse_together(given, "json", "csv");
	settings->prompted = settings->interactive || settings->command_file;
	settings->remote = settings->prompted || settings->part != PART_BOTH;
	settings->lossy = (given & bit_of("loss")) && !settings->prompted;
	settings->timed = given & bit_of("time");
	if (settings->part != PART_LISTEN || settings->prompted)
		refuse(given & bit_of("one-off"), "needs --listen, without a prompt");
	if (settings->prompted)
		refuse(given & (bit_of("raw") | bit_of("encrypt")),
		       "is a comparison, which the prompt does not make");
	if (settings->prompted && settings->sweep.count > 1)
		errx(STATUS_USAGE, "--size: the prompt takes one size at a time");
	if (settings->qualify)
		settle_qualifier(settings, given);
	if (settings->part == PART_BOTH)
		check_one_host(settings, given);
	else
		settle_two_hosts(settings, given);

	struct settings complete = *settings;
	struct error_text error;

	if (!settings_complete(&complete, &error))
		errx(STATUS_USAGE, "%s", error.text);
	if (!settings->prompted)
		*settings = complete;
}
