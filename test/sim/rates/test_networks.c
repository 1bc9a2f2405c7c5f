/*
 * One sender on networks as they really are: noisy, long, changing, and shared with TCP.
 * WEFT_FIGURES=1 prints the figures.
 */
#include <math.h>
#include <stdlib.h>

#include "test/sim/scenario.h"
#include "test/sim/world/cubic.h"

/* Each of these messages fills a packet, so what is delivered can be counted finely. */
#define MESSAGE_BYTES (DATAGRAM_BYTES - WIRE_HEADER_BYTES - WIRE_LENGTH_BYTES - WIRE_TRAILER_BYTES)

#define WINDOW_DEFAULT_BYTES (32 * MIB)
#define QUEUE_MIN_PACKETS 4
#define NEIGHBOURS_MAX 4

struct network {
	uint64_t rate; /* bits a second */
	uint64_t rtt_ns;
	double queue_bdps; /* or 0 for one */
	uint64_t jitter_ns; /* each way */
	bool reorders;
	double loss; /* each way */
	double loss_run; /* the mean length of a spell of loss, in packet times; or 0 */
	uint64_t bunch_ns; /* of the acks */
	uint64_t oversleep_ns;
	uint32_t window_bytes; /* or 0 for the default */
};

#define NETWORK(...) ((struct network){ __VA_ARGS__ })

static struct {
	struct network network;
	struct app *client;
	struct app *server;
	struct line *bottleneck;
	struct party *sender;
} run;

static double
packet_ns(void)
{
	return (double)line_time_ns(run.bottleneck, DATAGRAM_BYTES);
}

static void
change_to(struct network network)
{
	struct host *hosts[] = { run.client->host, run.server->host };
	double bdp_bytes = (double)network.rate / 8 * (double)network.rtt_ns / SECOND_NS;

	run.network = network;
	run.bottleneck->bits_per_second = network.rate;
	for (unsigned i = 0; i < RTE_DIM(hosts); i++) {
		hosts[i]->path.delay_ns = network.rtt_ns / 2;
		hosts[i]->path.jitter_ns = network.jitter_ns;
		hosts[i]->path.jitter_reorders = network.reorders;
		hosts[i]->path.loss = network.loss;
		hosts[i]->path.loss_burst_ns = (uint64_t)(network.loss_run * packet_ns());
		hosts[i]->oversleep_ns = network.oversleep_ns;
	}
	run.server->host->path.bunch_ns = network.bunch_ns;
	run.bottleneck->queue_bytes =
		(uint64_t)MAX(bdp_bytes * (network.queue_bdps ? network.queue_bdps : 1),
			      QUEUE_MIN_PACKETS * (DATAGRAM_BYTES + 100));
}

static void
begin(struct network network)
{
	const struct weft_worker_options worker =
		WORKER(.budget_bytes = 8 * (uint64_t)network.window_bytes);

	run.server = new_server(worker, ENDPOINT(.window_bytes = network.window_bytes));
	run.client = new_client(worker);
	run.bottleneck = &run.server->host->bottleneck;
	change_to(network);
}

static void
start_sender(void)
{
	run.sender = party_connect(run.client, run.server->host,
				   ENDPOINT(.window_bytes = run.network.window_bytes));
	STREAM(run.sender, .count = UINT64_MAX, .length = MESSAGE_BYTES);
}

/* Packets that have reached the receiver once, whether or not a gap still holds them back. */
static double
received(void)
{
	expect(!run.sender->error);
	return (double)host_counter(run.server->host, "segments_received");
}

struct figures {
	double goodput; /* of the bottleneck's rate */
	double queue_rtts; /* the mean wait at the bottleneck */
};

static struct figures
measure(uint64_t warm_up_ns, uint64_t duration_ns)
{
	run_for(warm_up_ns);

	double earlier = received();

	run.bottleneck->total_wait_ns = run.bottleneck->packets = 0;
	run_for(duration_ns);
	return (struct figures){
		.goodput = (received() - earlier) * packet_ns() / (double)duration_ns,
		.queue_rtts = (double)run.bottleneck->total_wait_ns /
			      (double)run.bottleneck->packets / (double)run.network.rtt_ns,
	};
}

/* The bar is the one that is set against the kernel: nine tenths, from 3 s on. */
static void
expect_full_rate(double queue_rtts)
{
	struct figures figures = measure(3 * SECOND_NS, 3 * SECOND_NS);

	if (getenv("WEFT_FIGURES"))
		world_print("goodput %.3f, queue %.3f RTT", figures.goodput, figures.queue_rtts);
	expect(figures.goodput >= 0.9 && figures.queue_rtts <= queue_rtts);
}

