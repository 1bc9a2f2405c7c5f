/* Opening the kernel's sockets. */
#ifndef DRIVERS_SOCKET_UDP_H
#define DRIVERS_SOCKET_UDP_H

#include "drivers/driver.h"

/* What all of a link's sockets have in common. */
struct udp_settings {
	struct link_address address;
	int family; /* of the sockets */
	bool both_families;
	bool any_address;
	bool offloads;
	uint8_t traffic_class[2]; /* by priority: the DSCP and ECT(0) */
	uint16_t datagram_bytes;
	struct driver_queue_hint hint;
};

struct udp_socket {
	int descriptor;
	uint16_t port;
	uint8_t queue_id;
	uint8_t place; /* in the kernel's list of the sockets that share the port */
	uint32_t overflows; /* the kernel's count, as last seen */
};

/*
 * Binds `udp->port`, or if that is 0 a free one, and sets the port and descriptor. The port is
 * shared with `partner`, unless that is NULL, and with nothing else. Returns 0 or a negative errno.
 */
int udp_open(struct udp_socket *udp, const struct udp_settings *settings,
	     const struct udp_socket *partner);

/* Has the kernel give each datagram for a shared port straight to the queue that it names. */
void udp_direct_group(struct udp_socket *const *group, unsigned count,
		      const struct driver_queue_hint *hint);

#endif
