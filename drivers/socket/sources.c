#include "drivers/socket/sources.h"

#include "drivers/hash.h"

#define READ(word) atomic_load_explicit(&(word), memory_order_relaxed)
#define WRITE(word, value) atomic_store_explicit(&(word), value, memory_order_relaxed)

static inline uint64_t
key_of(const struct link_datagram *datagram)
{
	return hash_ip(datagram->peer.ip, (uint64_t)datagram->peer.port << 16 | datagram->local_port);
}

static inline uint64_t
seal_of(uint64_t key, const struct source *source)
{
	return (hash_mix(key ^ source->ip[0]) ^ hash_mix(source->ip[1]) ^ source->interface << 1) | 1;
}

static inline struct source_entry *
find(struct sources *sources, uint64_t key, struct source *source)
{
	for (unsigned way = 0; way < SOURCES_WAYS; way++) {
		struct source_entry *entry = &sources->sets[key % SOURCES_SETS][way];

		*source = (struct source){ { READ(entry->ip[0]), READ(entry->ip[1]) },
					   READ(entry->interface) };
		if (READ(entry->seal) == seal_of(key, source))
			return entry;
	}
	return NULL;
}

/* The victim depends on what the set holds, so two live peers do not keep evicting each other. */
static struct source_entry *
make_room(struct sources *sources, uint64_t key)
{
	struct source_entry *set = sources->sets[key % SOURCES_SETS];
	uint64_t lot = key;

	for (unsigned way = 0; way < SOURCES_WAYS; way++) {
		if (READ(set[way].seal) == 0)
			return &set[way];
		lot = hash_mix(lot ^ READ(set[way].seal));
	}
	return &set[lot % SOURCES_WAYS];
}

void
sources_note(struct sources *sources, const struct link_datagram *datagram,
	     const struct source *source)
{
	uint64_t key = key_of(datagram);
	struct source known;
	struct source_entry *entry = find(sources, key, &known);

	if (entry && memcmp(&known, source, sizeof(known)) == 0)
		return;
	if (!entry)
		entry = make_room(sources, key);
	WRITE(entry->ip[0], source->ip[0]);
	WRITE(entry->ip[1], source->ip[1]);
	WRITE(entry->interface, source->interface);
	WRITE(entry->seal, seal_of(key, source));
}

bool
sources_find(struct sources *sources, const struct link_datagram *datagram, struct source *source)
{
	return find(sources, key_of(datagram), source) != NULL;
}

void
sources_forget(struct sources *sources, const struct link_datagram *datagram)
{
	struct source known;
	struct source_entry *entry = find(sources, key_of(datagram), &known);

	if (entry)
		WRITE(entry->seal, 0);
}