static void
expect_to_fill(struct network network, double queue_rtts)
{
	begin(network);
	start_sender();
	expect_full_rate(queue_rtts);
}

#define WAN .rate = 200 * MBIT, .rtt_ns = 20 * MS_NS

static void
quiet_path_fills_with_a_short_queue(void)
{
	expect_to_fill(NETWORK(WAN), 0.06);
}

static void
jitter_is_not_a_queue(void)
{
	expect_to_fill(NETWORK(WAN, .jitter_ns = 2 * MS_NS), 0.15);
}

static void
jitter_that_reorders_is_neither_a_queue_nor_loss(void)
{
	expect_to_fill(NETWORK(WAN, .jitter_ns = 2 * MS_NS, .reorders = true), 0.15);
}

static void
jitter_may_exceed_the_rtt(void)
{
	expect_to_fill(NETWORK(.rate = 200 * MBIT, .rtt_ns = 2 * MS_NS, .queue_bdps = 8,
			       .jitter_ns = 3 * MS_NS),
		       1.5);
}

static void
path_between_virtual_machines_fills(void)
{
	expect_to_fill(NETWORK(.rate = 500 * MBIT, .rtt_ns = 500 * US_NS, .queue_bdps = 8,
			       .jitter_ns = 200 * US_NS, .oversleep_ns = 100 * US_NS),
		       2);
}

static void
random_loss_is_not_congestion(void)
{
	expect_to_fill(NETWORK(WAN, .loss = 0.01), 0.1);
}

static void
bursts_of_loss_are_not_congestion(void)
{
	expect_to_fill(NETWORK(WAN, .loss = 0.01, .loss_run = 10), 0.1);
}

static void
bunched_acks_do_not_leave_the_path_idle(void)
{
	expect_to_fill(NETWORK(WAN, .bunch_ns = 8 * MS_NS), 1);
}

static void
late_wakeups_do_not_slow_the_pace(void)
{
	expect_to_fill(NETWORK(WAN, .oversleep_ns = MS_NS), 0.3);
}

static void
expect_to_follow(struct network before, struct network after)
{
	begin(before);
	start_sender();
	run_for(between(3 * SECOND_NS, 4 * SECOND_NS));
	change_to(after);
	expect_full_rate(after.rate < 10 * MBIT ? 0.5 : 0.25);
}

static void
rate_recovers_when_the_rtt_doubles(void)
{
	expect_to_follow(NETWORK(.rate = 20 * MBIT, .rtt_ns = 40 * MS_NS),
			 NETWORK(.rate = 20 * MBIT, .rtt_ns = 80 * MS_NS));
}

/* The flow has two packets in flight, which a probe of a quarter would not change. */
static void
slow_path_recovers_from_a_far_longer_route(void)
{
	uint64_t rate = between(3 * MBIT / 2, 3 * MBIT);

	expect_to_follow(NETWORK(.rate = rate, .rtt_ns = 10 * MS_NS),
			 NETWORK(.rate = rate, .rtt_ns = 60 * MS_NS));
}

static void
queue_empties_when_the_rtt_halves(void)
{
	expect_to_follow(NETWORK(.rate = 20 * MBIT, .rtt_ns = 80 * MS_NS),
			 NETWORK(.rate = 20 * MBIT, .rtt_ns = 40 * MS_NS, .queue_bdps = 2));
}

static void
rate_follows_a_path_that_widens_tenfold(void)
{
	expect_to_follow(NETWORK(.rate = 20 * MBIT, .rtt_ns = 20 * MS_NS), NETWORK(WAN));
}

static void
rate_follows_a_path_that_narrows_tenfold(void)
{
	expect_to_follow(NETWORK(WAN),
			 NETWORK(.rate = 20 * MBIT, .rtt_ns = 20 * MS_NS, .queue_bdps = 4));
}

/* More segments are outstanding than a peer without the wide window would allow. */
static void
raised_window_fills_a_long_fast_path_that_loses(void)
{
	begin(NETWORK(.rate = 10 * GBIT, .rtt_ns = 100 * MS_NS, .loss = 0.01, .window_bytes = GIB));
	start_sender();

	double goodput = measure(3 * SECOND_NS, SECOND_NS / 2).goodput;

	if (getenv("WEFT_FIGURES"))
		world_print("goodput %.3f", goodput);
	expect(goodput >= 0.8);
}

