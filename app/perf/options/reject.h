#ifndef PERF_REJECT_H
#define PERF_REJECT_H

#include <stdbool.h>

#include "support/error_text.h"

/* Sets an error text and yields false, for functions that return whether they succeeded. */
#define reject(error, ...) (error_text_set(error, __VA_ARGS__), false)

#endif
