/* What MPI programs ask of a transport. Each argument names a check to run on two ranks. */
#include <signal.h>

#include "check.h"

#define LARGE_WORDS 100000
#define SIZE_COUNT COUNT_OF(sizes)

/* In words: empty, two in one packet, either side of the eager limit, a few fragments, and many. */
static const int sizes[] = { 0, 1, 100, 505, 506, 1000, LARGE_WORDS };

static uint64_t buffer[LARGE_WORDS];

static uint64_t *
fill(uint64_t *words, size_t count, int tag)
{
	for (size_t i = 0; i < count; i++)
		words[i] = i << 24 | (unsigned)tag;
	return words;
}

static bool
holds(const uint64_t *words, size_t count, int tag)
{
	uint64_t difference = 0;

	for (size_t i = 0; i < count; i++)
		difference |= words[i] ^ (i << 24 | (unsigned)tag);
	return !difference;
}

static int
count_in(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_UINT64_T, &count);
	return count;
}

static void
send_words(int count, int tag)
{
	MPI_Send(fill(buffer, count, tag), count, MPI_UINT64_T, !rank, tag, WORLD);
}

static void
expect_words(int count, int tag)
{
	MPI_Status status;

	MPI_Recv(buffer, LARGE_WORDS, MPI_UINT64_T, !rank, tag, WORLD, &status);
	check(count_in(&status) == count && holds(buffer, count, tag));
}

/* They return before any is received, and the last comes out first. */
static void
buffered_sends(void)
{
	static char attached[2 * sizeof(buffer)];
	void *detached;
	int bytes;

	MPI_Buffer_attach(attached, sizeof(attached));
	for (size_t i = 0; i < SIZE_COUNT; i++)
		MPI_Bsend(fill(buffer, sizes[i], (int)i), sizes[i], MPI_UINT64_T, !rank, (int)i,
			  WORLD);
	MPI_Barrier(WORLD);
	for (size_t i = SIZE_COUNT; i-- > 0;)
		expect_words(sizes[i], (int)i);
	MPI_Buffer_detach(&detached, &bytes);
}

static void
synchronous_sends(void)
{
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		MPI_Request request;
		int done;

		if (rank) {
			expect_words(0, 2);
			send_words(0, 3);
			expect_words(0, 4);
			expect_words(sizes[i], 1);
			continue;
		}
		MPI_Issend(fill(buffer, sizes[i], 1), sizes[i], MPI_UINT64_T, 1, 1, WORLD,
			   &request);
		send_words(0, 2);
		expect_words(0, 3);
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
		check(!done);
		send_words(0, 4);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
}

static void
probes(void)
{
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		MPI_Message message;
		MPI_Status status;
		int found;

		if (!rank) {
			send_words(sizes[i], 5);
			expect_words(0, 6);
			continue;
		}
		MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		check(status.MPI_SOURCE == 0 && status.MPI_TAG == 5 &&
		      count_in(&status) == sizes[i]);
		MPI_Iprobe(0, 99, WORLD, &found, &status);
		check(!found);
		MPI_Mprobe(0, 5, WORLD, &message, &status);
		MPI_Iprobe(0, 5, WORLD, &found, &status);
		check(!found);
		MPI_Mrecv(buffer, sizes[i], MPI_UINT64_T, &message, &status);
		check(holds(buffer, sizes[i], 5));
		send_words(0, 6);
	}
}

