#include "test/sim/world/world.h"

#include <stdio.h>

#include <rte_bitops.h>

#include "test/support/seeded.h"

struct world world;

/* It repeats its timer's time, so that ordering a million packets touches few of them. */
struct entry {
	uint64_t at_ns;
	uint64_t order;
	struct timer *timer;
};

/* A binary heap, from index 1. */
static struct {
	struct entry *entries;
	size_t count;
	uint64_t next_order;
} agenda;

void
world_begin(uint64_t seed)
{
	world = (struct world){ .seed = seed, .random = { seed }, .tracing = getenv("WEFT_TRACE") };
	agenda.count = 0;
}

void
world_end(void)
{
	expect_that(agenda.count, ==, 0);
	free(agenda.entries);
	agenda.entries = NULL;
}

static bool
earlier(const struct entry *a, const struct entry *b)
{
	return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

static void
put(struct entry entry, size_t place)
{
	agenda.entries[place] = entry;
	entry.timer->place = place;
}

/* Fills the hole at `place`, moving the entry up or down to where it belongs. */
static void
settle(struct entry entry, size_t place)
{
	const struct entry *entries = agenda.entries;

	for (; place > 1 && earlier(&entry, &entries[place / 2]); place /= 2)
		put(entries[place / 2], place);
	for (size_t child; (child = 2 * place) <= agenda.count; place = child) {
		child += child < agenda.count && earlier(&entries[child + 1], &entries[child]);
		if (!earlier(&entries[child], &entry))
			break;
		put(entries[child], place);
	}
	put(entry, place);
}

static void
cancel(struct timer *timer)
{
	if (!timer->place)
		return;

	struct entry last = agenda.entries[agenda.count--];

	if (last.timer != timer)
		settle(last, timer->place);
	timer->place = 0;
}

void
timer_set(struct timer *timer, uint64_t at_ns)
{
	if (at_ns == NEVER) {
		cancel(timer);
		return;
	}
	timer->at_ns = MAX(at_ns, world.now_ns);
	if (!timer->place) {
		timer->place = ++agenda.count;
		agenda.entries =
			array_extend(agenda.entries, agenda.count, sizeof(*agenda.entries));
	}
	settle((struct entry){ timer->at_ns, agenda.next_order++, timer }, timer->place);
}

void
timer_hasten(struct timer *timer, uint64_t at_ns)
{
	if (!timer->place || at_ns < timer->at_ns)
		timer_set(timer, at_ns);
}

bool
world_step(uint64_t deadline_ns)
{
	if (agenda.count == 0 || agenda.entries[1].at_ns > deadline_ns) {
		world.now_ns = MAX(world.now_ns, deadline_ns);
		return false;
	}

	struct timer *timer = agenda.entries[1].timer;

	cancel(timer);
	world.now_ns = timer->at_ns;
	timer->fire(timer);
	return true;
}

void *
new_zeroed(size_t bytes)
{
	void *memory = calloc(1, bytes);

	require(memory, "out of memory");
	return memory;
}

void *
array_extend(void *array, size_t count, size_t element_bytes)
{
	const size_t least = 64;

	if (array && (count < least || !rte_is_power_of_2(count)))
		return array;

	void *larger = realloc(array, MAX(least, 2 * count) * element_bytes);

	require(larger, "out of memory");
	return larger;
}

void
scribble_and_free(void *memory, size_t bytes)
{
	if (memory)
		explicit_bzero(memory, bytes);
	free(memory);
}

__attribute__((format(printf, 1, 0))) static void
print_line(const char *format, va_list arguments)
{
	fprintf(stderr, "%14.3f us  ", (double)world.now_ns / US_NS);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
}

void
world_print(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
}

void
world_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
	_fail(file, line);
	abort();
}
