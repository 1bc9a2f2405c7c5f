/*
 * Congestion control in the steady state. Unless a test says otherwise the
 * path has 100 Gb/s, a round trip of 20 µs and one queue of 1 MiB. WEFT_FIGURES=1 prints them.
 */
#include <stdlib.h>

#include "test/sim/scenario.h"

#define LINE_RATE (100 * GBIT)
#define SENDERS_MAX 1000

#define SEEDS 3

/* Each of these messages fills a packet, so what is delivered can be counted finely. */
#define MESSAGE_BYTES (DATAGRAM_BYTES - WIRE_HEADER_BYTES - WIRE_LENGTH_BYTES - WIRE_TRAILER_BYTES)

static struct {
	struct app *server;
	struct party *senders[SENDERS_MAX];
	unsigned count;
} run;

struct figures {
	double goodput; /* of the most that the rate allows */
	double fairness; /* Jain's index */
	double retransmitted;
};

static struct line *
begin(void)
{
	run.server = new_server(WORKER(), ENDPOINT());
	run.server->host->bottleneck =
		(struct line){ .bits_per_second = LINE_RATE, .queue_bytes = MIB };
	run.count = 0;
	return &run.server->host->bottleneck;
}

static struct party *
add_sender(void)
{
	struct app *client = new_client(WORKER());

	client->host->path = run.server->host->path;
	return run.senders[run.count++] = party_connect(client, run.server->host, ENDPOINT());
}

/* They start at random within a millisecond, so most find the others' queue. */
static void
saturate(unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		STREAM(add_sender(), .count = UINT64_MAX, .length = MESSAGE_BYTES);
		run_for(between(0, 2 * MS_NS / count));
	}
}

static double
sum_of(const char *name)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < run.count; i++)
		sum += counter(run.senders[i], name);
	return (double)sum;
}

static double
delivered_by(const struct party *sender)
{
	return sender->peer ? (double)sender->peer->in[WEFT_LOW].delivered : 0;
}

static struct figures
measure(uint64_t warm_up_ns, uint64_t duration_ns, uint64_t bits_per_second)
{
	static double earlier[SENDERS_MAX];
	double sum = 0, squares = 0;

	run_for(warm_up_ns);

	double sent = -sum_of("segments_sent"), repeated = -sum_of("retransmissions");

	for (unsigned i = 0; i < run.count; i++)
		earlier[i] = delivered_by(run.senders[i]);
	run_for(duration_ns);
	for (unsigned i = 0; i < run.count; i++) {
		double messages = delivered_by(run.senders[i]) - earlier[i];

		expect(!run.senders[i]->error);
		sum += messages;
		squares += messages * messages;
	}

	const struct line line = { .bits_per_second = bits_per_second };
	const struct figures figures = {
		.goodput = sum * (double)line_time_ns(&line, DATAGRAM_BYTES) / (double)duration_ns,
		.fairness = sum * sum / (run.count * squares),
		.retransmitted =
			(repeated + sum_of("retransmissions")) / (sent + sum_of("segments_sent")),
	};

	if (getenv("WEFT_FIGURES"))
		world_print("goodput %.3f, fairness %.3f, retransmitted %.4f", figures.goodput,
			    figures.fairness, figures.retransmitted);
	return figures;
}

static void
expect_hundred_to_share(void)
{
	saturate(100);

	struct figures figures = measure(20 * MS_NS, 10 * MS_NS, LINE_RATE);

	expect(figures.goodput >= 0.9 && figures.fairness >= 0.95 && figures.retransmitted < 0.02);
}

static void
hundred_senders_share_a_port(void)
{
	begin();
	expect_hundred_to_share();
}

static void
hundred_senders_share_a_port_that_marks(void)
{
	struct line *port = begin();

	port->marking_bytes = 100 * KIB;
	expect_hundred_to_share();
	expect_that(port->marks, >, 0);
}

static void
thousand_senders_share_a_port(void)
{
	static double earlier[SENDERS_MAX];

	begin();
	saturate(SENDERS_MAX);

	expect(measure(20 * MS_NS, 10 * MS_NS, LINE_RATE).goodput >= 0.8);

	/* By now even those whose handshakes met the first overload have found their shares. */
	struct figures figures = measure(0, 30 * MS_NS, LINE_RATE);

	expect(figures.goodput >= 0.8 && figures.fairness >= 0.9);

	/* A timeout is out of reach at this rate, but only a sender that is stuck could meet it. */
	for (unsigned i = 0; i < run.count; i++)
		earlier[i] = delivered_by(run.senders[i]);
	for (unsigned i = 0; i < run.count; i++)
		run_until(delivered_by(run.senders[i]) > earlier[i], TIMEOUT_NS / 20);
}

