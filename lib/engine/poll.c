/* The turns of a worker's loop: weft_poll() and weft_progress(). */
#include <limits.h>

#include "engine/demux.h"
#include "engine/path_probe.h"
#include "engine/scheduler.h"
#include "engine/sleep.h"
#include "transport/rx/delivery.h"
#include "transport/rx/long_message.h"
#include "transport/timers.h"
#include "transport/tx/acknowledge.h"
#include "transport/tx/output.h"

/*
 * How long the rest of a burst may wait for room among the events, so that it can be handed over in
 * place. After that it is copied, lest a slow application delay its acknowledgements.
 */
#define DEFER_INPUT_NS (50 * US_NS)

/*
 * Time that packets spend waiting for this worker is not congestion, and senders are told so.
 * Beyond this, a backlog that never drains does slow them, before the device's ring overflows.
 */
#define BACKLOG_EXCUSED_NS (20 * US_NS)

/* Timers wait while input keeps coming, since their answer may be in it, but only so many polls. */
#define TIMER_DEFERRALS_MAX 32

/*
 * While input is waiting only so many timers fire, lest a worker that is behind make more work for
 * itself.
 */
#define TIMERS_WHILE_BEHIND 128

/* A call that has nothing to deliver goes on until the links are drained, or for so many bursts. */
#define TURNS_MAX 128

/*
 * A poll that has events drains the links too, by copying, if its input may have waited this long.
 */
#define CATCH_UP_AFTER_NS MS_NS

static __rte_always_inline void
transmit(struct weft_worker *worker, struct event_sink *sink)
{
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		scheduler_run(attachment, worker->transport.now_ns);

	struct connection *connection = acknowledge_deferred(&worker->transport);

	if (!connection)
		return;
	events_emit_lone_sent(connection, worker->transport.deferred.priority, sink);
	if (output_may_follow_ack(connection, worker->transport.deferred.priority)) {
		scheduler_enqueue(endpoint_of(connection));
		scheduler_run(endpoint_attachment(endpoint_of(connection)),
			      worker->transport.now_ns);
	}
}

static void
admit_long_messages(struct weft_worker *worker)
{
	struct connection *connection;

	while ((connection = long_message_admit(&worker->transport)))
		endpoint_touch(endpoint_of(connection));
}

static void
note_events(struct weft_worker *worker, struct weft_endpoint *endpoint)
{
	if (endpoint->with_events || !events_are_due(&endpoint->connection))
		return;
	endpoint->with_events = true;
	TAILQ_INSERT_TAIL(&worker->with_events, endpoint, with_events_link);
}

/* Returns true if the endpoint was destroyed. */
static bool
review_ended(struct weft_endpoint *endpoint)
{
	struct connection *connection = &endpoint->connection;

	if (!endpoint_attachment(endpoint)->queue->slot_count)
		output_on_full_link(connection);
	if (connection->abandoned && connection_is_gone(connection)) {
		endpoint_destroy(endpoint);
		return true;
	}
	scheduler_enqueue(endpoint);
	return false;
}

/*
 * A timer that is due is left to fire. It may mark the end of a flow's wait for its pace, and if
 * only the other flow was touched, nothing else would give that one a turn.
 */
static inline void
set_timer(struct weft_worker *worker, const struct weft_endpoint *endpoint, uint64_t deadline_ns)
{
	uint32_t timer = endpoint_timer(worker, endpoint);

	if (likely(deadlines_get_ns(&worker->deadlines, timer) > worker->transport.now_ns))
		deadlines_set(&worker->deadlines, timer, deadline_ns);
}

/* Call it when the endpoint's output has had a turn. */
static void
review_output(struct weft_worker *worker, struct weft_endpoint *endpoint)
{
	stalls_note(&endpoint->connection);
	set_timer(worker, endpoint, timers_review(&endpoint->connection));
}

static __rte_noinline void
review(struct weft_worker *worker, struct weft_endpoint *endpoint)
{
	if (unlikely(connection_has_ended(&endpoint->connection)) && review_ended(endpoint))
		return;
	review_output(worker, endpoint);
	note_events(worker, endpoint);
	steady_update(&endpoint->connection);
}

