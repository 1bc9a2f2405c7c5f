/* What an isolated port takes from the kernel: one flow rule and one socket for each UDP port. */
#ifndef DRIVERS_MLX5_ISOLATION_H
#define DRIVERS_MLX5_ISOLATION_H

#include <sys/queue.h>

#include "drivers/mlx5/interface.h"

/* Starts zeroed, but for what the rules match. */
struct isolation {
	struct link_address address;
	uint16_t vlan; /* or 0 */
	struct interface owner; /* of the address */
	LIST_HEAD(, rule) rules;
};

/* As `steer` in struct ethdev_port. After an error the UDP port goes where it went before. */
int isolation_steer(struct isolation *isolation, uint16_t port_id, uint16_t udp_port,
		    const uint16_t *queues, unsigned count, bool restarting);

/* Gives every UDP port back to the kernel. */
void isolation_clear(struct isolation *isolation, uint16_t port_id);

#endif
