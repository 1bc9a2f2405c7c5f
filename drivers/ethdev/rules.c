#include "drivers/ethdev/rules.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_flow.h>

#include "drivers/ethdev/port_link.h"
#include "support/error.h"

struct binding {
	LIST_ENTRY(binding) entry;
	uint16_t udp_port;
	bool given; /* to the port's `steer` */
	unsigned wanted_count;
	bool wanted[LINK_QUEUES_MAX];
	struct rte_flow *flow;
};

void
rules_init(struct rules *rules)
{
	*rules = (struct rules){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void
rules_destroy(struct rules *rules)
{
	for (struct binding *binding = LIST_FIRST(&rules->bindings), *next; binding;
	     binding = next) {
		next = LIST_NEXT(binding, entry);
		free(binding);
	}
}

static unsigned
list_lanes(const struct port_link *link, const struct binding *binding, uint16_t *lanes)
{
	unsigned lane_count = link->setup.lane_count;
	unsigned count = 0;

	for (unsigned lane = 0; lane < lane_count; lane++) {
		bool wanted = false;

		for (unsigned id = lane; id < link->queue_count; id += lane_count)
			wanted |= binding->wanted[id];
		if (wanted)
			lanes[count++] = lane;
	}
	return count;
}

/* All rules match the same fields, as some devices demand. NULL if the device will not have it. */
static struct rte_flow *
create_flow(const struct port_link *link, uint16_t udp_port, uint16_t lane)
{
	const struct rte_flow_attr attributes = { .ingress = 1 };
	const struct rte_flow_item_udp udp = { .hdr.dst_port = rte_cpu_to_be_16(udp_port) };
	const struct rte_flow_item_udp udp_mask = { .hdr.dst_port = UINT16_MAX };
	const struct rte_flow_item pattern[] = {
		{ RTE_FLOW_ITEM_TYPE_ETH },
		{ link->config.options.vlan ? RTE_FLOW_ITEM_TYPE_VLAN : RTE_FLOW_ITEM_TYPE_VOID },
		{ link->setup.ipv6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4 },
		{ RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask },
		{ RTE_FLOW_ITEM_TYPE_END },
	};
	const struct rte_flow_action_queue queue = { lane };
	const struct rte_flow_action actions[] = {
		{ RTE_FLOW_ACTION_TYPE_QUEUE, &queue },
		{ RTE_FLOW_ACTION_TYPE_END },
	};
	struct rte_flow_error error;

	return rte_flow_create(link->port->id, &attributes, pattern, actions, &error);
}

static void
destroy_flow(const struct port_link *link, struct binding *binding)
{
	struct rte_flow_error error;

	if (binding->flow)
		rte_flow_destroy(link->port->id, binding->flow, &error);
	binding->flow = NULL;
}

/* Weft's own rules only save forwarding, so they cannot fail. RSS spreads a shared port. */
static int
apply(struct port_link *link, struct binding *binding, bool restarting)
{
	struct ethdev_port *port = link->port;
	uint16_t lanes[LINK_QUEUES_MAX];
	unsigned count = list_lanes(link, binding, lanes);

	if (port->steer) {
		int status =
			port->steer(port, binding->udp_port, lanes, count, restarting && count > 0);

		if (status == 0)
			binding->given = count > 0;
		return status;
	}
	destroy_flow(link, binding);
	if (count == 1 && link->setup.lane_count > 1 && link->queue_count > 1)
		binding->flow = create_flow(link, binding->udp_port, lanes[0]);
	return 0;
}

static struct binding *
find(const struct rules *rules, uint16_t udp_port)
{
	struct binding *binding;

	LIST_FOREACH(binding, &rules->bindings, entry)
		if (binding->udp_port == udp_port)
			break;
	return binding;
}

static void
want(struct binding *binding, unsigned queue_id, bool wanted)
{
	binding->wanted[queue_id] = wanted;
	binding->wanted_count += wanted ? 1 : -1;
}

static void
free_if_unwanted(struct binding *binding)
{
	if (binding->wanted_count > 0)
		return;
	LIST_REMOVE(binding, entry);
	free(binding);
}

static int
add(struct port_link *link, unsigned queue_id, uint16_t udp_port)
{
	struct binding *binding = find(&link->rules, udp_port);

	if (binding && binding->wanted[queue_id])
		return error_set(-EADDRINUSE, "port %u is already in use on this link", udp_port);
	if (!binding) {
		binding = calloc(1, sizeof(*binding));
		if (!binding)
			return error_set(-ENOMEM, "out of memory");
		binding->udp_port = udp_port;
		LIST_INSERT_HEAD(&link->rules.bindings, binding, entry);
	}
	want(binding, queue_id, true);
	if (link->rules.paused)
		return 0;

	int status = apply(link, binding, false);

	if (status < 0) {
		want(binding, queue_id, false);
		free_if_unwanted(binding);
	}
	return status;
}

/* While paused, an unwanted binding stays, so that `steer` hears of its end afterwards. */
static void
take_away(struct port_link *link, struct binding *binding, unsigned queue_id)
{
	if (!binding || !binding->wanted[queue_id])
		return;
	want(binding, queue_id, false);
	if (link->rules.paused)
		return;
	apply(link, binding, false);
	free_if_unwanted(binding);
}

int
rules_bind(struct port_link *link, unsigned queue_id, uint16_t udp_port)
{
	pthread_mutex_lock(&link->rules.lock);

	int status = add(link, queue_id, udp_port);

	pthread_mutex_unlock(&link->rules.lock);
	return status;
}

void
rules_unbind(struct port_link *link, unsigned queue_id, uint16_t udp_port)
{
	pthread_mutex_lock(&link->rules.lock);
	take_away(link, find(&link->rules, udp_port), queue_id);
	pthread_mutex_unlock(&link->rules.lock);
}

void
rules_unbind_all(struct port_link *link, unsigned queue_id)
{
	pthread_mutex_lock(&link->rules.lock);
	for (struct binding *binding = LIST_FIRST(&link->rules.bindings), *next; binding;
	     binding = next) {
		next = LIST_NEXT(binding, entry);
		take_away(link, binding, queue_id);
	}
	pthread_mutex_unlock(&link->rules.lock);
}

void
rules_pause(struct port_link *link)
{
	pthread_mutex_lock(&link->rules.lock);
	link->rules.paused = true;
	pthread_mutex_unlock(&link->rules.lock);
}

void
rules_withdraw(struct port_link *link)
{
	struct binding *binding;

	pthread_mutex_lock(&link->rules.lock);
	link->rules.paused = true;
	LIST_FOREACH(binding, &link->rules.bindings, entry) {
		destroy_flow(link, binding);
		if (binding->given)
			link->port->steer(link->port, binding->udp_port, NULL, 0, true);
		binding->given = false;
	}
	pthread_mutex_unlock(&link->rules.lock);
}

int
rules_restore(struct port_link *link)
{
	int status = 0;

	pthread_mutex_lock(&link->rules.lock);
	for (struct binding *binding = LIST_FIRST(&link->rules.bindings), *next;
	     binding && status == 0; binding = next) {
		next = LIST_NEXT(binding, entry);
		status = apply(link, binding, true);
		free_if_unwanted(binding);
	}
	link->rules.paused = status < 0;
	pthread_mutex_unlock(&link->rules.lock);
	return status;
}
