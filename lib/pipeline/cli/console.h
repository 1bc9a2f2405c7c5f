/* The command's standard error: whole lines, and on a terminal a progress line below them. */
#ifndef PIPELINE_CLI_CONSOLE_H
#define PIPELINE_CLI_CONSOLE_H

#include "pipeline/run/run.h"

/* Any thread. The context is not used. */
void console_log(void *context, const char *line);

/*
 * Between these two, logging never waits, and lines start with the time unless systemd adds that.
 * The first returns an errno.
 */
int console_start_queue(const struct run *run);
void console_end_queue(void);

/* Does nothing unless standard error is a terminal that the run's data does not go to. */
void console_show_progress(const struct run *run);
void console_hide_progress(void);

#endif
