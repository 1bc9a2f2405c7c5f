#include "transport/timers.h"

#include "transport/connection.h"
#include "transport/rx/delivery.h"
#include "transport/rx/long_message.h"
#include "transport/tx/acknowledge.h"
#include "transport/tx/send.h"

#define HANDSHAKE_RETRY_NS MS_NS

/* Fractions of the timeout. */
#define KEEPALIVE_AFTER 5
#define KEEPALIVE_EVERY 50
#define LINGER_FOR 10
#define TRIM_AFTER 10
#define PACE_FOR 8
#define DOUBT_AFTER 10

/* However long the timeout, a change in the network is noticed soon. */
#define RETRY_MAX_NS (250 * MS_NS)
#define DOUBT_MAX_NS (200 * MS_NS)
#define DOUBT_MIN_PROBES 2

/* A process waits for lingering before it exits, so a long timeout must not prolong that. */
#define LINGER_MAX_NS (500 * MS_NS)
#define LINGER_MIN_PROBES 8

/*
 * A worker's connections together make one probe or handshake retry in this time, after a burst.
 * Overdue ones have waited so long that their peer is more likely slow or gone than unlucky.
 */
#define REPEAT_EVERY_NS (16 * US_NS)
#define OVERDUE_REPEAT_EVERY_NS (256 * US_NS)
#define OVERDUE_AFTER 50 /* this fraction of the timeout */
#define OVERDUE_REPEATS_MIN 16384 /* in a timeout, so that a short one leaves enough tries */
#define REPEAT_BURST 64
#define TURNS_AHEAD_MAX_NS SECOND_NS
#define REPEAT_PUT_OFF_FOR 10 /* at most this fraction of the timeout */

uint64_t
timers_answer_wait_ns(const struct connection *connection)
{
	if (connection->state < CONNECTION_CONNECTED)
		return HANDSHAKE_RETRY_NS;

	/* A flow that carries nothing still has the handshake's guess. */
	const struct rtt *low = &connection->path.rtt[WEFT_LOW];
	const struct rtt *high = &connection->path.rtt[WEFT_HIGH];

	return loss_probe_ns(high->min_ns < low->min_ns ? high : low);
}

/* The silence that fails the connection, or its connect. */
static uint64_t
silence_limit_ns(const struct connection *connection)
{
	const struct failure *failure = &connection->failure;

	if (connection->state < CONNECTION_CONNECTED && failure->connect_timeout_ms &&
	    (!failure->awaits_stopped_peer || failure->report || failure->send_error))
		return failure->connect_timeout_ms * MS_NS;
	return connection_timeout_ns(connection);
}

uint64_t
timers_doubt_ns(const struct connection *connection)
{
	return RTE_MAX(RTE_MIN(silence_limit_ns(connection) / DOUBT_AFTER, DOUBT_MAX_NS),
		       DOUBT_MIN_PROBES * timers_answer_wait_ns(connection));
}

static inline uint64_t
back_off_ns(uint64_t first_ns, unsigned attempts, uint64_t timeout_ns)
{
	uint64_t wait_ns = loss_back_off_ns(first_ns, attempts, timeout_ns);

	return unlikely(attempts) ? MIN(wait_ns, MAX(first_ns, RETRY_MAX_NS)) : wait_ns;
}

/*
 * The silence after which a keepalive is sent. A stream that stops may have lost its path, which
 * only a packet from this side can mend, so keepalives start early and thin out as the idle time
 * grows.
 */
static inline uint64_t
keepalive_after_ns(const struct connection *connection)
{
	const struct timers *timers = &connection->timers;
	uint64_t most_ns = connection->terms.timeout_ms * (MS_NS / KEEPALIVE_AFTER);

	if (unlikely(connection->peers) &&
	    connection_has_feature(connection, WIRE_FEATURE_MIGRATION))
		return MIN(most_ns, RETRY_MAX_NS);
	if (likely(most_ns <= KEEPALIVE_FIRST_NS) || !timers->active_ns)
		return most_ns;

	uint64_t idle_ns = timers->heard_ns - MIN(timers->heard_ns, timers->active_ns);

	return MIN(most_ns, MAX(idle_ns, KEEPALIVE_FIRST_NS));
}

