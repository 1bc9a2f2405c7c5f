#include "window/window.h"

#include <errno.h>
#include <string.h>

#define WORD_BITS 64u
#define CAPACITY_MIN WORD_BITS

static size_t
bitmap_bytes(uint32_t capacity)
{
	return capacity / 8;
}

static size_t
ring_bytes(uint32_t capacity)
{
	return bitmap_bytes(capacity) + capacity * sizeof(void *);
}

/* Meaningful only while its bit is set. */
static void **
slot_of(const struct window *window, uint32_t sequence)
{
	void **slots = (void **)(window->occupied + window->capacity / WORD_BITS);

	return &slots[sequence & (window->capacity - 1)];
}

static uint64_t *
word_of(const struct window *window, uint32_t sequence)
{
	return &window->occupied[(sequence & (window->capacity - 1)) / WORD_BITS];
}

static void
store(struct window *window, uint32_t sequence, void *item)
{
	*slot_of(window, sequence) = item;
	*word_of(window, sequence) |= UINT64_C(1) << sequence % WORD_BITS;
}

static void *
take(struct window *window, uint32_t sequence)
{
	*word_of(window, sequence) &= ~(UINT64_C(1) << sequence % WORD_BITS);
	window->stored--;
	return *slot_of(window, sequence);
}

/* How far past the next number the held ones reach. */
static uint32_t
reach(const struct window *window)
{
	return window->stored ? window->end - window->next : 0;
}

/* The first distance from `ahead` on at which a number is held, or is not; at most the reach. */
static uint32_t
seek(const struct window *window, uint32_t ahead, bool held)
{
	uint32_t limit = reach(window);

	while (ahead < limit) {
		uint32_t sequence = window->next + ahead;
		uint64_t word = *word_of(window, sequence);
		uint64_t matches = (held ? word : ~word) >> sequence % WORD_BITS;

		if (matches) {
			ahead += __builtin_ctzll(matches);
			break;
		}
		ahead += WORD_BITS - sequence % WORD_BITS;
	}
	return ahead < limit ? ahead : limit;
}

/* The least distance from which all numbers up to `ahead` are held, or none is. */
static uint32_t
seek_back(const struct window *window, uint32_t ahead, bool held)
{
	while (ahead) {
		uint32_t sequence = window->next + ahead - 1;
		uint64_t word = *word_of(window, sequence);
		uint64_t others = (held ? ~word : word) << (WORD_BITS - 1 - sequence % WORD_BITS);
		uint32_t run =
			others ? (uint32_t)__builtin_clzll(others) : sequence % WORD_BITS + 1;

		ahead -= run < ahead ? run : ahead;
		if (others)
			break;
	}
	return ahead;
}

static int
grow(struct window *window, uint32_t ahead, struct allocator *allocator)
{
	struct window grown = *window;

	grown.capacity = CAPACITY_MIN;
	while (grown.capacity <= ahead)
		grown.capacity *= 2;
	grown.occupied = allocator->allocate(allocator, ring_bytes(grown.capacity));
	if (!grown.occupied)
		return -ENOMEM;
	memset(grown.occupied, 0, bitmap_bytes(grown.capacity));
	for (uint32_t i = seek(window, 0, true); i < reach(window); i = seek(window, i + 1, true))
		store(&grown, window->next + i, *slot_of(window, window->next + i));
	if (window->occupied)
		allocator->release(allocator, window->occupied, ring_bytes(window->capacity));
	*window = grown;
	return 0;
}

void
window_init(struct window *window, uint32_t first)
{
	*window = (struct window){ .next = first };
}

int
window_store(struct window *window, uint32_t sequence, void *item, struct allocator *allocator)
{
	uint32_t ahead = sequence - window->next;

	if (ahead >= window->capacity) {
		int error = grow(window, ahead, allocator);

		if (error)
			return error;
	}
	if (ahead >= reach(window))
		window->end = sequence + 1;
	store(window, sequence, item);
	window->stored++;
	return 0;
}

void *
window_pop(struct window *window)
{
	if (!window->stored || !window_has(window, window->next))
		return NULL;
	return take(window, window->next++);
}

unsigned
window_ranges(const struct window *window, uint32_t from, struct window_range *ranges,
	      unsigned capacity)
{
	unsigned count = 0;

	for (uint32_t end = from; count < capacity && end < reach(window); count++) {
		uint32_t start = seek(window, end, true);

		end = seek(window, start, false);
		ranges[count] = (struct window_range){ start, end };
	}
	return count;
}

uint32_t
window_highest_ranges(const struct window *window, unsigned count)
{
	uint32_t from = reach(window);

	for (; count && from; count--)
		from = seek_back(window, seek_back(window, from, false), true);
	return from;
}

void *
window_evict(struct window *window)
{
	if (!window->stored)
		return NULL;

	void *item = take(window, --window->end);

	window->end = window->next + seek_back(window, reach(window), false);
	return item;
}

void
window_trim(struct window *window, struct allocator *allocator)
{
	if (window->stored || !window->occupied)
		return;
	allocator->release(allocator, window->occupied, ring_bytes(window->capacity));
	window_init(window, window->next);
}