static void
default_window_fills_a_gigabit_at_200_ms(void)
{
	expect_to_fill(NETWORK(.rate = GBIT, .rtt_ns = 200 * MS_NS), 0.2);
}

/* Odd seeds start Weft first. The share is measured from 3 s after the later start. */
static void
expect_to_share(struct network network, unsigned count, uint64_t duration_ns)
{
	struct cubic *neighbours[NEIGHBOURS_MAX];

	begin(network);
	if (world.seed % 2) {
		start_sender();
		run_for(between(SECOND_NS, 2 * SECOND_NS));
	}
	for (unsigned i = 0; i < count; i++)
		neighbours[i] = cubic_start(run.bottleneck, network.rtt_ns);
	if (world.seed % 2 == 0) {
		run_for(between(SECOND_NS, 2 * SECOND_NS));
		start_sender();
	}

	double share = measure(3 * SECOND_NS, duration_ns).goodput;
	double busy = (double)run.bottleneck->packets * packet_ns() / (double)duration_ns;

	for (unsigned i = 0; i < count; i++)
		cubic_stop(neighbours[i]);
	if (getenv("WEFT_FIGURES"))
		world_print("share %.3f, in all %.3f", share, busy);
	expect(busy >= 0.9);
	expect(count == 1 ? share >= 0.25 && share <= 0.75
			  : share >= 0.5 / (count + 1) && share <= 2.0 / (count + 1));
}

#define SHAPER .rate = GBIT, .rtt_ns = 50 * US_NS, .queue_bdps = 160

static void
long_path_is_shared_with_cubic(void)
{
	expect_to_share(NETWORK(WAN), 1, 12 * SECOND_NS);
}

static void
long_path_is_shared_with_four_cubics(void)
{
	expect_to_share(NETWORK(WAN), 4, 12 * SECOND_NS);
}

static void
deep_queue_is_shared_with_cubic(void)
{
	expect_to_share(NETWORK(SHAPER), 1, 2 * SECOND_NS);
}

static void
deep_queue_is_shared_with_four_cubics(void)
{
	expect_to_share(NETWORK(SHAPER), 4, 2 * SECOND_NS);
}

static double
uniform(double most)
{
	return most * (double)between(0, 1000000) / 1000000;
}

static double
log_uniform(double least, double most)
{
	return least * exp(uniform(log(most / least)));
}

static struct network
draw_network(void)
{
	struct network network = { 0 };

	network.rate = (uint64_t)log_uniform(MBIT, 100 * GBIT);
	network.rtt_ns = (uint64_t)log_uniform(10 * US_NS, 600 * MS_NS);
	network.queue_bdps = log_uniform(0.1, 8);
	network.jitter_ns = chance(0.75) ? between(0, network.rtt_ns / 2) : 0;
	network.reorders = chance(0.25);
	network.loss = chance(0.75) ? uniform(0.05) : 0;
	network.loss_run = chance(0.25) ? 1 + uniform(4) : 0;
	return network;
}

/*
 * A window is held for as many RTTs as its unluckiest packet needs tries. With n packets a round
 * and a loss of p, that is about 1 + log(n) / log(1 / p).
 */
static double
share_that_the_window_allows(double rtt_ns)
{
	double packets = (double)WINDOW_DEFAULT_BYTES / (MESSAGE_BYTES + WIRE_CHARGE_BYTES);
	double tries = run.network.loss ? 1 + log(packets) / -log(run.network.loss) : 1;

	return packets * packet_ns() / (tries * rtt_ns);
}

/* Returns the goodput as a share of what the path and the window allow. */
static double
run_network(struct network network)
{
	begin(network);
	start_sender();

	double rtt_ns = (double)(network.rtt_ns + 2 * network.jitter_ns);
	double round_ns = rtt_ns + 8 * packet_ns();
	double allowed = MIN(1 - network.loss, share_that_the_window_allows(rtt_ns));
	double enough_ns = 2000 * packet_ns();
	double goodput = measure((uint64_t)MAX(60 * round_ns, MAX(enough_ns, 60 * MS_NS)),
				 (uint64_t)MAX(40 * round_ns, 2 * enough_ns))
				 .goodput;

	if (getenv("WEFT_FIGURES"))
		printf("draw %" PRIu64
		       ": %.3f of %.3f, %.4g Mb/s, %.4g ms, %.4g packets, queue %.2f, "
		       "jitter %.2f%s, loss %.4f in runs of %.1f\n",
		       world.seed, goodput / allowed, allowed, (double)network.rate / MBIT,
		       (double)network.rtt_ns / MS_NS, (double)network.rtt_ns / packet_ns(),
		       network.queue_bdps, (double)network.jitter_ns / (double)network.rtt_ns,
		       network.reorders ? " reordering" : "", network.loss, network.loss_run);
	return goodput / allowed;
}

