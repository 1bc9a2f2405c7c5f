#include "platform/eal/eal.h"

#include <argz.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>

#include "drivers/ethdev/device.h"
#include "platform/eal/causes.h"
#include "platform/eal/interrupts.h"
#include "platform/eal/lcores.h"
#include "platform/eal/log.h"
#include "platform/eal/options.h"
#include "platform/eal/preflight.h"
#include "support/error.h"

static enum {
	UNTOUCHED, /* by Weft: the application may have started it */
	STARTED,
	SPENT, /* stopped, or failed to start; DPDK keeps state from either */
} state;

static struct eal_arguments arguments; /* the EAL may keep pointers into them */
static unsigned open_link_count;
static pid_t runtime_directory_owner; /* or 0 if the user named it */

bool
eal_is_running(void)
{
	/* DPDK has no call for this, but measures the clock late in its start. */
	return state == STARTED || (state == UNTOUCHED && rte_get_tsc_hz() != 0);
}

/* The directory holds only the telemetry sockets, which the EAL leaves until the process exits. */
static void
remove_runtime_directory(void)
{
	int directory = runtime_directory_owner == getpid()
				? open(rte_eal_get_runtime_dir(), O_DIRECTORY | O_CLOEXEC)
				: -1;

	if (directory < 0)
		return;
	unlinkat(directory, "telemetry", 0);
	unlinkat(directory, "dpdk_telemetry.v2", 0);
	close(directory);
	rmdir(rte_eal_get_runtime_dir());
}

/* Returns 0 or DPDK's errno. The calling thread becomes the main lcore, but is not left pinned. */
static int
run_eal_init(const cpu_set_t *cpus, char **words)
{
	sigset_t signals;
	int cause = 0;

	/* The EAL reorders and overwrites the pointers. */
	memcpy(words, arguments.command.words, arguments.command.count * sizeof(*words));
	runtime_directory_owner = arguments.own_runtime_directory ? getpid() : 0;
	if (atexit(remove_runtime_directory))
		return ENOMEM;
	lcores_block_signals(&signals);
	if (rte_eal_init((int)arguments.command.count, words) < 0)
		cause = rte_errno > 0 && rte_errno < RTE_MIN_ERRNO ? rte_errno : EIO;
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	pthread_setaffinity_np(pthread_self(), sizeof(*cpus), cpus);
	return cause;
}

static int
explain(int cause, const struct eal_plan *plan)
{
	/* An EAL that rejects its arguments has not yet looked at the machine. */
	bool bad_arguments = cause == EINVAL && plan->argument_count > 0;

	if (!bad_arguments && eal_causes_of_start(&arguments, cause)) {
		eal_log_forget();
		return cause == EINVAL ? -ENODEV : -cause;
	}
	if (cause == EINVAL || ((cause == ENODEV || cause == ENOTSUP) && arguments.lists_devices))
		return error_set(-EINVAL, "the EAL rejects its arguments");
	if (arguments.hugepages && (cause == EACCES || cause == ENOMEM))
		return error_set(-cause, "the EAL cannot get the hugepages that its devices or "
					 "arguments call for; reserve some, or pass --no-huge");
	return error_set(-cause, "the EAL cannot start");
}

/* A caller that lists ids learns from weft_eal_lcores() whether the user chose others. */
static int
check_lcore_count(const struct eal_plan *plan)
{
	if (!plan->lcores && rte_lcore_count() < plan->lcore_count)
		return error_set(-EINVAL, "%u lcores are needed, but the EAL arguments give %u",
				 plan->lcore_count, rte_lcore_count());
	return 0;
}

static int
read_affinity(struct eal_cpus *cpus)
{
	if (sched_getaffinity(0, sizeof(cpus->all), &cpus->all) < 0)
		return error_set(-errno, "cannot read the CPU affinity: %s", strerror(errno));
	cpus->with_hugepages = eal_cpus_with_hugepages(&cpus->all);
	return 0;
}

static int
refuse_second_start(void)
{
	if (eal_is_running())
		return error_set(-EALREADY, "an EAL is already running");
	return lcores_are_threads() ? error_set(-EALREADY, "the lcores are already made") : 0;
}

int
eal_start_lcores_only(const struct eal_plan *plan)
{
	bool wanted[RTE_MAX_LCORE] = { false };
	struct eal_cpus cpus;
	int status;

	if ((status = refuse_second_start()) || (status = eal_plan_check(plan)) ||
	    (status = read_affinity(&cpus)))
		return status;
	eal_plan_mark_lcores(plan, wanted);
	lcores_make_threads(wanted, &cpus.all);
	return 0;
}

