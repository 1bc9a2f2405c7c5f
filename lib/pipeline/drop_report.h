/* Tells the user of dropped messages: soon after the first, now and then, and at the end. */
#ifndef PIPELINE_DROP_REPORT_H
#define PIPELINE_DROP_REPORT_H

#include "pipeline/stage.h"

/* Starts zeroed. */
struct drop_report {
	struct drops told;
	uint64_t quiet_until_ns;
};

/*
 * `drops` are totals, and `where` completes "12 messages were dropped ...". Any that are `lost`
 * make the exit status 1, but stop nothing.
 */
void drop_report_update(struct drop_report *report, struct stage *stage, struct drops drops,
			const char *where);
void drop_report_end(struct drop_report *report, struct stage *stage, struct drops drops,
		     const char *where);

#endif
