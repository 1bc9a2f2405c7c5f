/* The result as JSON or CSV. */
#include <jansson.h>

#include "app/perf/report/outcome.h"
#include "app/perf/report/report.h"

#define JSON_FLAGS (JSON_REAL_PRECISION(9) | JSON_ENCODE_ANY)

static void
set_count(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static json_t *
rate_json(struct rate rate)
{
	return json_pack("{sf sf}", "msgs_per_s", rate.msgs_per_s, "gbit_per_s", rate.gbit_per_s);
}

static json_t *
figures_json(const struct settings *settings, const struct end_record *records,
	     enum slice_kind kind)
{
	const struct figures *figures = &records[ROLE_CLIENT].figures[kind];
	json_t *object = json_object();

	if (settings->mode != MODE_STREAM) {
		set_count(object, "rtt_p50_ns", figures->rtt_p50_ns);
		set_count(object, "rtt_p99_ns", figures->rtt_p99_ns);
		set_count(object, "rtt_p999_ns", figures->rtt_p999_ns);
	}
	json_object_update_new(object, rate_json(figures_rate(figures)));
	if (settings->direction == BOTH_WAYS) {
		json_object_set_new(object, "to_server", rate_json(figures->rates[ROLE_SERVER]));
		json_object_set_new(object, "to_client", rate_json(figures->rates[ROLE_CLIENT]));
	}
	set_count(object, "errors", outcome_errors(settings, records, kind));
	if (outcome_may_lose(settings, kind))
		set_count(object, "lost", outcome_missing(records, kind));
	return object;
}

static double
measured_seconds(const struct figures figures[SLICE_KINDS])
{
	uint64_t elapsed_ns = 0;

	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		elapsed_ns += figures[kind].elapsed_ns;
	return (double)elapsed_ns / SECOND_NS;
}

static json_t *
settings_json(const struct settings *settings, double measured_s)
{
	json_t *object =
		json_pack("{ss ss si so si ss sf sf}", "link", settings_link_name(settings), "mode",
			  mode_names[settings->mode], "size", (int)settings->size_bytes, "window",
			  settings->window ? json_integer(settings->window) : json_null(),
			  "endpoints", (int)settings->endpoints, "send", send_names[settings->send],
			  "loss", settings->loss, "time", measured_s);

	if (settings->remote || settings->direction != TO_SERVER)
		json_object_set_new(object, "direction",
				    json_string(direction_names[settings->direction]));
	if (settings->remote || settings->priority != WEFT_LOW)
		json_object_set_new(object, "priority",
				    json_string(priority_names[settings->priority]));
	if (settings->remote || settings->burst != BURST_MAX)
		set_count(object, "burst", settings->burst);
	if (settings->remote || settings->workers)
		set_count(object, "workers",
			  settings->remote ? settings->lcores : settings->workers);
	if (settings->mix.count)
		json_object_set_new(object, "mean_size", json_real(mix_mean_bytes(&settings->mix)));
	if (settings->rate > 0)
		json_object_set_new(object, "rate", json_real(settings->rate));
	return object;
}

static json_t *
step_json(const struct settings *step, const struct end_record *records)
{
	const struct figures *figures = records[ROLE_CLIENT].figures;
	json_t *report = settings_json(step, measured_seconds(figures));

	json_object_update_new(report, figures_json(step, records, SLICE_HEADLINE));
	set_count(report, "errors",
		  outcome_all_errors(step, records) - outcome_errors(step, records, SLICE_RAW));
	set_count(report, "retransmissions", outcome_retransmissions(records));
	if (step->rate > 0)
		set_count(report, "unsent", outcome_unsent(records));
	for (const struct comparison *each = comparisons; each->label; each++) {
		if (!slice_kind_wanted(step, each->kind))
			continue;
		if (each->key)
			json_object_set_new(report, each->key,
					    figures_json(step, records, each->kind));
		json_object_set_new(report, each->ratio_key,
				    json_real(figures[each->kind].headline_ratio));
	}
	return report;
}

/* CSV: the JSON's values, with the keys of an inner object after its own. None needs quotes. */

static void
print_cells(FILE *file, json_t *object, const char *prefix, bool heading, bool *begun)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		char name[64];

		snprintf(name, sizeof(name), "%s%s%s", prefix, *prefix ? "_" : "", key);
		if (json_is_object(value)) {
			print_cells(file, value, name, heading, begun);
			continue;
		}
		if (*begun)
			fputc(',', file);
		*begun = true;
		if (heading || json_is_string(value))
			fputs(heading ? name : json_string_value(value), file);
		else if (!json_is_null(value))
			json_dumpf(value, file, JSON_FLAGS);
	}
}

static void
print_csv_row(FILE *file, json_t *object, bool heading)
{
	bool begun = false;

	print_cells(file, object, "", heading, &begun);
	fputc('\n', file);
}

bool
report_print_data(FILE *file, const struct settings *settings, const struct end_record *records,
		  unsigned steps)
{
	json_t *list = json_array();
	json_t *sweep = json_pack("{so}", "sweep", list);
	bool complete = sweep != NULL;

	for (unsigned i = 0; complete && i < steps; i++) {
		struct settings step;

		settings_step(settings, i, &step);
		complete = json_array_append_new(list, step_json(&step, records + i * ROLES)) == 0;
	}
	if (complete && settings->format == FORMAT_JSON) {
		complete = json_dumpf(settings->sweep.count > 1 ? sweep : json_array_get(list, 0),
				      file, JSON_FLAGS) == 0;
		fputc('\n', file);
	} else if (complete) {
		print_csv_row(file, json_array_get(list, 0), true);
		for (unsigned i = 0; i < steps; i++)
			print_csv_row(file, json_array_get(list, i), false);
	}
	json_decref(sweep);
	return complete;
}
