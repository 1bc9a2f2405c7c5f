/* Slow receivers, credit, the worker's budget and its use of memory. */
#include "test/sim/scenario.h"

#define WINDOW_BYTES (64u << 10)

static void
stop_reading(struct party *party, unsigned priority)
{
	party->habits.dawdle_ns = NEVER;
	party_pause(party, priority);
}

static void
both_directions_recover_from_lost_credit_updates(void)
{
	struct party *party = connected_pair(ENDPOINT(.window_bytes = WINDOW_BYTES));
	struct party *sides[] = { party, party->peer };

	for (unsigned i = 0; i < 4; i++) {
		stop_reading(sides[i / 2], i % 2);
		STREAM(sides[i / 2], .count = 400, .length = between(500, 3000), .flags = i % 2);
	}
	run_for(between(MS_NS, TIMEOUT_NS));

	struct rule *segments = RULE(WATCH, .types = SEGMENTS);
	struct rule *updates = RULE(DROP, .types = TYPE(WIRE_STATUS));

	for (unsigned i = 0; i < 4; i++)
		party_resume(sides[i / 2], i % 2);
	run_for(TIMEOUT_NS / 10);
	expect(segments->count == 0 && updates->count >= 2);
	updates->action = WATCH;
	/* Sooner than a keepalive would have done it. */
	run_until(party_delivered(party) && party_delivered(party->peer), TIMEOUT_NS / 40);
	for (unsigned i = 0; i < 2; i++)
		expect_that(counter(sides[i], "credit_probes"), >, 0);
	close_cleanly(party);
}

struct credit_audit {
	uint32_t next_sequence;
	uint32_t spent;
	uint32_t limit;
	uint32_t acknowledged;
};

static bool
audit_credit(struct packet *packet, void *state)
{
	struct credit_audit *audit = state;
	struct wire_packet parsed = packet_parse(packet);
	const struct wire_header *header = &parsed.header;
	struct wire_ack ack;

	if (wire_is_segment(header->type) && header->sequence == audit->next_sequence) {
		/* Spelt out from the specification, so as to check wire_charge() too. */
		audit->spent += parsed.body_bytes +
				(header->type == WIRE_WHOLE ? header->detail * (64 - 2) : 64);
		audit->next_sequence++;
		expect(!wrapped_before(audit->limit, audit->spent));
	}
	if (packet->from->number == 2 && packet_ack(packet, WEFT_LOW, &ack)) {
		expect(!wrapped_before(ack.credit_limit, audit->limit));
		expect(!wrapped_before(ack.next, audit->acknowledged));
		expect_that(ack.credit_limit - audit->spent, <=, WINDOW_BYTES);
		audit->limit = ack.credit_limit;
		audit->acknowledged = ack.next;
	}
	return true;
}

static void
vary_length(struct party *party __rte_unused, uint32_t *length, uint32_t *flags __rte_unused)
{
	*length = scaled_between(0, 20000);
}

static void
sender_keeps_within_a_limit_that_never_falls(void)
{
	struct party *party = connected_pair(ENDPOINT(.window_bytes = WINDOW_BYTES));
	struct credit_audit audit = { WIRE_ORIGIN, WIRE_CREDIT_ORIGIN,
				      WIRE_CREDIT_ORIGIN + WINDOW_BYTES, WIRE_ORIGIN };

	RULE(WATCH, .when = audit_credit, .state = &audit);
	party->peer->habits =
		(struct habits){ .retain = 0.5, .pause = 0.01, .dawdle_ns = 50 * ROUND_TRIP_NS };
	party->host->path.loss = party->peer_host->path.loss = 0.05;
	STREAM(party, .count = 1000, .vary = vary_length);
	close_cleanly(party);
	expect_that(audit.spent - WIRE_CREDIT_ORIGIN, >, 10 * WINDOW_BYTES);
	expect_that(counter(party, "retransmissions"), >, 0);
}

static uint64_t
time_to_send_ns(struct party *party)
{
	uint64_t start_ns = world.now_ns;

	STREAM(party, .count = 300, .length = 10000);
	run_until(party_delivered(party), SECOND_NS);
	return world.now_ns - start_ns;
}

