/* Connections on a link that loses nothing, and the room that they are promised. */
#include "engine/worker.h"
#include "test/sim/scenario.h"

#define BUDGET_BYTES (8 * MIB)
#define PROMISES (BUDGET_BYTES / 4 / (2 * WIRE_CREDIT_MIN))

static struct app *
in_memory(struct app *app)
{
	app->host->device.queue.is_lossless = true;
	return app;
}

static struct app *
small_server(void)
{
	return in_memory(new_server(
		WORKER(.budget_bytes = BUDGET_BYTES, .message_limit_bytes = MIB), ENDPOINT()));
}

static struct party *
lossless_pair(void)
{
	return connected(in_memory(new_client(WORKER())), small_server(), ENDPOINT());
}

static bool
has_no_crc(struct packet *packet, void *state __rte_unused)
{
	return packet->marks & LINK_MARK_LOSSLESS &&
	       !load32(packet->data + packet->length - WIRE_TRAILER_BYTES);
}

static void
sender_needs_no_crc_cwnd_copy_or_probe(void)
{
	struct party *party = lossless_pair();
	const struct rule *bare = RULE(WATCH, .from = party->host, .when = has_no_crc);
	const struct send_queue *queue = &((struct connection *)party->endpoint)->send->queue;

	host_freeze(party->peer_host, 500 * MS_NS);
	STREAM(party, .count = 40, .length = 1400);
	run_for(400 * MS_NS);
	expect_that(bare->count, ==, 40);
	expect_that(queue->received, ==, 0);
	expect_that(queue->allocations, ==, 0);
	close_cleanly(party);
	expect_that(counter(party, "retransmissions"), ==, 0);
}

/* Even seeds have the lossless link at the client, and odd ones at the server. */
static void
one_side_alone_gets_the_base_protocol(void)
{
	struct app *client = new_client(WORKER()), *server = new_server(WORKER(), ENDPOINT());
	const struct app *lossless = in_memory(world.seed % 2 ? server : client);
	struct party *party = connected(client, server, ENDPOINT());

	expect_that(lossless->host->worker->transport.budget.promised_bytes, ==, 0);
	client->host->path.loss = client->host->path.corrupt = 0.05;
	STREAM(party, .count = 500, .length = 3000);
	run_until(party_delivered(party), SECOND_NS);
	expect_that(counter(party, "retransmissions"), >, 0);
}

static void
paused_flows_stay_within_the_budget_and_hold_up_nobody(void)
{
	struct app *client = in_memory(new_client(WORKER())), *server = small_server();
	struct party *crowd[8 * PROMISES];

	for (unsigned i = 0; i < RTE_DIM(crowd); i++) {
		crowd[i] = connected(client, server, ENDPOINT(.channel = i + 1));
		expect_that(connection_is_lossless((struct connection *)crowd[i]->endpoint), ==,
			    i < PROMISES);
	}
	for (unsigned i = 1; i < RTE_DIM(crowd) - 1; i++) {
		crowd[i]->peer->habits.dawdle_ns = NEVER;
		party_pause(crowd[i]->peer, WEFT_LOW);
		STREAM(crowd[i], .count = 200, .length = 1400);
	}
	run_for(SECOND_NS);
	expect_that(host_counter(server->host, "drop_no_budget"), >, 0);
	expect_that(host_counter(server->host, "budget_used_bytes"), <=, BUDGET_BYTES);
	STREAM(crowd[0], .count = 2000, .length = 1400);
	STREAM(crowd[RTE_DIM(crowd) - 1], .count = 2000, .length = 1400);
	run_until(party_delivered(crowd[0]) && party_delivered(crowd[RTE_DIM(crowd) - 1]),
		  20 * MS_NS);
	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		party_resume(crowd[i]->peer, WEFT_LOW);
	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		close_cleanly(crowd[i]);
}

