#ifndef PERF_SITE_THREADS_H
#define PERF_SITE_THREADS_H

#include "app/perf/run/site.h"

/* Runs the lcores of a site whose links are open until the director returns its status. */
int site_run_threads(struct site *site, director *direct);

#endif
