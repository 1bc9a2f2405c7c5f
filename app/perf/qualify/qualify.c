#include "app/perf/qualify/qualify.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <weft_eal.h>

#include "app/perf/qualify/checks.h"
#include "app/perf/qualify/facts.h"
#include "app/perf/run/signals.h"

#define NAME_COLUMNS 16
#define LOST_CONNECTION "an earlier check had no working connection"

static const char *const verdict_names[VERDICTS] = { "pass", "skip", "warn", "FAIL" };

/* These share one link, with offloads if those work. */
static const struct {
	const char *name;
	check *run;
} checks[] = {
	{ "lone packets", check_lone_packets },
	{ "sizes", check_sizes },
	{ "wake-up", check_wake_up },
	{ "burst", check_burst },
	{ "loss", check_loss },
	{ "long stream", check_stream },
};

struct qualifier {
	FILE *out;
	struct client client;
	json_t *facts, *findings;
	json_t *local_drops, *remote_drops, *device_drops;
	enum verdict worst;
	bool has_lost_connection; /* in the last check that ran */
};

static void
print_object(FILE *out, const char *prefix, json_t *object)
{
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value) {
		if (json_is_string(value))
			fprintf(out, "%-9s %s\n", name, json_string_value(value));
		else
			fprintf(out, "%-9s %s %lld\n", prefix, name, json_integer_value(value));
	}
}

static void
add_drops(json_t *totals, const json_t *before, json_t *after)
{
	const char *name;
	json_t *value;

	json_object_foreach(after, name, value)
		if (strncmp(name, "drop_", strlen("drop_")) == 0)
			facts_add_to(totals, name, snapshot_rise(before, after, name));
}

static void
record(struct qualifier *qualifier, const char *name, struct finding *finding)
{
	const char *verdict = verdict_names[finding->verdict];
	const char *figures = facts_clean(finding->figures.text);
	const char *cause = *finding->cause.text ? facts_clean(finding->cause.text) : NULL;

	json_array_append_new(qualifier->findings,
			      json_pack("{s:s, s:s, s:s, s:s?}", "check", name, "verdict", verdict,
					"figures", figures, "cause", cause));
	if (qualifier->out) {
		fprintf(qualifier->out, "%s  %-*s %s\n", verdict, NAME_COLUMNS, name, figures);
		if (cause)
			fprintf(qualifier->out, "      %-*s %s\n", NAME_COLUMNS,
				"likely cause:", cause);
		fflush(qualifier->out);
	}
	if (finding->verdict > qualifier->worst && finding->verdict != VERDICT_SKIP)
		qualifier->worst = finding->verdict;
}

static struct finding
run_check(struct qualifier *qualifier, check *run)
{
	struct client *client = &qualifier->client;
	struct finding finding = { 0 };

	if (client->error) {
		error_text_set(&finding.figures, "the link does not open");
		finding_blame(&finding, VERDICT_FAIL, "%s", client->failure.text);
	} else {
		run(client, &finding);
	}
	add_drops(qualifier->local_drops, finding.before.local, finding.after.local);
	add_drops(qualifier->remote_drops, finding.before.remote, finding.after.remote);
	facts_add_device_drops(client, qualifier->device_drops);
	snapshot_free(&finding.before);
	snapshot_free(&finding.after);
	qualifier->has_lost_connection = client->error;
	client_disconnect(client);
	return finding;
}

static struct finding
skipped(const char *reason)
{
	struct finding finding = { VERDICT_SKIP };

	error_text_set(&finding.figures, "%s", reason);
	return finding;
}

/* Leaves the link open with offloads, unless it works only without them. */
static struct finding
try_offloads(struct qualifier *qualifier)
{
	struct client *client = &qualifier->client;

	if (qualifier->has_lost_connection)
		return skipped(LOST_CONNECTION);
	if (!facts_has_offloads(client))
		return skipped("the link has none");
	client_open(client, 1, true);

	struct finding finding = run_check(qualifier, check_checksums);

	if (finding.verdict != VERDICT_FAIL)
		return finding;
	client_open(client, 1, false);
	if (run_check(qualifier, check_checksums).verdict != VERDICT_FAIL)
		error_text_set(&finding.cause,
			       "this card's checksum offload is at fault: in a pipeline file, give "
			       "the link \"offloads\": false");
	return finding;
}

/*
 * A port keeps the pool of its first link, and netvsc grants queues only once, so the link with the
 * most workers comes first. Its finding means something only if the simplest check passes.
 */
