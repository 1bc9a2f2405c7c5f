/* Workers on shm links, all on one thread. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <weft_counters.h>

#include "drivers/shm/queue.h"
#include "engine/worker.h"
#include "test/support/seeded.h"

#define PORT 7400
#define CROWD 64
#define EVENTS 256

/* These are all the system calls that the driver makes on an open channel. */
static _Thread_local unsigned system_calls;

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses) */
#define COUNTED(type, name, parameters, arguments) \
	type __real_##name parameters; \
	type __wrap_##name parameters; \
	type __wrap_##name parameters \
	{ \
		system_calls++; \
		return __real_##name arguments; \
	}

COUNTED(int, epoll_wait, (int a, struct epoll_event *b, int c, int d), (a, b, c, d))
COUNTED(int, madvise, (void *a, size_t b, int c), (a, b, c))
COUNTED(ssize_t, recvmsg, (int a, struct msghdr *b, int c), (a, b, c))
COUNTED(ssize_t, sendmsg, (int a, const struct msghdr *b, int c), (a, b, c))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

struct side {
	struct weft_link *link;
	struct weft_worker *worker;
	struct weft_endpoint *endpoint;
	struct weft_event last_message;
	unsigned messages;
	int error;
};

static const struct weft_endpoint_options long_timeout = { sizeof(long_timeout),
							   .timeout_ns = 100 * SECOND_NS };
static const uint8_t content[MIB] = { 1, 2, 3 };
static char folder[32];
static struct side sides[2 + CROWD];
static struct side *const server = &sides[0], *const client = &sides[1];

static void
open_side(struct side *side)
{
	const struct weft_link_options options = { sizeof(options), "shm", .device = folder };

	*side = (struct side){ 0 };
	assert_int_equal(weft_link_open(&options, &side->link), 0);
	assert_int_equal(weft_worker_create(NULL, &side->worker), 0);
}

static void
poll_side(struct side *side)
{
	struct weft_event events[EVENTS];
	int count = weft_poll(side->worker, events, EVENTS);

	for (const struct weft_event *event = events; event < events + count; event++) {
		if (event->type == WEFT_EVENT_ACCEPTED)
			side->endpoint = event->endpoint;
		if (event->type == WEFT_EVENT_FAILED)
			side->error = event->status;
		if (event->type != WEFT_EVENT_MESSAGE)
			continue;
		assert_int_equal(memcmp(event->data, content, event->length), 0);
		side->last_message = *event;
		side->messages++;
	}
}

static void
pass_message(struct side *from, struct side *to, size_t length)
{
	assert_int_equal(weft_send(from->endpoint, content, length, WEFT_DIRECT), 0);
	for (unsigned before = to->messages; to->messages == before;) {
		poll_side(from);
		poll_side(to);
		assert_int_equal(from->error | to->error, 0);
	}
}

static void
connect_to_server(struct side *side)
{
	open_side(side);
	assert_int_equal(weft_endpoint_create(side->worker, side->link, "localhost:7400",
					      &long_timeout, &side->endpoint),
			 0);
	pass_message(side, server, 1);
}

/* As when its process dies: nothing is sent first. */
static void
kill_side(struct side *side)
{
	if (!side->worker)
		return;
	for (const struct attachment *attachment = side->worker->attachments; attachment;
	     attachment = attachment->next) {
		struct channel_set *set = &((struct shm_queue *)attachment->queue)->channels;

		for (struct channel_member *member = TAILQ_FIRST(&set->members); member;
		     member = TAILQ_NEXT(member, in_set))
			shutdown(member->socket.descriptor, SHUT_RDWR);
	}
}

static int
set_up(void **state __rte_unused)
{
	memset(sides, 0, sizeof(sides));
	snprintf(folder, sizeof(folder), "/tmp/weft-test-XXXXXX");
	assert_non_null(mkdtemp(folder));
	open_side(server);
	assert_int_equal(weft_listen(server->worker, server->link, PORT, &long_timeout), PORT);
	connect_to_server(client);
	return 0;
}

