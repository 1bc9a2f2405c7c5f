/*
 * Every way of sending, with datatypes whose data does not start at the buffer's address. On two
 * ranks. Prints each combination that gives wrong data, and then how many were right.
 */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

#define LENGTH_MAX 20000
#define CELLS (4 * LENGTH_MAX)
#define OFFSET 24

/* Element i of the type is cell `first + i * stride` of an array that is passed from `origin`. */
struct layout {
	const char *name;
	MPI_Datatype type;
	int origin, first, stride;
};

/* Moves one item of `sent_type` to the other rank, and takes one of `received_type` from it. */
struct exchange {
	const int *sent;
	MPI_Datatype sent_type;
	int *received;
	MPI_Datatype received_type;
};

typedef int (*send_call)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static int rank;

static struct layout
layout_of(size_t kind, int length)
{
	struct layout layout = { .first = OFFSET, .stride = 1 };
	const MPI_Aint offset_bytes = OFFSET * sizeof(int);
	MPI_Datatype inner;

	switch (kind) {
	case 0:
		layout.name = "row of a subarray";
		layout.first = 2 * length;
		MPI_Type_create_subarray(2, (int[]){ 4, length }, (int[]){ 1, length },
					 (int[]){ 2, 0 }, MPI_ORDER_C, MPI_INT, &layout.type);
		break;
	case 1:
		layout.name = "column of a subarray";
		layout.first = 1;
		layout.stride = 3;
		MPI_Type_create_subarray(2, (int[]){ length, 3 }, (int[]){ length, 1 },
					 (int[]){ 0, 1 }, MPI_ORDER_C, MPI_INT, &layout.type);
		break;
	case 2:
		layout.name = "indexed block";
		MPI_Type_indexed(1, &length, (int[]){ OFFSET }, MPI_INT, &layout.type);
		break;
	case 3:
		layout.name = "struct below its address";
		layout.origin = 2 * OFFSET;
		MPI_Type_create_struct(1, &length, (MPI_Aint[]){ -offset_bytes },
				       (MPI_Datatype[]){ MPI_INT }, &layout.type);
		break;
	default:
		layout.name = "resized block";
		MPI_Type_create_hindexed(1, &length, &offset_bytes, MPI_INT, &inner);
		MPI_Type_create_resized(inner, 0, CELLS * sizeof(int), &layout.type);
		MPI_Type_free(&inner);
	}
	MPI_Type_commit(&layout.type);
	return layout;
}

#define LAYOUT_COUNT 5

/* The analyser knows neither persistent requests nor most calls that make a request. */
static void
finish(MPI_Request *request)
{
	for (int done = 0; !done;)
		MPI_Test(request, &done, MPI_STATUS_IGNORE);
	if (*request != MPI_REQUEST_NULL)
		MPI_Request_free(request);
}

/* The barrier makes a ready send legal. */
static void
point_to_point(const struct exchange *exchange, send_call send, bool is_persistent)
{
	MPI_Request sending, receiving;

	MPI_Recv_init(exchange->received, 1, exchange->received_type, !rank, 0, WORLD, &receiving);
	MPI_Start(&receiving);
	MPI_Barrier(WORLD);
	send(exchange->sent, 1, exchange->sent_type, !rank, 0, WORLD, &sending);
	if (is_persistent)
		MPI_Start(&sending);
	finish(&sending);
	finish(&receiving);
}

