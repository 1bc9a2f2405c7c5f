/* A connection's life as one side sees it: opening, the order of events, closing and failing. */
#include "test/sim/model/internal.h"

bool
party_ended(const struct party *party)
{
	return party->saw_closed || party->error || party->freed;
}

static bool
retains_any(const struct party *party)
{
	return party->in[WEFT_LOW].retained_count || party->in[WEFT_HIGH].retained_count;
}

/* Does whatever its habits call for now. */
static void
act(struct party *party)
{
	if (party_ended(party))
		return;
	sender_pump(party);
	if (party->habits.closes_when_done && !party->closed &&
	    !party->out[WEFT_LOW].stream.count && !party->out[WEFT_HIGH].stream.count)
		party_close(party);
	if (party->saw_end && !party->confirmed && !party->habits.withholds_confirmation)
		party_confirm(party);
}

static void
wake(struct timer *timer)
{
	struct party *party = container_of(timer, struct party, timer);

	receiver_catch_up(party);
	act(party);
	host_schedule(party->host);
}

void
party_dawdle(struct party *party)
{
	if (party->habits.dawdle_ns != NEVER)
		timer_hasten(&party->timer,
			     world.now_ns + scaled_between(0, party->habits.dawdle_ns));
}

static struct party *
party_new(struct app *app, struct host *peer_host, struct weft_endpoint_options options)
{
	struct party *party = new_zeroed(sizeof(*party));

	party->habits = app->habits;
	party->app = app;
	party->host = app->host;
	party->peer_host = peer_host;
	party->options = options;
	party->options.size = sizeof(options);
	party->options.context = party;
	party->timer.fire = wake;
	party->created_ns = world.now_ns;
	return party;
}

static void
enrol(struct party *party, struct party *peer)
{
	model.parties = array_extend(model.parties, model.party_count, sizeof(*model.parties));
	model.parties[model.party_count++] = party;
	party->number = model.party_count;
	party->peer = peer;
	if (!peer)
		return;
	if (peer->peer)
		peer->peer->peer = NULL;
	peer->peer = party;
}

/* It has no peer, or was meant to cross with one that gave up before it was heard. */
static bool
is_single(struct party *party)
{
	struct party *peer = party->peer;

	if (!peer)
		return true;

	/* The side that yields is still in the handshake when the other has connected. */
	bool unheard = party->options.local_port == PORT && !party->in[WEFT_LOW].delivered &&
		       !party->in[WEFT_HIGH].delivered;

	return (!peer->connected || unheard) && (peer->freed || party_has_failed(peer));
}

/* The latest single party that the peer's host made for this one's, on the same channel. */
static struct party *
find_caller(const struct party *party)
{
	for (unsigned i = model.party_count; i-- > 0;) {
		struct party *other = model.parties[i];

		if (!other->accepted_in_poll && other->host == party->peer_host &&
		    other->peer_host == party->host &&
		    other->options.channel == party->options.channel && is_single(other))
			return other;
	}
	return NULL;
}

static struct party *
try_connect(struct app *app, struct host *to, const char *peer,
	    struct weft_endpoint_options options, int *status)
{
	struct party *party = party_new(app, to, options);

	*status = weft_endpoint_create(app->host->worker, &app->host->device.link, peer,
				       &party->options, &party->endpoint);
	if (*status) {
		free(party);
		return NULL;
	}

	struct party *crossing =
		options.channel && options.local_port == PORT ? find_caller(party) : NULL;

	enrol(party, crossing && crossing->options.local_port == PORT ? crossing : NULL);
	trace("party %u on host %u is for host %u", party->number, app->host->number, to->number);
	timer_set(&party->timer, world.now_ns);
	return party;
}

struct party *
party_try_connect(struct app *app, struct host *to, struct weft_endpoint_options options,
		  int *status)
{
	return try_connect(app, to, host_address_text(to, PORT), options, status);
}

struct party *
party_connect(struct app *app, struct host *to, struct weft_endpoint_options options)
{
	return party_connect_by(app, to, host_address_text(to, PORT), options);
}

struct party *
party_connect_by(struct app *app, struct host *to, const char *peer,
		 struct weft_endpoint_options options)
{
	int status;
	struct party *party = try_connect(app, to, peer, options, &status);

	require(party, "error %d: %s", status, weft_last_error());
	return party;
}

struct party *
party_stand_in(struct host *host, struct host *to)
{
	struct party *party = new_zeroed(sizeof(*party));

	*party = (struct party){ .host = host, .peer_host = to, .connected = true, .freed = true };
	enrol(party, find_caller(party));
	return party;
}

