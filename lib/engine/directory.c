#include "engine/directory.h"

#include <errno.h>
#include <string.h>

#define INITIAL_BUCKETS 16
#define HASH_MASK (UINT32_MAX >> 1)

static struct directory_entry **
bucket(const struct directory *directory, uint32_t hash)
{
	return &directory->buckets[hash & (directory->capacity - 1)];
}

static void
chain(struct directory *directory, struct directory_entry *entry)
{
	entry->next = *bucket(directory, entry->hash);
	*bucket(directory, entry->hash) = entry;
}

static int
resize(struct directory *directory, uint32_t capacity)
{
	struct directory old = *directory;
	size_t bytes = capacity * sizeof(struct directory_entry *);
	struct directory_entry **buckets =
		directory->allocator->allocate(directory->allocator, bytes);

	if (!buckets)
		return -ENOMEM;
	directory->buckets = memset(buckets, 0, bytes);
	directory->capacity = capacity;
	for (uint32_t i = 0; i < old.capacity; i++) {
		for (struct directory_entry *entry; (entry = old.buckets[i]);) {
			old.buckets[i] = entry->next;
			chain(directory, entry);
		}
	}
	directory_destroy(&old);
	return 0;
}

int
directory_init(struct directory *directory, struct allocator *allocator)
{
	*directory = (struct directory){ .allocator = allocator };
	return resize(directory, INITIAL_BUCKETS);
}

void
directory_destroy(struct directory *directory)
{
	if (directory->buckets)
		directory->allocator->release(directory->allocator, directory->buckets,
					      directory->capacity *
						      sizeof(struct directory_entry *));
}

void
directory_add(struct directory *directory, struct directory_entry *entry, uint32_t hash)
{
	if (++directory->count > directory->capacity)
		resize(directory, 2 * directory->capacity);
	entry->hash = hash & HASH_MASK;
	entry->listed = true;
	chain(directory, entry);
}

void
directory_remove(struct directory *directory, struct directory_entry *entry)
{
	if (!entry->listed)
		return;

	struct directory_entry *before = *bucket(directory, entry->hash);

	if (before == entry) {
		*bucket(directory, entry->hash) = entry->next;
	} else {
		while (before->next != entry)
			before = before->next;
		before->next = entry->next;
	}
	entry->listed = false;
	directory->count--;
}

struct directory_entry *
directory_next(const struct directory *directory, const struct directory_entry *after,
	       uint32_t hash)
{
	struct directory_entry *entry = after ? after->next : *bucket(directory, hash);

	while (entry && entry->hash != (hash & HASH_MASK))
		entry = entry->next;
	return entry;
}