/* Whether the flow is out of credit, with no ack on its way that would bring more. */
static bool
awaits_credit(const struct connection *connection, const struct send_flow *flow)
{
	return send_has_unsent(flow) && !flight_span(&flow->flight) &&
	       send_is_starved(connection, flow);
}

/* Why the connection would ask the peer for an answer. */
static enum worker_counter
ask_reason(const struct connection *connection)
{
	if (connection->state < CONNECTION_CONNECTED)
		return COUNT_HANDSHAKE_RETRIES;
	if (connection->closing.lingering || closing_awaits_answer(&connection->closing))
		return COUNT_CLOSE_RETRIES;
	if (awaits_credit(connection, &connection->send[WEFT_LOW]) ||
	    awaits_credit(connection, &connection->send[WEFT_HIGH]))
		return COUNT_CREDIT_PROBES;
	return COUNT_KEEPALIVES;
}

static uint64_t
ask_deadline_ns(const struct connection *connection)
{
	uint64_t timeout_ns = silence_limit_ns(connection);

	/* The last question still waits for the link. The timer only shows that the worker runs. */
	if (unlikely(connection->control.due & DUE_ASK))
		return MAX(connection->timers.heard_ns, connection->timers.asked_ns) +
		       timeout_ns / KEEPALIVE_EVERY;
	if (likely(ask_reason(connection) == COUNT_KEEPALIVES)) {
		uint64_t repeat_ns = connection->timers.asked_ns +
				     MIN(timeout_ns / KEEPALIVE_EVERY, RETRY_MAX_NS);

		/* A live peer must get every chance to contradict a denial. */
		if (unlikely(failure_is_denied(connection)))
			return repeat_ns;
		return RTE_MAX(connection->timers.heard_ns + keepalive_after_ns(connection),
			       repeat_ns);
	}
	return connection->timers.asked_ns +
	       back_off_ns(timers_answer_wait_ns(connection), connection->control.asks, timeout_ns);
}

static uint64_t
give_up_deadline_ns(const struct connection *connection)
{
	uint64_t timeout_ns = silence_limit_ns(connection);

	if (likely(!connection->closing.lingering))
		return connection->timers.heard_ns + timeout_ns;

	uint64_t probes_ns = MIN(LINGER_MIN_PROBES * timers_answer_wait_ns(connection), timeout_ns);

	return connection->timers.heard_ns +
	       RTE_MAX(MIN(timeout_ns / LINGER_FOR, LINGER_MAX_NS), probes_ns);
}

void
timers_excuse_absence(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;
	uint64_t wait_ns = give_up_deadline_ns(connection) - connection->timers.heard_ns;
	uint64_t due_ns = RTE_MAX(ask_deadline_ns(connection),
				  connection->timers.heard_ns + wait_ns / KEEPALIVE_AFTER);
	uint64_t absent_from_ns = due_ns + wait_ns / ABSENT_AFTER;

	if (now_ns > absent_from_ns)
		connection->timers.heard_ns += now_ns - absent_from_ns;
}

void
timers_describe(const struct connection *connection, struct weft_endpoint_info *info)
{
	if (connection->state != CONNECTION_CONNECTED)
		return;
	info->silent_ns = connection->transport->now_ns - connection->timers.heard_ns;
	info->unanswered_ns =
		info->silent_ns - MIN(info->silent_ns, keepalive_after_ns(connection));
}

void
timers_limit_silence(struct connection *connection, uint32_t limit_ms)
{
	if (connection_has_ended(connection) || limit_ms * MS_NS >= silence_limit_ns(connection))
		return;
	/* The timeout in a hello must stay as it is while that may be repeated. */
	if (connection->state < CONNECTION_CONNECTED) {
		connection->failure.connect_timeout_ms = limit_ms;
		connection->failure.awaits_stopped_peer = false;
	} else {
		connection->terms.timeout_ms = limit_ms;
	}
	/* So far the peer has been asked only as often as the longer timeout needed. */
	connection->timers.heard_ns = connection->transport->now_ns;
}

