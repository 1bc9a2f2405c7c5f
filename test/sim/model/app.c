/* A program's poll loop, and the start and end of its life. */
#include "test/sim/model/internal.h"

struct model model;

static struct app **apps;
static unsigned app_count;

/* The app that runs on each host now, by the host's number less one. */
static struct app **running;
static unsigned running_count;

static void
check_loans(const struct app *app)
{
	for (const struct loan *loan = app->loans; loan < app->loans + app->loan_count; loan++)
		require(content_matches(loan->key, loan->offset, loan->data, loan->length),
			"host %u: delivered data changed before the next poll", app->host->number);
}

/* A poll tells the library that the application is done with what the last one delivered. */
static void
finish_last_poll(struct app *app)
{
	check_loans(app);
	app->loan_count = 0;
	for (unsigned i = 0; i < app->event_count; i++) {
		struct party *party = app->event_parties[i];

		for (unsigned priority = 0; priority < 2; priority++)
			party->in[priority].finished = party->in[priority].delivered;
	}
}

static struct party *
party_of(struct app *app, const struct weft_event *event)
{
	if (event->type == WEFT_EVENT_ACCEPTED) {
		expect(event->context == app);
		return party_accept(app, event->endpoint);
	}
	expect(event->context && event->context != app);

	/* A message's context is its sender, too. */
	struct party *party = event->context;

	expect(party->app == app && party->endpoint == event->endpoint);
	return party;
}

static void
poll_events(struct app *app)
{
	/* At the array's end, where a write past the capacity shows. */
	struct weft_event room[EVENTS_MAX];
	struct weft_event *events = room + EVENTS_MAX - app->event_capacity;

	finish_last_poll(app);
	app->poll_count++;

	int count = weft_poll(app->host->worker, events, app->event_capacity);

	expect(count >= 0 && (unsigned)count <= app->event_capacity);
	app->event_count = count;
	for (int i = 0; i < count; i++) {
		app->event_parties[i] = party_of(app, &events[i]);
		party_handle(app->event_parties[i], &events[i]);
		model.last_event_ns = world.now_ns;
	}
}

static bool
take_turn(struct host *host)
{
	struct app *app = running[host->number - 1];
	bool only_progress = chance(app->progress);

	if (only_progress)
		weft_progress(host->worker);
	else
		poll_events(app);
	app_check_caches(app);
	app->peak_bytes = MAX(app->peak_bytes, host->memory.live_bytes);
	if (app->tick_ns && (only_progress || !app->event_count))
		host_freeze(host, app->tick_ns);
	else if (app->event_ns && !only_progress && app->event_count)
		host_freeze(host, app->event_count * app->event_ns);
	return only_progress || app->event_count > 0;
}

struct app *
app_start(struct host *host, struct weft_worker_options options)
{
	struct app *app = new_zeroed(sizeof(*app));

	apps = array_extend(apps, app_count, sizeof(*apps));
	apps[app_count++] = app;
	for (; running_count < host->number; running_count++)
		running = array_extend(running, running_count, sizeof(*running));
	running[host->number - 1] = app;
	app->host = host;
	app->event_capacity = 64;
	app->message_limit_bytes = options.message_limit_bytes ? options.message_limit_bytes
							       : WEFT_MESSAGE_LIMIT_DEFAULT;
	host->take_turn = take_turn;
	host_start(host, &options);
	return app;
}

void
app_listen(struct app *app, struct weft_endpoint_options options)
{
	options.size = sizeof(options);
	options.context = app;
	app->listener = options;
	expect_that(weft_listen(app->host->worker, &app->host->device.link, PORT, &options), ==,
		    PORT);
}

void
app_attach_arena(struct app *app, size_t bytes)
{
	size_t misalignment = between(0, 15);

	app->arena = new_zeroed(misalignment + bytes);
	app->arena_bytes = bytes;
	expect_that(weft_arena_attach(app->host->worker, (char *)app->arena + misalignment, bytes),
		    ==, 0);
}

static void
stop(struct app *app, void (*destroy)(struct host *))
{
	finish_last_poll(app);
	app->stopped = true;
	app->stopped_ns = NEVER;
	/* Others run during a shutdown: they must not ask these parties, nor find them acting. */
	for (unsigned i = 0; i < model.party_count; i++) {
		if (model.parties[i]->app == app) {
			model.parties[i]->freed = true;
			timer_set(&model.parties[i]->timer, NEVER);
		}
	}
	destroy(app->host);
	app->stopped_ns = world.now_ns;
	for (unsigned i = 0; i < model.party_count; i++)
		if (model.parties[i]->app == app)
			party_abandon(model.parties[i]);
	free(app->arena);
}

void
app_crash(struct app *app)
{
	stop(app, host_crash);
}

void
app_shut_down(struct app *app)
{
	stop(app, host_shut_down);
}

bool
host_stopped_since(const struct host *host, uint64_t since_ns)
{
	for (unsigned i = 0; i < app_count; i++)
		if (apps[i]->host == host && apps[i]->stopped && apps[i]->stopped_ns >= since_ns)
			return true;
	return false;
}

void
model_begin(void)
{
	model = (struct model){ 0 };
	app_count = 0;
	running_count = 0;
}

void
model_end(void)
{
	for (unsigned i = 0; i < model.party_count; i++)
		if (!model.parties[i]->freed)
			party_info(model.parties[i]);
	for (unsigned i = 0; i < app_count; i++)
		if (!apps[i]->stopped)
			app_crash(apps[i]);
	for (unsigned i = 0; i < model.party_count; i++)
		party_check_at_end(model.parties[i]);
	for (unsigned i = 0; i < model.party_count; i++) {
		for (unsigned priority = 0; priority < 2; priority++) {
			free(model.parties[i]->out[priority].messages);
			free(model.parties[i]->in[priority].retained);
		}
		free(model.parties[i]);
	}
	for (unsigned i = 0; i < app_count; i++)
		free(apps[i]);
	free(model.parties);
	free(apps);
	free(running);
	apps = NULL;
	running = NULL;
}