/* The sender must learn of a match that a probe made, however the message is then received. */
static void
matched_probes(void)
{
	for (size_t i = 0; i < 2 * SIZE_COUNT; i++) {
		int count = sizes[i / 2], found = 0;
		MPI_Message message;
		MPI_Request request;

		if (!rank) {
			MPI_Ssend(fill(buffer, count, 17), count, MPI_UINT64_T, 1, 17, WORLD);
		} else if (i % 2) {
			MPI_Mprobe(0, 17, WORLD, &message, MPI_STATUS_IGNORE);
			MPI_Mrecv(buffer, count, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
		} else {
			while (!found)
				MPI_Improbe(MPI_ANY_SOURCE, 17, WORLD, &found, &message,
					    MPI_STATUS_IGNORE);
			MPI_Imrecv(buffer, count, MPI_UINT64_T, &message, &request);
			for (int done = 0; !done;)
				MPI_Test(&request, &done, MPI_STATUS_IGNORE);
		}
		check(holds(buffer, count, 17));
		memset(buffer, 0, sizeof(buffer));
	}
}

/* Small messages do not overtake large ones. A rank's own messages match too. */
static void
wildcards(void)
{
	static uint64_t sent[SIZE_COUNT][LARGE_WORDS];
	MPI_Request requests[2 * SIZE_COUNT];
	size_t next[2] = { SIZE_COUNT, SIZE_COUNT };

	for (size_t i = SIZE_COUNT; i-- > 0;) {
		fill(sent[i], sizes[i], (int)i);
		for (int to = 0; to < 2; to++)
			MPI_Isend(sent[i], sizes[i], MPI_UINT64_T, to, (int)i, WORLD,
				  &requests[2 * i + to]);
	}
	while (next[0] || next[1]) {
		MPI_Status status;

		MPI_Recv(buffer, LARGE_WORDS, MPI_UINT64_T, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
			 &status);

		size_t i = --next[status.MPI_SOURCE];

		check(status.MPI_TAG == (int)i && count_in(&status) == sizes[i] &&
		      holds(buffer, sizes[i], (int)i));
	}
	MPI_Waitall(2 * SIZE_COUNT, requests, MPI_STATUSES_IGNORE);
}

static void
cancel(void)
{
	MPI_Request request;
	MPI_Status status;
	uint64_t untouched = 0;
	int cancelled;

	MPI_Irecv(&untouched, 1, MPI_UINT64_T, !rank, 7, WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	MPI_Barrier(WORLD);
	send_words(1, 7);
	expect_words(1, 7);
	check(cancelled && !untouched);
}

/* MPI lets the cancellation fail, but then the message must arrive. */
static void
cancelled_sends(void)
{
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		MPI_Request request;
		MPI_Status status;
		int cancelled;

		if (rank) {
			expect_words(sizes[i], 16);
			continue;
		}
		MPI_Isend(fill(buffer, sizes[i], 16), sizes[i], MPI_UINT64_T, 1, 16, WORLD,
			  &request);
		MPI_Cancel(&request);
		MPI_Wait(&request, &status);
		MPI_Test_cancelled(&status, &cancelled);
		if (cancelled)
			send_words(sizes[i], 16);
	}
}

static void
truncation(void)
{
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	for (size_t i = 2; i < SIZE_COUNT; i++) {
		int kind;

		if (!rank) {
			send_words(sizes[i], 8);
			continue;
		}
		buffer[10] = 0;
		MPI_Error_class(MPI_Recv(buffer, 10, MPI_UINT64_T, 0, 8, WORLD, MPI_STATUS_IGNORE),
				&kind);
		check(kind == MPI_ERR_TRUNCATE && holds(buffer, 10, 8));
		check(!buffer[10]);
	}
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The message that is wanted first lies behind all the others. */
static void
flood(void)
{
	const int count = 50000;

	for (int i = 0; i < count && !rank; i++)
		send_words(i % 200, i % 1000 + 10);
	if (!rank) {
		send_words(1, 9);
		return;
	}
	expect_words(1, 9);
	for (int i = 0; i < count; i++)
		expect_words(i % 200, i % 1000 + 10);
}

/* As flood(), but all are started at once, and they are far more than the transport queues. */
static void
burst(void)
{
	static MPI_Request requests[30000];
	const int count = sizeof(requests) / sizeof(MPI_Request), words = 400;

	if (rank) {
		expect_words(0, 19);
		for (int i = 0; i < count; i++)
			expect_words(words, 18);
		return;
	}
	fill(buffer, words, 18);
	for (int i = 0; i < count; i++)
		MPI_Isend(buffer, words, MPI_UINT64_T, 1, 18, WORLD, &requests[i]);
	MPI_Send(NULL, 0, MPI_UINT64_T, 1, 19, WORLD);
	MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

/* Rank 1 is stopped, so it can acknowledge nothing, and rank 0 wakes it once the sends return. */
static void
small_sends_to_a_stopped_rank(void)
{
	int process = getpid();

	MPI_Bcast(&process, 1, MPI_INT, 1, WORLD);
	if (!rank)
		kill(process, SIGSTOP);
	for (int i = 0; i < 100; i++)
		(rank ? expect_words : send_words)(10, 20);
	if (!rank)
		kill(process, SIGCONT);
}

/* As burst(), but with more bytes than FI_WEFT_UNEXPECTED_LIMIT has by default. */
static void
overflow(void)
{
	static MPI_Request requests[10000];
	const int words = 5000;

	if (rank) {
		expect_words(0, 22);
		for (size_t i = 0; i < COUNT_OF(requests); i++)
			expect_words(words, 21);
		return;
	}
	fill(buffer, words, 21);
	for (size_t i = 0; i < COUNT_OF(requests); i++)
		MPI_Isend(buffer, words, MPI_UINT64_T, 1, 21, WORLD, &requests[i]);
	MPI_Send(NULL, 0, MPI_UINT64_T, 1, 22, WORLD);
	MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
}

/* A long message is sent first, and its bytes must get past all the short ones that follow it. */
static void
long_before_flood(void)
{
	static MPI_Request requests[5000];
	static uint64_t first[LARGE_WORDS];
	const int words = 1000;

	if (rank) {
		sleep(1);
		expect_words(LARGE_WORDS, 23);
		for (size_t i = 1; i < COUNT_OF(requests); i++)
			expect_words(words, 24);
		return;
	}
	MPI_Isend(fill(first, LARGE_WORDS, 23), LARGE_WORDS, MPI_UINT64_T, 1, 23, WORLD, requests);
	fill(buffer, words, 24);
	for (size_t i = 1; i < COUNT_OF(requests); i++)
		MPI_Isend(buffer, words, MPI_UINT64_T, 1, 24, WORLD, &requests[i]);
	MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
}

static void
over_two_gibibytes(void)
{
	const int count = (1 << 28) + 1000;
	uint64_t *words = zeroed(count, sizeof(*words));

	if (rank)
		MPI_Recv(words, count, MPI_UINT64_T, 0, 11, WORLD, MPI_STATUS_IGNORE);
	else
		MPI_Send(fill(words, count, 11), count, MPI_UINT64_T, 1, 11, WORLD);
	check(holds(words, count, 11));
	free(words);
}

/* What rank 0 sent last arrives while it is away, however much of it is lost at first. */
static void
silent_minute(void)
{
	const int seconds = 60, count = 50;
	double start = MPI_Wtime();

	for (int i = 0; i < count; i++)
		(rank ? expect_words : send_words)(1000, 12);
	if (rank) {
		check(MPI_Wtime() - start < seconds - 5);
		send_words(1, 13);
		sleep(seconds); /* rather than poll all that time */
		expect_words(LARGE_WORDS, 14);
		return;
	}
	sleep(seconds);
	expect_words(1, 13);
	send_words(LARGE_WORDS, 14);
}

static void
lose_a_rank(int signal)
{
	if (rank) {
		expect_words(0, 15);
		raise(signal);
	}
	send_words(0, 15);
	expect_words(1, 15);
}

/* mpirun itself does not notice this. */
static void
frozen_rank(void)
{
	lose_a_rank(SIGSTOP);
}

static void
killed_rank(void)
{
	lose_a_rank(SIGKILL);
}

int
main(int argc, char **argv)
{
	static const struct named_check checks[] = {
		{ "bsend", buffered_sends },
		{ "ssend", synchronous_sends },
		{ "probe", probes },
		{ "wildcards", wildcards },
		{ "cancel", cancel },
		{ "truncation", truncation },
		{ "flood", flood },
		{ "burst", burst },
		{ "mprobe", matched_probes },
		{ "cancel-send", cancelled_sends },
		{ "stopped", small_sends_to_a_stopped_rank },
		{ "overflow", overflow },
		{ "long-first", long_before_flood },
		{ "huge", over_two_gibibytes },
		{ "silent", silent_minute },
		{ "frozen", frozen_rank },
		{ "killed", killed_rank },
	};

	return run_checks(argc, argv, checks, COUNT_OF(checks));
}
