/* Receives in every way that weft.h offers, and compares each byte with what the peer sent. */
#include "test/sim/model/internal.h"

static uint64_t
key_of(const struct party *party, unsigned priority, uint64_t number)
{
	return message_key(party->peer, priority, number);
}

uint64_t
receiver_consumed(const struct inflow *flow)
{
	return flow->retained_count ? MIN(flow->finished, flow->retained[0].number)
				    : flow->finished;
}

void
party_pause(struct party *party, unsigned priority)
{
	struct inflow *flow = &party->in[priority];

	trace("party %u pauses priority %u", party->number, priority);
	weft_pause(party->endpoint, priority);
	if (!flow->paused)
		flow->paused_in_poll = party->app->poll_count;
	flow->paused = true;
}

static void
choose_intake(struct party *party, unsigned priority)
{
	struct inflow *flow = &party->in[priority];
	int status = 0;

	flow->intake = INTAKE_WHOLE;
	if (chance(party->habits.supply_buffer)) {
		flow->intake = INTAKE_SUPPLIED;
		flow->supplied = new_zeroed(flow->total);
		status = weft_receive_into(party->endpoint, priority, flow->supplied);
	} else if (chance(party->habits.take_pieces)) {
		flow->intake = INTAKE_PIECES;
		status = weft_receive_pieces(party->endpoint, priority);
	}
	trace("party %u picks intake %d for priority %u", party->number, flow->intake, priority);
	require(status == 0 || party_has_failed(party), "the answer to INCOMING got %d", status);
}

void
party_resume(struct party *party, unsigned priority)
{
	trace("party %u resumes priority %u", party->number, priority);
	if (party->in[priority].intake == INTAKE_UNDECIDED)
		choose_intake(party, priority);
	party->in[priority].paused = false;
	weft_resume(party->endpoint, priority);
	host_schedule(party->host);
}

void
party_release(struct party *party, unsigned priority, size_t which)
{
	struct inflow *flow = &party->in[priority];
	struct retained *retained = &flow->retained[which];

	expect_that(which, <, flow->retained_count);
	trace("party %u releases priority %u number %" PRIu64, party->number, priority,
	      retained->number);
	require(content_matches(key_of(party, priority, retained->number), retained->offset,
				retained->data, retained->length),
		"party %u: retained message %" PRIu64 " changed", party->number, retained->number);
	weft_release(party->endpoint, retained->data);
	memmove(retained, retained + 1, (--flow->retained_count - which) * sizeof(*retained));
	host_schedule(party->host);
}

void
receiver_catch_up(struct party *party)
{
	if (party->habits.dawdle_ns == NEVER)
		return;
	for (unsigned priority = 0; priority < 2; priority++) {
		struct inflow *flow = &party->in[priority];

		for (size_t count = between(0, flow->retained_count); count > 0; count--)
			party_release(party, priority, between(0, flow->retained_count - 1));
		if (flow->retained_count)
			party_dawdle(party);
		if (flow->paused && !party_ended(party))
			party_resume(party, priority);
	}
}

void
receiver_take_back(struct party *party)
{
	for (struct inflow *flow = party->in; flow < party->in + 2; flow++) {
		scribble_and_free(flow->supplied, flow->total);
		flow->supplied = NULL;
	}
}

static void
lend(struct party *party, const struct weft_event *event)
{
	party->app->loans[party->app->loan_count++] =
		(struct loan){ event->data, key_of(party, event->priority, event->number),
			       event->offset, event->length };
}

static void
retain_or_lend(struct party *party, struct weft_event *event)
{
	struct inflow *flow = &party->in[event->priority];

	if (!chance(party->habits.retain)) {
		lend(party, event);
		return;
	}
	trace("party %u retains it", party->number);
	expect_that(weft_retain(event), ==, 0);
	flow->retained =
		array_extend(flow->retained, flow->retained_count, sizeof(*flow->retained));
	flow->retained[flow->retained_count++] =
		(struct retained){ event->data, event->number, event->offset, event->length };
	party_dawdle(party);
}

static void
complete(struct inflow *flow, const struct outgoing *sent)
{
	flow->delivered++;
	flow->delivered_bytes += sent->length;
	flow->worst_latency_ns = MAX(flow->worst_latency_ns, world.now_ns - sent->accepted_ns);
	flow->intake = INTAKE_NONE;
	flow->piece_offset = 0;
}

static void
on_message(struct party *party, struct weft_event *event, const struct outgoing *sent)
{
	struct inflow *flow = &party->in[event->priority];

	expect(event->offset == 0 && event->length == sent->length);
	expect(flow->intake != INTAKE_PIECES);
	if (flow->intake == INTAKE_NONE)
		expect_that(event->length, <, party->host->device.queue.datagram_bytes);
	if (flow->intake == INTAKE_SUPPLIED) {
		expect(event->data == flow->supplied);
		expect_that(weft_retain(event), ==, -EINVAL);
		scribble_and_free(flow->supplied, flow->total);
		flow->supplied = NULL;
	} else {
		retain_or_lend(party, event);
	}
	complete(flow, sent);
}

static void
on_piece(struct party *party, struct weft_event *event, const struct outgoing *sent)
{
	struct inflow *flow = &party->in[event->priority];

	expect(flow->intake == INTAKE_PIECES && event->length > 0);
	expect_that(event->offset, ==, flow->piece_offset);
	flow->piece_offset += event->length;
	retain_or_lend(party, event);
	if (flow->piece_offset == sent->length)
		complete(flow, sent);
}

static void
on_incoming(struct party *party, const struct weft_event *event)
{
	struct inflow *flow = &party->in[event->priority];

	expect(flow->intake == INTAKE_NONE && event->offset == 0 && event->length > 0);
	flow->intake = INTAKE_UNDECIDED;
	flow->total = event->total;
	lend(party, event);
}

void
receiver_handle(struct party *party, struct weft_event *event)
{
	expect(party->peer && !party->saw_end && event->priority <= WEFT_HIGH);

	unsigned priority = event->priority;
	struct inflow *flow = &party->in[priority];

	require(!flow->paused || flow->paused_in_poll == party->app->poll_count,
		"party %u got data from a paused flow", party->number);
	expect_that(event->number, ==, flow->delivered);
	expect_that(event->number, <, party->peer->out[priority].accepted);

	const struct outgoing *sent = &party->peer->out[priority].messages[event->number];

	expect_that(event->total, ==, sent->length);
	expect_that(event->total, <=, party->app->message_limit_bytes);
	expect_that((uint64_t)event->offset + event->length, <=, sent->length);
	require(content_matches(key_of(party, priority, event->number), event->offset, event->data,
				event->length),
		"party %u: message %" PRIu64 " has the wrong bytes", party->number, event->number);

	if (event->type == WEFT_EVENT_MESSAGE)
		on_message(party, event, sent);
	else if (event->type == WEFT_EVENT_PIECE)
		on_piece(party, event, sent);
	else
		on_incoming(party, event);

	if (chance(party->habits.pause)) {
		party_pause(party, priority);
		party_dawdle(party);
	}
	/* While paused it may put the answer off until it resumes. */
	if (flow->intake == INTAKE_UNDECIDED && (!flow->paused || chance(0.5)))
		choose_intake(party, priority);
}
