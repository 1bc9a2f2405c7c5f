/* Fails one chosen allocation of Weft's or jansson's, in any thread, and tracks all the others. */
#ifndef TEST_UNIT_ALLOCATION_FAILING_H
#define TEST_UNIT_ALLOCATION_FAILING_H

#include <stdbool.h>

/* Counts from now, and from 1. With 0 none fails. */
void failing_start(unsigned nth);
bool failing_has_struck(void);
unsigned failing_live_count(void);

#endif
