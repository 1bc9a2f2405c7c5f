#ifndef SUPPORT_UTIL_H
#define SUPPORT_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include "support/units.h"

/* Inlines all that a function calls, but for what is marked __rte_noinline. */
#define FLATTEN __attribute__((flatten))

#define NEVER UINT64_MAX

/* Order of 32-bit counters that wrap. */
static inline bool
wrapped_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline uint32_t
saturate32(uint64_t value)
{
	return value > UINT32_MAX ? UINT32_MAX : (uint32_t)value;
}

#endif