static void
send_and_receive(const struct exchange *exchange)
{
	MPI_Sendrecv(exchange->sent, 1, exchange->sent_type, !rank, 0, exchange->received, 1,
		     exchange->received_type, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void
all_to_all_w(const struct exchange *exchange)
{
	const int counts[] = { rank, !rank }, displacements[] = { 0, 0 };

	MPI_Alltoallw(exchange->sent, counts, displacements,
		      (MPI_Datatype[]){ exchange->sent_type, exchange->sent_type },
		      exchange->received, counts, displacements,
		      (MPI_Datatype[]){ exchange->received_type, exchange->received_type }, WORLD);
}

static void
all_to_all_v(const struct exchange *exchange)
{
	const int counts[] = { rank, !rank }, displacements[] = { 0, 0 };

	MPI_Alltoallv(exchange->sent, counts, displacements, exchange->sent_type,
		      exchange->received, counts, displacements, exchange->received_type, WORLD);
}

static void
nonblocking_all_to_all_w(const struct exchange *exchange)
{
	const int counts[] = { rank, !rank }, displacements[] = { 0, 0 };
	const MPI_Datatype sent[] = { exchange->sent_type, exchange->sent_type },
			   received[] = { exchange->received_type, exchange->received_type };
	MPI_Request request;

	MPI_Ialltoallw(exchange->sent, counts, displacements, sent, exchange->received, counts,
		       displacements, received, WORLD, &request);
	finish(&request);
}

static void
broadcasts(const struct exchange *exchange)
{
	for (int root = 0; root < 2; root++)
		if (root == rank)
			MPI_Bcast((void *)exchange->sent, 1, exchange->sent_type, root, WORLD);
		else
			MPI_Bcast(exchange->received, 1, exchange->received_type, root, WORLD);
}

static void
put(const struct exchange *exchange)
{
	MPI_Aint first_byte, bytes;
	MPI_Win window;

	/* The window starts at or below the data, and both ranks use the same type. */
	MPI_Type_get_true_extent(exchange->received_type, &first_byte, &bytes);

	MPI_Aint below = first_byte < 0 ? -first_byte : 0;

	MPI_Win_create((char *)exchange->received - below, below + first_byte + bytes, 1,
		       MPI_INFO_NULL, WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Put(exchange->sent, 1, exchange->sent_type, !rank, below, 1, exchange->received_type,
		window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
}

static const struct way {
	const char *name;
	void (*run)(const struct exchange *exchange); /* or NULL for point_to_point() */
	send_call send;
	bool is_persistent;
} ways[] = {
	{ "MPI_Isend", .send = MPI_Isend },
	{ "MPI_Issend", .send = MPI_Issend },
	{ "MPI_Ibsend", .send = MPI_Ibsend },
	{ "MPI_Irsend", .send = MPI_Irsend },
	{ "MPI_Send_init", .send = MPI_Send_init, .is_persistent = true },
	{ "MPI_Ssend_init", .send = MPI_Ssend_init, .is_persistent = true },
	{ "MPI_Bsend_init", .send = MPI_Bsend_init, .is_persistent = true },
	{ "MPI_Rsend_init", .send = MPI_Rsend_init, .is_persistent = true },
	{ "MPI_Sendrecv", send_and_receive },
	{ "MPI_Alltoallw", all_to_all_w },
	{ "MPI_Alltoallv", all_to_all_v },
	{ "MPI_Ialltoallw", nonblocking_all_to_all_w },
	{ "MPI_Bcast", broadcasts },
	{ "MPI_Put", put },
};

/* Also checks that no other cell was written. */
static bool
arrives_intact(const struct way *way, const struct layout *from, const struct layout *to,
	       int length)
{
	static int sent[CELLS], received[CELLS], expected[CELLS];
	const struct exchange exchange = { sent + from->origin, from->type, received + to->origin,
					   to->type };
	int is_right;

	for (int i = 0; i < CELLS; i++) {
		sent[i] = 2 * i + rank;
		received[i] = expected[i] = -1;
	}
	for (int i = 0; i < length; i++)
		expected[to->first + i * to->stride] = 2 * (from->first + i * from->stride) + !rank;
	if (way->run)
		way->run(&exchange);
	else
		point_to_point(&exchange, way->send, way->is_persistent);
	is_right = memcmp(received, expected, sizeof(expected)) == 0;
	MPI_Allreduce(MPI_IN_PLACE, &is_right, 1, MPI_INT, MPI_LAND, WORLD);
	if (!is_right && !rank)
		printf("wrong: %s of %d, from a %s to a %s\n", way->name, length, from->name,
		       to->name);
	return is_right;
}

int
main(int argc, char **argv)
{
	static const int lengths[] = { 4, LENGTH_MAX };
	static char attached[4 * CELLS * sizeof(int)];
	unsigned right = 0, tried = 0;
	void *detached;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Buffer_attach(attached, sizeof(attached));
	for (size_t i = 0; i < COUNT_OF(lengths) * LAYOUT_COUNT; i++) {
		int length = lengths[i / LAYOUT_COUNT];
		struct layout from = layout_of(i % LAYOUT_COUNT, length),
			      to = layout_of((i + 1) % LAYOUT_COUNT, length);

		for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++, tried++)
			right += arrives_intact(way, &from, &to, length);
		MPI_Type_free(&from.type);
		MPI_Type_free(&to.type);
	}
	MPI_Buffer_detach(&detached, &(int){ 0 });
	if (!rank)
		printf("%u of %u right\n", right, tried);
	MPI_Finalize();
	return right != tried;
}
