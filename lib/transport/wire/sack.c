#include "transport/wire/sack.h"

uint8_t *
sack_write(struct receive_flow *flow, uint8_t *at)
{
	struct window_range ranges[WIRE_RANGES_MAX];
	unsigned count = window_ranges(&flow->window, 0, ranges, WIRE_RANGES_MAX);
	uint32_t latest = flow->echo_sequence - flow->window.next;
	/* If they do not all fit, the news is around the latest arrival. */
	bool skip =
		count == WIRE_RANGES_MAX && latest < WINDOW_SPAN && latest >= ranges[count - 1].end;

	if (skip)
		count = window_ranges(&flow->window, latest - WIRE_RANGES_MAX, ranges,
				      WIRE_RANGES_MAX);
	at[-1] = count | (skip ? WIRE_RANGES_SKIP : 0); /* the last byte of the acknowledgement */
	for (unsigned i = 0; i < count; i++)
		at = wire_write_range(at, ranges[i]);
	return at;
}
