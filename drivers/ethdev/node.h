#ifndef DRIVERS_ETHDEV_NODE_H
#define DRIVERS_ETHDEV_NODE_H

#include <stddef.h>

/* Zeroed pages, on the node if it has room; -1 is any. NULL for lack of memory. */
void *node_map(size_t bytes, int node);
void node_unmap(void *memory, size_t bytes);

#endif
