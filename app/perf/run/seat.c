#include "app/perf/run/seat.h"

#include <inttypes.h>
#include <stdio.h>

#include "app/perf/report/outcome.h"
#include "app/perf/report/report.h"

/* How long an idle lcore may take to notice the director. */
#define IDLE_WAIT_NS (10 * MS_NS)

static struct meter *
meter_of(const struct seat *seat)
{
	return &seat->side->meters[seat->index];
}

static void
run_end(struct seat *seat, const struct settings *settings)
{
	struct side *side = seat->side;
	const struct station station = {
		.settings = settings,
		.role = side->role,
		.control = &seat->line.control,
		.link = side->link,
		.on_device = side->options.device != NULL,
		.sets_loss = seat->index == 0 && side->options.impairment,
		.meter = meter_of(seat),
		.line = &seat->line,
		.crew = &side->crew,
	};

	end_run(&station, seat->records);
}

/* Each of the client's lcores has a line to one of the listener's. */
static void
ask(struct seat *seat)
{
	const struct site *site = seat->side->site;
	struct line *line = &seat->line;

	line_clear(line);
	memset(seat->records, 0, sizeof(seat->records));
	line->port = site->listener.port + seat->index;
	if (line_ask(line, address_format(site->listener.host, line->port).text, &site->test))
		run_end(seat, &site->test);
	if (control_failed(&line->control))
		seat->side->crew.stopped = true;
	line_hang_up(line);
	seat->busy = false;
}

static bool
keeps_log(const struct seat *seat)
{
	return seat->side->site->settings->part == PART_LISTEN;
}

static void
log_request(const struct seat *seat)
{
	flockfile(stderr);
	fprintf(stderr, "%s asks for ", seat->line.peer);
	report_describe(stderr, &seat->line.request,
			settings_link_name(seat->side->site->settings));
	fputc('\n', stderr);
	funlockfile(stderr);
}

static void
log_outcome(struct seat *seat)
{
	struct line *line = &seat->line;
	struct tally sum = { 0 };

	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		tally_add(&sum, seat->records[ROLE_SERVER].tallies[kind]);
	if (control_failed(&line->control))
		fprintf(stderr, "%s failed: %s\n", line->peer, line->control.reason);
	else
		fprintf(stderr,
			"%s is done: %" PRIu64 " messages received, %" PRIu64 " sent, %" PRIu64
			" errors\n",
			line->peer, sum.received, sum.sent,
			outcome_all_errors(&line->request, seat->records));
}

static bool
admit(struct seat *seat)
{
	struct line *line = &seat->line;

	if (!line_await_request(line))
		return false;
	if (line->request.lcores > seat->side->lcore_count)
		return control_fail(&line->control, STATUS_FAILED,
				    "it was started with --workers %u, and the client has %u",
				    seat->side->lcore_count, line->request.lcores);
	if (keeps_log(seat) && seat->index == 0)
		log_request(seat);
	return true;
}

static void
serve(struct seat *seat)
{
	struct site *site = seat->side->site;
	struct line *line = &seat->line;

	seat->busy = true;
	memset(seat->records, 0, sizeof(seat->records));
	if (admit(seat))
		run_end(seat, &line->request);
	line_hang_up(line);
	if (keeps_log(seat))
		log_outcome(seat);

	bool failed = control_failed(&line->control);

	if (failed || outcome_all_errors(&line->request, seat->records) > 0)
		site->served_badly = true;
	if (seat->index == 0 && (failed || !line->request.more_follow))
		site->served++;
	line_clear(line);
	seat->busy = false;
}

static bool
sit_down(struct seat *seat)
{
	struct side *side = seat->side;
	struct site *site = side->site;
	struct line *line = &seat->line;
	char name[32];
	struct weft_worker_options options = { .size = sizeof(options), .name = name };

	snprintf(name, sizeof(name), "%s%u", role_names[side->role], seat->index);
	line->role = side->role;
	line->link = side->link;
	line->stopped = &side->crew.stopped;
	line->own_address = side->options.address;
	line->shares_link = side->lcore_count > 1;
	if (weft_worker_create(&options, &line->worker) < 0)
		return control_fail(&site->control, STATUS_FAILED, "cannot create a worker: %s",
				    weft_last_error());
	if (side->role == ROLE_CLIENT)
		return true;

	uint16_t port = site->listener.port;

	line->port = port + seat->index;
	line->raw_port = port ? port + side->lcore_count : 0;
	if (!line_listen(line, NULL))
		return control_fail(&site->control, STATUS_FAILED, "%s", line->control.reason);
	/* Only a listener with one lcore may ask for a free port. */
	if (port == 0)
		site->listener.port = line->port;
	return true;
}

void
seat_run(struct seat *seat)
{
	struct site *site = seat->side->site;
	struct line *line = &seat->line;
	bool seated = sit_down(seat);

	meter_attend(meter_of(seat));
	site->seated++;
	while (seated && !site->closing) {
		meter_serve(meter_of(seat));
		if (line->role == ROLE_CLIENT && seat->busy)
			ask(seat);
		else if (line->endpoint)
			serve(seat);
		else if (line_poll(line) == 0)
			weft_wait(line->worker, IDLE_WAIT_NS);
	}
	meter_leave(meter_of(seat));
	weft_worker_destroy(line->worker);
}
