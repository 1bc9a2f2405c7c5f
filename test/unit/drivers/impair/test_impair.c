#include "drivers/impair/impair.h"
#include "test/support/seeded.h"

#define PACKETS 100000

/* A packet is its number, twice, so that a flipped bit shows. */
struct packet {
	uint32_t number, again;
};

/* A queue that logs what it is given, and offers other buffers each time. */
static struct {
	struct link_queue queue;
	struct link_datagram slots[LINK_BURST];
	struct packet buffers[2][LINK_BURST];
	unsigned turn;
	unsigned room;
	uint64_t counters[LINK_COUNTER_COUNT];
	unsigned count;
	struct packet log[2 * PACKETS];
} wire;

static struct impair impair;
static uint32_t next_number;

static void
wire_transmit(struct link_queue *queue, unsigned count, uint64_t now_ns)
{
	(void)now_ns;
	assert_true(count <= queue->slot_count);
	for (unsigned i = 0; i < count; i++) {
		if (wire.slots[i].length == 0)
			continue;
		assert_int_equal(wire.slots[i].length, sizeof(struct packet));
		assert_int_equal(wire.slots[i].peer.port, 7400);
		wire.log[wire.count++] = wire.buffers[wire.turn][i];
	}
	wire.turn ^= 1;
	for (unsigned i = 0; i < LINK_BURST; i++)
		wire.slots[i] = (struct link_datagram){ (uint8_t *)&wire.buffers[wire.turn][i] };
	queue->slot_count = wire.room;
}

static unsigned
wire_receive(struct link_queue *queue, enum link_bank bank, struct link_datagram *datagrams,
	     uint64_t now_ns)
{
	(void)bank;
	(void)datagrams;
	wire_transmit(queue, 0, now_ns);
	return 0;
}

static void
start(struct weft_impairment impairment)
{
	static const struct link_queue_ops ops = { wire_receive, wire_transmit };

	memset(&wire, 0, sizeof(wire));
	wire.queue = (struct link_queue){ .ops = &ops,
					  .slots = wire.slots,
					  .slot_capacity = LINK_BURST,
					  .datagram_bytes = sizeof(struct packet),
					  .counters = wire.counters };
	wire.room = LINK_BURST;
	wire_transmit(&wire.queue, 0, 0);
	next_number = 0;
	impair_init(&impair);
	impair_set(&impair, &impairment);
	assert_int_equal(impair_attach(&impair, &wire.queue), 0);
}

static void
send_packets(unsigned total, unsigned burst)
{
	struct link_queue *queue = &impair.queue;

	for (unsigned count; total > 0; total -= count) {
		count = total < burst ? total : burst;
		assert_true(count <= queue->slot_count);
		for (unsigned i = 0; i < count; i++, next_number++) {
			memcpy(queue->slots[i].data, &(struct packet){ next_number, next_number },
			       sizeof(struct packet));
			queue->slots[i].length = sizeof(struct packet);
			queue->slots[i].peer.port = 7400;
		}
		queue->ops->transmit(queue, count, 0);
	}
}

static void
poll_at(uint64_t now_ns)
{
	struct link_datagram datagrams[LINK_BURST];

	impair.queue.ops->receive(&impair.queue, LINK_BANK_POLL, datagrams, now_ns);
}

static void
run(struct weft_impairment impairment, unsigned burst)
{
	start(impairment);
	send_packets(PACKETS, burst);
	impair_detach(&impair);
}

/* Ignores the order. */
static uint64_t
digest_of_log(void)
{
	uint64_t digest = 0;

	for (unsigned i = 0; i < wire.count; i++)
		digest += random_next(
			&(struct random){ (uint64_t)wire.log[i].number << 32 | wire.log[i].again });
	return digest;
}

static void
without_faults_everything_passes_in_order(void **state)
{
	(void)state;
	run((struct weft_impairment){ .seed = 1 }, LINK_BURST);
	assert_int_equal(wire.count, PACKETS);
	for (unsigned i = 0; i < PACKETS; i++)
		assert_true(wire.log[i].number == i && wire.log[i].again == i);
}

