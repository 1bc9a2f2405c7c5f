/* One slice. Its time runs from the start until the receiver has the last message. */
#include "app/perf/run/end_state.h"

#include <sys/param.h>

#include "app/perf/carriers/pace.h"
#include "app/perf/control/control_channel.h"
#include "app/perf/run/meter.h"

/* After this silence, and two round trips, raw's missing datagrams count as lost. */
#define RAW_GRACE_NS (20 * MS_NS)

static struct tally
slice_tally(const struct end *end)
{
	return tally_since(traffic_tally(&end->traffic), end->before);
}

static bool
is_stopped(const struct end *end)
{
	return end->test->stop_flags && end->test->stop_flags->stopped;
}

static bool
may_lose(const struct end *end, const struct carrier *carrier)
{
	return end->test->channel && carrier == end->raw;
}

/*
 * The client's control message ends the slice at a server, which never sends for longer than was
 * planned.
 */
static bool
time_is_up(struct end *end)
{
	const struct test_context *test = end->test;

	if (traffic_initiates(test->settings, test->role) &&
	    end->traffic.tally.sent == end->before.sent)
		return false;
	return weft_now_ns() >= end->deadline_ns || is_stopped(end) ||
	       (test->role == ROLE_SERVER && control_waiting(test->control, ROLE_SERVER));
}

static bool
all_arrived(struct end *end)
{
	if (end->traffic.tally.received - end->before.received >= end->awaited_messages)
		return true;
	return may_lose(end, end->carrier) &&
	       weft_now_ns() - MAX(end->arrival_ns, end->deadline_ns) >
		       RAW_GRACE_NS + 2 * control_channel_round_trip_ns(end->test->channel);
}

static bool
settled(struct end *end)
{
	return end->carrier->ops->settled(end->carrier);
}

static void
account_for_pace(const struct end *end, struct control_message *own)
{
	struct pace pace = pace_begin(end->test->settings, end->start_ns);
	uint64_t due = pace_count_before(&pace, weft_now_ns(), end->deadline_ns);
	uint64_t sent = slice_tally(end).sent;

	own->unsent = due - MIN(due, sent);
	own->duration_ns = pace_span_ns(&pace, sent);
}

/*
 * Sends until the time is up, then makes sure that each end knows how many messages it is to get.
 */
static bool
send_traffic(struct end *end, uint64_t duration_ns, struct control_message *own)
{
	const struct settings *settings = end->test->settings;
	enum role role = end->test->role;
	bool initiates = traffic_initiates(settings, role);

	end->start_ns = end->arrival_ns = weft_now_ns();
	end->deadline_ns = end->start_ns + MAX(duration_ns, 1);
	if (initiates) {
		end->traffic.sending = true;
		end->traffic.deadline_ns = end->deadline_ns;
		end->carrier->ops->start(end->carrier, end->start_ns);
	}
	if ((initiates || role == ROLE_CLIENT) &&
	    !end_wait_until(end, time_is_up, "messages to move"))
		return false;
	if (initiates) {
		end->traffic.sending = false;
		if (settings->rate > 0)
			account_for_pace(end, own);
	}

	struct control_message count = { .tally = slice_tally(end) };

	end->awaited_messages = end->traffic.reaction == REACT_REQUEST ? count.tally.sent : 0;
	if (initiates || role == ROLE_CLIENT)
		end_send(end, count);
	if (role == ROLE_CLIENT && !traffic_initiates(settings, ROLE_SERVER))
		return true;
	if (!end_receive(end))
		return false;
	if (traffic_initiates(settings, !role))
		end->awaited_messages = end->peer_message.tally.sent;
	return true;
}

static bool
await_traffic(struct end *end, struct control_message *own)
{
	end->deadline_ns = weft_now_ns();
	if (!end_wait_until(end, all_arrived, "the last messages"))
		return false;
	own->duration_ns = MAX(own->duration_ns, weft_now_ns() - end->start_ns);
	return true;
}

