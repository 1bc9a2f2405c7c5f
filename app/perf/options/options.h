/* The command line. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "app/perf/options/settings.h"

/*
 * Exits after --help and --version, and with STATUS_USAGE and one line on bad usage. The settings
 * are complete, unless commands can still change them.
 */
void options_parse(struct settings *settings, int argc, char **argv);

#endif