struct party *
party_accept(struct app *app, struct weft_endpoint *endpoint)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };
	struct link_address address;

	expect_that(weft_endpoint_info(endpoint, &info), ==, 0);
	expect_that(link_address_parse(info.peer, &address), ==, 0);

	struct party *party = party_new(app, host_at(&address), app->listener);

	party->endpoint = endpoint;
	party->options.channel = info.channel;
	party->accepted_in_poll = app->poll_count;

	struct party *caller = find_caller(party);

	require(caller, "host %u accepted a connection from %s that nobody is making",
		app->host->number, info.peer);
	enrol(party, caller);
	weft_endpoint_set_context(endpoint, party);
	app->accept_count++;
	if (app->on_accept)
		app->on_accept(party);
	return party;
}

struct weft_endpoint_info
party_info(struct party *party)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	expect(!party->freed);
	expect_that(weft_endpoint_info(party->endpoint, &info), ==, 0);
	expect_that(info.state == WEFT_STATE_FAILED, ==, info.error != 0);
	expect_that(info.reason[0] != '\0', ==, info.error != 0);
	for (unsigned priority = 0; priority < 2; priority++) {
		struct outflow *flow = &party->out[priority];

		expect_that(info.accepted[priority], ==, flow->accepted);
		expect_that(info.received[priority], <=, flow->accepted);
		expect_that(info.received[priority], >=, flow->known_received);
		expect_that(info.consumed[priority], <=, info.received[priority]);
		expect_that(info.consumed[priority], >=, flow->known_consumed);
		expect_that(info.consumed[priority], <=,
			    party->peer ? receiver_consumed(&party->peer->in[priority]) : 0);
		flow->known_received = info.received[priority];
		flow->known_consumed = info.consumed[priority];
	}
	return info;
}

/* The library may know before the party has been told. */
bool
party_has_failed(struct party *party)
{
	return party->error || (!party->freed && party_info(party).error);
}

void
party_close(struct party *party)
{
	int status = weft_close(party->endpoint);

	trace("party %u closes: %d", party->number, status);
	expect_that(status, ==, party_has_failed(party) ? -ENOTCONN : 0);
	party->closed = true;
	host_schedule(party->host);
}

void
party_confirm(struct party *party)
{
	int status = weft_confirm(party->endpoint);

	trace("party %u confirms: %d", party->number, status);
	if (party_has_failed(party))
		expect_that(status, ==, -ENOTCONN);
	else
		expect_that(status, ==,
			    !party->saw_end	 ? -EINVAL
			    : retains_any(party) ? -EBUSY
						 : 0);
	if (status)
		return;
	party->confirmed = true;
	for (unsigned priority = 0; priority < 2; priority++)
		party->in[priority].finished = party->in[priority].delivered;
	host_schedule(party->host);
}

void
party_reset(struct party *party, const char *reason)
{
	trace("party %u resets", party->number);
	party->reset = true;
	weft_reset(party->endpoint, reason);
	host_schedule(party->host);
}

void
party_abandon(struct party *party)
{
	party->freed = true;
	timer_set(&party->timer, NEVER);
	sender_take_back(party);
	receiver_take_back(party);
}

void
party_free(struct party *party)
{
	trace("party %u frees its endpoint", party->number);
	party_info(party);
	weft_endpoint_free(party->endpoint);
	party->freed_in_poll = party->app->poll_count;
	party_abandon(party);
	host_schedule(party->host);
}

static bool
sent_over_the_limit(struct party *party)
{
	uint32_t limit_bytes = party_info(party).message_limit_bytes;

	for (unsigned priority = 0; priority < 2; priority++)
		for (uint64_t i = 0; i < party->out[priority].accepted; i++)
			if (party->out[priority].messages[i].length > limit_bytes)
				return true;
	return false;
}

/* A peer that closed cleanly is no excuse: it lingers until it has been heard. */
static bool
peer_is_gone(struct party *party)
{
	struct party *peer = party->peer;

	if (host_stopped_since(party->peer_host, party->created_ns))
		return true;
	if (!peer)
		return model.silence_possible;
	if (!peer->app)
		return false;
	if (peer->app->stopped || party_has_failed(peer))
		return true;
	if (peer->confirmed && party->confirmed && !model.last_word_may_be_lost)
		return peer->freed && !peer->saw_closed;
	return peer->freed || (peer->confirmed && party->confirmed);
}

static bool
failure_has_cause(struct party *party, int error)
{
	if (error == party->allowed_error)
		return true;
	switch (error) {
	case -ECONNABORTED:
		return party->reset;
	case -EMSGSIZE:
		return sent_over_the_limit(party);
	case -ECONNRESET:
		return peer_is_gone(party);
	case -ETIMEDOUT:
		return model.silence_possible || peer_is_gone(party);
	case -ECONNREFUSED:
		return !party->connected && peer_is_gone(party);
	default:
		return false;
	}
}

