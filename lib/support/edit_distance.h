#ifndef SUPPORT_EDIT_DISTANCE_H
#define SUPPORT_EDIT_DISTANCE_H

#include <stddef.h>

/* Levenshtein's, ignoring case, between the first 64 bytes of each. */
size_t edit_distance(const char *from, const char *to);

#endif
