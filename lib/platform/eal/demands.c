#include "platform/eal/demands.h"

#include <stdlib.h>

#include <rte_config.h>

#include "platform/eal/options.h"
#include "support/util.h"

struct reading {
	uint64_t memory_bytes;
	unsigned long main_lcore; /* or RTE_MAX_LCORE for the lowest */
	cpu_set_t cpus[RTE_MAX_LCORE]; /* by lcore; empty if there is no such lcore */
};

/* Reads "3", "3-5" or "(1,3-5)", and returns where that ends. */
static const char *
read_set(const char *text, cpu_set_t *set)
{
	bool is_group = *text == '(';
	char *end = (char *)text;

	CPU_ZERO(set);
	do {
		unsigned long first = strtoul(end + is_group, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

		for (unsigned long i = MIN(first, last); i <= MAX(first, last) && i < CPU_SETSIZE;
		     i++)
			CPU_SET(i, set);
	} while (is_group && *end == ',');
	return end + (is_group && *end == ')');
}

/* Each entry is "LCORES@CPUS", or lcores alone: a group shares its CPUs, and a range does not. */
static void
read_lcores(struct reading *reading, const char *text)
{
	do {
		cpu_set_t lcores, cpus;
		bool shares = *text == '(';

		text = read_set(text, &lcores);
		cpus = lcores;
		if (*text == '@') {
			text = read_set(text + 1, &cpus);
			shares = true;
		}
		for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; lcore++) {
			if (CPU_ISSET(lcore, &lcores) && shares)
				reading->cpus[lcore] = cpus;
			else if (CPU_ISSET(lcore, &lcores))
				CPU_SET(lcore, &reading->cpus[lcore]);
		}
	} while (*text++ == ',');
}

static void
read_mask(struct reading *reading, const char *text)
{
	size_t length = strlen(text);

	for (unsigned lcore = 0; lcore < RTE_MAX_LCORE && lcore / 4 < length; lcore++) {
		const char digit[] = { text[length - 1 - lcore / 4], '\0' };

		if (strtoul(digit, NULL, 16) >> lcore % 4 & 1)
			CPU_SET(lcore, &reading->cpus[lcore]);
	}
}

static void
read_option(const struct eal_option *option, void *context)
{
	struct reading *reading = context;

	if (option->topic == EAL_LCORES) {
		read_lcores(reading, option->value);
	} else if (option->topic == EAL_LCORE_MASK) {
		read_mask(reading, option->value);
	} else if (option->topic == EAL_MAIN_LCORE) {
		reading->main_lcore = strtoul(option->value, NULL, 0);
	} else if (option->topic == EAL_MEMORY) {
		reading->memory_bytes = strtoul(option->value, NULL, 10) * MIB;
	} else if (option->topic == EAL_NODE_MEMORY) {
		for (char *size = (char *)option->value; size; size = strchr(size, ','))
			reading->memory_bytes += strtoul(size + (*size == ','), &size, 10) * MIB;
	}
}

struct eal_demands
eal_demands_of(const struct eal_words *command)
{
	struct reading reading = { .main_lcore = RTE_MAX_LCORE };
	struct eal_demands demands = { 0 };

	eal_options_scan((const char *const *)command->words + 1, command->count - 1, read_option,
			 &reading);
	demands.memory_bytes = reading.memory_bytes;
	for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; lcore++)
		if (CPU_COUNT(&reading.cpus[lcore]) &&
		    (demands.lcore_count++ == 0 || lcore == reading.main_lcore))
			demands.main_cpus = reading.cpus[lcore];
	return demands;
}