/*
 * Empties the touched list, once its endpoints have been settled and their output has had a turn.
 */
static void
review_touched(struct weft_worker *worker)
{
	for (struct weft_endpoint *endpoint; (endpoint = worker->touched);) {
		uint64_t deadline_ns = steady_review(&endpoint->connection, endpoint->touched);

		worker->touched = endpoint->next_touched;
		endpoint->touched = 0;
		if (likely(deadline_ns))
			set_timer(worker, endpoint, deadline_ns);
		else
			review(worker, endpoint);
	}
}

/* Takes up the endpoints of weft_progress(), which leaves settling and events to a poll. */
static __rte_noinline void
touch_unsettled(struct weft_worker *worker)
{
	for (struct weft_endpoint *endpoint; (endpoint = worker->unsettled);) {
		worker->unsettled = endpoint->next_unsettled;
		endpoint->unsettled = false;
		endpoint_touch(endpoint);
	}
}

/* Empties the touched list without settling, so that the next progress does not visit it again. */
static void
defer_touched(struct weft_worker *worker)
{
	for (struct weft_endpoint *endpoint; (endpoint = worker->touched);) {
		worker->touched = endpoint->next_touched;
		endpoint->touched = 0;
		review_output(worker, endpoint);
		if (endpoint->unsettled)
			continue;
		endpoint->unsettled = true;
		endpoint->next_unsettled = worker->unsettled;
		worker->unsettled = endpoint;
		worker->has_leftovers = true;
	}
}

/* An endpoint that has more events than fit is touched, and so rejoins the list at its end. */
static void
emit_events(struct weft_worker *worker, struct event_sink *sink)
{
	for (struct weft_endpoint *endpoint;
	     (endpoint = TAILQ_FIRST(&worker->with_events)) && event_room(sink);) {
		TAILQ_REMOVE(&worker->with_events, endpoint, with_events_link);
		endpoint->with_events = false;
		if (events_emit(&endpoint->connection, sink))
			endpoint_touch(endpoint);
	}
}

static __rte_always_inline unsigned
read_burst(struct attachment *attachment, enum link_bank bank, struct link_datagram *burst,
	   uint64_t now_ns)
{
	struct arrival *arrival = &attachment->arrival;
	uint64_t gap_ns = now_ns - arrival->at_ns;
	uint64_t wait_ns = attachment->backlogged ? arrival->wait_ns : 0;
	unsigned count = attachment->queue->ops->receive(attachment->queue, bank, burst, now_ns);

	/* The backlog of a long pause is gone after about a ring's worth of bursts. */
	if (wait_ns + gap_ns > BACKLOG_EXCUSED_NS)
		wait_ns = MAX(MAX(wait_ns - wait_ns / 32, gap_ns), BACKLOG_EXCUSED_NS);
	else
		wait_ns += gap_ns;
	*arrival = (struct arrival){ now_ns, saturate32(wait_ns), count == 1 };
	attachment->backlogged = attachment->queue->more_input;
	return count;
}

static void
take_rest_of_burst(struct weft_worker *worker, struct attachment *attachment,
		   struct event_sink *sink)
{
	attachment->burst_next +=
		demux_burst(worker, attachment, &attachment->burst[attachment->burst_next],
			    attachment->burst_count - attachment->burst_next, sink);
}

/* A queue that serves other processes is busy without giving the worker a datagram. */
static inline void
note_relaying(struct weft_worker *worker, struct attachment *attachment)
{
	uint64_t relayed = attachment->queue->counters[LINK_PACKETS_RELAYED];

	if (likely(relayed == attachment->relayed))
		return;
	attachment->packets += relayed - attachment->relayed;
	attachment->relayed = relayed;
	worker->busy_since_ns = worker->transport.now_ns;
}

