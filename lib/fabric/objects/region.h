/* Registered memory. Only what peers are to read or write needs to be registered. */
#ifndef FABRIC_OBJECTS_REGION_H
#define FABRIC_OBJECTS_REGION_H

#include "fabric/objects/domain.h"

struct region {
	struct fid_mr fid;
	struct domain *domain;
	struct table_entry indexed; /* by its key, if it has `access` */
	uint64_t access; /* FI_REMOTE_READ and FI_REMOTE_WRITE */
	uint64_t first_offset; /* by which peers name its first byte */
	size_t length;
	struct counter *counter; /* of writes to it, or NULL */
	unsigned users; /* peers' requests that are under way */
	size_t part_count;
	struct iovec parts[PARTS_MAX];
};

extern struct fi_ops_mr region_calls;

/* These two are called under the domain's lock. The first gives NULL for an unknown key. */
struct region *region_find(const struct domain *domain, uint64_t key);
void region_release(struct region *region);

#endif
