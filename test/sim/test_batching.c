/* What a busy worker saves by doing several things at once, and what it must not put off. */
#include "test/sim/puppet.h"

#define BURSTS 8

/* How many acks answer bursts that are all waiting for a worker whose turns take so long. */
static uint64_t
acks_for_a_backlog(uint64_t turn_ns)
{
	struct puppet puppet = puppet_connected_to(new_server(WORKER(), ENDPOINT()));
	struct rule *acks = RULE(WATCH, .from = puppet.target, .types = TYPE(WIRE_STATUS));
	const uint8_t empty[WIRE_LENGTH_BYTES] = { 0 };

	run_for(MS_NS);
	acks->count = 0;
	puppet.target->turn_ns = turn_ns;
	for (uint32_t place = 0; place < BURSTS * DEVICE_BURST; place++) {
		puppet_compose(&puppet, 0);
		network_inject(
			puppet_forge(&puppet, segment(WIRE_WHOLE, place, empty, sizeof(empty))), 0);
	}
	run_for(2 * BURSTS * turn_ns);
	expect_that(puppet.party->in[WEFT_LOW].delivered, ==, BURSTS * DEVICE_BURST);

	const struct packet *last = puppet_heard(&puppet, WIRE_STATUS);

	expect_that(wire_read_ack(last->data + WIRE_HEADER_BYTES).next - WIRE_ORIGIN, ==,
		    BURSTS * DEVICE_BURST);
	return acks->count;
}

static void
bursts_that_are_waiting_share_an_ack(void)
{
	expect_that(acks_for_a_backlog(8 * US_NS), <=, BURSTS / 2);
}

static void
slow_worker_acknowledges_every_burst(void)
{
	expect_that(acks_for_a_backlog(25 * US_NS), >=, BURSTS);
}

/* A poll receives one burst, so a queue of endpoints drains only if a poll can send more. */
static void
poll_sends_two_bursts_for_a_crowd(void)
{
	struct app *client = new_client(WORKER());
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct party *crowd[3 * DEVICE_BURST];
	struct weft_event event;

	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		crowd[i] = connected(client, server, ENDPOINT(.channel = i + 1));
	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		expect_that(party_send(crowd[i], 1, WEFT_COPY), ==, 0);
	expect_that(weft_poll(client->host->worker, &event, 1), ==, 0);
	expect_that(host_counter(client->host, "segments_sent"), ==, 2 * DEVICE_BURST);
}

/* The poll in which the low flow's wait ends has been touched for the high one alone. */
/* A link that sends a batch as one packet gains nothing from packets of two peers in turn. */
static void
turn_is_as_long_as_the_links_batch(void)
{
	struct app *client = new_client(WORKER());
	struct party *parties[2];
	struct weft_event event;

	for (unsigned i = 0; i < RTE_DIM(parties); i++)
		parties[i] = connected(client, new_server(WORKER(), ENDPOINT()), ENDPOINT());
	client->host->device.queue.batch_count = 8;

	struct rule *sent = RULE(RECORD, .from = client->host, .types = SEGMENTS);

	for (unsigned i = 0; i < RTE_DIM(parties); i++)
		expect_that(party_send(parties[i], 15 * DATAGRAM_BYTES, WEFT_COPY), ==, 0);
	expect_that(weft_poll(client->host->worker, &event, 1), ==, 0);
	run_for(MS_NS);

	const struct packet *packet;
	const struct host *last = NULL;
	unsigned turns = 0;

	TAILQ_FOREACH(packet, &sent->kept, in_list) {
		turns += packet->to != last;
		last = packet->to;
	}
	expect_that(sent->count, ==, 32);
	expect_that(turns, <=, 5);
}

static void
paced_flow_goes_on_beside_a_busy_one(void)
{
	struct party *party = connected_pair(ENDPOINT());

	expect_that(party_send(party, 1, WEFT_LOW), ==, 0);
	expect_that(party_send(party, 1, WEFT_HIGH), ==, 0);
	run_for(MS_NS);
	congestion_set_next_send_ns(&path_of(party)->recovery[WEFT_LOW]->congestion,
				    world.now_ns + party->host->clock_offset_ns + MS_NS);
	expect_that(party_send(party, 1, WEFT_LOW), ==, 0);
	run_for(MS_NS / 2);
	host_freeze(party->host, MS_NS);
	expect_that(party_send(party, 1, WEFT_HIGH), ==, 0);
	run_until(party_delivered(party), 2 * MS_NS);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(bursts_that_are_waiting_share_an_ack, 1),
		SCENARIO(slow_worker_acknowledges_every_burst, 1),
		SCENARIO(poll_sends_two_bursts_for_a_crowd, 1),
		SCENARIO(turn_is_as_long_as_the_links_batch, 1),
		SCENARIO(paced_flow_goes_on_beside_a_busy_one, 20),
	};

	return scenarios_run("batching", scenarios, RTE_DIM(scenarios));
}
