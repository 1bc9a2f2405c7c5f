/* The test that a client asks of a listener, as 64-bit words. The listener trusts none of them. */
#ifndef PERF_REQUEST_H
#define PERF_REQUEST_H

#include <stddef.h>

#include "app/perf/options/settings.h"

enum request_word {
	REQUEST_MODE,
	REQUEST_SEND,
	REQUEST_DIRECTION,
	REQUEST_PRIORITY,
	REQUEST_SIZE_BYTES,
	REQUEST_WINDOW,
	REQUEST_ENDPOINTS,
	REQUEST_BURST,
	REQUEST_LCORES,
	REQUEST_RATE_MILLIONTHS,
	REQUEST_LOSS_BILLIONTHS,
	REQUEST_TIME_NS,
	REQUEST_LOSSY,
	REQUEST_RAW,
	REQUEST_MORE_FOLLOW,
	REQUEST_MIX, /* then a size and a share for each entry */
};

#define REQUEST_WORDS_MAX (REQUEST_MIX + 2 * MIX_MAX)

/* Returns the number of words. */
size_t request_encode(const struct settings *step, uint64_t words[REQUEST_WORDS_MAX]);

/* Gives complete settings that are within the listener's limits, or returns false. */
bool request_decode(struct settings *step, const uint64_t *words, size_t count,
		    struct error_text *error);

#endif
