#include "doctor.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "platform/host/host.h"

static const char *const verdict_names[] = {
	[HOST_OK] = "ok",
	[HOST_ADVICE] = "advice",
	[HOST_PROBLEM] = "problem",
};

struct report {
	json_t *findings; /* or NULL to print text */
	unsigned problems;
};

static void
print_finding(const struct host_finding *finding)
{
	printf("%-8s %-15s %s\n", verdict_names[finding->verdict], finding->check, finding->text);
	if (*finding->caution)
		printf("%24s %s\n", "CAUTION:", finding->caution);
	if (*finding->fix)
		printf("%24s %s\n", "fix:", finding->fix);
}

static const char *
unless_empty(const char *text)
{
	return *text ? text : NULL;
}

static void
add_finding(const struct host_finding *finding, void *context)
{
	struct report *report = context;

	report->problems += finding->verdict == HOST_PROBLEM;
	if (!report->findings) {
		print_finding(finding);
		return;
	}

	json_t *object =
		json_pack("{s:s, s:s?, s:s, s:s, s:s?, s:s?}", "check", finding->check, "subject",
			  unless_empty(finding->subject), "status", verdict_names[finding->verdict],
			  "text", finding->text, "caution", unless_empty(finding->caution), "fix",
			  unless_empty(finding->fix));

	if (json_array_append_new(report->findings, object) < 0)
		errx(EXIT_FAILURE, "out of memory");
}

static void
print_json(const struct report *report)
{
	json_t *whole =
		json_pack("{s:i, s:o}", "problems", report->problems, "findings", report->findings);

	if (json_dumpf(whole, stdout, JSON_INDENT(2)) < 0)
		err(EXIT_FAILURE, "cannot write the report");
	putchar('\n');
	json_decref(whole);
}

int
doctor_run(bool json)
{
	struct report report = { 0 };

	if (json && !(report.findings = json_array()))
		errx(EXIT_FAILURE, "out of memory");
	host_survey(&host_here, add_finding, &report);
	if (json)
		print_json(&report);
	else if (report.problems)
		puts("\nA NIC is bound for DPDK, and cannot work until each problem is fixed.");
	else
		puts("\nNo problems. Socket, ring and memif links need no hugepages, IOMMU or "
		     "NIC.");
	if (fflush(stdout) != 0)
		err(EXIT_FAILURE, "cannot write the report");
	return report.problems ? EXIT_FAILURE : EXIT_SUCCESS;
}
