/* What the benchmarks that use the public calls have in common. */
#ifndef TEST_BENCH_BENCH_H
#define TEST_BENCH_BENCH_H

#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include <weft.h>

static inline void
check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", strerror(-result), weft_last_error());
}

/* Moves the calling thread to the first or the second of the CPUs that it may use. */
static inline void
pin_to_cpu(bool second)
{
	cpu_set_t cpus;
	int cpu = -1;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) || CPU_COUNT(&cpus) < 2)
		errx(EXIT_FAILURE, "each end needs a CPU of its own");
	for (int left = 1 + second; left; left -= CPU_ISSET(cpu, &cpus))
		cpu++;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static inline double
number(const char *name, const char *text, double least, double most)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *end || !(value >= least && value <= most))
		errx(2, "%s must be from %g to %g", name, least, most);
	return value;
}

#endif