static void
on_failed(struct party *party, const struct weft_event *event)
{
	struct weft_endpoint_info info = party_info(party);

	require(failure_has_cause(party, event->status), "party %u failed for no cause: %d, %s",
		party->number, event->status, info.reason);
	expect_that(info.error, ==, event->status);
	expect(strcmp(event->data, info.reason) == 0);
	snprintf(party->reason, sizeof(party->reason), "%s", info.reason);
	party->error = event->status;
}

static void
on_end(struct party *party)
{
	expect(!party->saw_end && party->peer && party->peer->closed);
	for (unsigned priority = 0; priority < 2; priority++)
		expect_that(party->in[priority].delivered, ==, party->peer->out[priority].accepted);
	party->saw_end = true;
}

static void
on_confirmed(struct party *party)
{
	struct weft_endpoint_info info = party_info(party);

	expect(party->closed && !party->saw_confirmed && party->peer && party->peer->confirmed);
	for (unsigned priority = 0; priority < 2; priority++)
		expect_that(info.consumed[priority], ==, party->out[priority].accepted);
	party->saw_confirmed = true;
}

static void
on_closed(struct party *party)
{
	expect(party->saw_confirmed && party->confirmed);
	expect_that(party_info(party).state, ==, WEFT_STATE_CLOSED);
	party->saw_closed = true;
}

static void
after_last_event(struct party *party)
{
	party->ended_ns = world.now_ns;
	sender_check_all_reported(party);
	receiver_take_back(party);
	if (party->habits.frees_when_ended)
		party_free(party);
}

/* An event from the poll in which the party freed its endpoint. Calls on it must do nothing. */
static void
handle_after_free(struct party *party, struct weft_event *event)
{
	require(party->freed_in_poll == party->app->poll_count,
		"party %u got event %u after it was freed", party->number, event->type);
	expect_that(weft_send(party->endpoint, "", 0, WEFT_COPY), <, 0);
	weft_reset(party->endpoint, "nobody hears this");
	weft_endpoint_free(party->endpoint);
	if (event->type == WEFT_EVENT_MESSAGE ||
	    (event->type == WEFT_EVENT_PIECE && event->offset + event->length == event->total))
		party->in[event->priority].delivered++;
}

static void
trace_event(const struct party *party, const struct weft_event *event)
{
	static const char *const names[] = { "MESSAGE",	  "INCOMING", "PIECE",	   "SENT",
					     "WRITABLE",  "ACCEPTED", "CONNECTED", "END",
					     "CONFIRMED", "CLOSED",   "FAILED" };

	expect_that(event->type, <, RTE_DIM(names));
	trace("party %u on host %u: %s priority %u number %" PRIu64 " bytes %u+%u/%u status %d",
	      party->number, party->host->number, names[event->type], event->priority,
	      event->number, event->offset, event->length, event->total, event->status);
}

static void
dispatch(struct party *party, struct weft_event *event)
{
	switch (event->type) {
	case WEFT_EVENT_ACCEPTED:
	case WEFT_EVENT_CONNECTED:
		expect(!party->connected);
		party->connected = true;
		break;
	case WEFT_EVENT_SENT:
	case WEFT_EVENT_WRITABLE:
		sender_handle(party, event);
		break;
	case WEFT_EVENT_END:
		expect(party->connected);
		on_end(party);
		break;
	case WEFT_EVENT_CONFIRMED:
		expect(party->connected);
		on_confirmed(party);
		break;
	case WEFT_EVENT_CLOSED:
		on_closed(party);
		after_last_event(party);
		break;
	case WEFT_EVENT_FAILED:
		on_failed(party, event);
		after_last_event(party);
		break;
	default:
		expect(party->connected);
		receiver_handle(party, event);
	}
}

void
party_handle(struct party *party, struct weft_event *event)
{
	trace_event(party, event);
	require(!party->saw_closed && !party->error, "party %u got event %u after its last",
		party->number, event->type);
	if (party->freed) {
		handle_after_free(party, event);
		return;
	}
	dispatch(party, event);
	if (party->freed)
		return;
	party_info(party);
	if (++party->event_count == party->habits.quit_at_event)
		party->habits.quit(party);
	act(party);
}

/* What the sender was told had arrived is delivered before a failure, unless the flow is paused. */
void
party_check_at_end(const struct party *party)
{
	if (!party->peer || !(party->error || party->saw_closed))
		return;
	for (unsigned priority = 0; priority < 2; priority++)
		if (!party->in[priority].paused)
			expect_that(party->in[priority].delivered, >=,
				    party->peer->out[priority].known_received);
}
