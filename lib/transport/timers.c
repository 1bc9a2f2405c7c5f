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

static uint64_t
answer_wait_ns(const struct connection *connection)
{
	if (connection->state < CONNECTION_CONNECTED)
		return HANDSHAKE_RETRY_NS;

	/* A flow that carries nothing still has the handshake's guess. */
	const struct rtt *low = &connection->path.rtt[WEFT_LOW];
	const struct rtt *high = &connection->path.rtt[WEFT_HIGH];

	return loss_probe_ns(high->min_ns < low->min_ns ? high : low);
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
	uint64_t timeout_ns = connection_timeout_ns(connection);

	/* The last question still waits for the link. The timer only shows that the worker runs. */
	if (unlikely(connection->control.due & DUE_ASK))
		return MAX(connection->timers.heard_ns, connection->timers.asked_ns) +
		       timeout_ns / KEEPALIVE_EVERY;
	if (likely(ask_reason(connection) == COUNT_KEEPALIVES))
		return MAX(connection->timers.heard_ns + timeout_ns / KEEPALIVE_AFTER,
			   connection->timers.asked_ns + timeout_ns / KEEPALIVE_EVERY);
	return connection->timers.asked_ns +
	       loss_back_off_ns(answer_wait_ns(connection), connection->control.asks, timeout_ns);
}

static uint64_t
give_up_deadline_ns(const struct connection *connection)
{
	uint64_t timeout_ns = connection_timeout_ns(connection);

	if (likely(!connection->closing.lingering))
		return connection->timers.heard_ns + timeout_ns;

	uint64_t probes_ns = MIN(LINGER_MIN_PROBES * answer_wait_ns(connection), timeout_ns);

	return connection->timers.heard_ns + MAX(timeout_ns / LINGER_FOR, probes_ns);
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

static inline uint64_t
probe_deadline_ns(const struct connection *connection, const struct send_flow *flow)
{
	if (!flight_has(&flow->flight, SEGMENT_IN_FLIGHT) || flow->probe_due)
		return NEVER;
	return connection_recovery(connection, flow)->probe_from_ns +
	       loss_back_off_ns(loss_probe_ns(connection_rtt(connection, flow)), flow->loss.probes,
				connection_timeout_ns(connection));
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

static __rte_noinline uint64_t
any_deadline_ns(const struct connection *connection)
{
	if (!has_timers(connection))
		return NEVER;

	uint64_t deadline_ns =
		RTE_MIN(ask_deadline_ns(connection), give_up_deadline_ns(connection));

	if (connection->state == CONNECTION_CONNECTED)
		for (unsigned priority = 0; priority < PRIORITIES; priority++)
			deadline_ns =
				RTE_MIN(deadline_ns,
					flow_deadline_ns(connection, &connection->send[priority]));
	return deadline_ns;
}

/*
 * The engine calls this after every exchange, so it has a short cut for when all is sent and heard.
 */
uint64_t
timers_deadline_ns(const struct connection *connection)
{
	if (unlikely(connection->state != CONNECTION_CONNECTED || connection->closing.sent ||
		     connection->timers.asked_ns > connection->timers.heard_ns ||
		     (connection->control.due & DUE_ASK)))
		return any_deadline_ns(connection);

	uint64_t deadline_ns = connection->timers.heard_ns +
			       connection->terms.timeout_ms * (MS_NS / KEEPALIVE_AFTER);

	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct send_flow *flow = &connection->send[priority];
		const struct recovery *recovery = connection->path.recovery[priority];

		if (!recovery)
			continue;
		if (send_has_unsent(flow) || flight_has(&flow->flight, SEGMENT_LOST))
			return any_deadline_ns(connection);

		uint64_t probe_ns = probe_deadline_ns(connection, flow);

		deadline_ns = MIN(deadline_ns, MIN(probe_ns, recovery->loss_deadline_ns));
	}
	return deadline_ns;
}

uint64_t
timers_housekeeping_ns(const struct connection *connection)
{
	uint64_t period_ns = UINT64_C(1)
			     << (63 - __builtin_clzll(connection_timeout_ns(connection) / 8));
	/* The token spreads a crowd's runs over the period. */
	uint64_t offset_ns = (uint64_t)connection->token << 8 & (period_ns - 1);

	return ((connection->transport->now_ns + offset_ns) | (period_ns - 1)) + 1 - offset_ns;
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
	uint64_t timeout_ns = connection_timeout_ns(connection);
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

static void
run_flow(struct connection *connection, struct send_flow *flow, uint64_t now_ns)
{
	struct recovery *recovery = connection_recovery(connection, flow);

	if (!recovery)
		return;
	if (now_ns >= recovery->loss_deadline_ns)
		acknowledge_detect_loss(connection, flow, now_ns);
	if (congestion_next_send_ns(&recovery->congestion) > now_ns &&
	    now_ns >= pace_deadline_ns(connection, recovery))
		congestion_set_next_send_ns(&recovery->congestion, now_ns);
	if (now_ns < probe_deadline_ns(connection, flow))
		return;

	uint64_t turn_ns = await_turn_to_repeat(
		connection, flight_at(&flow->flight, flow->flight.oldest)->first_sent_ns);

	if (turn_ns) {
		recovery->probe_from_ns = turn_ns;
	} else {
		flow->probe_due = true;
		loss_on_probe(&flow->loss);
	}
}

static void
ask(struct connection *connection)
{
	connection->timers.asked_ns = connection->transport->now_ns;
	if (connection->control.due & DUE_ASK)
		return;

	uint64_t turn_ns = connection->state < CONNECTION_CONNECTED
				   ? await_turn_to_repeat(connection, connection->timers.heard_ns)
				   : 0;

	if (turn_ns) {
		connection->timers.asked_ns = turn_ns;
		handshake_on_delay(connection);
		return;
	}
	transport_count(connection->transport, ask_reason(connection));
	control_ask(&connection->control);
	connection->control.asks += connection->control.asks < UINT8_MAX;
}

void
timers_run(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;

	if (!has_timers(connection))
		return;
	timers_excuse_absence(connection);
	if (now_ns >= give_up_deadline_ns(connection)) {
		closing_stop_lingering(connection);
		connection_reset(connection, WIRE_REASON_SILENCE, NULL);
		return;
	}
	if (now_ns >= ask_deadline_ns(connection))
		ask(connection);
	if (connection->state != CONNECTION_CONNECTED)
		return;
	if (now_ns - connection->timers.heard_ns <
	    connection_timeout_ns(connection) / KEEPALIVE_EVERY)
		connection->failure.report = 0;
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		run_flow(connection, &connection->send[priority], now_ns);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (long_message_is_stuck(connection, &connection->receive[priority])) {
			connection_reset(connection, WIRE_REASON_STALLED, NULL);
			delivery_stop(connection, &connection->receive[priority]);
			return;
		}
	if (now_ns - connection->timers.active_ns > connection_timeout_ns(connection) / TRIM_AFTER)
		connection_trim(connection);
}
