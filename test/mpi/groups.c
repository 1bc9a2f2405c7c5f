/* What any number of ranks do together. */
#include <signal.h>
#include <sys/wait.h>

#include "check.h"

#define COUNT_MAX 300000
#define COUNT_STEP 23

/* Longer than a peer's host may report errors before the peer counts as dead. */
#define SUSPENDED_SECONDS 25

static int
value_of(int owner, int index)
{
	return 7 * owner + index;
}

static void
check_collectives(int count, int *own, int *all)
{
	int wrong = 0;

	for (int i = 0; i < count * ranks; i++)
		own[i] = value_of(rank, i);
	MPI_Allreduce(own, all, count, MPI_INT, MPI_MAX, WORLD);
	for (int i = 0; i < count; i++)
		wrong += all[i] != value_of(ranks - 1, i);
	MPI_Alltoall(own, count, MPI_INT, all, count, MPI_INT, WORLD);
	for (int i = 0; i < count * ranks; i++)
		wrong += all[i] != value_of(i / count, rank * count + i % count);
	MPI_Allgather(own, count, MPI_INT, all, count, MPI_INT, WORLD);
	for (int i = 0; i < count * ranks; i++)
		wrong += all[i] != value_of(i / count, i % count);
	MPI_Bcast(own, count, MPI_INT, ranks - 1, WORLD);
	for (int i = 0; i < count; i++)
		wrong += own[i] != value_of(ranks - 1, i);
	check(wrong == 0);
}

static void
collectives(void)
{
	int *own = zeroed(ranks, COUNT_MAX * sizeof(int)),
	    *all = zeroed(ranks, COUNT_MAX * sizeof(int));

	for (int count = 1; count <= COUNT_MAX; count *= COUNT_STEP)
		check_collectives(count, own, all);
	free(own);
	free(all);
}

/* Every rank sends to every rank at once. Prints the time of the rounds after the first. */
static void
all_to_all(void)
{
	const size_t bytes = 256 << 10;
	char *sent = zeroed(ranks, bytes), *received = zeroed(ranks, bytes);
	MPI_Request *requests = zeroed(ranks, 2 * sizeof(MPI_Request));
	double start = 0;

	memset(sent, rank, ranks * bytes);
	for (int round = 0; round < 4; round++) {
		if (round == 1) {
			MPI_Barrier(WORLD);
			start = MPI_Wtime();
		}
		for (int peer = 0; peer < ranks; peer++)
			MPI_Irecv(received + peer * bytes, (int)bytes, MPI_CHAR, peer, 0, WORLD,
				  &requests[peer]);
		for (int peer = 0; peer < ranks; peer++)
			MPI_Isend(sent + peer * bytes, (int)bytes, MPI_CHAR, peer, 0, WORLD,
				  &requests[ranks + peer]);
		MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
	}
	MPI_Barrier(WORLD);
	if (!rank)
		printf("three rounds took %.4f s\n", MPI_Wtime() - start);
	for (size_t i = 0; i < ranks * bytes; i++)
		check(received[i] == (char)(i / bytes));
	free(sent);
	free(received);
	free(requests);
}

/* Stops this rank from outside, as a scheduler or a debugger does, and later lets it go on. */
static void
suspend(int seconds)
{
	pid_t self = getpid(), child = fork();

	check(child >= 0);
	if (child == 0) {
		kill(self, SIGSTOP);
		sleep(seconds);
		kill(self, SIGCONT);
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

/* The last rank is stopped for longest, and before some of the others have first sent to it. */
static void
suspended(void)
{
	int *ones = zeroed(ranks, sizeof(int)), *all = zeroed(ranks, sizeof(int));

	suspend(rank == ranks - 1 ? SUSPENDED_SECONDS : 1);
	for (int peer = 0; peer < ranks; peer++)
		ones[peer] = 1;
	MPI_Alltoall(ones, 1, MPI_INT, all, 1, MPI_INT, WORLD);
	check(memcmp(ones, all, ranks * sizeof(int)) == 0);
	free(ones);
	free(all);
}

int
main(int argc, char **argv)
{
	static const struct named_check checks[] = {
		{ "collectives", collectives },
		{ "all-to-all", all_to_all },
		{ "suspended", suspended },
	};

	return run_checks(argc, argv, checks, COUNT_OF(checks));
}
