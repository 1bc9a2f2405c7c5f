/* A hash table of entries that their owners embed. Those of one hash keep their order. */
#ifndef FABRIC_PROTOCOL_TABLE_H
#define FABRIC_PROTOCOL_TABLE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct table_entry {
	TAILQ_ENTRY(table_entry) link;
	uint64_t hash;
};

TAILQ_HEAD(table_bucket, table_entry);

struct table {
	struct table_bucket *buckets;
	size_t mask;
	size_t count;
	struct table_bucket first_bucket; /* so that an insertion never fails */
};

/* The struct whose member `indexed` is this entry. */
#define TABLE_OWNER(type, entry) ((type *)((char *)(entry)-offsetof(type, indexed)))

#define TABLE_FOREACH(entry, table, hash) \
	for (struct table_entry *entry = table_first(table, hash); entry; entry = table_next(entry))

static inline uint64_t
table_hash(uint64_t first, uint64_t second)
{
	const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t hash = first * golden;

	hash = (hash ^ hash >> 32 ^ second) * golden;
	hash = (hash ^ hash >> 32) * golden;
	return hash ^ hash >> 32;
}

void table_init(struct table *table);
void table_destroy(struct table *table);

void table_insert(struct table *table, struct table_entry *entry, uint64_t hash);
void table_remove(struct table *table, struct table_entry *entry);

/* Each gives NULL after the last entry of the hash. */
struct table_entry *table_first(const struct table *table, uint64_t hash);
struct table_entry *table_next(const struct table_entry *entry);

#endif