/* A stream is counted where it arrives, and round trips where they began. */
static void
describe(struct end *end, const struct control_message *const messages[ROLES], struct slice *slice)
{
	const struct settings *settings = end->test->settings;
	bool stream = settings->mode == MODE_STREAM;

	for (enum role role = 0; role < ROLES; role++) {
		const struct tally *tally = &messages[role]->tally;

		if (traffic_initiates(settings, stream ? !role : role))
			slice->counted[role] =
				(struct volume){ tally->received, tally->received_bytes };
		/* A receiver that was late to start its clock must not shorten the time. */
		if (stream || traffic_initiates(settings, role))
			slice->elapsed_ns = MAX(slice->elapsed_ns, messages[role]->duration_ns);
	}
	slice->round_trips_ns = messages[ROLE_SERVER]->has_round_trips
					? &end->test->control->round_trips_ns
					: &end->traffic.round_trips_ns;
	slice->last = is_stopped(end);
}

static void
record(struct end_record *record, const struct control_message *plan,
       const struct control_message *account)
{
	tally_add(&record->tallies[plan->slice_kind], account->tally);
	if (plan->slice_kind == SLICE_HEADLINE && !plan->warm_up) {
		record->retransmissions += account->retransmissions;
		record->unsent += account->unsent;
	}
}

static uint64_t
slice_retransmissions(const struct end *end)
{
	return weft_carrier_retransmissions(end->weft) - end->retransmissions_before;
}

static void
add_to_reading(void *context, struct reading *reading)
{
	const struct end *end = context;

	tally_add(&reading->tally, slice_tally(end));
	reading->retransmissions += slice_retransmissions(end);
	reading->running_ns += weft_now_ns() - end->start_ns;
	histogram_add(&reading->round_trips_ns, &end->traffic.round_trips_ns);
}

static bool
carry(struct end *end, struct carrier *carrier, const struct control_message *plan,
      struct control_message *own)
{
	struct meter *meter = end->test->meter;

	end->start_ns = weft_now_ns();
	if (!meter->began_ns)
		meter->began_ns = end->start_ns;
	meter->end = end;
	meter->add_current = plan->slice_kind == SLICE_HEADLINE ? add_to_reading : NULL;
	end_set_carrier(end, carrier);

	/* Only after the barrier does an end know that it has no more replies to send. */
	bool finished = send_traffic(end, plan->duration_ns, own) && await_traffic(end, own) &&
			end_barrier(end) &&
			end_finish_together(end, carrier, settled, "acknowledgements");

	/* The wait for lost datagrams does not count in the slice's time. */
	if (may_lose(end, carrier) && end->arrival_ns > end->start_ns)
		own->duration_ns = end->arrival_ns - end->start_ns;
	if (meter->add_current)
		add_to_reading(end, &meter->finished);
	meter->add_current = NULL;
	return finished;
}

static void
prepare(struct end *end, struct carrier *carrier, enum slice_kind kind)
{
	const struct test_context *test = end->test;
	const struct settings *settings = test->settings;

	end->before = traffic_tally(&end->traffic);
	end->retransmissions_before = weft_carrier_retransmissions(end->weft);
	memset(&end->traffic.round_trips_ns, 0, sizeof(end->traffic.round_trips_ns));
	if (test->sets_loss && kind != SLICE_RAW)
		weft_carrier_set_loss(carrier, kind == SLICE_LOSS_FREE ? 0 : settings->loss);
	carrier->ops->prepare(carrier);
}

/*
 * Both ends know the kind and have stopped turning, so whatever the last slice left on the link is
 * there to be cleared.
 */
bool
end_run_slice(struct end *end, const struct control_message *plan, struct slice *slice)
{
	const struct test_context *test = end->test;
	enum role role = test->role;
	struct carrier *carrier = plan->slice_kind == SLICE_RAW	    ? end->raw
				  : plan->slice_kind == SLICE_PLAIN ? end->plain
								    : end->weft;
	struct control_message own = { 0 };

	prepare(end, carrier, plan->slice_kind);
	if (!end_barrier(end))
		return false;

	bool finished = carry(end, carrier, plan, &own);

	own.tally = slice_tally(end);
	own.retransmissions = slice_retransmissions(end);
	own.has_round_trips = role == ROLE_SERVER && end->traffic.reaction == REACT_REQUEST;
	if (own.has_round_trips)
		test->control->round_trips_ns = end->traffic.round_trips_ns;
	record(&end->records[role], plan, &own);
	if (!finished || !end_exchange(end, own))
		return false;
	if (carrier->ops->after_slice)
		carrier->ops->after_slice(carrier);
	if (test->channel)
		record(&end->records[!role], plan, &end->peer_message);
	if (role == ROLE_CLIENT)
		describe(end, (const struct control_message *const[]){ &own, &end->peer_message },
			 slice);
	return true;
}
