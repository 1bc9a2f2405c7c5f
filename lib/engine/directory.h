/*
 * Finds endpoints for the few packets that carry no index of ours. It is here, and not rte_hash,
 * because that needs an EAL. An entry's hash is only a filter: the caller compares keys.
 */
#ifndef ENGINE_DIRECTORY_H
#define ENGINE_DIRECTORY_H

#include <stdbool.h>
#include <stdint.h>

#include "support/allocator.h"

/* Packed, since every endpoint has two. */
struct __attribute__((packed, aligned(4))) directory_entry {
	struct directory_entry *next;
	uint32_t hash : 31;
	bool listed : 1;
};

struct directory {
	struct directory_entry **buckets;
	struct allocator *allocator;
	uint32_t capacity;
	uint32_t count;
};

int directory_init(struct directory *directory, struct allocator *allocator);
void directory_destroy(struct directory *directory);

/* Cannot fail: without memory to grow, the chains get longer. */
void directory_add(struct directory *directory, struct directory_entry *entry, uint32_t hash);

/* Does nothing if the entry is not listed. */
void directory_remove(struct directory *directory, struct directory_entry *entry);

/* The next entry with this hash, or with `after` NULL the first. */
struct directory_entry *directory_next(const struct directory *directory,
				       const struct directory_entry *after, uint32_t hash);

#endif