static void
pings_stay_quick_beside_saturating_flows(void)
{
	const unsigned pings = 200;
	uint64_t worst_ns = 0;
	unsigned slow = 0;

	begin();
	saturate(2);

	struct party *pinger = connected(new_client(WORKER()), run.server, ENDPOINT());

	run_for(2 * MS_NS);
	for (unsigned i = 1; i <= pings; i++) {
		uint64_t start_ns = world.now_ns;

		expect_that(party_send(pinger, 64, WEFT_HIGH), ==, 0);
		run_until(pinger->peer->in[WEFT_HIGH].delivered == i, MS_NS);
		expect_that(party_send(pinger->peer, 64, WEFT_HIGH), ==, 0);
		run_until(pinger->in[WEFT_HIGH].delivered == i, MS_NS);
		worst_ns = MAX(worst_ns, world.now_ns - start_ns);
		slow += world.now_ns - start_ns > 3 * ROUND_TRIP_NS;
	}
	if (getenv("WEFT_FIGURES"))
		world_print("%u of %u pings over 3 round trips, the worst %.1f", slow, pings,
			    (double)worst_ns / ROUND_TRIP_NS);
	expect_that(slow, <=, pings / 100);
	expect(measure(0, MS_NS, LINE_RATE).goodput >= 0.9);
}

static void
expect_goodput_at_loss(double loss, double goodput)
{
	begin();
	run.server->host->path.loss = loss;
	saturate(1);
	run_until(run.senders[0]->peer, TIMEOUT_NS);

	struct figures figures = measure(loss > 0.1 ? 10 * MS_NS : 2 * MS_NS, 5 * MS_NS, LINE_RATE);

	expect(figures.goodput >= goodput && figures.retransmitted > loss / 2);
}

static void
one_percent_loss_costs_little(void)
{
	expect_goodput_at_loss(0.01, 0.95);
}

static void
five_percent_loss_costs_little(void)
{
	expect_goodput_at_loss(0.05, 0.85);
}

static void
fifteen_percent_loss_keeps_most_of_the_rate(void)
{
	expect_goodput_at_loss(0.15, 0.7);
}

static void
twenty_five_percent_loss_keeps_half_of_the_rate(void)
{
	expect_goodput_at_loss(0.25, 0.5);
}

static void
sprayed_packets_are_not_taken_for_lost(void)
{
	begin();
	run.server->host->path.detour_ns = ROUND_TRIP_NS;
	saturate(1);

	struct figures figures = measure(3 * MS_NS, 5 * MS_NS, LINE_RATE);

	expect(figures.goodput >= 0.9 && figures.retransmitted < 0.01);
	expect_that(counter(run.senders[0]->peer, "segments_early"), >, 1000);
}

static void
expect_long_path_filled(uint64_t bits_per_second, uint64_t round_trip_ns)
{
	begin()->bits_per_second = bits_per_second;
	run.server->host->path.delay_ns = round_trip_ns / 2;
	saturate(1);
	expect(measure(25 * round_trip_ns, 15 * round_trip_ns, bits_per_second).goodput >= 0.8);
}

static void
long_fast_path_fills(void)
{
	expect_long_path_filled(10 * GBIT, 10 * MS_NS);
}

static void
very_long_slow_path_fills(void)
{
	expect_long_path_filled(100 * MBIT, 200 * MS_NS);
}

/* Dips that came as often as on a short path would leave this one idle. */
static void
three_senders_share_a_long_path(void)
{
	uint64_t round_trip_ns = world.seed % 2 ? 50 * MS_NS : 300 * MS_NS;
	uint64_t bits_per_second = 5 * MBIT * SECOND_NS / round_trip_ns;

	*begin() = (struct line){ .bits_per_second = bits_per_second, .queue_bytes = 512 * KIB };
	run.server->host->path.delay_ns = round_trip_ns / 2;
	saturate(3);

	struct figures figures = measure(100 * round_trip_ns, 100 * round_trip_ns, bits_per_second);

	expect(figures.goodput >= 0.9 && figures.fairness >= 0.8);
}

static void
two_senders_share_a_shallow_queue(void)
{
	struct line *bottleneck = begin();

	*bottleneck = (struct line){ .bits_per_second = 100 * MBIT, .queue_bytes = 15000 };
	run.server->host->path.delay_ns = 10 * MS_NS;
	saturate(1);
	run_for(between(SECOND_NS, 2 * SECOND_NS));
	saturate(1);
	for (unsigned i = 0; i < run.count; i++)
		run.senders[i]->app->host->oversleep_ns = 200 * US_NS;

	struct figures figures = measure(10 * SECOND_NS, 8 * SECOND_NS, 100 * MBIT);

	expect(figures.goodput >= 0.9 && figures.fairness >= 0.85);
}