/* The ranges are six standard deviations wide on each side. */
static void
each_fault_happens_at_its_rate_and_is_counted(struct random *random)
{
	uint64_t seed = random_next(random);
	unsigned seen = 0;

	run((struct weft_impairment){ .loss = 0.1, .seed = seed }, LINK_BURST);
	assert_in_range(wire.counters[LINK_IMPAIR_LOST], 9430, 10570);
	assert_int_equal(wire.count, PACKETS - wire.counters[LINK_IMPAIR_LOST]);

	run((struct weft_impairment){ .duplicate = 0.01, .seed = seed }, LINK_BURST);
	assert_in_range(wire.counters[LINK_IMPAIR_DUPLICATED], 810, 1190);
	assert_int_equal(wire.count, PACKETS + wire.counters[LINK_IMPAIR_DUPLICATED]);

	run((struct weft_impairment){ .corrupt = 0.01, .seed = seed }, LINK_BURST);
	for (unsigned i = 0; i < PACKETS; i++) {
		int flips = __builtin_popcount(wire.log[i].number ^ i) +
			    __builtin_popcount(wire.log[i].again ^ i);

		assert_in_range(flips, 0, 1);
		seen += flips;
	}
	assert_in_range(seen, 810, 1190);
	assert_int_equal(seen, wire.counters[LINK_IMPAIR_CORRUPTED]);
}

static void
a_reordered_packet_is_overtaken_by_a_few_and_not_lost(struct random *random)
{
	unsigned late = 0;
	uint32_t highest = 0;

	run((struct weft_impairment){ .seed = 1 }, LINK_BURST);

	uint64_t all_packets = digest_of_log();

	run((struct weft_impairment){ .reorder = 0.01, .seed = random_next(random) }, 1);
	assert_int_equal(digest_of_log(), all_packets);
	for (unsigned i = 0; i < PACKETS; i++) {
		if (wire.log[i].number >= highest) {
			highest = wire.log[i].number;
			continue;
		}
		assert_true(highest - wire.log[i].number <= IMPAIR_REORDER_PACKETS);
		late++;
	}
	assert_in_range(wire.counters[LINK_IMPAIR_REORDERED], 810, 1190);
	assert_in_range(late, wire.counters[LINK_IMPAIR_REORDERED] * 9 / 10,
			wire.counters[LINK_IMPAIR_REORDERED]);
}

static void
a_lone_reordered_packet_goes_after_a_short_time(void **state)
{
	(void)state;
	start((struct weft_impairment){ .reorder = 1 });
	send_packets(1, 1);
	poll_at(IMPAIR_REORDER_NS - 1);
	assert_int_equal(wire.count, 0);
	poll_at(IMPAIR_REORDER_NS);
	assert_int_equal(wire.count, 1);
	impair_detach(&impair);
}

static void
a_seed_picks_the_same_packets_whatever_the_bursts(void **state)
{
	struct weft_impairment faults = { 0, 0.1, 0.1, 0.1, 0.1, .seed = 7 };

	(void)state;
	run(faults, LINK_BURST);

	uint64_t digest = digest_of_log();

	run(faults, 3);
	assert_int_equal(digest_of_log(), digest);
	faults.seed++;
	run(faults, 3);
	assert_int_not_equal(digest_of_log(), digest);
}

static void
setting_the_same_seed_again_does_not_repeat_the_losses(void **state)
{
	struct weft_impairment faults = { .loss = 0.5, .seed = 7 };

	(void)state;
	start(faults);
	for (unsigned i = 0; i < 100; i++) {
		impair_set(&impair, &faults);
		send_packets(1, 1);
	}
	assert_in_range(wire.count, 20, 80);
	impair_detach(&impair);
}

static void
held_packets_wait_for_a_full_queue_and_are_counted_if_it_stays_full(void **state)
{
	(void)state;
	start((struct weft_impairment){ .reorder = 1, .duplicate = 1 });
	wire.room = 0;
	send_packets(LINK_BURST, LINK_BURST);
	poll_at(IMPAIR_REORDER_NS);
	assert_int_equal(impair.queue.slot_count, 0);
	assert_int_equal(wire.count, 0);
	wire.room = 5;
	poll_at(IMPAIR_REORDER_NS);
	assert_int_equal(wire.count, 2 * LINK_BURST);

	wire.room = 0;
	send_packets(5, 5);
	impair_detach(&impair);
	assert_int_equal(wire.counters[LINK_DROP_UNSENT], 10);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_faults_everything_passes_in_order),
		seeded_test(each_fault_happens_at_its_rate_and_is_counted, 3),
		seeded_test(a_reordered_packet_is_overtaken_by_a_few_and_not_lost, 3),
		cmocka_unit_test(a_lone_reordered_packet_goes_after_a_short_time),
		cmocka_unit_test(a_seed_picks_the_same_packets_whatever_the_bursts),
		cmocka_unit_test(setting_the_same_seed_again_does_not_repeat_the_losses),
		cmocka_unit_test(
			held_packets_wait_for_a_full_queue_and_are_counted_if_it_stays_full),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
