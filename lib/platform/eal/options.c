#include "platform/eal/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <rte_version.h>

#include "support/error.h"

/* The dash has getopt keep the order and return other words as STRAY_WORD. */
#define SHORT_OPTIONS "-a:b:c:d:hl:m:n:r:s:S:v"
#define STRAY_WORD 1
#define LONG(topic) (256 + (topic))
#define SYSLOG_ARGUMENT \
	(RTE_VERSION >= RTE_VERSION_NUM(24, 11, 0, 0) ? optional_argument : required_argument)

/* A later release may have options that the table lacks. */
#define KNOWS_EVERY_OPTION (RTE_VERSION < RTE_VERSION_NUM(25, 0, 0, 0))

static const struct option long_options[] = {
	{ "allow", required_argument, NULL, LONG(EAL_ALLOW) },
	{ "base-virtaddr", required_argument, NULL, LONG(EAL_OTHER) },
	{ "block", required_argument, NULL, LONG(EAL_BLOCK) },
	{ "create-uio-dev", no_argument, NULL, LONG(EAL_OTHER) },
	{ "file-prefix", required_argument, NULL, LONG(EAL_FILE_PREFIX) },
	{ "force-max-simd-bitwidth", required_argument, NULL, LONG(EAL_OTHER) },
	{ "help", no_argument, NULL, LONG(EAL_HELP) },
	{ "huge-dir", required_argument, NULL, LONG(EAL_HUGE_FILES) },
	{ "huge-unlink", optional_argument, NULL, LONG(EAL_HUGE_FILES) },
	{ "huge-worker-stack", optional_argument, NULL, LONG(EAL_HUGE_TUNING) },
	{ "in-memory", no_argument, NULL, LONG(EAL_IN_MEMORY) },
	{ "iova-mode", required_argument, NULL, LONG(EAL_IOVA_MODE) },
	{ "lcores", required_argument, NULL, LONG(EAL_LCORES) },
	{ "legacy-mem", no_argument, NULL, LONG(EAL_LEGACY_MEMORY) },
	{ "log-color", optional_argument, NULL, LONG(EAL_OTHER) },
	{ "log-level", required_argument, NULL, LONG(EAL_LOG_LEVEL) },
	{ "log-timestamp", optional_argument, NULL, LONG(EAL_OTHER) },
	{ "main-lcore", required_argument, NULL, LONG(EAL_MAIN_LCORE) },
	{ "match-allocations", no_argument, NULL, LONG(EAL_HUGE_TUNING) },
	{ "mbuf-pool-ops-name", required_argument, NULL, LONG(EAL_OTHER) },
	{ "no-hpet", no_argument, NULL, LONG(EAL_OTHER) },
	{ "no-huge", no_argument, NULL, LONG(EAL_NO_HUGE) },
	{ "no-pci", no_argument, NULL, LONG(EAL_NO_PCI) },
	{ "no-shconf", no_argument, NULL, LONG(EAL_NO_SHCONF) },
	{ "no-telemetry", no_argument, NULL, LONG(EAL_TELEMETRY) },
	{ "numa-limit", required_argument, NULL, LONG(EAL_HUGE_TUNING) },
	{ "numa-mem", required_argument, NULL, LONG(EAL_NODE_MEMORY) },
	{ "proc-type", required_argument, NULL, LONG(EAL_PROCESS_TYPE) },
	{ "single-file-segments", no_argument, NULL, LONG(EAL_OTHER) },
	{ "socket-limit", required_argument, NULL, LONG(EAL_HUGE_TUNING) },
	{ "socket-mem", required_argument, NULL, LONG(EAL_NODE_MEMORY) },
	{ "syslog", SYSLOG_ARGUMENT, NULL, LONG(EAL_OTHER) },
	{ "telemetry", no_argument, NULL, LONG(EAL_TELEMETRY) },
	{ "trace", required_argument, NULL, LONG(EAL_OTHER) },
	{ "trace-bufsz", required_argument, NULL, LONG(EAL_OTHER) },
	{ "trace-dir", required_argument, NULL, LONG(EAL_OTHER) },
	{ "trace-mode", required_argument, NULL, LONG(EAL_OTHER) },
	{ "vdev", required_argument, NULL, LONG(EAL_VDEV) },
	{ "vfio-intr", required_argument, NULL, LONG(EAL_OTHER) },
	{ "vfio-vf-token", required_argument, NULL, LONG(EAL_OTHER) },
	{ "vmware-tsc-map", no_argument, NULL, LONG(EAL_OTHER) },
	{ 0 },
};

