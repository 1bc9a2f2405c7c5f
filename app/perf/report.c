#include "report.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <jansson.h>

#define JSON_FLAGS (JSON_REAL_PRECISION(9) | JSON_ENCODE_ANY)

static bool
may_lose(const struct settings *settings, enum slice_kind kind)
{
	return settings->remote && kind == SLICE_RAW;
}

/* Or surplus. */
static uint64_t
missing_in(const struct end_record *records, enum slice_kind kind)
{
	uint64_t missing = 0;

	for (enum role role = 0; role < ROLES; role++) {
		uint64_t received = records[role].tallies[kind].received;
		uint64_t sent = records[!role].tallies[kind].sent;

		missing += MAX(sent, received) - MIN(sent, received);
	}
	return missing;
}

static uint64_t
errors_in(const struct settings *settings, const struct end_record *records, enum slice_kind kind)
{
	return records[ROLE_CLIENT].tallies[kind].wrong + records[ROLE_SERVER].tallies[kind].wrong +
	       (may_lose(settings, kind) ? 0 : missing_in(records, kind));
}

uint64_t
report_errors(const struct settings *settings, const struct end_record records[ROLES])
{
	uint64_t errors = 0;

	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		errors += errors_in(settings, records, kind);
	return errors;
}

static uint64_t
retransmissions(const struct end_record *records)
{
	return records[ROLE_CLIENT].retransmissions + records[ROLE_SERVER].retransmissions;
}

static uint64_t
unsent(const struct end_record *records)
{
	return records[ROLE_CLIENT].unsent + records[ROLE_SERVER].unsent;
}

/* JSON */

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
	set_count(object, "errors", errors_in(settings, records, kind));
	if (may_lose(settings, kind))
		set_count(object, "lost", missing_in(records, kind));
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

static const struct comparison {
	enum slice_kind kind;
	const char *key; /* of its figures, if the JSON has them */
	const char *ratio_key;
	const char *label;
	const char *ratio_words;
} comparisons[] = {
	{ SLICE_RAW, "raw", "ratio", "raw", "Weft over raw" },
	{ SLICE_LOSS_FREE, NULL, "loss_ratio", "Weft, no loss", "lossy over loss-free" },
	{ SLICE_PLAIN, "plain", "encrypt_ratio", "Weft, plain", "encrypted over plain" },
	{ SLICE_ONE_WORKER, "one_worker", "scaling_ratio", "one worker", "all workers over one" },
	{ SLICE_KINDS },
};

