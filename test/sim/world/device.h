/* A host's link. It takes every liberty that link/link.h allows a driver. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "link/link.h"
#include "test/sim/world/network.h"

#define DEVICE_BURST 32
#define DEVICE_PORTS_MAX 64
#define DEVICE_FIRST_FREE_PORT 49152
#define DEVICE_FREE_PORTS 1024

struct device {
	struct weft_link link;
	struct link_queue queue;
	struct line line;
	double stinginess; /* how often it offers few slots or none, and short bursts */
	uint8_t send_error; /* if not 0, it refuses every packet with this errno */
	bool claimed;
	uint16_t ports[DEVICE_PORTS_MAX];
	unsigned port_count;
	uint16_t ports_picked;
	struct packet_list inbox;
	struct packet_list banks[LINK_BANKS];
	struct link_datagram slots[DEVICE_BURST];
	uint64_t counters[LINK_COUNTER_COUNT];
	uint64_t corrupted_reads; /* in bursts that its present worker has given back */
};

void device_init(struct device *device, uint16_t datagram_bytes);

/* When a device whose ring is full can take a packet again. */
uint64_t device_ready_ns(const struct device *device);

#endif