static inline uint64_t
probe_after_ns(const struct connection *connection, unsigned priority, unsigned probes)
{
	return connection->path.recovery[priority]->probe_from_ns +
	       back_off_ns(loss_probe_ns(&connection->path.rtt[priority]), probes,
			   connection_timeout_ns(connection));
}

uint64_t
timers_first_probe_ns(const struct connection *connection, unsigned priority)
{
	return probe_after_ns(connection, priority, 0);
}

static inline uint64_t
probe_deadline_ns(const struct connection *connection, const struct send_flow *flow)
{
	if (!flow->flight.bytes || flow->probe_due || connection_is_lossless(connection))
		return NEVER;
	return probe_after_ns(connection, connection_priority_of(connection, flow),
			      flow->loss.probes);
}

/* However slow its pace, a flow must not look to its peer as if it had stopped within a message. */
static uint64_t
pace_deadline_ns(const struct connection *connection, const struct recovery *recovery)
{
	return MIN(congestion_next_send_ns(&recovery->congestion),
		   recovery->probe_from_ns + connection_timeout_ns(connection) / PACE_FOR);
}

static uint64_t
flow_deadline_ns(const struct connection *connection, const struct send_flow *flow)
{
	const struct recovery *recovery = connection_recovery(connection, flow);

	if (!recovery)
		return NEVER;

	uint64_t probe_ns = probe_deadline_ns(connection, flow);
	uint64_t deadline_ns = MIN(probe_ns, recovery->loss_deadline_ns);

	if (unlikely(congestion_next_send_ns(&recovery->congestion) >
		     connection->transport->now_ns) &&
	    send_has_work(connection, flow))
		return RTE_MIN(deadline_ns, pace_deadline_ns(connection, recovery));
	return deadline_ns;
}

static bool
has_timers(const struct connection *connection)
{
	return connection->state != CONNECTION_IDLE &&
	       (!connection_has_ended(connection) || connection->closing.lingering);
}

uint64_t
timers_review(struct connection *connection)
{
	if (!has_timers(connection))
		return NEVER;

	uint64_t deadline_ns =
		RTE_MIN(ask_deadline_ns(connection), give_up_deadline_ns(connection));

	deadline_ns = connection->timers.check_ns = MIN(deadline_ns, connection->timers.check_ns);
	if (connection->state == CONNECTION_CONNECTED)
		for (unsigned priority = 0; priority < PRIORITIES; priority++)
			deadline_ns =
				RTE_MIN(deadline_ns,
					flow_deadline_ns(connection, &connection->send[priority]));
	return deadline_ns;
}

/*
 * Thousands of connections that start together queue behind each other, all take that for loss, and
 * would bury the peer in repeats. So they take turns, and overdue ones take theirs apart, where
 * they delay no fresh repair. Returns 0 to repeat now, or when to wait from.
 */
static uint64_t
await_turn_to_repeat(struct connection *connection, uint64_t unanswered_since_ns)
{
	struct transport *transport = connection->transport;
	uint64_t now_ns = transport->now_ns;
	uint64_t timeout_ns = silence_limit_ns(connection);
	uint64_t slow_ns = MIN(OVERDUE_REPEAT_EVERY_NS, timeout_ns / OVERDUE_REPEATS_MIN);
	bool overdue = slow_ns > REPEAT_EVERY_NS &&
		       now_ns - unanswered_since_ns >= timeout_ns / OVERDUE_AFTER;
	uint64_t every_ns = overdue ? slow_ns : REPEAT_EVERY_NS;
	uint64_t *until_ns = &transport->repeats_until_ns[overdue];

	if (connection->control.awaited_turn) {
		connection->control.awaited_turn = false;
		return 0;
	}

	uint64_t ahead_ns = MAX(*until_ns, now_ns) - now_ns;

	ahead_ns = MIN(ahead_ns + every_ns, TURNS_AHEAD_MAX_NS);
	*until_ns = now_ns + ahead_ns;
	if (ahead_ns <= REPEAT_BURST * every_ns)
		return 0;
	connection->control.awaited_turn = true;
	return now_ns + MIN(ahead_ns - REPEAT_BURST * every_ns, timeout_ns / REPEAT_PUT_OFF_FOR);
}