/* Each flow may retain an eighth of the budget, so together they would overfill it. */
static void
retained_messages_stop_the_credit_at_the_budget(void)
{
	struct app *client = in_memory(new_client(WORKER())), *server = small_server();
	struct party *crowd[PROMISES];

	for (unsigned i = 0; i < PROMISES; i++) {
		crowd[i] = connected(client, server, ENDPOINT(.channel = i + 1));
		crowd[i]->peer->habits =
			(struct habits){ .retain = 1, .supply_buffer = 1, .dawdle_ns = NEVER };
	}
	for (unsigned i = 1; i < PROMISES; i++)
		STREAM(crowd[i], .count = 1500, .length = 1000);
	run_for(SECOND_NS);
	expect_that(host_counter(server->host, "budget_used_bytes"), >, BUDGET_BYTES / 2);
	expect_that(host_counter(server->host, "budget_used_bytes"), <=, BUDGET_BYTES);

	/* A message that has a buffer of the application's needs no room, and the next does. */
	STREAM(crowd[0], .count = 2, .length = MIB);
	run_for(SECOND_NS);
	expect_that(crowd[0]->peer->in[WEFT_LOW].delivered, ==, 1);
	for (unsigned i = 0; i < PROMISES; i++) {
		crowd[i]->peer->habits.retain = 0;
		while (crowd[i]->peer->in[WEFT_LOW].retained_count)
			party_release(crowd[i]->peer, WEFT_LOW, 0);
	}
	for (unsigned i = 0; i < PROMISES; i++)
		close_cleanly(crowd[i]);
	expect_that(host_counter(server->host, "drop_no_budget"), ==, 0);
}

static void
hangup_fails_the_connection_at_once_after_all_that_was_sent(void)
{
	struct party *party = lossless_pair();

	host_freeze(party->peer_host, MS_NS);
	STREAM(party, .count = 20, .length = 1400);
	run_for(ROUND_TRIP_NS);
	app_crash(party->app);
	run_until(party->peer->error, 2 * MS_NS);
	expect_that(party->peer->error, ==, -ECONNRESET);
	expect(strstr(party->peer->reason, "the peer has gone"));
	expect_that(party->peer->in[WEFT_LOW].delivered, ==, 20);
}

static void
gap_fails_the_connection_and_does_not_stall_it(void)
{
	struct party *party = lossless_pair();

	party->allowed_error = -ECONNRESET;
	party->peer->allowed_error = -EPROTO;
	RULE(DROP, .from = party->host, .types = TYPE(WIRE_WHOLE), .limit = 1);
	STREAM(party, .count = 5, .length = 1400);
	run_until(party->error && party->peer->error, MS_NS);
	expect_that(party->peer->in[WEFT_LOW].delivered, ==, 0);
}

static void
receiver_without_memory_fails_the_connection(void)
{
	struct party *party = lossless_pair();

	party->allowed_error = -ECONNRESET;
	party->peer->allowed_error = -ENOMEM;
	party->peer->habits.dawdle_ns = NEVER;
	party_pause(party->peer, WEFT_LOW);
	party->peer_host->memory.failing = true;
	STREAM(party, .count = 50, .length = 1000);
	run_until(party->error, MS_NS);
	expect(strstr(party->reason, "out of memory"));
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(sender_needs_no_crc_cwnd_copy_or_probe, 1),
		SCENARIO(one_side_alone_gets_the_base_protocol, 2),
		SCENARIO(paused_flows_stay_within_the_budget_and_hold_up_nobody, 1),
		SCENARIO(retained_messages_stop_the_credit_at_the_budget, 1),
		SCENARIO(hangup_fails_the_connection_at_once_after_all_that_was_sent, 1),
		SCENARIO(gap_fails_the_connection_and_does_not_stall_it, 1),
		SCENARIO(receiver_without_memory_fails_the_connection, 1),
	};

	return scenarios_run("lossless", scenarios, RTE_DIM(scenarios));
}
