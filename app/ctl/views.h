/* Each prints what processes_read() gave. */
#ifndef CTL_VIEWS_H
#define CTL_VIEWS_H

#include "process.h"

void view_list(const json_t *processes);
void view_stats(const json_t *processes, bool with_zeros);
void view_endpoints(const json_t *processes);
void view_metrics(const json_t *processes);

/* Rates since the earlier reading, in at most so many lines. */
void view_top(const json_t *earlier, const json_t *processes, unsigned lines);

/* What the views share. */

#define STALL_CAUSES 4

extern const struct stall {
	const char *name;
	const char *counter;
} stalls[STALL_CAUSES];

void print_heading(const json_t *process);

#endif