/* Whether the peer has been silent for too long since a question was put at this time. */
static bool
is_in_doubt(const struct connection *connection, uint64_t asked_ns)
{
	return connection->transport->now_ns >=
	       MAX(asked_ns, connection->timers.heard_ns) + timers_doubt_ns(connection);
}

/* This and ask() return true as timers_run() does. */
static bool
run_flow(struct connection *connection, struct send_flow *flow, uint64_t now_ns)
{
	struct recovery *recovery = connection_recovery(connection, flow);

	if (!recovery)
		return false;
	if (now_ns >= recovery->loss_deadline_ns)
		acknowledge_detect_loss(connection, flow, now_ns);
	if (congestion_next_send_ns(&recovery->congestion) > now_ns &&
	    now_ns >= pace_deadline_ns(connection, recovery))
		congestion_set_next_send_ns(&recovery->congestion, now_ns);
	if (now_ns < probe_deadline_ns(connection, flow))
		return false;

	flight_list(&flow->flight);

	const struct segment *oldest = flight_at(&flow->flight, flow->flight.oldest);
	uint64_t turn_ns = await_turn_to_repeat(connection, oldest->first_sent_ns);

	if (turn_ns) {
		recovery->probe_from_ns = turn_ns;
		return false;
	}
	flow->probe_due = true;
	loss_on_probe(&flow->loss);
	/* A receiver that lacks room answers each probe, and is silent only between them. */
	return flow->loss.probes > 1 && oldest->sent_ns > connection->timers.heard_ns &&
	       is_in_doubt(connection, oldest->first_sent_ns);
}

static bool
ask(struct connection *connection)
{
	enum worker_counter reason = ask_reason(connection);
	bool unanswered = connection->timers.asked_ns > connection->timers.heard_ns;

	connection->timers.asked_ns = connection->transport->now_ns;
	if (connection->control.due & DUE_ASK)
		return false;

	uint64_t turn_ns = connection->state < CONNECTION_CONNECTED
				   ? await_turn_to_repeat(connection, connection->timers.heard_ns)
				   : 0;

	if (turn_ns) {
		connection->timers.asked_ns = turn_ns;
		handshake_on_delay(connection);
		return false;
	}
	transport_count(connection->transport, reason);
	control_ask(&connection->control);
	connection->control.asks += connection->control.asks < UINT8_MAX;
	if (connection->state == CONNECTION_CONNECTING)
		return attempts_want_next(connection);
	return unanswered && connection->state != CONNECTION_CONNECT_ACK &&
	       is_in_doubt(connection,
			   connection->timers.heard_ns + (reason == COUNT_KEEPALIVES
								  ? keepalive_after_ns(connection)
								  : 0));
}

bool
timers_run(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;

	connection->timers.check_ns = NEVER;
	if (!has_timers(connection))
		return false;
	timers_excuse_absence(connection);
	if (now_ns >= give_up_deadline_ns(connection)) {
		closing_stop_lingering(connection);
		connection_reset(connection, WIRE_REASON_SILENCE, NULL);
		return false;
	}

	bool doubts = now_ns >= ask_deadline_ns(connection) && ask(connection);

	if (connection->state != CONNECTION_CONNECTED)
		return doubts;
	if (now_ns - connection->timers.heard_ns <
	    connection_timeout_ns(connection) / KEEPALIVE_EVERY)
		connection->failure.report = 0;
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		doubts |= run_flow(connection, &connection->send[priority], now_ns);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (long_message_is_stuck(connection, &connection->receive[priority])) {
			connection_reset(connection, WIRE_REASON_STALLED, NULL);
			delivery_stop(connection, &connection->receive[priority]);
			return false;
		}
	if (now_ns - connection->timers.active_ns > connection_timeout_ns(connection) / TRIM_AFTER)
		connection_trim(connection);
	return doubts;
}