/* A hangup ends a worker's lingering, for which no other side could be polled. */
static int
tear_down(void **state __rte_unused)
{
	for (struct side *side = sides; side < sides + RTE_DIM(sides); side++) {
		kill_side(side);
		weft_worker_destroy(side->worker);
		assert_int_equal(weft_link_close(side->link), 0);
	}
	return rmdir(folder);
}

static struct shm_queue *
queue_of(const struct side *side)
{
	return (struct shm_queue *)side->worker->attachments->queue;
}

static void
busy_workers_make_no_system_call(void **state __rte_unused)
{
	system_calls = 0;
	for (unsigned i = 0; i < 5000; i++) {
		pass_message(client, server, i % 100 ? 64 : MIB);
		pass_message(server, client, 64);
	}
	/* The watcher's news of the connect may come late. */
	assert_in_range(system_calls, 0, 10);
}

static void
message_stays_valid_while_many_rings_of_data_pass_it(void **state __rte_unused)
{
	struct weft_endpoint_info info = { sizeof(info) };

	pass_message(client, server, 5000);
	for (unsigned i = 0; i < 30000; i++) {
		assert_int_equal(weft_send(server->endpoint, content, 10, WEFT_COPY), 0);
		for (unsigned before = client->messages; client->messages == before;
		     poll_side(client))
			weft_progress(server->worker);
		poll_side(client);
	}
	weft_progress(server->worker);
	weft_endpoint_info(server->endpoint, &info);
	assert_int_equal(info.received[WEFT_LOW], 30000);
	assert_memory_equal(server->last_message.data, content, 5000);
}

static bool
wakes_within(const struct side *side, int milliseconds)
{
	return poll(&(struct pollfd){ weft_wait_descriptor(side->worker), POLLIN }, 1,
		    milliseconds);
}

/* Polls until the worker would sleep. */
static void
put_to_sleep(struct side *side)
{
	do
		poll_side(side);
	while (weft_prepare_wait(side->worker) == -EAGAIN || wakes_within(side, 0));
}

static void
sleeping_worker_is_woken_by_a_message(void **state __rte_unused)
{
	for (unsigned i = 0; i < 20; i++) {
		unsigned before = server->messages;

		put_to_sleep(server);
		assert_int_equal(weft_send(client->endpoint, content, 1, WEFT_COPY), 0);
		poll_side(client);
		assert_true(wakes_within(server, 0));
		poll_side(server);
		assert_int_equal(server->messages, before + 1);
	}
}

static void
idle_peers_leave_the_poll_and_are_still_heard(void **state __rte_unused)
{
	for (struct side *side = client + 1; side < sides + RTE_DIM(sides); side++)
		connect_to_server(side);
	while (queue_of(server)->channels.active_count)
		poll_side(server);
	assert_int_equal(queue_of(server)->channels.member_count, CROWD + 1);
	for (struct side *side = client; side < sides + RTE_DIM(sides); side++)
		pass_message(side, server, 100);
}

static void
poll_gives_back_the_blocks_that_progress_has_read(void **state __rte_unused)
{
	const struct channel_member *member = TAILQ_FIRST(&queue_of(server)->channels.members);

	assert_int_equal(weft_send(client->endpoint, content, 5000, WEFT_COPY), 0);
	poll_side(client);
	while (!member->held[LINK_BANK_PROGRESS])
		weft_progress(server->worker);
	poll_side(server);
	assert_int_equal(member->held[LINK_BANK_PROGRESS], 0);
}

static void
all_that_a_dead_peer_sent_comes_before_its_failure(void **state __rte_unused)
{
	for (unsigned i = 0; i < 200; i++) {
		assert_int_equal(weft_send(client->endpoint, content, 100, WEFT_COPY), 0);
		poll_side(client);
	}
	kill_side(client);
	while (!server->error)
		poll_side(server);
	assert_int_equal(server->error, -ECONNRESET);
	assert_int_equal(server->messages, 201);
}

