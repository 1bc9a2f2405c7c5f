#include "app/perf/qualify/qualify.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <weft_eal.h>

#include "app/perf/qualify/checks.h"
#include "app/perf/qualify/facts.h"

#define NAME_COLUMNS 16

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
	json_t *findings;
	json_t *near_drops, *far_drops, *device_drops;
	enum verdict worst;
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

static enum verdict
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
	add_drops(qualifier->near_drops, finding->before.near, finding->after.near);
	add_drops(qualifier->far_drops, finding->before.far, finding->after.far);
	facts_add_device_drops(&qualifier->client, qualifier->device_drops);
	snapshot_free(&finding->before);
	snapshot_free(&finding->after);
	client_hang_up(&qualifier->client);
	if (finding->verdict > qualifier->worst && finding->verdict != VERDICT_SKIP)
		qualifier->worst = finding->verdict;
	return finding->verdict;
}

/* For a link that has just been opened, or has failed to open. */
static struct finding
run_check(struct client *client, check *run)
{
	struct finding finding = { 0 };

	if (!*client->failure.text) {
		run(client, &finding);
		return finding;
	}
	error_text_set(&finding.figures, "the link does not open");
	finding_blame(&finding, VERDICT_FAIL, "%s", client->failure.text);
	return finding;
}

static void
skip(struct qualifier *qualifier, const char *name)
{
	record(qualifier, name, &(struct finding){ VERDICT_SKIP, { "no connection works" } });
}

/* Returns whether any connection works, and leaves the link open with the better setting. */
static bool
try_offloads(struct qualifier *qualifier, bool *offloads)
{
	struct client *client = &qualifier->client;
	struct finding finding = run_check(client, check_checksums);
	bool works_without = record(qualifier, "offloads off", &finding) != VERDICT_FAIL;

	client_open(client, 1, true);
	finding = run_check(client, check_checksums);
	if (works_without && finding.verdict == VERDICT_FAIL && client->link.handle)
		error_text_set(&finding.cause,
			       "this card's checksum offload is at fault: give the link "
			       "\"offloads\": false");
	*offloads = record(qualifier, "offloads on", &finding) != VERDICT_FAIL;
	return *offloads || (works_without && client_open(client, 1, false));
}

static void
run_checks(struct qualifier *qualifier)
{
	struct client *client = &qualifier->client;
	bool offloads, works = try_offloads(qualifier, &offloads);
	struct finding finding;

	for (size_t i = 0; i < sizeof(checks) / sizeof(*checks); i++) {
		if (!works) {
			skip(qualifier, checks[i].name);
			continue;
		}
		finding = run_check(client, checks[i].run);
		record(qualifier, checks[i].name, &finding);
	}
	if (!works) {
		skip(qualifier, "queues");
		return;
	}
	if (link_is_on_device(&client->link))
		client_open(client, client->settings->lcores, offloads);
	finding = run_check(client, check_queues);
	record(qualifier, "queues", &finding);
	if (client->worker_count) {
		client_ask(client, client_call(client, 0, 0), 0,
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
	print_object(qualifier->out, "here", qualifier->near_drops);
	print_object(qualifier->out, "listener", qualifier->far_drops);
	fprintf(qualifier->out, "%s This report holds no keys, and can be pasted into a bug.\n",
		endings[qualifier->worst]);
}

json_t *
qualify_run(const struct settings *settings, FILE *out)
{
	struct qualifier qualifier = { out, .findings = json_array(), json_object(), json_object(),
				       json_object() };
	struct client *client = &qualifier.client;

	/* A port keeps the pool of its first link, which must be the one with the most workers. */
	client_init(client, settings, settings->lcores);
	if (link_is_on_device(&client->link))
		weft_link_open(&client->link.options, &client->link.handle);
	client_open(client, 1, false);

	json_t *facts = facts_gather(client);

	if (out) {
		print_object(out, "", facts);
		fputc('\n', out);
	}
	run_checks(&qualifier);
	client_close(client);
	if (out)
		print_ending(&qualifier);
	return json_pack("{s:s, s:o, s:o, s:{s:o, s:o, s:o}}", "verdict",
			 verdict_names[qualifier.worst], "facts", facts, "checks",
			 qualifier.findings, "drops", "device", qualifier.device_drops, "here",
			 qualifier.near_drops, "listener", qualifier.far_drops);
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
