#include "platform/eal/arguments.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_config.h>

#include "drivers/ethdev/device.h"
#include "platform/eal/lcores_spread.h"
#include "platform/eal/options.h"
#include "support/error.h"

/* For the EAL, the devices and the application. Ordinary pages cost nothing until they are used. */
#define SPARE_MIB_ON_HUGEPAGES 16
#define SPARE_MIB 64
#define SPARE_MIB_FOR_MORE_LINKS 320

#define TOPIC(topic) (UINT32_C(1) << (topic))

#define IMPLY_HUGEPAGES \
	(TOPIC(EAL_ALLOW) | TOPIC(EAL_BLOCK) | TOPIC(EAL_HUGE_FILES) | TOPIC(EAL_HUGE_TUNING) | \
	 TOPIC(EAL_IN_MEMORY) | TOPIC(EAL_NODE_MEMORY) | TOPIC(EAL_PROCESS_TYPE))

struct derivation {
	const struct eal_plan *plan;
	struct eal_arguments *result;
	uint32_t topics; /* that the user's arguments touch */
	struct eal_words allowed; /* the names of PCI devices */
	bool *withheld; /* for each of the user's words */
	bool lcores[RTE_MAX_LCORE];
	bool has_nic;
	bool physical_addresses;
	bool out_of_memory;
};

static __attribute__((format(printf, 3, 4))) void
append(struct derivation *derivation, struct eal_words *list, const char *format, ...)
{
	char **words = reallocarray(list->words, list->count + 2, sizeof(*words));
	va_list values;

	if (words)
		list->words = words;
	va_start(values, format);
	if (words && vasprintf(&words[list->count], format, values) >= 0)
		words[++list->count] = NULL;
	else
		derivation->out_of_memory = true;
	va_end(values);
}

static void
add(struct derivation *derivation, const char *word)
{
	append(derivation, &derivation->result->command, "%s", word);
}

static void
free_words(struct eal_words *list)
{
	for (unsigned i = 0; i < list->count; i++)
		free(list->words[i]);
	free(list->words);
	*list = (struct eal_words){ 0 };
}

static bool
user_gave(const struct derivation *derivation, uint32_t topics)
{
	return derivation->topics & topics;
}

/* False if the device had been allowed already, in whatever spelling. */
static bool
note_allowed(struct derivation *derivation, const char *text)
{
	struct device device;

	if (!device_parse(text, &device))
		return false;
	for (unsigned i = 0; i < derivation->allowed.count; i++)
		if (strcmp(derivation->allowed.words[i], device.name) == 0)
			return false;
	append(derivation, &derivation->allowed, "%s", device.name);
	return true;
}

static bool
driver_attaches(const struct eal_plan *plan, const char *text)
{
	struct device device;

	if (!device_parse(text, &device))
		return false;
	for (unsigned i = 0; i < plan->link_count; i++)
		if (strcmp(plan->links[i].own_device, device.name) == 0)
			return true;
	return false;
}

static void
note_option(const struct eal_option *option, void *context)
{
	struct derivation *derivation = context;

	derivation->topics |= TOPIC(option->topic);
	if (option->topic == EAL_ALLOW) {
		note_allowed(derivation, option->value);
	} else if (option->topic == EAL_IOVA_MODE && strcmp(option->value, "pa") == 0) {
		derivation->topics |= TOPIC(EAL_HUGE_TUNING);
	} else if (option->topic == EAL_MAIN_LCORE) {
		unsigned long lcore = strtoul(option->value, NULL, 0);

		if (lcore < RTE_MAX_LCORE)
			derivation->lcores[lcore] = true;
	} else if (option->topic == EAL_VDEV && driver_attaches(derivation->plan, option->value)) {
		append(derivation, &derivation->result->withheld_devices, "%s", option->value);
		for (unsigned i = 0; i < option->word_count; i++)
			derivation->withheld[option->first_word + i] = true;
	}
}

static void
write_lcore_map(FILE *map, const bool *lcores, const cpu_set_t *cpus)
{
	unsigned count = 0;

	for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; lcore++)
		count += lcores[lcore];
	for (unsigned lcore = 0, rank = 0; lcore < RTE_MAX_LCORE; lcore++) {
		cpu_set_t share;

		if (!lcores[lcore])
			continue;
		lcores_share(cpus, rank, count, &share);
		fprintf(map, "%s%u@(", rank++ > 0 ? "," : "", lcore);
		for (int cpu = 0, left = CPU_COUNT(&share); left > 0; cpu++)
			if (CPU_ISSET(cpu, &share))
				fprintf(map, "%d%c", cpu, --left > 0 ? ',' : ')');
	}
}