/* These are the hardest kinds that the draws have shown. */

static void
spells_of_loss_do_not_starve_a_path_of_few_packets(void)
{
	expect(run_network(NETWORK(.rate = 170 * MBIT, .rtt_ns = 370 * US_NS,
				   .jitter_ns = 90 * US_NS, .loss = 0.04, .loss_run = 3)) >= 0.8);
}

static void
lucky_packets_do_not_prolong_cuts_under_jitter(void)
{
	expect(run_network(NETWORK(.rate = 11 * GBIT, .rtt_ns = 750 * US_NS,
				   .jitter_ns = 300 * US_NS, .queue_bdps = 0.1, .loss = 0.02)) >=
	       0.7);
}

static void
slight_jitter_does_not_wear_down_a_large_cwnd(void)
{
	expect(run_network(NETWORK(.rate = 37 * GBIT, .rtt_ns = 1200 * US_NS,
				   .jitter_ns = 90 * US_NS, .queue_bdps = 0.5, .loss = 0.007)) >=
	       0.8);
}

static void
reordering_does_not_put_off_the_repairs_of_a_full_window(void)
{
	expect(run_network(NETWORK(.rate = 10 * GBIT, .rtt_ns = 200 * MS_NS,
				   .jitter_ns = 20 * MS_NS, .reorders = true, .loss = 0.04)) >=
	       0.85);
}

/* One path in twenty may miss 85%. With figures, none is judged. */
static void
drawn_paths_are_filled(void)
{
	static unsigned drawn, misses;
	double share = run_network(draw_network());

	drawn++;
	misses += share < 0.85;
	if (getenv("WEFT_FIGURES"))
		return;
	expect(share >= 0.5);
	expect_that(misses, <=, 1 + drawn / 20);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(quiet_path_fills_with_a_short_queue, 2),
		SCENARIO(jitter_is_not_a_queue, 2),
		SCENARIO(jitter_that_reorders_is_neither_a_queue_nor_loss, 2),
		SCENARIO(jitter_may_exceed_the_rtt, 2),
		SCENARIO(path_between_virtual_machines_fills, 2),
		SCENARIO(random_loss_is_not_congestion, 2),
		SCENARIO(bursts_of_loss_are_not_congestion, 2),
		SCENARIO(bunched_acks_do_not_leave_the_path_idle, 2),
		SCENARIO(late_wakeups_do_not_slow_the_pace, 2),
		SCENARIO(rate_recovers_when_the_rtt_doubles, 2),
		SCENARIO(slow_path_recovers_from_a_far_longer_route, 20),
		SCENARIO(queue_empties_when_the_rtt_halves, 2),
		SCENARIO(rate_follows_a_path_that_widens_tenfold, 2),
		SCENARIO(rate_follows_a_path_that_narrows_tenfold, 2),
		SCENARIO(raised_window_fills_a_long_fast_path_that_loses, 1),
		SCENARIO(default_window_fills_a_gigabit_at_200_ms, 1),
		SCENARIO(long_path_is_shared_with_cubic, 2),
		SCENARIO(long_path_is_shared_with_four_cubics, 2),
		SCENARIO(deep_queue_is_shared_with_cubic, 2),
		SCENARIO(deep_queue_is_shared_with_four_cubics, 2),
		SCENARIO(spells_of_loss_do_not_starve_a_path_of_few_packets, 10),
		SCENARIO(lucky_packets_do_not_prolong_cuts_under_jitter, 10),
		SCENARIO(slight_jitter_does_not_wear_down_a_large_cwnd, 2),
		SCENARIO(reordering_does_not_put_off_the_repairs_of_a_full_window, 1),
		SCENARIO(drawn_paths_are_filled, 12),
	};

#ifdef __SANITIZE_ADDRESS__
	/* These reach each state, and the sweep of SACK ranges. */
	static const struct scenario few[] = {
		SCENARIO(jitter_that_reorders_is_neither_a_queue_nor_loss, 1),
		SCENARIO(rate_recovers_when_the_rtt_doubles, 1),
		SCENARIO(reordering_does_not_put_off_the_repairs_of_a_full_window, 1),
	};

	if (!getenv("WEFT_TEST"))
		return scenarios_run("networks", few, RTE_DIM(few));
#endif
	return scenarios_run("networks", scenarios, RTE_DIM(scenarios));
}