/* Each seed takes a way of being slow, and a size from empty messages to long ones. */
static void
slow_receiver_is_not_dead_and_slows_nobody_else(void)
{
	static const uint32_t lengths[] = { 0, 1, 1000, 100000 };
	struct app *server =
		new_server(WORKER(.budget_bytes = 8 * MIB, .message_limit_bytes = MIB), ENDPOINT());
	struct app *client = new_client(WORKER());
	uint64_t alone_ns = time_to_send_ns(connected(client, server, ENDPOINT(.channel = 1)));
	struct party *stalled = connected(client, server, ENDPOINT(.channel = 2));
	struct outflow *flow = &stalled->out[WEFT_LOW];

	if (world.seed / RTE_DIM(lengths) % 2)
		stop_reading(stalled->peer, WEFT_LOW);
	else
		stalled->peer->habits = (struct habits){ .retain = 1, .dawdle_ns = NEVER };
	STREAM(stalled, .count = 1000000, .length = lengths[world.seed % RTE_DIM(lengths)]);
	run_for(TIMEOUT_NS);

	uint64_t accepted = flow->accepted;
	size_t held_bytes = server->host->memory.live_bytes;

	run_for(4 * TIMEOUT_NS);
	expect(flow->blocked && flow->accepted == accepted && !party_info(stalled).error);
	expect_that(server->host->memory.live_bytes, <=, held_bytes);
	expect_that(time_to_send_ns(connected(client, server, ENDPOINT(.channel = 3))), <=,
		    alone_ns + alone_ns / 10);

	flow->stream.count = 1;
	stalled->peer->habits = (struct habits){ 0 };
	timer_set(&stalled->peer->timer, world.now_ns);
	close_cleanly(stalled);
}

static void
progress_alone_keeps_a_connection_alive_and_delivers_nothing(void)
{
	struct party *party = connected_pair(ENDPOINT(.timeout_ns = 10 * MS_NS));
	struct party *peer = party->peer;

	STREAM(party, .count = 500, .length = 1000);
	run_until(peer->in[WEFT_LOW].delivered > 0, MS_NS);
	peer->app->progress = 1;
	peer->host->turn_ns = 5 * US_NS;
	party->host->path.loss = 0.1;

	uint64_t delivered = peer->in[WEFT_LOW].delivered;

	run_for(50 * MS_NS);
	expect_that(party_info(party).received[WEFT_LOW], >, delivered + 100);
	expect_that(party_info(party).consumed[WEFT_LOW], <, delivered);
	expect_that(counter(party, "retransmissions"), >, 0);
	peer->app->progress = 0;
	close_cleanly(party);
}

#define CROWD 24
#define BUDGET_BYTES MIB

static struct app *
gather_crowd(struct party *crowd[CROWD])
{
	struct app *server = new_server(
		WORKER(.budget_bytes = BUDGET_BYTES, .message_limit_bytes = BUDGET_BYTES / 2),
		ENDPOINT());

	for (unsigned i = 0; i < CROWD; i++)
		crowd[i] = connected(new_client(WORKER()), server, ENDPOINT());
	return server;
}

static void
budget_holds_when_every_flow_uses_its_credit_at_once(void)
{
	struct party *crowd[CROWD];
	struct app *server = gather_crowd(crowd);
	size_t idle_bytes = server->host->memory.live_bytes;

	for (unsigned i = 0; i < CROWD; i++) {
		stop_reading(crowd[i]->peer, WEFT_LOW);
		STREAM(crowd[i], .count = 300, .length = 1400);
	}
	run_for(2 * TIMEOUT_NS);
	expect_that(host_counter(server->host, "drop_no_budget"), >, 0);
	expect_that(server->peak_bytes - idle_bytes, <=, BUDGET_BYTES);
	for (unsigned i = 0; i < CROWD; i++)
		party_resume(crowd[i]->peer, WEFT_LOW);
	for (unsigned i = 0; i < CROWD; i++)
		close_cleanly(crowd[i]);
}

