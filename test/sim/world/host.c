#include "test/sim/world/host.h"

#include <arpa/inet.h>

#include <weft_counters.h>

#define FIRST_ADDRESS 0xc6120000u /* 198.18.0.0 */
#define ALIAS_STEP 0x8000u
#define COUNTERS_MAX 128

static struct host **hosts;
static unsigned host_count;

static void
schedule(struct host *host, bool eager)
{
	if (!host->worker || host->blocked_since_ns != NEVER)
		return;

	uint64_t at_ns = 0;

	if (!eager && TAILQ_EMPTY(&host->device.inbox)) {
		at_ns = worker_deadline_ns(host->worker);
		if (at_ns == NEVER)
			return;
		at_ns -= MIN(at_ns, host->clock_offset_ns);
		at_ns = MAX(at_ns, device_ready_ns(&host->device));
	}
	/* The first packet wakes a sleeping worker, and those behind it do not hurry that. */
	if (host->lateness_ns && !eager && host->rested_ns <= MAX(at_ns, world.now_ns))
		at_ns = MAX(at_ns, host->woken_ns) + host->lateness_ns;
	timer_hasten(&host->turn, MAX(at_ns, host->rested_ns));
}

void
host_schedule(struct host *host)
{
	schedule(host, false);
}

static void
fire_turn(struct timer *turn)
{
	struct host *host = container_of(turn, struct host, turn);

	uint64_t woken_ns = TAILQ_EMPTY(&host->device.inbox) ? world.now_ns : host->woken_ns;

	worker_note_sleep(host->worker, woken_ns + host->clock_offset_ns);
	host->rested_ns = world.now_ns + host->turn_ns;
	if (host->oversleep_ns)
		host->lateness_ns = between(0, host->oversleep_ns);
	schedule(host, host->take_turn(host));
}

void
host_freeze(struct host *host, uint64_t duration_ns)
{
	host->rested_ns = world.now_ns + duration_ns;
	timer_set(&host->turn, host->rested_ns);
}

void
host_receive(struct host *host, struct packet *packet)
{
	if (!nat_inbound(&host->nat, packet)) {
		packet_trace(packet, "unmapped");
		packet_free(packet);
		return;
	}
	if (TAILQ_EMPTY(&host->device.inbox))
		host->woken_ns = world.now_ns;
	TAILQ_INSERT_TAIL(&host->device.inbox, packet, in_list);
	host_schedule(host);
}

/*
 * A call that waits spins on the clock, so there each reading lets the rest of the world run. The
 * steps lengthen, to keep a long wait cheap.
 */
static uint64_t
read_clock(struct environment *environment)
{
	struct host *host = container_of(environment, struct host, environment);

	if (host->blocked_since_ns != NEVER) {
		uint64_t waited_ns = world.now_ns - host->blocked_since_ns;
		uint64_t until_ns = world.now_ns + host->turn_ns + waited_ns / 256;

		require(waited_ns < 3600 * SECOND_NS, "a call has waited for an hour");
		while (world_step(until_ns))
			continue;
	}
	return world.now_ns + host->clock_offset_ns;
}

static void
fill_random(struct environment *environment, void *bytes, size_t length)
{
	struct host *host = container_of(environment, struct host, environment);

	random_fill(&host->random, bytes, length);
	if (host->steer_random)
		host->steer_random(host, bytes, length);
}

struct host *
host_add(uint16_t datagram_bytes)
{
	struct host *host = new_zeroed(sizeof(*host));

	hosts = array_extend(hosts, host_count, sizeof(*hosts));
	hosts[host_count++] = host;
	host->number = host_count;
	host->path.delay_ns = DELAY_NS;
	host->turn_ns = 250;
	host->random.state = random_next(&world.random);
	host->memory = counting_allocator_make();
	host->environment =
		(struct environment){ read_clock, fill_random, &host->memory.allocator };
	host->turn.fire = fire_turn;
	host->clock_offset_ns = scaled_between(1, UINT64_C(1) << 56);
	host->blocked_since_ns = NEVER;
	device_init(&host->device, datagram_bytes);
	host->device.line.bits_per_second = 100 * GBIT;
	return host;
}

void
host_give_key(struct host *host, uint8_t key, unsigned epoch_bits)
{
	struct keyring *keyring = &host->keyring;

	keyring->library = host->number % 2 && aead_ipsec_mb() ? aead_ipsec_mb() : &aead_openssl;
	keyring->epoch_bits = epoch_bits;
	memset(keyring->keys[keyring->count++], key, NOISE_KEY_BYTES);
	host->device.link.keyring = keyring;
}

void
hosts_begin(void)
{
	host_count = 0;
}

