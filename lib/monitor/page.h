/* Counters for another thread, a page at a time. Each worker copies its own, between two polls. */
#ifndef MONITOR_PAGE_H
#define MONITOR_PAGE_H

#include "drivers/shared/protocol.h"
#include "monitor/registry.h"

#define ROW_COUNTERS_MAX 64

enum topic {
	TOPIC_STATS, /* all but endpoints */
	TOPIC_ENDPOINTS,
};

struct row {
	char kind[SUBJECT_KIND_BYTES];
	char name[SUBJECT_NAME_BYTES]; /* an endpoint's is its peer's address */
	char worker[SUBJECT_NAME_BYTES]; /* of an endpoint */
	const char *state; /* an endpoint's; "silent" if the worker did not answer; or NULL */
	uint32_t id; /* of an endpoint, in its worker */
	uint16_t port; /* of an endpoint; otherwise 0 */
	unsigned port_count; /* of a client */
	uint16_t ports[SHARED_PORTS_MAX];
	unsigned counter_count;
	struct weft_counter counters[ROW_COUNTERS_MAX];
};

struct page {
	uint64_t next; /* the cursor of the next page, or 0 after the last */
	unsigned count;
	struct row rows[];
};

/* The first page has the cursor 0. Any may be short. The caller frees it; NULL without memory. */
struct page *page_read(enum topic topic, uint64_t cursor, unsigned capacity);

#endif
