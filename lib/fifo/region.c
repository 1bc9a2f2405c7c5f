#include "fifo/region.h"

#include <errno.h>
#include <numa.h>
#include <numaif.h>
#include <string.h>
#include <sys/mman.h>

#include <rte_bitops.h>
#include <rte_ring.h>

#include "support/error.h"
#include "support/sized.h"

#define SEGMENT_COUNT_DEFAULT 16384
#define SEGMENT_COUNT_MAX (1u << 28)
#define SEGMENT_BYTES_DEFAULT 64
#define SEGMENT_BYTES_MAX (1u << 30)
#define ALIGNMENT_DEFAULT 64

static bool
node_exists(uint32_t node)
{
	/* A kernel without NUMA lists no nodes, and then everything is on node 0. */
	return node == 0 || numa_bitmask_isbitset(numa_nodes_ptr, node);
}

static int
check(const struct weft_fifo_options *options)
{
	if (options->segment_count > SEGMENT_COUNT_MAX)
		return error_set(-EINVAL, "a FIFO has at most %u segments, not %u",
				 SEGMENT_COUNT_MAX, options->segment_count);
	if (options->segment_bytes > SEGMENT_BYTES_MAX)
		return error_set(-EINVAL, "a FIFO's segments are at most 1 GiB, not %u bytes",
				 options->segment_bytes);
	if (!rte_is_power_of_2(options->alignment) || options->alignment > SEGMENT_BYTES_MAX)
		return error_set(-EINVAL,
				 "a FIFO's alignment is a power of two up to 1 GiB, not %u",
				 options->alignment);
	if (options->on_node && options->region)
		return error_set(-EINVAL, "a FIFO takes a NUMA node or a region, not both");
	if (options->on_node && !node_exists(options->node))
		return error_set(-EINVAL, "there is no NUMA node %u for the FIFO", options->node);
	return 0;
}

int
fifo_plan(const struct weft_fifo_options *given, size_t handle_bytes, struct fifo_plan *plan)
{
	struct weft_fifo_options *options = &plan->options;
	int error = options_read(options, sizeof(*options), given);

	if (error)
		return error;
	if (options->segment_count == 0)
		options->segment_count = SEGMENT_COUNT_DEFAULT;
	if (options->segment_bytes == 0)
		options->segment_bytes = SEGMENT_BYTES_DEFAULT;
	if (options->alignment == 0)
		options->alignment = ALIGNMENT_DEFAULT;
	error = check(options);
	if (error)
		return error;
	options->segment_count = rte_align32pow2(options->segment_count);
	options->segment_bytes = RTE_ALIGN_CEIL(options->segment_bytes, options->alignment);

	size_t count = options->segment_count;
	/* A ring that holds exactly a power of two has twice as many elements. */
	size_t ring_bytes = rte_ring_get_memsize_elem(FIFO_ELEMENT_BYTES, 2 * count);
	size_t alignment_slack = (RTE_CACHE_LINE_SIZE - 1) + (options->alignment - 1);

	plan->ring_offset = RTE_CACHE_LINE_ROUNDUP(handle_bytes);
	plan->metadata_offset = plan->ring_offset + ring_bytes;
	plan->metadata_end = plan->metadata_offset + count * WEFT_FIFO_METADATA_BYTES;
	plan->needed_bytes = plan->metadata_end + count * options->segment_bytes + alignment_slack;
	return 0;
}

/*
 * The NUMA node is only a preference, which a container may deny. libnuma's wrappers would print
 * that, so this uses its bare call.
 */
static void
prefer_node(void *memory, size_t bytes, uint32_t node)
{
	nodemask_t words;
	struct bitmask nodes = { .size = NUMA_NUM_NODES, .maskp = words.n };

	numa_bitmask_setbit(numa_bitmask_clearall(&nodes), node);
	/* The kernel reads one bit fewer than it is told. */
	(void)mbind(memory, bytes, MPOL_PREFERRED, nodes.maskp, nodes.size + 1, 0);
}

int
fifo_region_open(const struct fifo_plan *plan, struct fifo_region *region)
{
	const struct weft_fifo_options *options = &plan->options;
	uint8_t *memory = options->region;

	if (memory && options->region_bytes < plan->needed_bytes)
		return error_set(-EINVAL,
				 "%u segments of %u bytes need a region of %zu bytes, not %zu",
				 options->segment_count, options->segment_bytes, plan->needed_bytes,
				 options->region_bytes);
	region->mapped_bytes = memory ? 0 : plan->needed_bytes;
	if (!memory) {
		memory = mmap(NULL, plan->needed_bytes, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (memory == MAP_FAILED)
			return error_set(-ENOMEM, "cannot map %zu bytes for a FIFO: %s",
					 plan->needed_bytes, strerror(errno));
		if (options->on_node)
			prefer_node(memory, plan->needed_bytes, options->node);
	}
	region->start = RTE_PTR_ALIGN_CEIL(memory, RTE_CACHE_LINE_SIZE);
	region->segments =
		RTE_PTR_ALIGN_CEIL(region->start + plan->metadata_end, options->alignment);
	return 0;
}

void
fifo_region_close(struct fifo_region region)
{
	/* A mapping starts on a page, so aligning did not move its start. */
	if (region.mapped_bytes)
		munmap(region.start, region.mapped_bytes);
}
