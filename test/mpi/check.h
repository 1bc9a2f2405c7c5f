/* What the MPI test programs share. Each argument of such a program names a check to run. */
#ifndef TEST_MPI_CHECK_H
#define TEST_MPI_CHECK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

#define check(condition) \
	((condition) ? (void)0 \
		     : (fprintf(stderr, "rank %d, line %d: not %s\n", rank, __LINE__, #condition), \
			(void)MPI_Abort(WORLD, 1)))

struct named_check {
	const char *name;
	void (*run)(void);
};

static int rank, ranks;

static inline void *
zeroed(size_t count, size_t bytes)
{
	void *memory = calloc(count, bytes);

	if (!memory)
		abort();
	return memory;
}

static inline int
run_checks(int argc, char **argv, const struct named_check *checks, size_t count)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	for (int i = 1; i < argc; i++)
		for (size_t j = 0; j < count; j++)
			if (strcmp(argv[i], checks[j].name) == 0) {
				MPI_Barrier(WORLD);
				checks[j].run();
				MPI_Barrier(WORLD);
				if (!rank)
					printf("passed %s\n", argv[i]);
				fflush(stdout);
			}
	return MPI_Finalize();
}

#endif
