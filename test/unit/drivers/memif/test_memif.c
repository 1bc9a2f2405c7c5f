/* Peers that are to be killed are this program again, with a device string as its argument. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <weft_eal.h>

#include "drivers/unix_socket.h"
#include "test/support/link_tester.h"

#define PATIENCE_S 30
#define KILLS 4

enum side {
	SERVER,
	CLIENT
};

#define run_until(condition, step) \
	for (uint64_t start_ns = weft_now_ns(); !(condition); sched_yield()) { \
		assert_true(weft_now_ns() - start_ns < PATIENCE_S * UINT64_C(1000000000)); \
		step; \
	}

static char directory[] = "/tmp/weft-test-XXXXXX";
static char path[64];

static struct weft_link_options
memif(const char *name, enum side side, const char *extra)
{
	static char device[256];

	snprintf(device, sizeof(device), "%s,role=%s,socket=%s%s", name,
		 side == SERVER ? "server" : "client", path, extra);
	return (struct weft_link_options){ sizeof(struct weft_link_options), "ethdev",
					   "198.18.0.9/24", device };
}

static struct link_tester
open_side(enum side side, const char *extra)
{
	return tester_open(memif(side == SERVER ? "net_memif0" : "net_memif1", side, extra), side);
}

/* Waiting for the first datagram keeps the rest from overflowing what may wait for ARP. */
static void
stream(struct link_tester *tester)
{
	tester_send(tester, tester->sent == 0 ? 1 : tester->received > 0 ? 32 : 0);
	tester_receive(tester);
}

static void
converse(struct link_tester *one, struct link_tester *other)
{
	run_until(one->received > 3000 && other->received > 3000, (stream(one), stream(other)));
}

static void
see_peer_leave(struct link_tester *tester, uint64_t disconnects)
{
	run_until(tester_counter(tester, "disconnects") == disconnects, tester_receive(tester));
}

static unsigned
count_descriptors(void)
{
	DIR *list = opendir("/proc/self/fd");
	unsigned count = 0;

	assert_non_null(list);
	while (readdir(list))
		count++;
	closedir(list);
	return count;
}

static void
a_client_waits_for_a_late_server_and_its_first_datagram_arrives(void **state)
{
	static const char *const kinds[] = { "", ",socket-abstract=no" };

	(void)state;
	for (unsigned i = 0; i < RTE_DIM(kinds); i++) {
		struct link_tester client = open_side(CLIENT, kinds[i]);
		struct link_datagram datagrams[32];

		/* Minutes pass, and the datagram is not given up while the device takes nothing. */
		tester_send(&client, 1);
		for (uint64_t second = 0; second < 200; second++)
			client.queue->ops->receive(client.queue, LINK_BANK_POLL, datagrams,
						   weft_now_ns() + second * 1000000000);

		struct link_tester server = open_side(SERVER, kinds[i]);

		converse(&client, &server);
		tester_close(&client);
		tester_close(&server);
		assert_int_equal(access(path, F_OK), -1);
	}
}

static void
what_a_peer_wrote_before_it_left_is_read_and_the_next_peer_is_served(void **state)
{
	(void)state;
	for (enum side side = SERVER; side <= CLIENT; side++) {
		struct link_tester stayer = open_side(side, "");
		unsigned descriptors = 0;

		for (unsigned round = 1; round <= 10; round++) {
			struct link_tester leaver = open_side(!side, "");

			stayer.sent = stayer.received = 0;
			converse(&stayer, &leaver);
			run_until(stayer.received == leaver.sent,
				  (tester_receive(&leaver), tester_receive(&stayer)));
			tester_receive(&stayer);
			for (unsigned i = 0; i < 20; i++)
				assert_int_equal(tester_send(&leaver, 32), 32);
			/* DPDK keeps one descriptor for each server that has been closed. */
			if (round == 1)
				descriptors = count_descriptors();
			assert_true(count_descriptors() <=
				    descriptors + 2 + (side == CLIENT) * round);
			tester_close(&leaver);
			see_peer_leave(&stayer, round);
			assert_int_equal(stayer.received, leaver.sent);
		}
		tester_close(&stayer);
	}
}

