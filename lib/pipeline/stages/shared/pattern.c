#include "pipeline/stages/shared/pattern.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

uint8_t *
pattern_create(size_t window_bytes)
{
	size_t bytes = PATTERN_PERIOD + window_bytes;
	uint8_t *pattern = malloc(bytes);
	/* POSIX fixes this generator, so both ends agree whatever their C library. */
	unsigned short state[3] = { 'W', 'e', 'f' };

	if (!pattern)
		return NULL;
	for (size_t i = 0; i < PATTERN_PERIOD; i++)
		pattern[i] = (uint8_t)(nrand48(state) >> 23);
	for (size_t done = PATTERN_PERIOD; done < bytes; done += PATTERN_PERIOD)
		memcpy(pattern + done, pattern, MIN(bytes - done, PATTERN_PERIOD));
	return pattern;
}

size_t
pattern_match(const uint8_t *pattern, uint32_t position, const uint8_t *data, size_t length)
{
	const uint8_t *expected = pattern + position % PATTERN_PERIOD;

	for (size_t done = 0; done < length; done += PATTERN_PERIOD)
		if (memcmp(data + done, expected, MIN(length - done, PATTERN_PERIOD)) != 0) {
			while (data[done] == *expected++)
				done++;
			return done;
		}
	return length;
}
