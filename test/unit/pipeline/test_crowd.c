/* A crowd of senders costs the loop no work for those that wait. It counts calls, and not time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft_pipeline.h>

#include "pipeline/fifo/fifo_writer.h"

#define SENDERS 3000
#define LINE_BYTES 4000

/* With every sender visited in each turn, there would be several times as many. */
#define VISITS_MAX 20

/* Small FIFOs and a limit make senders wait in each kind of stage. The ports are filled in. */
static const char plan[] =
	"{\"links\": {\"net\": {\"driver\": \"socket\", \"address\": \"127.0.0.1\"}},"
	"\"pipelines\": ["
	"{\"stages\": [{\"type\": \"recv\", \"port\": %u, \"peers\": %u, \"timeout\": \"10min\"},"
	"  {\"type\": \"tee\", \"to\": [\"a\", \"b\"]}]},"
	"{\"stages\": [{\"type\": \"dequeue\", \"fifo\": \"a\", \"size\": \"1KiB\"},"
	"  {\"type\": \"balance\", \"to\": [\"c\"]}]},"
	"{\"stages\": [{\"type\": \"dequeue\", \"fifo\": \"c\"}, {\"type\": \"discard\"}]},"
	"{\"stages\": [{\"type\": \"dequeue\", \"fifo\": \"b\"},"
	"  {\"type\": \"send\", \"to\": \"127.0.0.1:%u\", \"timeout\": \"10min\"}]},"
	"{\"stages\": [{\"type\": \"recv\", \"port\": %u, \"peers\": %u, \"timeout\": \"10min\"},"
	"  {\"type\": \"limit\", \"rate\": \"100Mbit\", \"burst\": 1},"
	"  {\"type\": \"write\", \"path\": \"/dev/null\", \"format\": \"lines\"}]}]}";

static _Atomic uint64_t turns, visits;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(weft_poll) __real_weft_poll, __wrap_weft_poll;
__typeof__(stream_push) __real_stream_push, __wrap_stream_push;
__typeof__(fifo_writer_catch_up) __real_fifo_writer_catch_up, __wrap_fifo_writer_catch_up;
__typeof__(stage_time_has_come) __real_stage_time_has_come, __wrap_stage_time_has_come;

int
__wrap_weft_poll(struct weft_worker *worker, struct weft_event *events, unsigned capacity)
{
	turns++;
	return __real_weft_poll(worker, events, capacity);
}

unsigned
__wrap_stream_push(struct stream *stream, const struct message *messages, unsigned count)
{
	visits++;
	return __real_stream_push(stream, messages, count);
}

bool
__wrap_fifo_writer_catch_up(struct fifo_writer *fifo_writer)
{
	visits++;
	return __real_fifo_writer_catch_up(fifo_writer);
}

bool
__wrap_stage_time_has_come(const struct stage *stage, uint64_t time_ns)
{
	visits++;
	return __real_stage_time_has_come(stage, time_ns);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Holds the port until the descriptor is closed. */
static unsigned
free_port(int *fd)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t length = sizeof(address);

	*fd = socket(AF_INET, SOCK_DGRAM, 0);
	assert_int_equal(bind(*fd, (struct sockaddr *)&address, length), 0);
	assert_int_equal(getsockname(*fd, (struct sockaddr *)&address, &length), 0);
	return ntohs(address.sin_port);
}

struct crowd {
	struct weft_worker *worker;
	unsigned confirmed;
	atomic_bool leave;
};

/* It never confirms in turn, so that every connection lingers as well. */
static void *
poll_crowd(void *argument)
{
	struct crowd *crowd = argument;
	struct weft_event events[256];

	while (!crowd->leave || crowd->confirmed < SENDERS) {
		int count = __real_weft_poll(crowd->worker, events, COUNT_OF(events));

		for (int i = 0; i < count; i++)
			crowd->confirmed += events[i].type == WEFT_EVENT_CONFIRMED;
		if (count == 0)
			weft_wait(crowd->worker, 1000000);
	}
	return NULL;
}

static void
start_crowd(struct crowd *crowd, struct weft_link *link, unsigned port)
{
	static char line[LINE_BYTES];
	const struct weft_endpoint_options options = { sizeof(options),
						       .timeout_ns = 600 * SECOND_NS };
	char peer[WEFT_ADDRESS_TEXT_BYTES];

	snprintf(peer, sizeof(peer), "127.0.0.1:%u", port);
	assert_int_equal(weft_worker_create(NULL, &crowd->worker), 0);
	for (unsigned i = 0; i < SENDERS; i++) {
		struct weft_endpoint *endpoint;

		assert_int_equal(
			weft_endpoint_create(crowd->worker, link, peer, &options, &endpoint), 0);
		assert_int_equal(weft_send(endpoint, line, sizeof(line), WEFT_DIRECT), 0);
		assert_int_equal(weft_close(endpoint), 0);
	}
}

static void
waiting_senders_are_not_visited_in_each_turn(void **state)
{
	const struct weft_link_options link_options = { sizeof(link_options), "socket",
							"127.0.0.1" };
	char path[] = "/tmp/weft-crowd-XXXXXX";
	const struct weft_pipelines_options options = { sizeof(options), path };
	struct weft_pipelines *pipelines;
	struct crowd crowd = { 0 };
	struct weft_link *link;
	int fds[3] = { mkstemp(path) };
	unsigned first = free_port(&fds[1]), second = free_port(&fds[2]);
	pthread_t thread;

	(void)state;
	dprintf(fds[0], plan, first, SENDERS, second, second, SENDERS);
	assert_int_equal(weft_pipelines_load(&options, &pipelines), 0);
	unlink(path);
	assert_int_equal(weft_link_open(&link_options, &link), 0);
	start_crowd(&crowd, link, first);
	for (size_t i = 0; i < COUNT_OF(fds); i++)
		close(fds[i]);
	assert_int_equal(pthread_create(&thread, NULL, poll_crowd, &crowd), 0);
	assert_int_equal(weft_pipelines_run(pipelines), 0);
	crowd.leave = true;
	pthread_join(thread, NULL);
	weft_worker_destroy(crowd.worker);
	weft_link_close(link);
	weft_pipelines_free(pipelines);
	assert_in_range(visits / (turns + 10 * (uint64_t)SENDERS), 0, VISITS_MAX);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(waiting_senders_are_not_visited_in_each_turn),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
