#include "transport/wire/sack.h"

#define OFFSET_BYTES (WIRE_RANGE_BYTES / 2)
#define BRIDGES_MAX (WINDOW_SPAN / SACK_STEP_MAX)

/* With their bridges these leave a place free, which shows the sender that no range follows. */
#define HIGHEST_RANGES (WIRE_RANGES_MAX - BRIDGES_MAX - 1)

/* Writes as much as an ack has room for, and returns the count of ranges on the wire. */
static unsigned
write_ranges(uint8_t *at, const struct window_range *ranges, unsigned count)
{
	uint32_t offset = 0;
	unsigned written = 0;
	bool repeats = false;

	for (unsigned i = 0; i < 2 * count && written < 2 * WIRE_RANGES_MAX; written++) {
		uint32_t wanted = i % 2 ? ranges[i / 2].end : ranges[i / 2].start;

		if (!repeats)
			offset = MIN(wanted, offset + SACK_STEP_MAX);
		store16(at + (size_t)written * OFFSET_BYTES, offset);
		repeats = !repeats && offset != wanted;
		i += offset == wanted;
	}
	return written / 2;
}

/*
 * If the ranges do not all fit, every other ack has the highest, where new segments arrive. The
 * acks between sweep the rest, where repairs arrive.
 */
__rte_noinline uint8_t *
sack_write(struct receive_flow *flow, uint8_t *at)
{
	const struct window *window = &flow->window;
	struct window_range ranges[WIRE_RANGES_MAX];
	uint32_t from = flow->sack_from - window->next;

	if (flow->sacks_highest)
		from = window_highest_ranges(window, HIGHEST_RANGES);
	else if (from >= window->end - window->next)
		from = 0;

	unsigned count =
		write_ranges(at, ranges, window_ranges(window, from, ranges, WIRE_RANGES_MAX));
	bool is_full = count == WIRE_RANGES_MAX;

	if (!flow->sacks_highest)
		flow->sack_from = window->next + (is_full ? ranges[HIGHEST_RANGES].start : 0);
	flow->sacks_highest = is_full;
	at[-1] = count | (from ? WIRE_RANGES_SKIP : 0); /* the last byte of the ack */
	return at + (size_t)count * WIRE_RANGE_BYTES;
}

bool
sack_read(struct sack *sack, const struct wire_ack *ack)
{
	uint32_t offset = 0;
	unsigned bounds = 0;
	uint16_t step = 0;

	for (unsigned i = 0; i < 2u * ack->range_count; i++) {
		bool may_bridge = step == SACK_STEP_MAX;
		struct window_range *range = &sack->ranges[bounds / 2];

		step = load16(ack->ranges + (size_t)i * OFFSET_BYTES) - offset;
		offset += step;
		if (step)
			*(bounds++ % 2 ? &range->end : &range->start) = offset;
		else if (may_bridge)
			bounds--;
		else
			return false;
	}
	sack->count = bounds / 2;
	sack->start = ack->skips_ranges && bounds ? sack->ranges[0].start : 0;
	sack->end = ack->range_count == WIRE_RANGES_MAX ? offset : WINDOW_SPAN;
	return bounds || !(ack->range_count || ack->skips_ranges);
}

bool
sack_covers(const struct sack *sack, uint32_t offset)
{
	unsigned low = 0;
	unsigned high = sack->count;

	while (low < high) {
		unsigned middle = (low + high) / 2;

		if (offset < sack->ranges[middle].start)
			high = middle;
		else if (offset >= sack->ranges[middle].end)
			low = middle + 1;
		else
			return true;
	}
	return false;
}
