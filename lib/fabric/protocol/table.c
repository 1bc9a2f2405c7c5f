#include "fabric/protocol/table.h"

#include <stdlib.h>

#define GROWTH 4

void
table_init(struct table *table)
{
	*table = (struct table){ .buckets = &table->first_bucket };
	TAILQ_INIT(table->buckets);
}

void
table_destroy(struct table *table)
{
	if (table->mask)
		free(table->buckets);
}

/* Without the memory, the chains only get longer. */
static void
grow(struct table *table)
{
	size_t count = GROWTH * (table->mask + 1);
	struct table_bucket *buckets = calloc(count, sizeof(*buckets));

	if (!buckets)
		return;
	for (size_t i = 0; i < count; i++)
		TAILQ_INIT(&buckets[i]);
	for (size_t i = 0; i <= table->mask; i++)
		for (struct table_entry *entry = TAILQ_FIRST(&table->buckets[i]), *next; entry;
		     entry = next) {
			next = TAILQ_NEXT(entry, link);
			TAILQ_INSERT_TAIL(&buckets[entry->hash & (count - 1)], entry, link);
		}
	table_destroy(table);
	table->buckets = buckets;
	table->mask = count - 1;
}

void
table_insert(struct table *table, struct table_entry *entry, uint64_t hash)
{
	if (table->count++ > table->mask)
		grow(table);
	entry->hash = hash;
	TAILQ_INSERT_TAIL(&table->buckets[hash & table->mask], entry, link);
}

void
table_remove(struct table *table, struct table_entry *entry)
{
	table->count--;
	TAILQ_REMOVE(&table->buckets[entry->hash & table->mask], entry, link);
}

static struct table_entry *
skip_others(struct table_entry *entry, uint64_t hash)
{
	while (entry && entry->hash != hash)
		entry = TAILQ_NEXT(entry, link);
	return entry;
}

struct table_entry *
table_first(const struct table *table, uint64_t hash)
{
	return skip_others(TAILQ_FIRST(&table->buckets[hash & table->mask]), hash);
}

struct table_entry *
table_next(const struct table_entry *entry)
{
	return skip_others(TAILQ_NEXT(entry, link), entry->hash);
}
