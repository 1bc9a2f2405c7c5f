#include "drivers/af_packet/af_packet.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "drivers/ethdev/kind.h"
#include "drivers/mlx5/interface.h"

#define DEFAULT_FRAME_COUNT 512

/* -1 if the socket has no such option. */
static int
get(int descriptor, int name)
{
	int value;
	socklen_t bytes = sizeof(value);

	return getsockopt(descriptor, SOL_PACKET, name, &value, &bytes) == 0 ? value : -1;
}

static struct sockaddr_ll
name_of(int descriptor)
{
	struct sockaddr_ll name = { 0 };
	socklen_t bytes = sizeof(name);

	getsockname(descriptor, (struct sockaddr *)&name, &bytes);
	return name;
}

unsigned
af_packet_sockets(uint16_t port_id, int *sockets, unsigned capacity)
{
	struct rte_eth_dev_info info;
	unsigned count = 0;

	if (rte_eth_dev_info_get(port_id, &info) < 0 || !quirks_is_af_packet(info.driver_name))
		return 0;

	DIR *descriptors = opendir("/proc/self/fd");

	if (!descriptors)
		return 0;
	for (const struct dirent *entry; count < capacity && (entry = readdir(descriptors));) {
		int descriptor =
			entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);
		struct sockaddr_ll name = name_of(descriptor);

		if (name.sll_family == AF_PACKET && (unsigned)name.sll_ifindex == info.if_index &&
		    get(descriptor, PACKET_VERSION) == TPACKET_V2)
			sockets[count++] = descriptor;
	}
	closedir(descriptors);
	return count;
}

uint32_t
af_packet_mtu(uint16_t port_id)
{
	struct rte_eth_dev_info info;
	struct interface interface;

	if (rte_eth_dev_info_get(port_id, &info) < 0 || !quirks_is_af_packet(info.driver_name) ||
	    interface_read(info.if_index, &interface) < 0)
		return 0;
	return interface.mtu;
}

uint64_t
af_packet_take_drops(int descriptor)
{
	struct tpacket_stats stats = { 0 };
	socklen_t bytes = sizeof(stats);

	getsockopt(descriptor, SOL_PACKET, PACKET_STATISTICS, &stats, &bytes);
	return stats.tp_drops;
}

/* Where the socket's rings are mapped, if they are of this size; or NULL. */
static void *
find_rings(int descriptor, size_t bytes)
{
	struct stat status;
	char name[sizeof("socket:[18446744073709551615]")];
	FILE *maps = fstat(descriptor, &status) == 0 ? fopen("/proc/self/maps", "re") : NULL;
	char *line = NULL, *start = NULL, *end = NULL;
	size_t capacity;

	if (!maps)
		return NULL;
	snprintf(name, sizeof(name), "socket:[%ju]", (uintmax_t)status.st_ino);
	while (!start && getline(&line, &capacity, maps) > 0)
		if (strstr(line, name))
			sscanf(line, "%p-%p", (void **)&start, (void **)&end);
	free(line);
	fclose(maps);
	return (size_t)(end - start) == bytes ? start : NULL;
}

static bool
copy_option(int from, int to, int name)
{
	int value = get(from, name);

	return setsockopt(to, SOL_PACKET, name, &value, sizeof(value)) == 0;
}

static bool
make_twin(int twin, int original, const struct tpacket_req *ring)
{
	struct sockaddr_ll name = name_of(original);

	return copy_option(original, twin, PACKET_VERSION) &&
	       copy_option(original, twin, PACKET_LOSS) &&
	       copy_option(original, twin, PACKET_QDISC_BYPASS) &&
	       setsockopt(twin, SOL_PACKET, PACKET_RX_RING, ring, sizeof(*ring)) == 0 &&
	       setsockopt(twin, SOL_PACKET, PACKET_TX_RING, ring, sizeof(*ring)) == 0 &&
	       bind(twin, (struct sockaddr *)&name, sizeof(name)) == 0;
}

/*
 * DPDK puts even a lone socket in a fanout group, where the kernel reassembles IPv4. A long
 * datagram then no longer fits a frame, a capture is not what was on the wire, and stray fragments
 * vanish. A socket cannot leave its group, so a twin in no group takes over its descriptor and the
 * place of its rings, which are still unused.
 */
void
af_packet_keep_fragments(uint16_t port_id, const struct device *device)
{
	int sockets[2];

	if (af_packet_sockets(port_id, sockets, RTE_DIM(sockets)) != 1 ||
	    get(sockets[0], PACKET_FANOUT) == 0)
		return;

	struct tpacket_req ring = {
		.tp_block_size = quirks_number_argument(device, "blocksz"),
		.tp_frame_size = quirks_number_argument(device, "framesz"),
		.tp_frame_nr = quirks_number_argument(device, "framecnt"),
	};

	if (ring.tp_frame_nr == 0)
		ring.tp_frame_nr = DEFAULT_FRAME_COUNT;
	if (ring.tp_frame_size == 0 || ring.tp_block_size < ring.tp_frame_size)
		return;
	ring.tp_block_nr = ring.tp_frame_nr / (ring.tp_block_size / ring.tp_frame_size);

	size_t bytes = (size_t)2 * ring.tp_block_size * ring.tp_block_nr;
	void *rings = find_rings(sockets[0], bytes);
	int twin = rings ? socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0) : -1;

	if (twin < 0)
		return;
	if (make_twin(twin, sockets[0], &ring) &&
	    mmap(rings, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, twin, 0) == rings)
		dup3(twin, sockets[0], O_CLOEXEC);
	close(twin);
}