static json_t *
step_json(const struct settings *step, const struct end_record *records)
{
	const struct figures *figures = records[ROLE_CLIENT].figures;
	json_t *report = settings_json(step, measured_seconds(figures));

	json_object_update_new(report, figures_json(step, records, SLICE_HEADLINE));
	set_count(report, "errors",
		  report_errors(step, records) - errors_in(step, records, SLICE_RAW));
	set_count(report, "retransmissions", retransmissions(records));
	if (step->rate > 0)
		set_count(report, "unsent", unsent(records));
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

static bool
print_data(FILE *file, const struct settings *settings, const struct end_record *records,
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

/* Tables */

void
report_describe(FILE *file, const struct settings *settings, const char *link_name)
{
	static const char *const direction_words[] = {
		[TO_SERVER] = "",
		[TO_CLIENT] = ", reversed",
		[BOTH_WAYS] = ", both ways",
	};

	fprintf(file, "%s on %s: ", mode_names[settings->mode], link_name);
	if (settings->mix.count > 1)
		fprintf(file, "a mix of %u sizes with a mean of %.1f B, ", settings->mix.count,
			mix_mean_bytes(&settings->mix));
	else if (settings->sweep.count == 1)
		fprintf(file, "size %u B, ", settings->size_bytes);
	fprintf(file, "%s sends, endpoints %u", send_names[settings->send], settings->endpoints);
	if (settings->window)
		fprintf(file, ", window %u", settings->window);
	fputs(direction_words[settings->direction], file);
	if (settings->priority == WEFT_HIGH)
		fputs(", high priority", file);
	if (settings->burst != BURST_MAX)
		fprintf(file, ", burst %u", settings->burst);
	if (settings->rate > 0)
		fprintf(file, ", offered %.9g/s", settings->rate);
	if (settings->rate_bits > 0)
		fprintf(file, ", offered %g Gb/s", settings->rate_bits / 1e9);
	if (settings->lossy || settings->loss > 0)
		fprintf(file, ", loss %g%%", settings->loss * 100);
	if (settings->encrypt || settings->key_file)
		fputs(", encrypted", file);
	if (settings->workers || settings->lcores > 1)
		fprintf(file, ", workers %u", MAX(settings->workers, settings->lcores));
}

static void
print_rate(FILE *file, struct rate rate)
{
	fprintf(file, " %12.0f %9.3f", rate.msgs_per_s, rate.gbit_per_s);
}

/* With no newline. */
static void
print_row(FILE *file, const struct settings *settings, const struct end_record *records,
	  enum slice_kind kind, const char *label)
{
	const struct figures *figures = &records[ROLE_CLIENT].figures[kind];

	fprintf(file, "%-14s", label);
	if (settings->mode != MODE_STREAM)
		fprintf(file, " %10.2f %10.2f %10.2f", (double)figures->rtt_p50_ns / 1e3,
			(double)figures->rtt_p99_ns / 1e3, (double)figures->rtt_p999_ns / 1e3);
	print_rate(file, figures_rate(figures));
	fprintf(file, " %7" PRIu64, errors_in(settings, records, kind));
}

static void
print_directions(FILE *file, const struct settings *settings, const struct figures *figures)
{
	for (int role = ROLE_SERVER; settings->direction == BOTH_WAYS && role >= ROLE_CLIENT;
	     role--) {
		fprintf(file, "  to %-9s", role_names[role]);
		print_rate(file, figures->rates[role]);
		fputc('\n', file);
	}
}

static const char *
label_of(enum slice_kind kind)
{
	const struct comparison *each = comparisons;

	while (each->label && each->kind != kind)
		each++;
	return each->label;
}

static void
print_one_size(FILE *file, const struct settings *settings, const struct end_record *records)
{
	const struct figures *figures = records[ROLE_CLIENT].figures;
	const char *compared = ratios_compare_round_trips(settings) ? "p50 round trip" : "rate";

	print_row(file, settings, records, SLICE_HEADLINE, "Weft");
	fputc('\n', file);
	print_directions(file, settings, &figures[SLICE_HEADLINE]);
	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++) {
		if (kind != SLICE_HEADLINE && slice_kind_wanted(settings, kind)) {
			print_row(file, settings, records, kind, label_of(kind));
			fputc('\n', file);
		}
	}
	fprintf(file, "\nretransmissions: %" PRIu64 "\n", retransmissions(records));
	if (settings->rate > 0)
		fprintf(file, "due, and unsent at the end: %" PRIu64 "\n", unsent(records));
	if (settings->raw && settings->remote)
		fprintf(file, "messages that raw lost: %" PRIu64 "\n",
			missing_in(records, SLICE_RAW));
	for (const struct comparison *each = comparisons; each->label; each++)
		if (slice_kind_wanted(settings, each->kind))
			fprintf(file, "%s, %s: %.3f\n", compared, each->ratio_words,
				figures[each->kind].headline_ratio);
}

static void
print_sweep_step(FILE *file, const struct settings *step, const struct end_record *records)
{
	const struct figures *figures = records[ROLE_CLIENT].figures;

	print_row(file, step, records, SLICE_HEADLINE,
		  quantity_format(QUANTITY_SIZE, step->size_bytes).text);
	fprintf(file, " %8" PRIu64, retransmissions(records));
	if (step->rate > 0)
		fprintf(file, " %9" PRIu64, unsent(records));
	fputc('\n', file);
	print_directions(file, step, &figures[SLICE_HEADLINE]);
	for (const struct comparison *each = comparisons; each->label; each++) {
		if (!slice_kind_wanted(step, each->kind))
			continue;
		print_row(file, step, records, each->kind, each->label);
		fprintf(file, "   %s: %.3f\n", each->ratio_words,
			figures[each->kind].headline_ratio);
	}
}

static void
print_table(FILE *file, const struct settings *settings, const struct end_record *records,
	    unsigned steps)
{
	bool sweeps = settings->sweep.count > 1;
	struct settings step;

	settings_step(settings, 0, &step);
	report_describe(file, settings, settings_link_name(settings));
	fprintf(file, "\n\n%-14s", sweeps ? "size" : "");
	if (settings->mode != MODE_STREAM)
		fprintf(file, " %10s %10s %10s", "p50 us", "p99 us", "p99.9 us");
	fprintf(file, " %12s %9s %7s", "messages/s", "Gb/s", "errors");
	if (sweeps)
		fprintf(file, step.rate > 0 ? " %8s    unsent" : " %8s", "retrans");
	fputc('\n', file);
	for (unsigned i = 0; i < steps; i++) {
		settings_step(settings, i, &step);
		(sweeps ? print_sweep_step : print_one_size)(file, &step, records + i * ROLES);
	}
}

bool
report_print(FILE *file, const struct settings *settings, const struct end_record *records,
	     unsigned steps)
{
	bool complete = true;

	if (settings->format == FORMAT_TABLE)
		print_table(file, settings, records, steps);
	else
		complete = print_data(file, settings, records, steps);
	return fflush(file) == 0 && !ferror(file) && complete;
}

int
report_conclude(FILE *file, const struct settings *settings, const struct end_record *records,
		unsigned steps, const char *failure)
{
	uint64_t errors = 0;

	for (unsigned i = 0; i < steps; i++)
		errors += report_errors(settings, records + i * ROLES);
	if (steps > 0 && !report_print(file, settings, records, steps))
		warn("cannot write the result");
	else if (failure)
		warnx("%s", failure);
	else if (errors > 0)
		warnx("%" PRIu64 " messages were wrong or missing", errors);
	else
		return EXIT_SUCCESS;
	return STATUS_FAILED;
}
