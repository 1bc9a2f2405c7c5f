/* What is wrong with some input, in words. */
#ifndef PERF_COMPLAINT_H
#define PERF_COMPLAINT_H

#include <stdbool.h>

struct complaint {
	char text[400];
};

/* Returns false. */
bool complain(struct complaint *complaint, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