/* Returns true if no more input is known to be waiting. */
static __rte_always_inline bool
receive(struct weft_worker *worker, struct attachment *attachment, struct event_sink *sink)
{
	uint64_t now_ns = worker->transport.now_ns;

	if (attachment_has_input(attachment)) {
		sink->may_defer = now_ns - attachment->arrival.at_ns < DEFER_INPUT_NS;
		take_rest_of_burst(worker, attachment, sink);
		return false;
	}

	attachment->burst_next = 0;
	attachment->burst_count = read_burst(attachment, LINK_BANK_POLL, attachment->burst, now_ns);
	if (!attachment->burst_count) {
		note_relaying(worker, attachment);
		return !attachment->backlogged;
	}
	worker->busy_since_ns = now_ns;
	sink->may_defer = sink->capacity;
	take_rest_of_burst(worker, attachment, sink);
	return !attachment->backlogged && !attachment_has_input(attachment);
}

static void
fire(struct weft_worker *worker, uint32_t timer)
{
	deadlines_set(&worker->deadlines, timer, NEVER);
	if (timer == TIMER_POOL) {
		worker_age_pool(worker);
	} else if (timer == TIMER_PORTS) {
		spare_ports_age(worker);
	} else {
		struct weft_endpoint *endpoint = worker->table.slots[timer - TIMER_ENDPOINTS].entry;

		acknowledge_deferred(&worker->transport);
		if (timers_run(&endpoint->connection))
			path_probe_search(endpoint);
		endpoint_touch(endpoint);
	}
}

static __rte_noinline void
fire_due_timers(struct weft_worker *worker, bool input_drained)
{
	if (!input_drained && ++worker->timer_deferrals < TIMER_DEFERRALS_MAX)
		return;
	worker->timer_deferrals = 0;
	for (unsigned left = input_drained ? UINT_MAX : TIMERS_WHILE_BEHIND; left; left--) {
		uint32_t timer = deadlines_find_due(&worker->deadlines, worker->transport.now_ns);

		if (timer == DEADLINES_NONE)
			return;
		fire(worker, timer);
	}
}

static inline void
run_timers(struct weft_worker *worker, bool input_drained)
{
	if (unlikely(worker->transport.now_ns >= deadlines_bound_ns(&worker->deadlines)))
		fire_due_timers(worker, input_drained);
}

