/* The result for a person. */
#include <inttypes.h>
#include <sys/param.h>

#include "app/perf/report/outcome.h"
#include "app/perf/report/report.h"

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

/* Prints one kind of slice's figures, with no newline. */
static void
print_row(FILE *file, const struct settings *settings, const struct end_record *records,
	  enum slice_kind kind, const char *label)
{
	const struct figures *figures = &records[ROLE_CLIENT].figures[kind];

	fprintf(file, "%-14s", label);
	if (settings->mode != MODE_STREAM)
		fprintf(file, " %10.2f %10.2f %10.2f", (double)figures->rtt_p50_ns / US_NS,
			(double)figures->rtt_p99_ns / US_NS, (double)figures->rtt_p999_ns / US_NS);
	print_rate(file, figures_rate(figures));
	fprintf(file, " %7" PRIu64, outcome_errors(settings, records, kind));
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
	fprintf(file, "\nretransmissions: %" PRIu64 "\n", outcome_retransmissions(records));
	if (settings->rate > 0)
		fprintf(file, "due, and unsent at the end: %" PRIu64 "\n", outcome_unsent(records));
	if (settings->raw && settings->remote)
		fprintf(file, "messages that raw lost: %" PRIu64 "\n",
			outcome_missing(records, SLICE_RAW));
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
	fprintf(file, " %8" PRIu64, outcome_retransmissions(records));
	if (step->rate > 0)
		fprintf(file, " %9" PRIu64, outcome_unsent(records));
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

void
report_print_table(FILE *file, const struct settings *settings, const struct end_record *records,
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