void
eal_plan_mark_lcores(const struct eal_plan *plan, bool *lcores)
{
	for (unsigned i = 0; i < plan->lcore_count; i++)
		lcores[plan->lcores ? plan->lcores[i] : i] = true;
	if (plan->lcore_count == 0)
		lcores[0] = true;
}

static void
derive_lcores(struct derivation *derivation, const cpu_set_t *cpus)
{
	const struct eal_plan *plan = derivation->plan;
	char *text = NULL;
	size_t length;

	if (user_gave(derivation, TOPIC(EAL_LCORES) | TOPIC(EAL_LCORE_MASK)))
		return;
	eal_plan_mark_lcores(plan, derivation->lcores);
	derivation->result->own_lcores = true;

	FILE *map = open_memstream(&text, &length);

	if (map)
		write_lcore_map(map, derivation->lcores, cpus);
	if (map && fclose(map) == 0)
		append(derivation, &derivation->result->command, "--lcores=%s", text);
	else
		derivation->out_of_memory = true;
	free(text);
}

static void
allow(struct derivation *derivation, const char *device)
{
	if (device && !user_gave(derivation, TOPIC(EAL_NO_PCI) | TOPIC(EAL_BLOCK)) &&
	    note_allowed(derivation, device)) {
		add(derivation, "-a");
		add(derivation, device);
	}
}

static void
derive_devices(struct derivation *derivation)
{
	const struct eal_plan *plan = derivation->plan;

	for (unsigned i = 0; i < plan->link_count; i++) {
		allow(derivation, plan->links[i].bus_device);
		for (unsigned j = 0; j < DRIVER_COMPANIONS_MAX; j++)
			allow(derivation, plan->links[i].companions[j]);
	}
	if (!derivation->has_nic &&
	    !user_gave(derivation, TOPIC(EAL_NO_PCI) | TOPIC(EAL_ALLOW) | TOPIC(EAL_BLOCK)))
		add(derivation, "--no-pci");
}

static void
choose_pages(struct derivation *derivation)
{
	const struct eal_plan *plan = derivation->plan;

	for (unsigned i = 0; i < plan->link_count; i++) {
		derivation->has_nic |=
			plan->links[i].bus_device && !user_gave(derivation, TOPIC(EAL_NO_PCI));
		derivation->physical_addresses |= plan->links[i].physical_addresses;
	}
	derivation->result->hugepages = !user_gave(derivation, TOPIC(EAL_NO_HUGE)) &&
					(derivation->has_nic || derivation->physical_addresses ||
					 user_gave(derivation, IMPLY_HUGEPAGES));
}

static void
derive_memory(struct derivation *derivation)
{
	const struct eal_plan *plan = derivation->plan;
	struct eal_arguments *result = derivation->result;
	uint64_t mib = plan->more_links_may_follow ? SPARE_MIB_FOR_MORE_LINKS : SPARE_MIB;

	if (!result->hugepages && !user_gave(derivation, TOPIC(EAL_NO_HUGE)))
		add(derivation, "--no-huge");
	if (derivation->physical_addresses && !user_gave(derivation, TOPIC(EAL_IOVA_MODE)))
		add(derivation, "--iova-mode=pa");
	/* A vhost back end takes only a few descriptors for the memory that it is to map. */
	if (result->hugepages && plan->has_virtio_user)
		add(derivation, "--single-file-segments");
	if (user_gave(derivation, TOPIC(EAL_MEMORY) | TOPIC(EAL_NODE_MEMORY)))
		return;
	/* On hugepages the EAL takes more as it needs them. */
	if (result->hugepages)
		mib = SPARE_MIB_ON_HUGEPAGES;
	for (unsigned i = 0; i < plan->link_count; i++)
		mib += (plan->links[i].memory_bytes >> 20) + 1;
	add(derivation, "-m");
	append(derivation, &result->command, "%llu", (unsigned long long)mib);
}

/* Where the EAL makes its "dpdk" directory. */
static const char *
runtime_base(void)
{
	const char *base = getenv("RUNTIME_DIRECTORY");

	if (!base)
		base = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
	return base ? base : "/tmp";
}

