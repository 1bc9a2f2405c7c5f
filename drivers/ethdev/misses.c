#include "drivers/ethdev/misses.h"

#include <dirent.h>
#include <linux/if_packet.h>
#include <stdlib.h>

#include <rte_ethdev.h>

#include "drivers/ethdev/port_link.h"
#include "drivers/ethdev/quirks.h"

static bool
is_packet_ring(int descriptor, unsigned interface)
{
	struct sockaddr_ll name = { 0 };
	socklen_t name_bytes = sizeof(name);
	int version;
	socklen_t version_bytes = sizeof(version);

	return getsockname(descriptor, (struct sockaddr *)&name, &name_bytes) == 0 &&
	       name.sll_family == AF_PACKET && (unsigned)name.sll_ifindex == interface &&
	       getsockopt(descriptor, SOL_PACKET, PACKET_VERSION, &version, &version_bytes) == 0 &&
	       version == TPACKET_V2;
}

/* DPDK's af_packet neither reports what its rings drop, nor tells which sockets to ask. */
static void
find_sockets(struct misses *misses, uint16_t port_id)
{
	struct rte_eth_dev_info info;

	misses->sockets_known = true;
	misses->socket_count = 0;
	if (rte_eth_dev_info_get(port_id, &info) < 0 || !quirks_is_af_packet(info.driver_name))
		return;

	DIR *descriptors = opendir("/proc/self/fd");

	if (!descriptors)
		return;
	for (const struct dirent *entry;
	     misses->socket_count < RTE_DIM(misses->sockets) && (entry = readdir(descriptors));) {
		int descriptor = (int)strtol(entry->d_name, NULL, 10);

		if (entry->d_name[0] != '.' && is_packet_ring(descriptor, info.if_index))
			misses->sockets[misses->socket_count++] = descriptor;
	}
	closedir(descriptors);
}

/* Reading resets the kernel's count. */
static void
ask_sockets(struct misses *misses)
{
	for (unsigned i = 0; i < misses->socket_count; i++) {
		struct tpacket_stats stats;
		socklen_t bytes = sizeof(stats);

		if (getsockopt(misses->sockets[i], SOL_PACKET, PACKET_STATISTICS, &stats, &bytes) ==
		    0)
			misses->total.missed += stats.tp_drops;
	}
}

/* A count that has fallen has started again from 0. */
static uint64_t
growth(uint64_t *last, uint64_t now)
{
	uint64_t grown = now >= *last ? now - *last : now;

	*last = now;
	return grown;
}

static void
ask_device(struct misses *misses, uint16_t port_id)
{
	struct rte_eth_stats stats;

	if (rte_eth_stats_get(port_id, &stats) < 0)
		return;
	misses->total.missed += growth(&misses->device.missed, stats.imissed + stats.rx_nombuf);
	misses->total.damaged += growth(&misses->device.damaged, stats.ierrors);
}

struct misses_count
misses_read(struct port_link *link)
{
	struct misses *misses = &link->misses;

	pthread_mutex_lock(&link->rules.lock);
	if (!link->rules.paused) {
		if (!misses->sockets_known)
			find_sockets(misses, link->port->id);
		ask_sockets(misses);
		ask_device(misses, link->port->id);
	}

	struct misses_count total = misses->total;

	pthread_mutex_unlock(&link->rules.lock);
	return total;
}