static int
start(const struct eal_plan *plan)
{
	char **words = NULL;
	struct eal_cpus cpus;

	if (state == SPENT)
		return error_set(-EALREADY, "the EAL has stopped or failed, and DPDK cannot start "
					    "it twice in one process");

	int status = read_affinity(&cpus);

	if (status == 0)
		status = eal_arguments_derive(plan, &cpus, &arguments);
	if (status == 0)
		status = eal_options_refuse_unknown(plan->arguments, plan->argument_count);
	if (status == 0)
		status = eal_preflight(&arguments);
	if (status == 0) {
		words = calloc(arguments.command.count + 1, sizeof(*words));
		status = words ? eal_log_take_over(arguments.wants_logs)
			       : error_set(-ENOMEM, "out of memory");
	}
	if (status < 0 || !words) {
		free(words);
		eal_arguments_free(&arguments);
		return status;
	}
	eal_log_begin();

	int cause = run_eal_init(&cpus.all, words);

	free(words);
	state = cause == 0 ? STARTED : SPENT;
	status = eal_log_end(cause == 0 ? 0 : explain(cause, plan));
	if (status == 0)
		status = check_lcore_count(plan);
	if (status == 0 && arguments.own_lcores && !lcores_are_threads())
		lcores_adopt(&cpus.all);
	if (status < 0 && state == STARTED)
		eal_stop();
	return status;
}

int
eal_describe(const struct eal_plan *plan, char **text)
{
	struct eal_arguments derived = { 0 };
	char *words = NULL;
	size_t bytes = 0;
	struct eal_cpus cpus;
	int status = read_affinity(&cpus);

	if (status == 0 && plan)
		status = eal_arguments_derive(plan, &cpus, &derived);
	if (status == 0 && derived.command.count > 1 &&
	    argz_create(derived.command.words + 1, &words, &bytes) == 0)
		argz_stringify(words, bytes, ' ');
	else if (status == 0 && derived.command.count <= 1)
		words = strdup("");
	eal_arguments_free(&derived);
	*text = words;
	return status == 0 && !words ? error_set(-ENOMEM, "out of memory") : status;
}

int
eal_start(const struct eal_plan *plan)
{
	int status = refuse_second_start();

	return status < 0 ? status : start(plan);
}

/* The clean-up would do it, but iavf needs the interrupt thread to hear its device's answers. */
static void
close_ports(void)
{
	uint16_t port_id;

	if (rte_eal_process_type() != RTE_PROC_PRIMARY)
		return;
	RTE_ETH_FOREACH_DEV(port_id) {
		rte_eth_dev_stop(port_id);
		rte_eth_dev_close(port_id);
	}
}

void
eal_stop(void)
{
	if (open_link_count > 0)
		return;
	lcores_forget();
	if (state != STARTED)
		return;
	remove_runtime_directory();
	close_ports();
	eal_interrupts_stop();
	rte_eal_cleanup();
	eal_arguments_free(&arguments);
	state = SPENT;
}

/* A link may name a device alone, and leave its arguments to the user's --vdev. */
static const char *
complete_device(const char *text)
{
	struct device named, withheld;

	if (!text || !device_parse(text, &named) || *named.arguments)
		return text;
	for (unsigned i = 0; i < arguments.withheld_devices.count; i++) {
		const char *candidate = arguments.withheld_devices.words[i];

		if (device_parse(candidate, &withheld) && strcmp(withheld.name, named.name) == 0)
			return candidate;
	}
	return text;
}

static int
start_for(const struct driver *driver, const struct driver_config *config)
{
	struct driver_needs needs = { 0 };
	struct eal_plan plan = { .links = &needs, .link_count = 1, .more_links_may_follow = true };

	driver->plan(config, &needs);
	return start(&plan);
}

int
eal_open_link(const struct driver *driver, const struct driver_config *config,
	      struct driver_link **link)
{
	if (!driver_needs_eal(driver))
		return driver->open(config, link);

	struct driver_config complete = *config;
	int status = eal_is_running() ? 0 : start_for(driver, config);

	if (status < 0)
		return status;
	complete.options.device = complete_device(config->options.device);
	complete.may_register_threads = state == STARTED && !arguments.shared;
	eal_log_begin();
	status = driver->open(&complete, link);
	if (status < 0 && eal_causes_of_link(driver, &complete, status))
		eal_log_forget();
	if (eal_log_end(status) < 0)
		return status;
	(*link)->holds_eal = true;
	open_link_count++;
	return 0;
}

int
eal_close_link(struct driver_link *link)
{
	bool holds_eal = link->holds_eal;
	int status = link->close(link);

	open_link_count -= status == 0 && holds_eal;
	return status;
}
