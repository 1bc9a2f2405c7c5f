#include "app/perf/run/remote_lcore.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

#include "app/perf/qualify/responder.h"
#include "app/perf/report/outcome.h"
#include "app/perf/report/report.h"

/* How long an idle lcore may take to notice the controller. */
#define IDLE_WAIT_NS (10 * MS_NS)
#define EVENTS 64

static struct meter *
meter_of(const struct lcore_state *lcore)
{
	return &lcore->role_state->meters[lcore->index];
}

static void
run_end(struct lcore_state *lcore, const struct settings *settings)
{
	struct role_state *role_state = lcore->role_state;
	struct test_context test = host_test_context(role_state, settings);

	test.control = &lcore->channel.control;
	test.channel = &lcore->channel;
	test.stop_flags = &role_state->stop_flags;
	test.meter = meter_of(lcore);
	test.sets_loss &= lcore->index == 0;
	end_run(&test, lcore->records);
}

/* Each of the client's lcores has a control channel to one of the listener's. */
static void
ask(struct lcore_state *lcore)
{
	const struct host *host = lcore->role_state->host;
	struct control_channel *channel = &lcore->channel;

	control_channel_clear(channel);
	memset(lcore->records, 0, sizeof(lcore->records));
	channel->port = host->listener.port + lcore->index;
	if (control_channel_request_test(
		    channel, address_format(host->listener.host, channel->port).text, &host->step))
		run_end(lcore, &host->step);
	if (control_failed(&channel->control))
		lcore->role_state->stop_flags.stopped = true;
	control_channel_close(channel);
	lcore->busy = false;
}

static bool
keeps_log(const struct lcore_state *lcore)
{
	return lcore->role_state->host->settings->part == PART_LISTEN;
}

static void
log_request(const struct lcore_state *lcore)
{
	flockfile(stderr);
	fprintf(stderr, "%s asks for ", lcore->channel.peer);
	report_describe(stderr, &lcore->channel.request,
			settings_link_name(lcore->role_state->host->settings));
	fputc('\n', stderr);
	funlockfile(stderr);
}

static void
log_outcome(struct lcore_state *lcore)
{
	struct control_channel *channel = &lcore->channel;
	struct tally sum = { 0 };

	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		tally_add(&sum, lcore->records[ROLE_SERVER].tallies[kind]);
	if (control_failed(&channel->control))
		fprintf(stderr, "%s failed: %s\n", channel->peer, channel->control.reason.text);
	else
		fprintf(stderr,
			"%s is done: %" PRIu64 " messages received, %" PRIu64 " sent, %" PRIu64
			" errors\n",
			channel->peer, sum.received, sum.sent,
			outcome_all_errors(&channel->request, lcore->records));
}

static bool
admit(struct lcore_state *lcore)
{
	struct control_channel *channel = &lcore->channel;

	if (!control_channel_await_request(channel))
		return false;
	if (channel->request.lcores > lcore->role_state->lcore_count)
		return control_fail(&channel->control, STATUS_FAILED,
				    "it was started with --workers %u, and the client has %u",
				    lcore->role_state->lcore_count, channel->request.lcores);
	if (keeps_log(lcore) && lcore->index == 0)
		log_request(lcore);
	return true;
}

static void
serve(struct lcore_state *lcore)
{
	struct host *host = lcore->role_state->host;
	struct control_channel *channel = &lcore->channel;

	lcore->busy = true;
	memset(lcore->records, 0, sizeof(lcore->records));
	if (admit(lcore))
		run_end(lcore, &channel->request);
	control_channel_close(channel);
	if (keeps_log(lcore))
		log_outcome(lcore);

	bool failed = control_failed(&channel->control);

	if (failed || outcome_all_errors(&channel->request, lcore->records) > 0)
		host->had_failure = true;
	if (lcore->index == 0 && (failed || !channel->request.more_follow))
		host->served++;
	control_channel_clear(channel);
	lcore->busy = false;
}

/* It stays awake, so that the client measures only its own wake-ups. Others find it busy. */
static void
serve_qualifier(struct lcore_state *lcore)
{
	struct control_channel *channel = &lcore->channel;
	struct responder responder = { channel->link, channel->worker };
	struct host *host = lcore->role_state->host;
	struct weft_event events[EVENTS];

	lcore->busy = true;
	responder_adopt(&responder, channel->endpoint);
	channel->endpoint = NULL;
	while (responder.endpoint_count && !*channel->stopped) {
		int count = weft_poll(channel->worker, events, EVENTS);

		for (const struct weft_event *event = events; event < events + count; event++) {
			if (responder_handle(&responder, event))
				continue;
			if (event->type == WEFT_EVENT_ACCEPTED)
				weft_reset(event->endpoint, "it is busy with another client");
			else
				control_channel_handle(channel, event);
		}
		responder_answer(&responder);
		meter_serve(meter_of(lcore));
		if (count == 0)
			sched_yield();
	}
	responder_clear(&responder);
	if (responder.heard_last && keeps_log(lcore))
		fprintf(stderr, "%s has run --qualify\n", channel->peer);
	host->served += responder.heard_last;
	control_channel_clear(channel);
	lcore->busy = false;
}

static bool
set_up(struct lcore_state *lcore)
{
	struct role_state *role_state = lcore->role_state;
	struct host *host = role_state->host;
	struct control_channel *channel = &lcore->channel;
	char name[32];
	struct weft_worker_options options = { .size = sizeof(options), .name = name };

	snprintf(name, sizeof(name), "%s%u", role_names[role_state->role], lcore->index);
	channel->role = role_state->role;
	channel->link = role_state->links->handle;
	channel->stopped = &role_state->stop_flags.stopped;
	channel->own_address = role_state->links->options.address;
	channel->shares_link = role_state->lcore_count > 1;
	if (weft_worker_create(&options, &channel->worker) < 0)
		return control_fail(host->control, STATUS_FAILED, "cannot create a worker: %s",
				    weft_last_error());
	if (role_state->role == ROLE_CLIENT)
		return true;

	uint16_t port = host->listener.port;

	channel->port = port + lcore->index;
	channel->raw_port = port ? port + role_state->lcore_count : 0;
	if (!control_channel_listen(channel, NULL))
		return control_fail(host->control, STATUS_FAILED, "%s",
				    channel->control.reason.text);
	/* Only a listener with one lcore may ask for a free port. */
	if (port == 0)
		host->listener.port = channel->port;
	return true;
}

void
remote_lcore_run(struct lcore_state *lcore, void *argument)
{
	struct host *host = lcore->role_state->host;
	struct control_channel *channel = &lcore->channel;
	bool ready = set_up(lcore);

	(void)argument;
	meter_claim(meter_of(lcore));
	host->ready++;
	while (ready && !host->closing) {
		meter_serve(meter_of(lcore));
		if (channel->role == ROLE_CLIENT && lcore->busy)
			ask(lcore);
		else if (channel->endpoint && channel->is_qualifier)
			serve_qualifier(lcore);
		else if (channel->endpoint)
			serve(lcore);
		else if (control_channel_poll(channel) == 0)
			weft_wait(channel->worker, IDLE_WAIT_NS);
	}
	meter_release(meter_of(lcore));
	control_channel_finish(channel);
	weft_worker_destroy(channel->worker);
}
