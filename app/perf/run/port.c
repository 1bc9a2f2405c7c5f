#include "app/perf/run/port.h"

#include <stdio.h>

static struct rte_mempool *
pool_of(uint16_t port)
{
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "weft_%u", port);
	return rte_mempool_lookup(name);
}

struct rte_mempool *
port_find_open(const char *device_name, uint16_t *port)
{
	if (device_name)
		return rte_eth_dev_get_port_by_name(device_name, port) == 0 ? pool_of(*port) : NULL;
	for (*port = 0; *port < RTE_MAX_ETHPORTS; ++*port)
		if (rte_eth_dev_is_valid_port(*port) && pool_of(*port))
			return pool_of(*port);
	return NULL;
}
