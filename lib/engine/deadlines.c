#include "engine/deadlines.h"

#include <errno.h>
#include <string.h>

static size_t
nodes_bytes(const struct deadlines *deadlines)
{
	return ((size_t)deadlines->first_leaf + deadlines->capacity) * sizeof(uint64_t);
}

int
deadlines_reserve(struct deadlines *deadlines, uint32_t count, struct allocator *allocator)
{
	if (count <= deadlines->capacity)
		return 0;

	/* Every inner node has all its children. */
	uint32_t inner = count / (DEADLINES_FAN_OUT - 1) + 1;
	struct deadlines larger = { NULL, inner, inner * (DEADLINES_FAN_OUT - 1) + 1 };

	larger.nodes_ns = allocator->allocate(allocator, nodes_bytes(&larger));
	if (!larger.nodes_ns)
		return -ENOMEM;
	memset(larger.nodes_ns, UINT8_MAX, nodes_bytes(&larger)); /* NEVER */
	for (uint32_t timer = 0; timer < deadlines->capacity; timer++)
		deadlines_set(&larger, timer, deadlines_get_ns(deadlines, timer));
	deadlines_destroy(deadlines, allocator);
	*deadlines = larger;
	return 0;
}

void
deadlines_destroy(struct deadlines *deadlines, struct allocator *allocator)
{
	if (deadlines->nodes_ns)
		allocator->release(allocator, deadlines->nodes_ns, nodes_bytes(deadlines));
}

uint32_t
deadlines_find_due(struct deadlines *deadlines, uint64_t now_ns)
{
	uint64_t *nodes_ns = deadlines->nodes_ns;
	uint32_t node = 0;

	while (node < deadlines->first_leaf) {
		uint32_t child = node * DEADLINES_FAN_OUT + 1;
		uint64_t least_ns = nodes_ns[child];

		for (unsigned i = 1; i < DEADLINES_FAN_OUT; i++)
			least_ns = MIN(least_ns, nodes_ns[child + i]);
		nodes_ns[node] = least_ns;
		if (least_ns <= now_ns)
			for (node = child; nodes_ns[node] != least_ns;)
				node++;
		else if (node)
			node = (node - 1) / DEADLINES_FAN_OUT;
		else
			return DEADLINES_NONE;
	}
	return node - deadlines->first_leaf;
}

uint64_t
deadlines_earliest_ns(struct deadlines *deadlines)
{
	while (deadlines_bound_ns(deadlines) != NEVER &&
	       deadlines_find_due(deadlines, deadlines_bound_ns(deadlines)) == DEADLINES_NONE)
		continue;
	return deadlines_bound_ns(deadlines);
}