static void
largest_messages_take_turns_and_leave_room_for_short_ones(void)
{
	struct party *crowd[CROWD];
	struct app *server = gather_crowd(crowd);
	size_t idle_bytes = server->host->memory.live_bytes;

	for (unsigned i = 1; i < CROWD; i++)
		STREAM(crowd[i], .count = 1, .length = BUDGET_BYTES / 2, .flags = WEFT_DIRECT);
	STREAM(crowd[0], .count = 200, .length = 100, .gap_ns = ROUND_TRIP_NS);
	for (unsigned i = 0; i < CROWD; i++)
		close_cleanly(crowd[i]);
	expect_that(crowd[0]->peer->in[WEFT_LOW].worst_latency_ns, <, 2 * ROUND_TRIP_NS);
	expect_that(server->peak_bytes - idle_bytes, <=, BUDGET_BYTES + BUDGET_BYTES / 4);
}

/* The first message has all the room for long ones, and will never be finished. */
static void
message_that_arrived_but_waits_for_room_is_delivered_before_a_failure(void)
{
	struct party *crowd[CROWD];

	gather_crowd(crowd);
	RULE(DROP, .from = crowd[0]->host, .types = TYPE(WIRE_MORE));
	expect_that(party_send(crowd[0], BUDGET_BYTES / 2, WEFT_COPY), ==, 0);
	run_for(ROUND_TRIP_NS);
	expect_that(party_send(crowd[1], 5000, WEFT_DIRECT), ==, 0);
	run_until(crowd[1]->out[WEFT_LOW].reported == 1, MS_NS);
	party_reset(crowd[1], NULL);
	run_until(crowd[1]->peer->error, MS_NS);
	expect(party_delivered(crowd[1]));
}

static void
retaining_a_largest_message_holds_up_nobody_else(void)
{
	struct party *crowd[CROWD];

	gather_crowd(crowd);
	crowd[0]->peer->habits = (struct habits){ .retain = 1, .dawdle_ns = NEVER };
	STREAM(crowd[0], .count = 2, .length = BUDGET_BYTES / 2, .flags = WEFT_DIRECT);
	run_for(5 * MS_NS);
	expect_that(crowd[0]->peer->in[WEFT_LOW].delivered, ==, 1);
	expect_that(party_send(crowd[0], 2000, WEFT_HIGH), ==, 0);
	expect_that(party_send(crowd[1], 2000, WEFT_LOW), ==, 0);
	run_until(party_delivered(crowd[1]) && crowd[0]->peer->in[WEFT_HIGH].delivered, MS_NS);
	party_release(crowd[0]->peer, WEFT_LOW, 0);
	run_until(party_delivered(crowd[0]), 5 * MS_NS);
}

static void
flow_may_retain_its_whole_window_and_no_more(void)
{
	struct party *party = connected_pair(ENDPOINT(.window_bytes = 2 * MIB));
	uint64_t fitting = 2 * MIB / (1000 + WIRE_CHARGE_BYTES);

	party->peer->habits = (struct habits){ .retain = 1, .dawdle_ns = NEVER };
	STREAM(party, .count = 2 * fitting, .length = 1000);
	run_for(10 * MS_NS);
	expect_that(party->peer->in[WEFT_LOW].delivered, >=, fitting - 3);
	expect_that(party->peer->in[WEFT_LOW].delivered, <=, fitting + 32);
}

static void
exchange(struct party *party)
{
	static const uint32_t lengths[] = { 64, 1400, 50000 };
	static const uint32_t modes[] = { WEFT_COPY, WEFT_BUFFERED, WEFT_DIRECT };

	/* A steady load repeats its gather lists too: each copy takes a block of its size. */
	party->habits.gather_period = 200;
	for (unsigned i = 0; i < 9; i++) {
		STREAM(party, .count = 200, .length = lengths[i % 3], .flags = modes[i / 3]);
		STREAM(party->peer, .count = 200, .length = 100, .flags = WEFT_HIGH);
		run_until(party_delivered(party) && party_delivered(party->peer), SECOND_NS);
	}
}

