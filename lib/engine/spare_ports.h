/*
 * The source ports that endpoints try when their route fails. A worker's endpoints on one link
 * share a few, so that a crowd that times out does not open a socket each.
 */
#ifndef ENGINE_SPARE_PORTS_H
#define ENGINE_SPARE_PORTS_H

#include <stdint.h>

/* With half of a network's routes broken, one peer in 65,536 is out of reach from all of them. */
#define SPARE_PORTS 16

struct attachment;
struct weft_worker;

struct spare_port {
	struct bound_port *port; /* counts as one of its users; or NULL */
	uint64_t picked_ns;
};

/* A spare port, at random. It stays bound for a while. Returns 0 if it cannot be bound. */
uint16_t spare_ports_pick(struct weft_worker *worker, struct attachment *attachment);

/* Call it when a spare port has lost its last endpoint. */
void spare_ports_watch(struct weft_worker *worker);

/* Unbinds the spare ports that have no more use. Call it when TIMER_PORTS fires. */
void spare_ports_age(struct weft_worker *worker);

#endif
