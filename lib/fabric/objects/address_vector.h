/* An address vector. In a map, as in a table, an fi_addr_t is an index. */
#ifndef FABRIC_OBJECTS_ADDRESS_VECTOR_H
#define FABRIC_OBJECTS_ADDRESS_VECTOR_H

#include "fabric/objects/domain.h"

struct address_vector_entry {
	struct address address;
	fi_addr_t index;
};

struct address_vector {
	struct fid_av fid;
	struct domain *domain;
	struct address_vector_entry **entries; /* NULL where one was removed */
	size_t count;
	size_t capacity;
	size_t first_hole; /* none is before it */
	void *by_address;
	struct event_queue *events;
	bool is_asynchronous;
	bool has_twins;
	unsigned users;
};

int address_vector_open(struct fid_domain *domain, struct fi_av_attr *attributes,
			struct fid_av **opened, void *context);

/* These two are called under the domain's lock. */
static inline const struct address *
address_vector_address(const struct address_vector *vector, fi_addr_t index)
{
	return index < vector->count && vector->entries[index] ? &vector->entries[index]->address
							       : NULL;
}

/* Returns the index of an address, or FI_ADDR_NOTAVAIL. */
fi_addr_t address_vector_index(const struct address_vector *vector, const struct address *address);

#endif
