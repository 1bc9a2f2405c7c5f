#ifndef PERF_PORT_H
#define PERF_PORT_H

#include <rte_ethdev.h>

/* Finds a link's port by name, or the only port if the name is NULL. Returns its pool, or NULL. */
struct rte_mempool *port_find_open(const char *device_name, uint16_t *port);

#endif
