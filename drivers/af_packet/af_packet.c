#include "drivers/af_packet/af_packet.h"

#include <dirent.h>
#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_kvargs.h>

#include "drivers/ethdev/port.h"
#include "support/error.h"

/* A frame of the device's ring holds the kernel's header and Ethernet's besides the packet. */
#define OVERHEAD_BYTES 128
#define DEFAULT_FRAME_BYTES 2048
/* An mbuf, which must hold a whole frame, has under 64 KiB. This is the most in 4 KiB pages. */
#define FRAME_MAX_BYTES 61440
/* The device's default of 512 frames overflows whenever a worker is preempted. */
#define SMALL_FRAME_COUNT 2048

static unsigned
frame_bytes_for(const struct device *device, uint32_t mtu)
{
	unsigned given = device_number_argument(device, "framesz");
	unsigned needed = mtu + OVERHEAD_BYTES;

	if (given)
		return given;
	return needed <= DEFAULT_FRAME_BYTES ? DEFAULT_FRAME_BYTES
					     : RTE_ALIGN_CEIL(needed, getpagesize());
}

static unsigned
block_bytes_for(const struct device *device, unsigned frame_bytes)
{
	unsigned given = device_number_argument(device, "blocksz");

	return given ? given : RTE_ALIGN_CEIL(frame_bytes, getpagesize());
}

static int
check(const struct device *device, const struct driver_config *config, const char **member)
{
	unsigned needed = config->options.mtu + OVERHEAD_BYTES;
	unsigned frame_bytes = frame_bytes_for(device, config->options.mtu);
	unsigned block_bytes = block_bytes_for(device, frame_bytes);

	*member = "device";
	if (device_number_argument(device, "framesz") > FRAME_MAX_BYTES)
		return error_set(-EINVAL, "expected a framesz of at most %u", FRAME_MAX_BYTES);
	if (frame_bytes < needed)
		return error_set(-EINVAL, "expected a framesz of at least %u for this MTU, or none",
				 needed);
	/* The device looks for its frames end to end, but the kernel starts each block afresh. */
	if (block_bytes % frame_bytes)
		return error_set(-EINVAL,
				 "frames of %u bytes do not fill blocks of %u; expected a framesz "
				 "in whole pages, and no blocksz",
				 frame_bytes, block_bytes);
	return 0;
}

static void
add_arguments(const struct device *device, uint32_t mtu, FILE *text)
{
	unsigned frame_bytes = frame_bytes_for(device, mtu);

	if (!device_number_argument(device, "framesz"))
		fprintf(text, ",framesz=%u", frame_bytes);
	if (!device_number_argument(device, "framecnt") && frame_bytes <= DEFAULT_FRAME_BYTES)
		fprintf(text, ",framecnt=%u", SMALL_FRAME_COUNT);
	if (!device_number_argument(device, "blocksz"))
		fprintf(text, ",blocksz=%u", block_bytes_for(device, frame_bytes));
}

/* The device insists on mbufs as large as its frames. */
static uint32_t
buffer_mtu(const struct device *device, uint32_t mtu)
{
	return frame_bytes_for(device, mtu) - OVERHEAD_BYTES;
}

static unsigned
interface_index(uint16_t port_id)
{
	struct rte_eth_dev_info info;

	return rte_eth_dev_info_get(port_id, &info) == 0 ? info.if_index : 0;
}

/* 0 if there is no such interface, which the device itself then reports. */
static unsigned
named_interface_index(const struct device *device)
{
	struct rte_kvargs *arguments = rte_kvargs_parse(device->arguments, NULL);
	const char *name = rte_kvargs_get(arguments, "iface");
	unsigned interface = name ? if_nametoindex(name) : 0;

	rte_kvargs_free(arguments);
	return interface;
}

/*
 * DPDK puts all of a process's devices on one interface in one fanout group, so the kernel would
 * give each of them only some of the frames.
 */
static int
open_alone(const struct device *device, const struct driver_config *config,
	   struct driver_link **link)
{
	uint16_t own, other;
	bool attached = device_find_port(device, &own);
	unsigned interface = attached ? interface_index(own) : named_interface_index(device);
	char name[RTE_ETH_NAME_MAX_LEN];

