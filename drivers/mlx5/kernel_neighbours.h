/*
 * Neighbours from the kernel's table, for a link that never sees ARP or neighbour discovery.
 * A thread of its own talks to the kernel, so that no worker waits for it.
 */
#ifndef DRIVERS_MLX5_KERNEL_NEIGHBOURS_H
#define DRIVERS_MLX5_KERNEL_NEIGHBOURS_H

#include <rte_ether.h>

#include "link/address.h"

struct kernel_neighbours;

/* Called on that thread, with answers and with whatever else the kernel learns on the interface. */
typedef void kernel_neighbours_callback(void *context, const struct link_address *neighbour,
					const struct rte_ether_addr *mac);

/* Sets the last error if it fails, as it does without CAP_NET_ADMIN. */
int kernel_neighbours_start(unsigned interface_index, kernel_neighbours_callback *on_update,
			    void *context, struct kernel_neighbours **started);

/*
 * Any thread; never blocks, and so may lose the question. The kernel resolves a neighbour that it
 * does not know and confirms a stale one, so asking now and then keeps the entry fresh.
 */
void kernel_neighbours_ask(struct kernel_neighbours *table, const struct link_address *neighbour);

/* The callback is not called once this returns. */
void kernel_neighbours_stop(struct kernel_neighbours *table);

#endif