static void
steady_state_never_calls_the_allocator(void)
{
	struct party *party = connected_pair(ENDPOINT(.window_bytes = WINDOW_BYTES));
	const struct counting_allocator *ours = &party->host->memory;
	const struct counting_allocator *theirs = &party->peer_host->memory;

	app_attach_arena(party->app, MIB);
	/* The pool grows until each size of block has met its peak, which timing decides. */
	for (unsigned round = 0; round < 4; round++)
		exchange(party);

	uint64_t allocations = ours->allocations + theirs->allocations;

	exchange(party);
	expect_that(ours->allocations + theirs->allocations, ==, allocations);
}

static void
receiver_without_memory_leaves_segments_unacknowledged(void)
{
	struct party *party = connected_pair(ENDPOINT());

	stop_reading(party->peer, WEFT_LOW);
	party->peer_host->memory.failing = true;
	STREAM(party, .count = 100, .length = 1000);
	run_for(2 * TIMEOUT_NS);
	expect_that(counter(party->peer, "drop_no_memory"), >, 0);
	party->peer_host->memory.failing = false;
	party_resume(party->peer, WEFT_LOW);
	close_cleanly(party);
}

static void
fill_queues(struct party *crowd[CROWD])
{
	for (unsigned i = 0; i < CROWD; i++)
		while (party_send(crowd[i], 1000, WEFT_COPY) == 0)
			continue;
	for (unsigned i = 0; i < CROWD; i++)
		run_until(party_delivered(crowd[i]), SECOND_NS);
}

/* Odd seeds have a budget far under what is sent, and even ones the default. */
static void
freed_blocks_stay_while_they_are_used_and_then_go_back(void)
{
	struct app *client = new_client(WORKER(.budget_bytes = world.seed % 2 * BUDGET_BYTES,
					       .message_limit_bytes = BUDGET_BYTES / 2));
	struct app *server = new_server(WORKER(), ENDPOINT());
	const struct counting_allocator *memory = &client->host->memory;
	struct party *crowd[CROWD];

	for (unsigned i = 0; i < CROWD; i++)
		crowd[i] = connected(client, server, ENDPOINT(.channel = i + 1));

	size_t idle_bytes = memory->live_bytes;

	fill_queues(crowd);
	for (unsigned round = 0; round < 6; round++) {
		run_for(400 * MS_NS);
		expect_that(memory->live_bytes, >, CROWD * 240 * 1000);
		fill_queues(crowd);
	}
	/* With nothing left that has a timer of its own. */
	for (unsigned i = 0; i < CROWD; i++)
		party_free(crowd[i]);
	run_for(2100 * MS_NS);
	expect_that(memory->live_bytes, <=,
		    idle_bytes + (world.seed % 2 ? BUDGET_BYTES / 2 : 4 * MIB));
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(both_directions_recover_from_lost_credit_updates, 10),
		SCENARIO(sender_keeps_within_a_limit_that_never_falls, 10),
		SCENARIO(slow_receiver_is_not_dead_and_slows_nobody_else, 8),
		SCENARIO(progress_alone_keeps_a_connection_alive_and_delivers_nothing, 2),
		SCENARIO(budget_holds_when_every_flow_uses_its_credit_at_once, 1),
		SCENARIO(largest_messages_take_turns_and_leave_room_for_short_ones, 1),
		SCENARIO(message_that_arrived_but_waits_for_room_is_delivered_before_a_failure, 1),
		SCENARIO(retaining_a_largest_message_holds_up_nobody_else, 1),
		SCENARIO(flow_may_retain_its_whole_window_and_no_more, 1),
		SCENARIO(steady_state_never_calls_the_allocator, 5),
		SCENARIO(receiver_without_memory_leaves_segments_unacknowledged, 1),
		SCENARIO(freed_blocks_stay_while_they_are_used_and_then_go_back, 2),
	};

	return scenarios_run("credit", scenarios, RTE_DIM(scenarios));
}
