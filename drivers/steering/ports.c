#include "drivers/steering/ports.h"

#include <errno.h>

#include "drivers/hash.h"
#include "drivers/wrapper.h"

static int
bind_exactly(struct ports *ports, struct link_queue *inner, uint16_t port, bool may_wait)
{
	int status = inner->ops->bind(inner, port, may_wait);

	if (status >= 0)
		queue_set_put(&ports->users[port].owners, inner->id, true);
	return status;
}

int
ports_bind(struct ports *ports, struct link_queue *inner, uint16_t port, bool may_wait)
{
	int status = -EADDRINUSE;

	if (port != 0)
		return ports_owners(ports, port) & queue_set_of(inner->id)
			       ? status
			       : bind_exactly(ports, inner, port, may_wait);

	/* The inner link may know of other processes' ports. */
	for (unsigned tries = 0; tries < LINK_DYNAMIC_PORTS && status == -EADDRINUSE; tries++) {
		port = link_next_dynamic_port(&ports->cursor);
		if (!ports_owners(ports, port))
			status = bind_exactly(ports, inner, port, may_wait);
	}
	return status;
}

void
ports_unbind(struct ports *ports, struct link_queue *inner, uint16_t port)
{
	if (!(ports_owners(ports, port) & queue_set_of(inner->id)))
		return;
	queue_set_put(&ports->users[port].listeners, inner->id, false);
	queue_set_put(&ports->users[port].owners, inner->id, false);
	inner->ops->unbind(inner, port);
}

void
ports_listen(struct ports *ports, struct link_queue *inner, uint16_t port, bool listening)
{
	queue_set_put(&ports->users[port].listeners, inner->id, listening);
	wrapper_listen(inner, port, listening);
}

/*
 * Rendezvous hashing: a listener that comes or goes takes or leaves only its own share, so the
 * other handshakes under way stay where they are.
 */
static queue_set
highest_bidder(queue_set bidders, const struct link_address *peer, uint32_t value)
{
	uint64_t key = hash_ip(peer->ip, (uint64_t)value << 16 | peer->port);
	uint64_t best_bid = 0;
	unsigned best = 0;

	while (bidders) {
		unsigned id = queue_set_pop(&bidders);
		uint64_t bid = hash_mix(key + id);

		if (bid >= best_bid) {
			best_bid = bid;
			best = id;
		}
	}
	return queue_set_of(best);
}

queue_set
ports_choose(struct ports *ports, queue_set owners, unsigned here,
	     const struct link_datagram *datagram, struct link_steering steering)
{
	if (steering.to == LINK_TO_ALL)
		return owners;
	if (steering.to == LINK_TO_LISTENER) {
		queue_set listeners = queue_set_read(&ports->users[datagram->local_port].listeners);

		return highest_bidder(listeners ? listeners : owners, &datagram->peer,
				      steering.value);
	}
	if (steering.value < LINK_QUEUES_MAX && owners & queue_set_of(steering.value))
		return queue_set_of(steering.value);
	return queue_set_of(owners & queue_set_of(here) ? here : queue_set_first(owners));
}
