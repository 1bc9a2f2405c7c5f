/* One-sided calls, on any number of ranks. Each rank works on the next one's window. */
#include <time.h>

#include "check.h"

#define COUNT_MAX 300000
#define COUNT_STEP 23
#define INCREMENTS 100
#define PATIENCE_SECONDS 30

/* MPICH 5 makes accumulates out of messages, which the target must serve, on any provider. */
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 50000000
#define HAS_NETWORK_ATOMICS false
#else
#define HAS_NETWORK_ATOMICS true
#endif

static int
next_rank(void)
{
	return (rank + 1) % ranks;
}

static int
previous_rank(void)
{
	return (rank + ranks - 1) % ranks;
}

static void
check_fenced(int count, int *exposed, int *own, int *fetched)
{
	MPI_Win window;
	int wrong = 0;

	for (int i = 0; i < count; i++)
		own[i] = rank + i;
	MPI_Win_create(exposed, (MPI_Aint)(count * sizeof(int)), sizeof(int), MPI_INFO_NULL, WORLD,
		       &window);
	MPI_Win_fence(0, window);
	MPI_Put(own, count, MPI_INT, next_rank(), 0, count, MPI_INT, window);
	MPI_Win_fence(0, window);
	MPI_Accumulate(own, count, MPI_INT, next_rank(), 0, count, MPI_INT, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Get(fetched, count, MPI_INT, next_rank(), 0, count, MPI_INT, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int i = 0; i < count; i++)
		wrong += fetched[i] != 2 * (rank + i) || exposed[i] != 2 * (previous_rank() + i);
	check(wrong == 0);
	MPI_Win_free(&window);
}

static void
fences(void)
{
	static int exposed[COUNT_MAX], own[COUNT_MAX], fetched[COUNT_MAX];

	for (int count = 1; count <= COUNT_MAX; count *= COUNT_STEP)
		check_fenced(count, exposed, own, fetched);
}

/* MPICH uses the network's atomics only with these hints. */
static MPI_Win
allocate_window(size_t count, volatile int64_t **memory)
{
	MPI_Info info;
	MPI_Win window;

	MPI_Info_create(&info);
	MPI_Info_set(info, "disable_shm_accumulate", "true");
	MPI_Info_set(info, "which_accumulate_ops", "sum,no_op,cswap");
	MPI_Win_allocate((MPI_Aint)(count * sizeof(int64_t)), sizeof(int64_t), info, WORLD,
			 (void *)memory, &window);
	MPI_Info_free(&info);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
	memset((void *)*memory, 0, count * sizeof(int64_t));
	MPI_Win_unlock(rank, window);
	MPI_Barrier(WORLD);
	return window;
}

static int64_t
fetch_and(MPI_Op op, int64_t operand, int target, int index, MPI_Win window)
{
	int64_t old;

	MPI_Fetch_and_op(&operand, &old, MPI_INT64_T, target, index, op, window);
	MPI_Win_flush(target, window);
	return old;
}

static void
increment_by_swap(int index, MPI_Win window)
{
	for (int64_t expected = -1, seen = 0; seen != expected;) {
		int64_t wanted = (expected = seen) + 1;

		MPI_Compare_and_swap(&wanted, &expected, &seen, MPI_INT64_T, 0, index, window);
		MPI_Win_flush(0, window);
	}
}

/* All ranks count on rank 0: by addition, by swapping, and under an exclusive lock. */
static void
counters(void)
{
	volatile int64_t *memory;
	MPI_Win window = allocate_window(3, &memory);

	for (int i = 0; i < INCREMENTS; i++) {
		int64_t value;

		MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
		fetch_and(MPI_SUM, 1, 0, 0, window);
		increment_by_swap(1, window);
		MPI_Win_unlock(0, window);
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
		MPI_Get(&value, 1, MPI_INT64_T, 0, 2, 1, MPI_INT64_T, window);
		MPI_Win_flush(0, window);
		value++;
		MPI_Put(&value, 1, MPI_INT64_T, 0, 2, 1, MPI_INT64_T, window);
		MPI_Win_unlock(0, window);
	}
	MPI_Barrier(WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	for (int index = 0; index < 3; index++)
		check(fetch_and(MPI_NO_OP, 0, 0, index, window) == (int64_t)INCREMENTS * ranks);
	MPI_Win_unlock(0, window);
	MPI_Win_free(&window);
}

/* Every second cell of a dynamic window, with only the two neighbours synchronised. */
static void
strided_and_dynamic(void)
{
	enum {
		COUNT = 1000
	};
	static double exposed[2 * COUNT], own[COUNT];
	MPI_Aint address, next_address;
	MPI_Group world, origin, target;
	MPI_Datatype strided;
	MPI_Win window;

	for (int i = 0; i < COUNT; i++)
		own[i] = rank + i + 0.5;
	MPI_Type_vector(COUNT, 1, 2, MPI_DOUBLE, &strided);
	MPI_Type_commit(&strided);
	MPI_Comm_group(WORLD, &world);
	MPI_Group_incl(world, 1, (int[]){ previous_rank() }, &origin);
	MPI_Group_incl(world, 1, (int[]){ next_rank() }, &target);
	MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
	MPI_Win_attach(window, exposed, sizeof(exposed));
	MPI_Get_address(exposed, &address);
	MPI_Sendrecv(&address, 1, MPI_AINT, previous_rank(), 0, &next_address, 1, MPI_AINT,
		     next_rank(), 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Win_post(origin, 0, window);
	MPI_Win_start(target, 0, window);
	MPI_Put(own, COUNT, MPI_DOUBLE, next_rank(), next_address, 1, strided, window);
	MPI_Win_complete(window);
	MPI_Win_wait(window);
	for (int i = 0; i < 2 * COUNT; i++)
		check(exposed[i] == (i % 2 ? 0 : previous_rank() + i / 2.0 + 0.5));
	MPI_Win_detach(window, exposed);
	MPI_Win_free(&window);
	MPI_Type_free(&strided);
}

/* Rank 1 makes no MPI call until rank 0 has written, read and added, and then raised a flag. */
static void
computing_target(void)
{
	static int64_t own[COUNT_MAX], fetched[COUNT_MAX];
	const int flag = COUNT_MAX;
	volatile int64_t *memory;
	MPI_Win window = allocate_window(COUNT_MAX + 1, &memory);

	MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
	MPI_Barrier(WORLD);
	if (rank == 0) {
		usleep(100000);
		for (int i = 0; i < COUNT_MAX; i++)
			own[i] = i;
		MPI_Put(own, COUNT_MAX, MPI_INT64_T, 1, 0, COUNT_MAX, MPI_INT64_T, window);
		MPI_Win_flush(1, window);
		MPI_Get(fetched, COUNT_MAX, MPI_INT64_T, 1, 0, COUNT_MAX, MPI_INT64_T, window);
		MPI_Win_flush(1, window);
		check(memcmp(own, fetched, sizeof(own)) == 0);
		check(!HAS_NETWORK_ATOMICS || fetch_and(MPI_SUM, 5, 1, 7, window) == 7);
		MPI_Put(&own[1], 1, MPI_INT64_T, 1, flag, 1, MPI_INT64_T, window);
		MPI_Win_flush(1, window);
	}
	for (time_t start = time(NULL); rank == 1 && !memory[flag];)
		check(time(NULL) - start < PATIENCE_SECONDS);
	MPI_Win_sync(window);
	check(rank != 1 || memory[7] == 7 + 5 * HAS_NETWORK_ATOMICS);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

int
main(int argc, char **argv)
{
	static const struct named_check checks[] = {
		{ "fences", fences },
		{ "counters", counters },
		{ "dynamic", strided_and_dynamic },
		{ "computing", computing_target },
	};

	return run_checks(argc, argv, checks, COUNT_OF(checks));
}
