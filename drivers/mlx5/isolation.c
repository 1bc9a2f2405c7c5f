#include "drivers/mlx5/isolation.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "link/link.h"
#include "support/error.h"

#define VLAN_ID_MASK 0x0fff

struct rule {
	LIST_ENTRY(rule) entry;
	struct link_address local;
	int reservation;
	struct rte_flow *flow; /* NULL while the port restarts */
	unsigned queue_count;
	uint16_t queues[LINK_QUEUES_MAX];
};

/* The address as well as the port: the interface's other addresses stay the kernel's. */
struct match {
	struct rte_flow_item_vlan vlan;
	struct rte_flow_item_ipv4 ipv4;
	struct rte_flow_item_ipv6 ipv6;
	struct rte_flow_item_udp udp;
};

static struct match
make_match(const struct link_address *local, uint16_t vlan)
{
	struct match match = {
		.vlan.hdr.vlan_tci = rte_cpu_to_be_16(vlan),
		.ipv4.hdr.dst_addr = link_address_ipv4(local),
		.udp.hdr.dst_port = rte_cpu_to_be_16(local->port),
	};

	memcpy(&match.ipv6.hdr.dst_addr, local->ip, sizeof(local->ip));
	return match;
}

static struct rte_flow *
create_flow(uint16_t port_id, const struct link_address *local, uint16_t vlan,
	    const uint16_t *queues, unsigned count, struct rte_flow_error *error)
{
	struct link_address all_bits;

	memset(&all_bits, 0xff, sizeof(all_bits));

	bool ipv4 = link_address_is_ipv4(local);
	const struct match spec = make_match(local, vlan);
	const struct match mask = make_match(&all_bits, VLAN_ID_MASK);
	struct rte_flow_item pattern[5] = { { RTE_FLOW_ITEM_TYPE_ETH } };
	struct rte_flow_item *item = pattern + 1;

#define ITEM(TYPE, member) \
	((struct rte_flow_item){ RTE_FLOW_ITEM_TYPE_##TYPE, &spec.member, .mask = &mask.member })
	if (vlan)
		*item++ = ITEM(VLAN, vlan);
	*item++ = ipv4 ? ITEM(IPV4, ipv4) : ITEM(IPV6, ipv6);
	*item++ = ITEM(UDP, udp);
	item->type = RTE_FLOW_ITEM_TYPE_END;
#undef ITEM

	const struct rte_flow_action_queue queue = { queues[0] };
	const struct rte_flow_action_rss rss = {
		.types = ipv4 ? RTE_ETH_RSS_NONFRAG_IPV4_UDP : RTE_ETH_RSS_NONFRAG_IPV6_UDP,
		.queue_num = count,
		.queue = queues,
	};
	struct rte_flow_action actions[] = {
		{ RTE_FLOW_ACTION_TYPE_QUEUE, &queue },
		{ RTE_FLOW_ACTION_TYPE_END },
	};

	if (count > 1)
		actions[0] = (struct rte_flow_action){ RTE_FLOW_ACTION_TYPE_RSS, &rss };
	/* Group 0, because the others need CAP_SYS_RAWIO. */
	return rte_flow_create(port_id, &(struct rte_flow_attr){ .ingress = 1 }, pattern, actions,
			       error);
}

static void
destroy_flow(struct rule *rule, uint16_t port_id)
{
	struct rte_flow_error error;

	if (rule->flow)
		rte_flow_destroy(port_id, rule->flow, &error);
	rule->flow = NULL;
}

/* The old flow goes first, since two may not match alike. Meanwhile the socket swallows input. */
static int
replace_flow(struct rule *rule, uint16_t port_id, uint16_t vlan, const uint16_t *queues,
	     unsigned count)
{
	struct rte_flow_error error = { 0 };
	bool had_flow = rule->flow;

	destroy_flow(rule, port_id);
	rule->flow = create_flow(port_id, &rule->local, vlan, queues, count, &error);
	if (rule->flow) {
		rule->queue_count = count;
		memcpy(rule->queues, queues, count * sizeof(*queues));
		return 0;
	}

	int cause = rte_errno > 0 ? rte_errno : EIO;

	error_set(-cause, "the device refuses a flow rule for port %u: %s (%s)", rule->local.port,
		  error.message ? error.message : "no reason given", rte_strerror(cause));
	if (had_flow)
		rule->flow = create_flow(port_id, &rule->local, vlan, rule->queues,
					 rule->queue_count, &error);
	return -cause;
}

static void
remove_rule(struct rule *rule, uint16_t port_id)
{
	destroy_flow(rule, port_id);
	close(rule->reservation);
	LIST_REMOVE(rule, entry);
	free(rule);
}

/* The socket comes first: a rule would take the packets of a program that has the port. */
static int
add_rule(struct isolation *isolation, uint16_t port_id, uint16_t udp_port, const uint16_t *queues,
	 unsigned count)
{
	struct rule *rule = calloc(1, sizeof(*rule));

	if (!rule)
		return error_set(-ENOMEM, "out of memory");
	rule->local = isolation->address;
	rule->local.port = udp_port;

	int status = interface_reserve(&isolation->owner, &rule->local);

	if (status < 0) {
		free(rule);
		return status;
	}
	rule->reservation = status;
	LIST_INSERT_HEAD(&isolation->rules, rule, entry);
	status = replace_flow(rule, port_id, isolation->vlan, queues, count);
	if (status < 0)
		remove_rule(rule, port_id);
	return status;
}

int
isolation_steer(struct isolation *isolation, uint16_t port_id, uint16_t udp_port,
		const uint16_t *queues, unsigned count, bool restarting)
{
	struct rule *rule = LIST_FIRST(&isolation->rules);

	while (rule && rule->local.port != udp_port)
		rule = LIST_NEXT(rule, entry);
	if (count > 0)
		return rule ? replace_flow(rule, port_id, isolation->vlan, queues, count)
			    : add_rule(isolation, port_id, udp_port, queues, count);
	if (rule && restarting)
		destroy_flow(rule, port_id);
	else if (rule)
		remove_rule(rule, port_id);
	return 0;
}

void
isolation_clear(struct isolation *isolation, uint16_t port_id)
{
	for (struct rule *rule = LIST_FIRST(&isolation->rules), *next; rule; rule = next) {
		next = LIST_NEXT(rule, entry);
		remove_rule(rule, port_id);
	}
}