static _Noreturn void
be_a_peer(const char *device)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(PATIENCE_S);
	closefrom(STDERR_FILENO + 1);

	struct link_tester tester =
		tester_open((struct weft_link_options){ .driver = "ethdev", .device = device },
			    strstr(device, "client") ? CLIENT : SERVER);

	for (;;)
		stream(&tester);
}

static void
a_peer_killed_in_mid_burst_harms_nobody(struct random *random)
{
	for (enum side side = SERVER; side <= CLIENT; side++) {
		struct link_tester survivor = open_side(side, ",socket-abstract=no");
		char *words[] = { "peer",
				  (char *)memif("net_memif0", !side, ",socket-abstract=no").device,
				  NULL };

		for (unsigned round = 1; round <= KILLS; round++) {
			uint64_t enough = 100 + random_below(random, 10000);
			pid_t peer;
			int status;

			survivor.sent = survivor.received = 0;
			assert_int_equal(
				posix_spawn(&peer, "/proc/self/exe", NULL, NULL, words, environ),
				0);
			run_until(survivor.received > enough, stream(&survivor));
			kill(peer, SIGKILL);
			run_until(tester_counter(&survivor, "disconnects") == round,
				  stream(&survivor));
			assert_int_equal(waitpid(peer, &status, 0), peer);
			assert_int_equal(status, SIGKILL);
		}
		tester_release(&survivor);
		assert_int_equal(rte_mempool_in_use_count(
					 pool_of(side == SERVER ? "net_memif0" : "net_memif1")),
				 0);
		assert_int_equal(weft_link_close(survivor.link), 0);
	}
	/* Each server but the first found its predecessor's file. */
	assert_int_equal(unlink(path), 0);
}

static void
clients_that_leave_in_mid_handshake_or_are_refused_do_not_block_the_next(void **state)
{
	struct link_tester server = open_side(SERVER, ",secret=right");
	struct link_tester stranger =
		tester_open(memif("net_memif2", CLIENT, ",secret=wrong"), CLIENT);
	struct unix_address address;
	struct link_tester client;

	(void)state;
	unix_address_set(&address, path, true);
	for (unsigned i = 0; i < 40; i++) {
		close(unix_connect(&address));
		client = open_side(CLIENT, ",secret=right");
		/*
		 * No outcome depends on this: it only moves the point at which the client leaves.
		 */
		usleep(i * 25);
		tester_close(&client);
		tester_receive(&server);
	}
	tester_close(&stranger);
	client = open_side(CLIENT, ",secret=right");
	tester_send(&client, 1);
	run_until(server.received == 1, (tester_receive(&client), tester_receive(&server)));
	converse(&client, &server);
	tester_close(&server);
	tester_close(&client);
}

static void
a_server_takes_over_neither_a_live_socket_nor_another_file(void **state)
{
	struct link_tester server = open_side(SERVER, ",socket-abstract=no");
	struct weft_link_options rival = memif("net_memif2", SERVER, ",socket-abstract=no");
	struct weft_link *link;

	(void)state;
	assert_refused(weft_link_open(&rival, &link), -EADDRINUSE, path);
	assert_int_equal(access(path, F_OK), 0);
	tester_close(&server);

	close(creat(path, 0600));
	assert_refused(weft_link_open(&rival, &link), -EADDRINUSE, path);
	assert_int_equal(unlink(path), 0);
}

int
main(int count, char **words)
{
	const struct CMUnitTest tests[] = {
		link_test(a_client_waits_for_a_late_server_and_its_first_datagram_arrives),
		link_test(what_a_peer_wrote_before_it_left_is_read_and_the_next_peer_is_served),
		seeded_test(a_peer_killed_in_mid_burst_harms_nobody, 1),
		link_test(clients_that_leave_in_mid_handshake_or_are_refused_do_not_block_the_next),
		link_test(a_server_takes_over_neither_a_live_socket_nor_another_file),
	};

	if (count == 2)
		be_a_peer(words[1]);
	if (!mkdtemp(directory))
		return 1;
	snprintf(path, sizeof(path), "%s/socket", directory);

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	weft_eal_stop();
	rmdir(directory);
	return failures;
}