	RTE_ETH_FOREACH_DEV(other) {
		if ((attached && other == own) || kind_of_port(other) != &af_packet_kind ||
		    interface_index(other) != interface)
			continue;
		rte_eth_dev_get_name_by_port(other, name);
		return error_set(
			-EBUSY,
			"%s and %s are on one interface, so each would miss the other's "
			"share of its frames; use a socket link or another process for one",
			name, device->name);
	}
	return port_open_default(device, config, link);
}

static uint32_t
interface_mtu(uint16_t port_id)
{
	struct ifreq request = { 0 };
	int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (descriptor < 0)
		return 0;

	bool known = if_indextoname(interface_index(port_id), request.ifr_name) &&
		     ioctl(descriptor, SIOCGIFMTU, &request) == 0;

	close(descriptor);
	return known ? request.ifr_mtu : 0;
}

static bool
is_ring_on(int descriptor, unsigned interface)
{
	struct sockaddr_ll name = { 0 };
	int version;
	socklen_t name_bytes = sizeof(name), version_bytes = sizeof(version);

	return getsockname(descriptor, (struct sockaddr *)&name, &name_bytes) == 0 &&
	       name.sll_family == AF_PACKET && (unsigned)name.sll_ifindex == interface &&
	       getsockopt(descriptor, SOL_PACKET, PACKET_VERSION, &version, &version_bytes) == 0 &&
	       version == TPACKET_V2;
}

/* DPDK 22.11 neither reports its sockets' drops nor names the sockets. */
static void
find_sockets(unsigned interface, struct misses *misses)
{
	DIR *descriptors = opendir("/proc/self/fd");
	const struct dirent *entry;

	misses->socket_count = 0;
	if (!descriptors)
		return;
	while (misses->socket_count < RTE_DIM(misses->sockets) && (entry = readdir(descriptors))) {
		int descriptor =
			entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);

		if (is_ring_on(descriptor, interface))
			misses->sockets[misses->socket_count++] = descriptor;
	}
	closedir(descriptors);
}

/*
 * DPDK has the kernel reassemble IPv4 before the device sees it, and the kernel counts the
 * datagrams that it gives up only for the whole network namespace. Returns `otherwise` if that is
 * unreadable.
 */
static uint64_t
failed_reassemblies(uint64_t otherwise)
{
	FILE *file = fopen("/proc/thread-self/net/snmp", "re");
	char names[512], values[1024];

	if (!file)
		return otherwise;

	/* The first line names IP's counters, and the second has their values. */
	bool has_lines = fgets(names, sizeof(names), file) && fgets(values, sizeof(values), file);
	const char *wanted = has_lines ? strstr(names, " ReasmFails") : NULL;
	const char *value = wanted ? strchr(values, ' ') : NULL;

	fclose(file);
	for (const char *name = names; value && name < wanted; name++)
		if (*name == ' ')
			value = strchr(value + 1, ' ');
	return value ? strtoull(value, NULL, 10) : otherwise;
}

static void
count_misses(uint16_t port_id, struct misses *misses)
{
	misses->total.incomplete = failed_reassemblies(misses->total.incomplete);
	if (!misses->same_device)
		find_sockets(interface_index(port_id), misses);
	for (unsigned i = 0; i < misses->socket_count; i++) {
		struct tpacket_stats stats = { 0 };
		socklen_t bytes = sizeof(stats);

		/* Reading resets the kernel's count. */
		getsockopt(misses->sockets[i], SOL_PACKET, PACKET_STATISTICS, &stats, &bytes);
		misses->total.missed += stats.tp_drops;
	}
}

const struct device_kind af_packet_kind = {
	.prefix = "net_af_packet",
	.check = check,
	.open = open_alone,
	.add_arguments = add_arguments,
	.buffer_mtu = buffer_mtu,
	.queue_count_key = "qpairs",
	.understates_mtu = true,
	.starts_with_strays = true,
	.interface_mtu = interface_mtu,
	.count_misses = count_misses,
};
