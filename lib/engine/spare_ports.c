#include "engine/spare_ports.h"

#include "engine/worker.h"

/* Longer than any RTT, so that the answer to a packet finds its port still bound. */
#define SPARE_PORT_KEPT_NS (2 * SECOND_NS)

void
spare_ports_watch(struct weft_worker *worker)
{
	worker_start_timer(worker, TIMER_PORTS, SPARE_PORT_KEPT_NS);
}

uint16_t
spare_ports_pick(struct weft_worker *worker, struct attachment *attachment)
{
	struct spare_port *spare = &attachment->spare_ports[worker_random(worker) % SPARE_PORTS];

	if (!spare->port && port_get(worker, attachment, 0, false, &spare->port))
		return 0;
	spare->port->spare = true;
	spare->picked_ns = worker->transport.now_ns;
	spare_ports_watch(worker);
	return spare->port->number;
}

static void
age(struct weft_worker *worker, struct attachment *attachment, struct spare_port *spare)
{
	if (spare->port->users > 1)
		return;
	if (worker->transport.now_ns - spare->picked_ns < SPARE_PORT_KEPT_NS) {
		spare_ports_watch(worker);
		return;
	}
	port_put(worker, attachment, spare->port);
	spare->port = NULL;
}

void
spare_ports_age(struct weft_worker *worker)
{
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		for (unsigned i = 0; i < SPARE_PORTS; i++)
			if (attachment->spare_ports[i].port)
				age(worker, attachment, &attachment->spare_ports[i]);
}