static void
run_checks(struct qualifier *qualifier)
{
	struct client *client = &qualifier->client;
	struct finding queues = skipped("the link has only one");

	if (link_is_on_device(&client->link)) {
		client_open(client, client->settings->lcores, false);
		queues = run_check(qualifier, check_queues);
	}
	client_open(client, 1, false);

	struct finding finding = run_check(qualifier, check_checksums);

	if (qualifier->has_lost_connection)
		queues = skipped(LOST_CONNECTION);
	qualifier->facts = facts_gather(client);
	if (qualifier->out) {
		print_object(qualifier->out, "", qualifier->facts);
		fputc('\n', qualifier->out);
	}
	record(qualifier, "offloads off", &finding);
	record(qualifier, "queues", &queues);
	finding = try_offloads(qualifier);
	record(qualifier, "offloads on", &finding);
	for (size_t i = 0; i < COUNT_OF(checks); i++) {
		finding = qualifier->has_lost_connection ? skipped(LOST_CONNECTION)
							 : run_check(qualifier, checks[i].run);
		record(qualifier, checks[i].name, &finding);
	}
	if (!qualifier->has_lost_connection) {
		client_ask(client, client_connect(client, 0, 0), 0,
			   (struct message_header){ MESSAGE_LAST });
		client_settle(client, false);
	}
}

static void
print_ending(const struct qualifier *qualifier)
{
	static const char *const endings[VERDICTS] = {
		[VERDICT_PASS] = "The link qualifies.",
		[VERDICT_WARN] = "The link qualifies, with warnings.",
		[VERDICT_FAIL] = "The link does not qualify.",
	};

	fputc('\n', qualifier->out);
	print_object(qualifier->out, "device", qualifier->device_drops);
	print_object(qualifier->out, "here", qualifier->local_drops);
	print_object(qualifier->out, "listener", qualifier->remote_drops);
	fprintf(qualifier->out, "%s This report holds no keys, and can be pasted into a bug.\n",
		endings[qualifier->worst]);
}

json_t *
qualify_run(const struct settings *settings, FILE *out)
{
	struct qualifier qualifier = { out, .findings = json_array(), json_object(), json_object(),
				       json_object() };
	struct client *client = &qualifier.client;

	client_init(client, settings, settings->lcores);
	run_checks(&qualifier);
	client_close(client);
	if (out)
		print_ending(&qualifier);
	return json_pack("{s:s, s:o, s:o, s:{s:o, s:o, s:o}}", "verdict",
			 verdict_names[qualifier.worst], "facts", qualifier.facts, "checks",
			 qualifier.findings, "drops", "device", qualifier.device_drops, "here",
			 qualifier.local_drops, "listener", qualifier.remote_drops);
}

struct job {
	const struct settings *settings;
	unsigned lcore;
	json_t *report;
};

static void
run_on_lcore(unsigned lcore, void *argument)
{
	struct job *job = argument;

	if (lcore == job->lcore)
		job->report = qualify_run(job->settings,
					  job->settings->format == FORMAT_JSON ? NULL : stdout);
}

int
qualify_main(const struct settings *settings)
{
	static struct client planned;
	static struct control control;
	const struct weft_link_options *link = &planned.link.options;
	const struct weft_eal_options options = { sizeof(options), settings->eal_arguments,
						  settings->eal_argument_count, 1, &link };
	struct job job = { settings };

	client_init(&planned, settings, settings->lcores);
	if (!link_check(&planned.link, settings, &control))
		errx(control.status, "%s", control.reason.text);

	int status = weft_eal_start(&options);

	if (status < 0)
		errx(status == -EINVAL ? STATUS_USAGE : STATUS_FAILED, "%s", weft_last_error());
	signals_catch();
	weft_eal_lcores(&job.lcore, 1);
	weft_eal_run(run_on_lcore, &job);
	weft_eal_stop();
	if (!job.report)
		errx(STATUS_FAILED, "cannot make the report");
	if (settings->format == FORMAT_JSON) {
		json_dumpf(job.report, stdout, JSON_INDENT(2));
		putchar('\n');
	}
	status = strcmp(json_string_value(json_object_get(job.report, "verdict")),
			verdict_names[VERDICT_FAIL]) == 0;
	json_decref(job.report);
	return status ? STATUS_FAILED : EXIT_SUCCESS;
}
