/* A tap as its worker keeps it. */
#ifndef WEFT_TAP_INTERNAL_H
#define WEFT_TAP_INTERNAL_H

#include <sys/queue.h>

#include "tap/tap.h"

struct weft_tap {
	LIST_ENTRY(weft_tap) entry;
	struct weft_worker *worker;
	struct attachment *attachment;
	struct link_tap *driven;
	struct link_tap_buffer buffer;
	bool receiving;
	bool refused; /* its last send or flush said -EAGAIN, and nothing will tell when to retry */
	uint64_t sent;
};

#endif