static enum eal_topic
topic_of(int code)
{
	switch (code) {
	case '?':
		return EAL_UNKNOWN;
	case 'a':
		return EAL_ALLOW;
	case 'b':
		return EAL_BLOCK;
	case 'c':
		return EAL_LCORE_MASK;
	case 'l':
		return EAL_LCORES;
	case 'h':
		return EAL_HELP;
	case 'm':
		return EAL_MEMORY;
	case 'v':
		return EAL_VERSION;
	default:
		return code >= LONG(0) ? code - LONG(0) : EAL_OTHER;
	}
}

static int
refuse_stray_word(const char *word)
{
	return error_set(-EINVAL, "expected an EAL option, not \"%s\"", word);
}

static int
scan(int count, char **words, void (*visit)(const struct eal_option *, void *), void *context)
{
	bool after_unknown = false; /* so the next word may be its value */

	for (int first = 1, code;
	     (code = getopt_long(count, words, SHORT_OPTIONS, long_options, NULL)) != -1;
	     first = optind) {
		struct eal_option option = { topic_of(code), optarg, first - 1, optind - first };

		if (code == STRAY_WORD && !after_unknown)
			return refuse_stray_word(optarg);
		if (option.topic == EAL_HELP ||
		    (option.topic == EAL_LOG_LEVEL && strcmp(optarg, "help") == 0))
			return error_set(-EINVAL, "Weft cannot show the EAL's help; see \"EAL "
						  "parameters\" in DPDK's guide for Linux");
		after_unknown = option.topic == EAL_UNKNOWN;
		if (after_unknown)
			option.value = words[first];
		visit(&option, context);
	}
	return optind < count ? refuse_stray_word(words[optind]) : 0;
}

int
eal_options_scan(const char *const *arguments, unsigned count,
		 void (*visit)(const struct eal_option *option, void *context), void *context)
{
	char **words = calloc((size_t)count + 2, sizeof(*words));
	int their_optind = optind, their_opterr = opterr, their_optopt = optopt;
	char *their_optarg = optarg;

	if (!words)
		return error_set(-ENOMEM, "out of memory");
	words[0] = "weft";
	for (unsigned i = 0; i < count; i++)
		words[i + 1] = (char *)arguments[i];
	optind = 0;
	opterr = 0;

	int status = scan((int)count + 1, words, visit, context);

	/* Starting afresh on nothing has getopt forget these words and their ordering rule. */
	optind = 0;
	(void)getopt(1, words, "");
	optind = their_optind;
	opterr = their_opterr;
	optopt = their_optopt;
	optarg = their_optarg;
	free(words);
	return status;
}

static void
note_unknown(const struct eal_option *option, void *context)
{
	const char **first = context;

	if (option->topic == EAL_UNKNOWN && !*first)
		*first = option->value;
}

int
eal_options_refuse_unknown(const char *const *arguments, unsigned count)
{
	const char *unknown = NULL;
	int status = eal_options_scan(arguments, count, note_unknown, &unknown);

	if (status == 0 && unknown && KNOWS_EVERY_OPTION)
		return error_set(-EINVAL,
				 "the EAL rejects its arguments: %s is unknown, ambiguous or "
				 "lacks its value",
				 unknown);
	return status;
}