void
hosts_end(void)
{
	for (unsigned i = 0; i < host_count; i++) {
		expect(!hosts[i]->worker);
		free(hosts[i]);
	}
	free(hosts);
	hosts = NULL;
}

struct host *
host_numbered(unsigned number)
{
	return number >= 1 && number <= host_count ? hosts[number - 1] : NULL;
}

struct host *
host_at(const struct link_address *address)
{
	uint32_t offset = ntohl(link_address_ipv4(address)) - FIRST_ADDRESS;

	if (!link_address_is_ipv4(address) || offset >= HOST_ALIASES * ALIAS_STEP)
		return NULL;
	return host_numbered(offset % ALIAS_STEP);
}

uint8_t
host_alias_at(const struct link_address *address)
{
	return (ntohl(link_address_ipv4(address)) - FIRST_ADDRESS) / ALIAS_STEP;
}

struct link_address
host_alias_address(const struct host *host, uint8_t alias, uint16_t port)
{
	struct link_address address = { .port = port };

	link_address_set_ipv4(&address, htonl(FIRST_ADDRESS + alias * ALIAS_STEP + host->number));
	return address;
}

struct link_address
host_address(const struct host *host, uint16_t port)
{
	return host_alias_address(host, 0, port);
}

const char *
host_address_text(const struct host *host, uint16_t port)
{
	return host_aliases_text(host, 1, port);
}

const char *
host_aliases_text(const struct host *host, unsigned count, uint16_t port)
{
	static char text[HOST_ALIASES * WEFT_ADDRESS_TEXT_BYTES];
	char *at = text;

	for (unsigned alias = 0; alias < count; alias++) {
		struct link_address address = host_alias_address(host, alias, port);

		if (alias)
			*at++ = ',';
		link_address_format(&address, at, WEFT_ADDRESS_TEXT_BYTES);
		at += strlen(at);
	}
	return text;
}

void
host_start(struct host *host, const struct weft_worker_options *options)
{
	struct weft_worker_options sized = *options;

	sized.size = sizeof(sized);
	packet_list_free(&host->device.inbox);
	require(worker_create(&host->environment, &sized, &host->worker) == 0, "%s",
		weft_last_error());
}

static void
check_corruption_was_counted(const struct host *host)
{
	/* Damage to a sealed packet's header gives it other reasons to be dropped. */
	uint64_t counted = host->keyring.count ? host_drops(host)
					       : host_counter(host, "drop_corrupt") +
							 host_counter(host, "drop_truncated");

	expect_that(counted, >=, host->device.corrupted_reads);
}

static void
stop(struct host *host, void (*destroy)(struct weft_worker *))
{
	check_corruption_was_counted(host);
	timer_set(&host->turn, NEVER);
	destroy(host->worker);
	host->worker = NULL;
	expect_that(host->memory.live_bytes, ==, 0);
	expect(!host->device.claimed);
}

void
host_crash(struct host *host)
{
	trace("host %u crashes", host->number);
	stop(host, worker_destroy);
}

void
host_shut_down(struct host *host)
{
	trace("host %u shuts down", host->number);
	host->blocked_since_ns = world.now_ns;
	stop(host, weft_worker_destroy);
	host->blocked_since_ns = NEVER;
}

int
host_detach_arena(struct host *host, uint64_t timeout_ns, void **region, size_t *bytes)
{
	timer_set(&host->turn, NEVER);
	host->blocked_since_ns = world.now_ns;

	int status = weft_arena_detach(host->worker, timeout_ns, region, bytes);

	host->blocked_since_ns = NEVER;
	schedule(host, true);
	return status;
}

static unsigned
read_counters(const struct host *host, struct weft_counter counters[COUNTERS_MAX])
{
	unsigned count = weft_worker_counters(host->worker, counters, COUNTERS_MAX);

	expect_that(count, <=, COUNTERS_MAX);
	return count;
}

uint64_t
host_counter(const struct host *host, const char *name)
{
	struct weft_counter counters[COUNTERS_MAX];
	unsigned count = read_counters(host, counters);

	for (unsigned i = 0; i < count; i++)
		if (strcmp(counters[i].name, name) == 0)
			return counters[i].value;
	world_fail(__FILE__, __LINE__, "there is no counter \"%s\"", name);
}

uint64_t
host_drops(const struct host *host)
{
	struct weft_counter counters[COUNTERS_MAX];
	unsigned count = read_counters(host, counters);
	uint64_t sum = 0;

	for (unsigned i = 0; i < count; i++)
		if (strncmp(counters[i].name, "drop_", strlen("drop_")) == 0)
			sum += counters[i].value;
	return sum;
}
