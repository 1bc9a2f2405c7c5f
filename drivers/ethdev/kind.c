#include "drivers/ethdev/kind.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_kvargs.h>

#include "support/error.h"

/* One of af_packet's frames holds the kernel's header and Ethernet's besides the packet. */
#define AF_PACKET_OVERHEAD_BYTES 128
#define AF_PACKET_DEFAULT_FRAME_BYTES 2048
/* Its default of 512 overflows whenever a worker is preempted. */
#define AF_PACKET_SMALL_FRAMES 2048

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool
quirks_is_af_packet(const char *name)
{
	return starts_with(name, "net_af_packet");
}

bool
quirks_is_af_xdp(const char *name)
{
	return starts_with(name, "net_af_xdp");
}

/* The argument that fixes the number of queues, or NULL. */
static const char *
queue_count_key(const char *name)
{
	if (quirks_is_af_packet(name))
		return "qpairs";
	if (quirks_is_af_xdp(name))
		return "queue_count";
	return starts_with(name, "net_vhost") ? "queues" : NULL;
}

bool
quirks_fills_every_queue(const char *name)
{
	return queue_count_key(name) != NULL;
}

unsigned
quirks_lane_weight(const char *name)
{
	/* Its rings have 2,048 entries whatever is asked for. */
	return quirks_is_af_xdp(name) ? 2 : 1;
}

unsigned
quirks_number_argument(const struct device *device, const char *key)
{
	struct rte_kvargs *arguments = rte_kvargs_parse(device->arguments, NULL);
	const char *value = rte_kvargs_get(arguments, key);
	unsigned long number = value ? strtoul(value, NULL, 10) : 0;

	rte_kvargs_free(arguments);
	return RTE_MIN(number, (unsigned long)INT32_MAX);
}

/* The device finds its frames only if they fill whole blocks, which are whole pages. */
static unsigned
af_packet_frame_bytes(const struct device *device, uint32_t mtu)
{
	unsigned given = quirks_number_argument(device, "framesz");
	unsigned needed = mtu + AF_PACKET_OVERHEAD_BYTES;

	if (given)
		return RTE_MIN(given, (unsigned)UINT16_MAX);
	return needed <= AF_PACKET_DEFAULT_FRAME_BYTES ? AF_PACKET_DEFAULT_FRAME_BYTES
						       : RTE_ALIGN_CEIL(needed, getpagesize());
}

int
quirks_check(const struct device *device, uint32_t mtu)
{
	if (quirks_is_af_packet(device->name) &&
	    af_packet_frame_bytes(device, mtu) < mtu + AF_PACKET_OVERHEAD_BYTES)
		return error_set(-EINVAL, "expected a framesz of at least %u for this MTU, or none",
				 mtu + AF_PACKET_OVERHEAD_BYTES);
	return 0;
}

struct pool_shape
quirks_pool_shape(const struct device *device, uint32_t mtu, unsigned workers)
{
	const char *key = queue_count_key(device->name);
	unsigned lanes = key ? RTE_MAX(quirks_number_argument(device, key), 1u) : workers;

	/* It insists on buffers as large as its frames. */
	if (quirks_is_af_packet(device->name))
		mtu = af_packet_frame_bytes(device, mtu) - AF_PACKET_OVERHEAD_BYTES;
	return (struct pool_shape){
		.mtu = mtu,
		.workers = workers,
		.lanes = RTE_MIN(lanes, (unsigned)LINK_QUEUES_MAX) *
			 quirks_lane_weight(device->name),
	};
}

char *
quirks_device_string(const struct device *device, uint32_t mtu)
{
	char added[sizeof(",framesz=4294967295,blocksz=4294967295,framecnt=4294967295")] = "";
	char *text;

	if (quirks_is_af_packet(device->name)) {
		unsigned frame_bytes = af_packet_frame_bytes(device, mtu);
		int used = 0;

		if (!quirks_number_argument(device, "framesz"))
			used = snprintf(added, sizeof(added), ",framesz=%u", frame_bytes);
		if (!quirks_number_argument(device, "framecnt") &&
		    frame_bytes <= AF_PACKET_DEFAULT_FRAME_BYTES)
			used += snprintf(added + used, sizeof(added) - used, ",framecnt=%u",
					 AF_PACKET_SMALL_FRAMES);
		if (!quirks_number_argument(device, "blocksz"))
			snprintf(added + used, sizeof(added) - used, ",blocksz=%u",
				 RTE_ALIGN_CEIL(frame_bytes, getpagesize()));
	}
	return asprintf(&text, "%s%s%s%s", device->name, *device->arguments ? "," : "",
			device->arguments, added) < 0
		       ? NULL
		       : text;
}