/* Work that the next poll has even if nothing touches an endpoint. */
static bool
has_leftovers(const struct weft_worker *worker)
{
	for (const struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		if (!scheduler_is_idle(attachment) ||
		    attachment->queue->slot_count < attachment->queue->slot_capacity)
			return true;
	return !TAILQ_EMPTY(&worker->with_events) || !TAILQ_EMPTY(&worker->transport.room_queue);
}

/*
 * Output comes first: the application has just answered the last poll's messages, and the answers
 * can carry their acknowledgements.
 */
static __rte_noinline void
before_input(struct weft_worker *worker, struct event_sink *sink)
{
	if (unlikely(worker->unsettled))
		touch_unsettled(worker);
	if (worker->touched || !worker->slept)
		worker->busy_since_ns = worker->transport.now_ns;
	if (unlikely(worker->slept))
		worker_on_waking(worker);
	if (unlikely(!TAILQ_EMPTY(&worker->transport.room_queue)))
		admit_long_messages(worker);
	for (struct weft_endpoint *endpoint = worker->touched; endpoint;
	     endpoint = endpoint->next_touched) {
		if (!steady_settle(&endpoint->connection, endpoint->touched))
			delivery_settle(&endpoint->connection);
		scheduler_offer(endpoint);
	}
	transmit(worker, sink);
	review_touched(worker);
	worker_watch_pool(worker);
	if (!TAILQ_EMPTY(&worker->with_events))
		emit_events(worker, sink);
}

static __rte_noinline void
after_input(struct weft_worker *worker, struct event_sink *sink)
{
	for (struct weft_endpoint *endpoint = worker->touched; endpoint;
	     endpoint = endpoint->next_touched)
		note_events(worker, endpoint);
	if (!TAILQ_EMPTY(&worker->with_events))
		emit_events(worker, sink);
}

static __rte_noinline void
receive_visit(struct weft_worker *worker)
{
	struct visit *visit = atomic_exchange(&worker->visit, NULL);

	if (visit)
		visit->run(visit, worker);
}

static __rte_always_inline uint64_t
begin_turn(struct weft_worker *worker)
{
	uint64_t now_ns = worker_read_clock(worker);

	worker_end_busy_time(worker);
	if (unlikely(atomic_load_explicit(&worker->visit, memory_order_relaxed)))
		receive_visit(worker);
	return now_ns;
}

/* Whether a turn has left input unread, or control packets unsent that a link has room for. */
static __rte_noinline bool
needs_another_turn(const struct weft_worker *worker)
{
	/* What a tap receives is lost unless the application takes it between bursts. */
	if (worker->receiving_taps)
		return false;
	for (const struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		if (attachment->backlogged || attachment_has_input(attachment) ||
		    (!TAILQ_EMPTY(&attachment->tx_queues[TX_QUEUE_CONTROL]) &&
		     attachment->queue->slot_count))
			return true;
	return false;
}

/*
 * Half of an empty poll is in every round trip, so it is kept to the clock and the links.
 * `sink` is empty, and starts at `events`. Returns true if the links have no more input.
 */
static __rte_always_inline bool
poll_turn(struct weft_worker *worker, const struct weft_event *events, struct event_sink *sink)
{
	bool input_drained = true;

	begin_turn(worker);
	if (worker->touched || worker->has_leftovers) {
		before_input(worker, sink);
		worker->has_leftovers = has_leftovers(worker);
	}
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		input_drained &= receive(worker, attachment, sink);
	run_timers(worker, input_drained);
	/* Messages do not wait for the search for other events; the next poll finds those. */
	if (worker->touched && sink->next == events)
		after_input(worker, sink);
	return input_drained;
}

static void
progress_turn(struct weft_worker *worker)
{
	struct event_sink no_room = { 0 };
	uint64_t now_ns = begin_turn(worker);
	bool input_drained = true;

	admit_long_messages(worker);
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next) {
		struct link_datagram burst[LINK_BURST];

		take_rest_of_burst(worker, attachment, &no_room);

		unsigned count = read_burst(attachment, LINK_BANK_PROGRESS, burst, now_ns);

		if (count)
			worker->busy_since_ns = now_ns;
		demux_burst(worker, attachment, burst, count, &no_room);
		input_drained &= !attachment->backlogged;
	}
	run_timers(worker, input_drained);

	for (struct weft_endpoint *endpoint = worker->touched; endpoint;
	     endpoint = endpoint->next_touched)
		scheduler_enqueue(endpoint);
	transmit(worker, &no_room);
	defer_touched(worker);
	worker_watch_pool(worker);
}

void
worker_progress(struct weft_worker *worker)
{
	unsigned turns = 0;

	do
		progress_turn(worker);
	while (++turns < TURNS_MAX && needs_another_turn(worker));
}

static bool
input_has_waited(const struct weft_worker *worker)
{
	for (const struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		if (attachment->backlogged && attachment->arrival.wait_ns > CATCH_UP_AFTER_NS)
			return true;
	return false;
}

/*
 * A caller that gets no event may stay away for a while, and so may one that is slow over its
 * events. Neither must leave a backlog behind, whose senders would take this side for dead.
 */
static __rte_noinline void
catch_up(struct weft_worker *worker, const struct weft_event *events, struct event_sink *sink)
{
	if (sink->next != events) {
		if (input_has_waited(worker) && needs_another_turn(worker))
			worker_progress(worker);
		return;
	}
	for (unsigned turns = 1;
	     turns < TURNS_MAX && sink->next == events && needs_another_turn(worker); turns++)
		poll_turn(worker, events, sink);
}

unsigned
worker_poll(struct weft_worker *worker, struct weft_event *events, unsigned capacity)
{
	struct event_sink sink = { events, capacity ? events + capacity : events, capacity };

	if (!poll_turn(worker, events, &sink) || worker->has_leftovers)
		catch_up(worker, events, &sink);
	return sink.next - events;
}
