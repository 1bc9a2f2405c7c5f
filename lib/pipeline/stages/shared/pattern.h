/*
 * The messages that generate makes and verify expects. Each is a window onto one endless,
 * periodic run of random bytes, and where a window starts depends on the number and length of all
 * before it. So a message that is lost, repeated, moved, cut or changed does not match, and yet
 * making one writes nothing.
 */
#ifndef PIPELINE_STAGES_SHARED_PATTERN_H
#define PIPELINE_STAGES_SHARED_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/* A prime, so that the windows of equal messages visit every start before one comes again. */
#define PATTERN_PERIOD 65521u

/* Long enough for a window of `window_bytes` at any start. The caller frees it. */
uint8_t *pattern_create(size_t window_bytes);

/* The first message starts at 0. */
static inline uint32_t
pattern_next_start(uint32_t start, uint32_t message_bytes)
{
	start += 1 + message_bytes % (PATTERN_PERIOD - 1);
	return start < PATTERN_PERIOD ? start : start - PATTERN_PERIOD;
}

/*
 * How many bytes of `data` match from `position` on. `pattern` must be for windows of
 * PATTERN_PERIOD.
 */
size_t pattern_match(const uint8_t *pattern, uint32_t position, const uint8_t *data, size_t length);

#endif
