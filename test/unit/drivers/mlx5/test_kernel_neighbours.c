/* Against the real kernel, across a veth pair. */
#include <net/if.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drivers/mlx5/kernel_neighbours.h"
#include "test/unit/drivers/host.h"

#define OLD_MAC "02:00:00:00:00:77"
#define NOBODY 65534
#define ASKING_INTERVAL_MS 100

struct update {
	struct link_address neighbour;
	struct rte_ether_addr mac;
};

static struct kernel_neighbours *table;
static int updates[2];
static atomic_bool stalling;
static sem_t released;

static void
note(void *context __rte_unused, const struct link_address *neighbour,
     const struct rte_ether_addr *mac)
{
	struct update update = { *neighbour, *mac };

	send(updates[1], &update, sizeof(update), MSG_DONTWAIT);
	if (atomic_exchange(&stalling, false))
		sem_wait(&released);
}

static int
start(void **state __rte_unused)
{
	host_ip("neighbour flush dev cx0 nud all");
	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, updates), 0);
	return kernel_neighbours_start(if_nametoindex("cx0"), note, NULL, &table);
}

static int
stop(void **state __rte_unused)
{
	kernel_neighbours_stop(table);
	close(updates[0]);
	close(updates[1]);
	return 0;
}

static struct link_address
address_of(const char *ip)
{
	struct link_address address;

	assert_int_equal(link_address_parse_local(ip, &address), 0);
	return address;
}

static void
ask(const char *ip)
{
	struct link_address address = address_of(ip);

	kernel_neighbours_ask(table, &address);
}

static bool
next_update(struct update *update, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = updates[0], .events = POLLIN }, 1, timeout_ms) == 1 &&
	       recv(updates[0], update, sizeof(*update), 0) == sizeof(*update);
}

static bool
learns(const char *ip, const char *mac, int timeout_ms)
{
	struct update expected = { address_of(ip) }, update;

	assert_int_equal(rte_ether_unformat_addr(mac, &expected.mac), 0);
	while (next_update(&update, timeout_ms))
		if (link_address_equal(&update.neighbour, &expected.neighbour) &&
		    rte_is_same_ether_addr(&update.mac, &expected.mac))
			return true;
	return false;
}

/* Like a worker, it asks until it is told: the veth may not have its carrier yet. */
static void
ask_until_reported(const char *ip, const char *mac)
{
	for (int waited_ms = 0; waited_ms < TIMEOUT_MS; waited_ms += ASKING_INTERVAL_MS) {
		ask(ip);
		if (learns(ip, mac, ASKING_INTERVAL_MS))
			return;
	}
	fail_msg("%s was not found at %s", ip, mac);
}

static void
the_kernel_is_made_to_resolve_an_unknown_neighbour(void **state __rte_unused)
{
	ask_until_reported(FAR_IPV4, FAR_MAC);
	ask_until_reported(FAR_IPV6, FAR_MAC);
}

static void
a_failed_neighbour_is_tried_again(void **state __rte_unused)
{
	host_ip("neighbour replace " FAR_IPV4 " dev cx0 nud failed");
	ask(FAR_IPV4);
	assert_true(learns(FAR_IPV4, FAR_MAC, TIMEOUT_MS));
}

static void
a_change_in_the_table_is_reported_unasked(void **state __rte_unused)
{
	host_ip("neighbour replace " FAR_IPV4 " lladdr " OLD_MAC " dev cx0 nud reachable");
	assert_true(learns(FAR_IPV4, OLD_MAC, TIMEOUT_MS));
}

static void
a_permanent_entry_is_reported_and_stays_permanent(void **state __rte_unused)
{
	host_ip("neighbour replace " FAR_IPV4 " lladdr " OLD_MAC " dev cx0 nud permanent");
	assert_true(learns(FAR_IPV4, OLD_MAC, TIMEOUT_MS));
	ask(FAR_IPV4);
	assert_true(learns(FAR_IPV4, OLD_MAC, TIMEOUT_MS));
	assert_non_null(strstr(host_ip("neighbour show " FAR_IPV4), "PERMANENT"));
}

static void
one_question_about_a_stale_entry_finds_a_replaced_neighbour(void **state __rte_unused)
{
	host_ip("neighbour replace " FAR_IPV4 " lladdr " OLD_MAC " dev cx0 nud stale");
	ask(FAR_IPV4);
	assert_true(learns(FAR_IPV4, FAR_MAC, TIMEOUT_MS));
}

static void
other_interfaces_and_silent_hosts_give_no_update(void **state __rte_unused)
{
	struct link_address last = address_of("198.18.0.5");
	struct link_address others[] = { address_of("198.18.0.3"), address_of("198.18.0.4") };
	struct update update;

	host_ip("link add other0 type veth peer name other1");
	host_ip("neighbour add 198.18.0.3 lladdr " OLD_MAC " dev other0");
	host_ip("neighbour add 198.18.0.4 dev cx0 nud failed");
	ask("198.18.0.4");
	host_ip("neighbour add 198.18.0.5 lladdr " OLD_MAC " dev cx0");
	do {
		assert_true(next_update(&update, TIMEOUT_MS));
		for (size_t i = 0; i < RTE_DIM(others); i++)
			assert_false(link_address_equal(&update.neighbour, &others[i]));
	} while (!link_address_equal(&update.neighbour, &last));
}

static void
asking_never_waits_for_a_stalled_thread(void **state __rte_unused)
{
	const unsigned more_than_a_pipe_holds = 100000;
	struct link_address far = address_of(FAR_IPV4);
	struct update update;

	atomic_store(&stalling, true);
	host_ip("neighbour replace " FAR_IPV4 " lladdr " FAR_MAC " dev cx0");
	assert_true(next_update(&update, TIMEOUT_MS));
	for (unsigned i = 0; i < more_than_a_pipe_holds; i++)
		kernel_neighbours_ask(table, &far);
	sem_post(&released);
	assert_true(learns(FAR_IPV4, FAR_MAC, TIMEOUT_MS));
}

static void
a_missing_capability_is_named(void **state __rte_unused)
{
	assert_int_equal(seteuid(NOBODY), 0);

	int status = kernel_neighbours_start(if_nametoindex("cx0"), note, NULL, &table);

	assert_int_equal(seteuid(0), 0);
	assert_refused(status, -EPERM, "CAP_NET_ADMIN");
}

#define with_table(test) cmocka_unit_test_setup_teardown(test, start, stop)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		with_table(the_kernel_is_made_to_resolve_an_unknown_neighbour),
		with_table(a_failed_neighbour_is_tried_again),
		with_table(a_change_in_the_table_is_reported_unasked),
		with_table(a_permanent_entry_is_reported_and_stays_permanent),
		with_table(one_question_about_a_stale_entry_finds_a_replaced_neighbour),
		with_table(other_interfaces_and_silent_hosts_give_no_update),
		with_table(asking_never_waits_for_a_stalled_thread),
		cmocka_unit_test(a_missing_capability_is_named),
	};

	sem_init(&released, 0, 0);
	return host_enter() ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED_PROGRAM;
}
