/* The command's standard error: whole lines, and on a terminal a progress line below them. */
#ifndef PIPELINE_CLI_CONSOLE_H
#define PIPELINE_CLI_CONSOLE_H

#include "pipeline/run/run.h"

/* Any thread. The context is not used. */
void console_log(void *context, const char *line);

/* While its pipelines run, lines start with the time, unless systemd adds that. NULL ends it. */
void console_show_times(const struct run *run);

/* Does nothing unless standard error is a terminal that the run's data does not go to. */
void console_show_progress(const struct run *run);
void console_hide_progress(void);

#endif
