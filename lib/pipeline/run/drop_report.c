#include <inttypes.h>

#include "pipeline/drop_report.h"
#include "support/units.h"

#define QUIET_NS (5 * SECOND_NS)

static void
tell(struct drop_report *report, struct stage *stage, struct drops drops, const char *where,
     const char *extent)
{
	uint64_t count = drops.lost + drops.allowed;
	struct error_text line;

	error_text_set(&line, "%" PRIu64 " message%s dropped %s%s%s", count,
		       count == 1 ? " was" : "s were", where, extent,
		       drops.lost ? "" : ", as allowed");
	if (drops.lost)
		stage_loss(stage, "%s", line.text);
	else
		stage_note(stage, "%s", line.text);
	report->told = drops;
	report->quiet_until_ns = stage_now_ns(stage) + QUIET_NS;
}

void
drop_report_update(struct drop_report *report, struct stage *stage, struct drops drops,
		   const char *where)
{
	if (memcmp(&drops, &report->told, sizeof(drops)) != 0 &&
	    stage_time_has_come(stage, report->quiet_until_ns))
		tell(report, stage, drops, where, " so far");
}

void
drop_report_end(struct drop_report *report, struct stage *stage, struct drops drops,
		const char *where)
{
	if (drops.lost || drops.allowed)
		tell(report, stage, drops, where, "");
}