static void
policer_slows_the_sender(void)
{
	begin();
	run.server->host->policer =
		(struct policer){ .bits_per_second = LINE_RATE / 10,
				  .burst_bytes = scaled_between(16 * KIB, MIB) };
	saturate(1 + world.seed % 3);

	struct figures figures = measure(10 * MS_NS, 200 * MS_NS, LINE_RATE / 10);

	expect(figures.goodput >= 0.8 && figures.fairness >= 0.9 && figures.retransmitted < 0.03);
	expect_that(run.server->host->policer.drops, >, 0);
}

/* A packet takes three RTTs at the shaper's rate, and the senders' hosts differ a little. */
static void
four_senders_share_a_shaper(void)
{
	struct line *shaper = begin();

	shaper->bits_per_second = 200 * MBIT;
	shaper->burst_ns = MS_NS;
	saturate(4);
	for (unsigned i = 0; i < run.count; i++)
		run.senders[i]->app->host->path.jitter_ns = between(0, 10 * US_NS);

	struct figures figures = measure(100 * MS_NS, SECOND_NS, shaper->bits_per_second);

	expect(figures.goodput >= 0.95 && figures.fairness >= 0.99);
}

static void
pausing_hosts_lose_only_their_pauses(void)
{
	uint64_t running_ns = 0;

	begin();
	saturate(1);
	run_for(MS_NS);

	double earlier = delivered_by(run.senders[0]);

	for (unsigned i = 0; i < 8; i++) {
		uint64_t pause_ns = scaled_between(0, 5 * MS_NS), awake_ns = between(0, 2 * MS_NS);

		host_freeze(chance(0.5) ? run.server->host : run.senders[0]->host, pause_ns);
		run_for(pause_ns + awake_ns);
		running_ns += awake_ns;
	}

	double most = (double)running_ns /
		      (double)line_time_ns(&run.server->host->bottleneck, DATAGRAM_BYTES);
	double goodput = (delivered_by(run.senders[0]) - earlier) / most;

	if (getenv("WEFT_FIGURES"))
		world_print("goodput %.3f", goodput);
	expect(goodput >= 0.8);
}

/* The curves of doc/congestion.md, as lines of numbers for scripts/plot-reliability. */
static void
print_incast(void)
{
	const struct line *port = begin();

	saturate(100);
	for (unsigned step = 0; step < 100; step++) {
		double goodput = measure(0, 300 * US_NS, LINE_RATE).goodput;

		printf("incast %f %f %f\n", (double)world.now_ns / MS_NS, goodput,
		       (double)port->longest_wait_ns / US_NS);
		run.server->host->bottleneck.longest_wait_ns = 0;
	}
}

static void
print_loss(void)
{
	for (unsigned percent = 0; percent <= 30; percent++, start_over()) {
		begin();
		run.server->host->path.loss = percent / 100.0;
		saturate(1);
		run_until(run.senders[0]->peer, TIMEOUT_NS);
		printf("loss %u %f\n", percent, measure(20 * MS_NS, 10 * MS_NS, LINE_RATE).goodput);
	}
}

int
main(int argc, char **argv)
{
	static const struct scenario curves[] = { SCENARIO(print_incast, 1),
						  SCENARIO(print_loss, 1) };
	static const struct scenario scenarios[] = {
		SCENARIO(hundred_senders_share_a_port, SEEDS),
		SCENARIO(hundred_senders_share_a_port_that_marks, SEEDS),
		SCENARIO(thousand_senders_share_a_port, SEEDS),
		SCENARIO(pings_stay_quick_beside_saturating_flows, SEEDS),
		SCENARIO(one_percent_loss_costs_little, SEEDS),
		SCENARIO(five_percent_loss_costs_little, SEEDS),
		SCENARIO(fifteen_percent_loss_keeps_most_of_the_rate, SEEDS),
		SCENARIO(twenty_five_percent_loss_keeps_half_of_the_rate, SEEDS),
		SCENARIO(sprayed_packets_are_not_taken_for_lost, SEEDS),
		SCENARIO(long_fast_path_fills, SEEDS),
		SCENARIO(very_long_slow_path_fills, SEEDS),
		SCENARIO(three_senders_share_a_long_path, SEEDS),
		SCENARIO(two_senders_share_a_shallow_queue, SEEDS),
		SCENARIO(policer_slows_the_sender, SEEDS),
		SCENARIO(four_senders_share_a_shaper, SEEDS),
		SCENARIO(pausing_hosts_lose_only_their_pauses, SEEDS),
	};

	if (argc > 1 && strcmp(argv[1], "--curves") == 0)
		return scenarios_run("curves", curves, RTE_DIM(curves));
	return scenarios_run("congestion", scenarios, RTE_DIM(scenarios));
}
