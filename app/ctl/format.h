/* Figures and names as people read them. Each lasts to the end of the expression that makes it. */
#ifndef CTL_FORMAT_H
#define CTL_FORMAT_H

#include <stdint.h>

struct words {
	char text[256];
};

struct words format_duration(uint64_t nanoseconds);
struct words format_size(uint64_t bytes);
struct words format_rate(double per_second); /* with k, M or G */
struct words format_share(uint64_t part, uint64_t whole);

/* By the unit at the end of its name. */
struct words format_counter(const char *name, uint64_t value);

/* With nothing that a terminal would act on. */
struct words format_name(const char *name);

#endif
