#include "drivers/ethdev/node.h"

#include <numa.h>
#include <numaif.h>
#include <sys/mman.h>

/* numa_alloc_onnode() prints if a container forbids mbind(). */
void *
node_map(size_t bytes, int node)
{
	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	if (node >= 0 && numa_available() == 0) {
		struct bitmask *nodes = numa_bitmask_setbit(numa_allocate_nodemask(), node);

		mbind(memory, bytes, MPOL_PREFERRED, nodes->maskp, nodes->size + 1, 0);
		numa_bitmask_free(nodes);
	}
	return memory;
}

void
node_unmap(void *memory, size_t bytes)
{
	munmap(memory, bytes);
}
