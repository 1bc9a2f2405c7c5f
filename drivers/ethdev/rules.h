/* Which workers want which UDP ports, and the flow rules that follow from it. */
#ifndef DRIVERS_ETHDEV_RULES_H
#define DRIVERS_ETHDEV_RULES_H

#include <pthread.h>
#include <sys/queue.h>

#include "drivers/ethdev/port.h"

struct rules {
	pthread_mutex_t lock;
	bool paused; /* the device may not be touched */
	LIST_HEAD(, binding) bindings;
};

void rules_init(struct rules *rules);
void rules_destroy(struct rules *rules);

/* Any worker. Binding sets the last error if it fails. */
int rules_bind(struct port_link *link, unsigned queue_id, uint16_t udp_port);
void rules_unbind(struct port_link *link, unsigned queue_id, uint16_t udp_port);
void rules_unbind_all(struct port_link *link, unsigned queue_id);

/* Between pausing and restoring, binds are only noted. Withdrawing pauses too. */
void rules_pause(struct port_link *link);
void rules_withdraw(struct port_link *link);
int rules_restore(struct port_link *link);

#endif
