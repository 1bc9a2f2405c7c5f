#include "report.h"

#include <inttypes.h>
#include <sys/param.h>

#include <jansson.h>

static uint64_t
errors_in(const struct end_record *records, enum slice_kind kind)
{
	uint64_t errors = 0;

	for (enum role role = 0; role < ROLES; role++) {
		const struct tally *receiver = &records[role].tallies[kind];
		uint64_t sent = records[!role].tallies[kind].sent;

		errors += receiver->wrong;
		errors += MAX(sent, receiver->received) - MIN(sent, receiver->received);
	}
	return errors;
}

uint64_t
report_errors(const struct end_record records[ROLES])
{
	uint64_t errors = 0;

	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		errors += errors_in(records, kind);
	return errors;
}

static uint64_t
retransmissions(const struct end_record *records)
{
	return records[ROLE_CLIENT].retransmissions + records[ROLE_SERVER].retransmissions;
}

/* JSON */

static void
set_count(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static json_t *
figures_json(const struct settings *settings, const struct figures *figures, uint64_t errors)
{
	json_t *object = json_object();

	if (settings->mode != MODE_STREAM) {
		set_count(object, "rtt_p50_ns", figures->rtt_p50_ns);
		set_count(object, "rtt_p99_ns", figures->rtt_p99_ns);
		set_count(object, "rtt_p999_ns", figures->rtt_p999_ns);
	}
	json_object_set_new(object, "msgs_per_s", json_real(figures->msgs_per_s));
	json_object_set_new(object, "gbit_per_s", json_real(figures->gbit_per_s));
	set_count(object, "errors", errors);
	return object;
}

static json_t *
settings_json(const struct settings *settings)
{
	return json_pack("{ss ss si so si ss sf sf}", "link", link_names[settings->link], "mode",
			 mode_names[settings->mode], "size", (int)settings->size_bytes, "window",
			 settings->window ? json_integer(settings->window) : json_null(),
			 "endpoints", (int)settings->endpoints, "send", send_names[settings->send],
			 "loss", settings->loss, "time", (double)settings->time_ns / SECOND_NS);
}

static bool
print_json(FILE *file, const struct settings *settings, const struct end_record *records)
{
	const struct figures *figures = records[ROLE_CLIENT].figures;
	uint64_t raw_errors = errors_in(records, SLICE_RAW);
	json_t *report = settings_json(settings);

	json_object_update_new(report, figures_json(settings, &figures[SLICE_HEADLINE],
						    report_errors(records) - raw_errors));
	set_count(report, "retransmissions", retransmissions(records));
	if (settings->raw) {
		json_object_set_new(report, "raw",
				    figures_json(settings, &figures[SLICE_RAW], raw_errors));
		json_object_set_new(report, "ratio", json_real(figures[SLICE_RAW].headline_ratio));
	}
	if (settings->lossy)
		json_object_set_new(report, "loss_ratio",
				    json_real(figures[SLICE_LOSS_FREE].headline_ratio));
	if (settings->encrypt) {
		json_object_set_new(report, "plain",
				    figures_json(settings, &figures[SLICE_PLAIN],
						 errors_in(records, SLICE_PLAIN)));
		json_object_set_new(report, "encrypt_ratio",
				    json_real(figures[SLICE_PLAIN].headline_ratio));
	}
	if (settings->workers) {
		set_count(report, "workers", settings->workers);
		json_object_set_new(report, "one_worker",
				    figures_json(settings, &figures[SLICE_ONE_WORKER],
						 errors_in(records, SLICE_ONE_WORKER)));
		json_object_set_new(report, "scaling_ratio",
				    json_real(figures[SLICE_ONE_WORKER].headline_ratio));
	}

	int error = json_dumpf(report, file, JSON_REAL_PRECISION(9));

	json_decref(report);
	fputc('\n', file);
	return error == 0;
}

/* Table */

static void
print_row(FILE *file, const struct settings *settings, const struct end_record *records,
	  enum slice_kind kind, const char *label)
{
	const struct figures *figures = &records[ROLE_CLIENT].figures[kind];

	if (!slice_kind_wanted(settings, kind))
		return;
	fprintf(file, "%-14s", label);
	if (settings->mode != MODE_STREAM)
		fprintf(file, " %10.2f %10.2f %10.2f", (double)figures->rtt_p50_ns / 1e3,
			(double)figures->rtt_p99_ns / 1e3, (double)figures->rtt_p999_ns / 1e3);
	fprintf(file, " %12.0f %9.3f %7" PRIu64 "\n", figures->msgs_per_s, figures->gbit_per_s,
		errors_in(records, kind));
}

static void
print_table(FILE *file, const struct settings *settings, const struct end_record *records)
{
	const struct figures *figures = records[ROLE_CLIENT].figures;
	const char *compared = ratios_compare_round_trips(settings) ? "p50 round trip" : "rate";

	fprintf(file, "%s on %s: size %u B, %s sends, endpoints %u", mode_names[settings->mode],
		link_names[settings->link], settings->size_bytes, send_names[settings->send],
		settings->endpoints);
	if (settings->window)
		fprintf(file, ", window %u", settings->window);
	if (settings->lossy)
		fprintf(file, ", loss %g%%", settings->loss * 100);
	if (settings->encrypt)
		fputs(", encrypted", file);
	if (settings->workers)
		fprintf(file, ", workers %u", settings->workers);
	fprintf(file, "\n\n%-14s", "");
	if (settings->mode != MODE_STREAM)
		fprintf(file, " %10s %10s %10s", "p50 us", "p99 us", "p99.9 us");
	fprintf(file, " %12s %9s %7s\n", "messages/s", "Gb/s", "errors");

	print_row(file, settings, records, SLICE_HEADLINE, "Weft");
	print_row(file, settings, records, SLICE_LOSS_FREE, "Weft, no loss");
	print_row(file, settings, records, SLICE_PLAIN, "Weft, plain");
	print_row(file, settings, records, SLICE_ONE_WORKER, "one worker");
	print_row(file, settings, records, SLICE_RAW, "raw");

	fprintf(file, "\nretransmissions: %" PRIu64 "\n", retransmissions(records));
	if (settings->raw)
		fprintf(file, "%s, Weft over raw: %.3f\n", compared,
			figures[SLICE_RAW].headline_ratio);
	if (settings->lossy)
		fprintf(file, "%s, lossy over loss-free: %.3f\n", compared,
			figures[SLICE_LOSS_FREE].headline_ratio);
	if (settings->encrypt)
		fprintf(file, "%s, encrypted over plain: %.3f\n", compared,
			figures[SLICE_PLAIN].headline_ratio);
	if (settings->workers)
		fprintf(file, "%s, all workers over one: %.3f\n", compared,
			figures[SLICE_ONE_WORKER].headline_ratio);
}

bool
report_print(FILE *file, const struct settings *settings, const struct end_record records[ROLES])
{
	bool complete = true;

	if (settings->json)
		complete = print_json(file, settings, records);
	else
		print_table(file, settings, records);
	return fflush(file) == 0 && !ferror(file) && complete;
}