static void
ports_that_call_each_other_at_once_get_one_connection(void **state __rte_unused)
{
	struct side *ends[] = { &sides[2], &sides[3] };
	struct weft_endpoint_options options = long_timeout;

	options.channel = options.connect_now = 1;
	for (unsigned i = 0; i < 2; i++) {
		open_side(ends[i]);
		options.local_port = 7500 + i;
		assert_int_equal(weft_endpoint_create(ends[i]->worker, ends[i]->link,
						      i ? "localhost:7500" : "localhost:7501",
						      &options, &ends[i]->endpoint),
				 0);
	}
	for (unsigned i = 0; i < 20; i++)
		pass_message(ends[i % 2], ends[!(i % 2)], MIB);
	assert_int_equal(queue_of(ends[0])->channels.member_count, 2);
	weft_send(ends[0]->endpoint, content, 1, WEFT_COPY);
	poll_side(ends[0]);
	kill_side(ends[0]);
	while (!ends[1]->error)
		poll_side(ends[1]);
	assert_int_equal(ends[1]->messages, 11);
}

static void
full_ring_loses_nothing(void **state __rte_unused)
{
	struct weft_endpoint *endpoints[40];
	const uint64_t *counters = queue_of(client)->base.counters;

	for (unsigned i = 0; i < RTE_DIM(endpoints); i++) {
		weft_endpoint_create(client->worker, client->link, "localhost:7400", &long_timeout,
				     &client->endpoint);
		endpoints[i] = client->endpoint;
		pass_message(client, server, 1);
	}
	server->messages = 0;
	for (unsigned i = 0; i < RTE_DIM(endpoints); i++)
		weft_send(endpoints[i], content, MIB, i % 2 ? WEFT_COPY : WEFT_DIRECT);
	while (!counters[LINK_DEVICE_FULL])
		poll_side(client);
	while (server->messages < RTE_DIM(endpoints)) {
		poll_side(client);
		poll_side(server);
	}
	assert_int_equal(counters[LINK_DROP_UNSENT], 0);
}

static int
call_server(void)
{
	return shm_names_connect(queue_of(server)->names, PORT);
}

static void
expect_hangup(int socket)
{
	char byte;
	int length;

	while ((length = unix_receive(socket, &byte, 1, NULL)) == -EAGAIN)
		poll_side(server);
	assert_true(length <= 0);
	close(socket);
}

static void
caller_without_proper_memory_is_refused(void **state __rte_unused)
{
	const uint16_t hello[] = { CHANNEL_VERSION, 7600 };
	int unsealed = memfd_create("test", 0), socket = call_server();

	assert_int_equal(unix_send(socket, hello, sizeof(hello), unsealed), 0);
	expect_hangup(socket);
	close(unsealed);
	pass_message(client, server, 1);
}

static void
caller_is_refused_when_descriptors_have_run_out(void **state __rte_unused)
{
	int socket = call_server(), lowest_free = dup(socket);
	struct rlimit before;

	close(lowest_free);
	getrlimit(RLIMIT_NOFILE, &before);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free, before.rlim_max }),
			 0);
	expect_hangup(socket);
	setrlimit(RLIMIT_NOFILE, &before);
	connect_to_server(&sides[2]);
}

static void
worker_that_never_sleeps_takes_callers_after_a_fork(void **state __rte_unused)
{
	struct side *caller = &sides[2];
	int status;

	/* Its thread starts here, since ThreadSanitizer allows none after a fork. */
	open_side(caller);
	assert_int_equal(weft_endpoint_create(caller->worker, caller->link, "localhost:7400",
					      &long_timeout, &caller->endpoint),
			 0);

	pid_t child = fork();

	if (child == 0) {
		alarm(60);
		setenv("CMOCKA_TEST_ABORT", "1", 1);
		pass_message(caller, server, 1);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(busy_workers_make_no_system_call),
		TEST(message_stays_valid_while_many_rings_of_data_pass_it),
		TEST(sleeping_worker_is_woken_by_a_message),
		TEST(idle_peers_leave_the_poll_and_are_still_heard),
		TEST(poll_gives_back_the_blocks_that_progress_has_read),
		TEST(all_that_a_dead_peer_sent_comes_before_its_failure),
		TEST(ports_that_call_each_other_at_once_get_one_connection),
		TEST(full_ring_loses_nothing),
		TEST(worker_that_never_sleeps_takes_callers_after_a_fork),
		TEST(caller_without_proper_memory_is_refused),
		TEST(caller_is_refused_when_descriptors_have_run_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
