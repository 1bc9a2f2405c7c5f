/* Which queues have which ports. Any thread reads; changes are made under the link's lock. */
#ifndef DRIVERS_STEERING_PORTS_H
#define DRIVERS_STEERING_PORTS_H

#include "drivers/steering/queue_set.h"

struct port_users {
	struct shared_queue_set owners;
	struct shared_queue_set listeners;
};

/* Starts zeroed. Only the pages of ports in use take memory. */
struct ports {
	struct port_users users[UINT16_MAX + 1];
	uint16_t cursor; /* where the search for a free port goes on */
};

/* As in struct link_queue_ops, on behalf of the inner queue, which they call in turn. */
int ports_bind(struct ports *ports, struct link_queue *inner, uint16_t port, bool may_wait);
void ports_unbind(struct ports *ports, struct link_queue *inner, uint16_t port);
void ports_listen(struct ports *ports, struct link_queue *inner, uint16_t port, bool listening);

static inline queue_set
ports_owners(struct ports *ports, uint16_t port)
{
	return queue_set_read(&ports->users[port].owners);
}

/* Chooses which of a shared port's `owners` get a datagram that queue `here` has received. */
queue_set ports_choose(struct ports *ports, queue_set owners, unsigned here,
		       const struct link_datagram *datagram, struct link_steering steering);

#endif
