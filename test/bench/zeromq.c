/* ZeroMQ's side of scripts/bench, as Debian has no such tool. It prints messages a second. */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <zmq.h>

#define QUEUE_BYTES (32 << 20)

static double
now_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int
checked(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", zmq_strerror(zmq_errno()));
	return result;
}

/* Long messages are not copied. */
static void
send_message(void *socket, const void *bytes, size_t size)
{
	checked(size > 4096 ? zmq_send_const(socket, bytes, size, 0)
			    : zmq_send(socket, bytes, size, 0));
}

/* An empty message is answered with another, once all before it have come. */
static void
serve(void *socket, bool echoes, const void *bytes, size_t size)
{
	zmq_msg_t message;

	zmq_msg_init(&message);
	for (unsigned marks = 0; marks < 2;)
		if (checked(zmq_msg_recv(&message, socket, 0)) == 0) {
			send_message(socket, bytes, 0);
			marks++;
		} else if (echoes) {
			send_message(socket, bytes, size);
		}
	zmq_msg_close(&message);
}

static void
exchange_mark(void *socket)
{
	send_message(socket, "", 0);
	checked(zmq_recv(socket, NULL, 0, 0));
}

static void
drive(void *socket, bool echoes, const void *bytes, size_t size, double seconds)
{
	unsigned long count = 0;

	exchange_mark(socket);

	double start = now_seconds();

	while (now_seconds() - start < seconds)
		for (unsigned i = 0; i < (echoes ? 1 : 64); i++, count++) {
			send_message(socket, bytes, size);
			if (echoes)
				checked(zmq_recv(socket, NULL, 0, 0));
		}
	exchange_mark(socket);
	printf("%f\n", (double)count / (now_seconds() - start));
}

int
main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: zeromq ENDPOINT pingpong|stream BYTES [SECONDS, for the client]");

	void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_PAIR);
	bool echoes = strcmp(argv[2], "pingpong") == 0;
	size_t size = strtoul(argv[3], NULL, 10);
	char *bytes = malloc(size + 1);
	int queued = (int)(QUEUE_BYTES / (size + 256)) + 1;

	if (!bytes)
		err(EXIT_FAILURE, NULL);
	memset(bytes, 1, size);
	checked(zmq_setsockopt(socket, ZMQ_SNDHWM, &queued, sizeof(queued)));
	checked(zmq_setsockopt(socket, ZMQ_RCVHWM, &queued, sizeof(queued)));
	checked((argc > 4 ? zmq_connect : zmq_bind)(socket, argv[1]));
	if (argc > 4)
		drive(socket, echoes, bytes, size, strtod(argv[4], NULL));
	else
		serve(socket, echoes, bytes, size);
	zmq_close(socket);
	zmq_ctx_term(context);
	free(bytes);
	return EXIT_SUCCESS;
}