/* If not, the EAL would fail to start, or would put the socket in /tmp for all to see. */
static bool
telemetry_has_a_place(void)
{
	char path[sizeof(((struct sockaddr_un *)0)->sun_path) -
		  sizeof("/weft-4194304/dpdk_telemetry.v2") + 1];

	if (snprintf(path, sizeof(path), "%s/dpdk", runtime_base()) >= (int)sizeof(path))
		return false;
	return access(path, W_OK | X_OK) == 0 ||
	       (errno == ENOENT && access(runtime_base(), W_OK | X_OK) == 0);
}

/* Keeps the process from meeting others, unless the user wants it to. */
static void
derive_privacy(struct derivation *derivation)
{
	struct eal_arguments *result = derivation->result;

	result->shared = user_gave(derivation, TOPIC(EAL_PROCESS_TYPE));
	if (result->shared)
		return;
	if (!user_gave(derivation, TOPIC(EAL_IN_MEMORY) | TOPIC(EAL_NO_SHCONF))) {
		bool needs_files =
			user_gave(derivation, TOPIC(EAL_HUGE_FILES) | TOPIC(EAL_LEGACY_MEMORY));

		add(derivation, result->hugepages && !needs_files ? "--in-memory" : "--no-shconf");
	}
	result->own_runtime_directory = !user_gave(derivation, TOPIC(EAL_FILE_PREFIX));
	if (result->own_runtime_directory && derivation->plan->only_described)
		append(derivation, &result->command, "--file-prefix=weft-PID");
	else if (result->own_runtime_directory)
		append(derivation, &result->command, "--file-prefix=weft-%d", (int)getpid());
	if (!user_gave(derivation, TOPIC(EAL_TELEMETRY)) && !telemetry_has_a_place())
		add(derivation, "--no-telemetry");
}

int
eal_plan_check(const struct eal_plan *plan)
{
	for (unsigned i = 0; i < plan->argument_count; i++)
		if (!plan->arguments[i])
			return error_set(-EINVAL, "EAL argument %u is NULL", i);
	if (!plan->lcores && plan->lcore_count > RTE_MAX_LCORE)
		return error_set(-EINVAL, "expected at most %u lcores, not %u", RTE_MAX_LCORE,
				 plan->lcore_count);
	for (unsigned i = 0; plan->lcores && i < plan->lcore_count; i++)
		if (plan->lcores[i] >= RTE_MAX_LCORE)
			return error_set(-EINVAL, "expected an lcore from 0 to %u, not %u",
					 RTE_MAX_LCORE - 1, plan->lcores[i]);
	return 0;
}

/*
 * The user's words come last, so that an option which lacks its value cannot swallow a derived one.
 */
static void
derive(struct derivation *derivation, const struct eal_cpus *cpus)
{
	const struct eal_plan *plan = derivation->plan;
	struct eal_arguments *result = derivation->result;

	add(derivation, "weft");
	choose_pages(derivation);
	/* Drivers allocate on their lcore's node. Weft moves the lcores later. */
	derive_lcores(derivation, result->hugepages && CPU_COUNT(&cpus->with_hugepages)
					  ? &cpus->with_hugepages
					  : &cpus->all);
	derive_devices(derivation);
	derive_memory(derivation);
	derive_privacy(derivation);
	for (unsigned i = 0; i < plan->argument_count; i++)
		if (!derivation->withheld[i])
			add(derivation, plan->arguments[i]);
	result->wants_logs = user_gave(derivation, TOPIC(EAL_LOG_LEVEL) | TOPIC(EAL_VERSION));
	result->lists_devices =
		user_gave(derivation, TOPIC(EAL_ALLOW) | TOPIC(EAL_BLOCK) | TOPIC(EAL_VDEV));
}

int
eal_arguments_derive(const struct eal_plan *plan, const struct eal_cpus *cpus,
		     struct eal_arguments *arguments)
{
	struct derivation derivation = { .plan = plan, .result = arguments };
	int status = eal_plan_check(plan);

	*arguments = (struct eal_arguments){ 0 };
	if (status < 0)
		return status;
	derivation.withheld = calloc((size_t)plan->argument_count + 1, sizeof(bool));
	if (!derivation.withheld)
		return error_set(-ENOMEM, "out of memory");
	status = eal_options_scan(plan->arguments, plan->argument_count, note_option, &derivation);
	if (status == 0)
		derive(&derivation, cpus);
	free_words(&derivation.allowed);
	free(derivation.withheld);
	return derivation.out_of_memory ? error_set(-ENOMEM, "out of memory") : status;
}

void
eal_arguments_free(struct eal_arguments *arguments)
{
	free_words(&arguments->command);
	free_words(&arguments->withheld_devices);
}
