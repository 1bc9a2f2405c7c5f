#include "test/unit/drivers/mlx5/card.h"

#include <arpa/inet.h>
#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "test/unit/drivers/host.h"

#define STAND_IN "net_af_packet_card"
#define LOG_BYTES 4096

#define WRAP(function) __typeof__(function) __wrap_##function, __real_##function

WRAP(ioctl);
WRAP(rte_dev_probe);
WRAP(rte_eal_has_pci);
WRAP(rte_eth_dev_callback_register);
WRAP(rte_eth_dev_configure);
WRAP(rte_eth_dev_get_port_by_name);
WRAP(rte_eth_dev_info_get);
WRAP(rte_eth_dev_start);
WRAP(rte_eth_dev_stop);
WRAP(rte_flow_create);
WRAP(rte_flow_destroy);
WRAP(rte_flow_isolate);

struct rte_flow {
	uint16_t udp_port;
};

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char calls[LOG_BYTES];
static atomic_bool refusing;
static atomic_uint rule_count;
static struct {
	uint16_t port_id;
	rte_eth_dev_cb_fn function;
	void *argument;
} on_removal;

static void __attribute__((format(printf, 1, 2))) say(const char *format, ...)
{
	va_list arguments;

	pthread_mutex_lock(&log_lock);
	va_start(arguments, format);
	vsnprintf(calls + strlen(calls), sizeof(calls) - strlen(calls), format, arguments);
	va_end(arguments);
	pthread_mutex_unlock(&log_lock);
}

const char *
card_take_log(void)
{
	static char taken[LOG_BYTES];

	pthread_mutex_lock(&log_lock);
	memcpy(taken, calls, sizeof(taken));
	calls[0] = '\0';
	pthread_mutex_unlock(&log_lock);
	return taken;
}

bool
card_log_has(const char *words)
{
	pthread_mutex_lock(&log_lock);

	bool found = strstr(calls, words);

	pthread_mutex_unlock(&log_lock);
	return found;
}

void
card_refuse_next_rule(void)
{
	refusing = true;
}

void
card_remove(void)
{
	on_removal.function(on_removal.port_id, RTE_ETH_EVENT_INTR_RMV, on_removal.argument, NULL);
}

unsigned
card_rule_count(void)
{
	return rule_count;
}

int
__wrap_ioctl(int descriptor, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);

	struct vlan_ioctl_args *vlan = va_arg(arguments, void *);

	va_end(arguments);
	if (request != SIOCGIFVLAN || strcmp(vlan->device1, CARD_VLAN_INTERFACE) != 0)
		return __real_ioctl(descriptor, request, vlan);
	if (vlan->cmd == GET_VLAN_VID_CMD)
		vlan->u.VID = CARD_VLAN;
	else
		memcpy(vlan->u.device2, "cx0", sizeof("cx0"));
	return 0;
}

int
__wrap_rte_eal_has_pci(void)
{
	return 1;
}

int
__wrap_rte_dev_probe(const char *text)
{
	size_t length = strlen(text);

	if (strncmp(text, CARD_PCI, strlen(CARD_PCI)) != 0)
		return -ENODEV;
	say("probe %.*s; ", (int)(length - (text[length - 1] == ',')), text);
	return __real_rte_dev_probe(STAND_IN ",iface=cx0,qpairs=2,framecnt=64");
}

int
__wrap_rte_eth_dev_get_port_by_name(const char *name, uint16_t *port_id)
{
	return __real_rte_eth_dev_get_port_by_name(strcmp(name, CARD_PCI) == 0 ? STAND_IN : name,
						   port_id);
}

int
__wrap_rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *info)
{
	int status = __real_rte_eth_dev_info_get(port_id, info);

	if (status == 0 && strcmp(rte_dev_name(info->device), STAND_IN) == 0)
		info->driver_name = "mlx5_pci";
	return status;
}

int
__wrap_rte_eth_dev_callback_register(uint16_t port_id, enum rte_eth_event_type event,
				     rte_eth_dev_cb_fn function, void *argument)
{
	if (event == RTE_ETH_EVENT_INTR_RMV) {
		on_removal.port_id = port_id;
		on_removal.function = function;
		on_removal.argument = argument;
	}
	return __real_rte_eth_dev_callback_register(port_id, event, function, argument);
}

int
__wrap_rte_eth_dev_configure(uint16_t port_id, uint16_t receive_queues, uint16_t transmit_queues,
			     const struct rte_eth_conf *conf)
{
	struct rte_eth_conf without_interrupts = *conf;

	say("configure mtu %u; ", conf->rxmode.mtu);
	without_interrupts.intr_conf.rxq = 0;
	return __real_rte_eth_dev_configure(port_id, receive_queues, transmit_queues,
					    &without_interrupts);
}

int
__wrap_rte_eth_dev_start(uint16_t port_id)
{
	say("start; ");
	return __real_rte_eth_dev_start(port_id);
}

int
__wrap_rte_eth_dev_stop(uint16_t port_id)
{
	say("stop; ");
	return __real_rte_eth_dev_stop(port_id);
}

int
__wrap_rte_flow_isolate(uint16_t port_id __rte_unused, int set,
			struct rte_flow_error *error __rte_unused)
{
	say("isolate %d; ", set);
	return 0;
}

/* Says what the item matches under its mask, so that a wrong mask shows. */
static void
say_item(const struct rte_flow_item *item, struct rte_flow *flow)
{
	union {
		struct rte_flow_item_vlan vlan;
		struct rte_flow_item_ipv4 ipv4;
		struct rte_flow_item_ipv6 ipv6;
		struct rte_flow_item_udp udp;
		uint8_t bytes[sizeof(struct rte_flow_item_ipv6)];
	} match = { .bytes = { 0 } };
	static const int sizes[] = {
		[RTE_FLOW_ITEM_TYPE_VLAN] = sizeof(match.vlan),
		[RTE_FLOW_ITEM_TYPE_IPV4] = sizeof(match.ipv4),
		[RTE_FLOW_ITEM_TYPE_IPV6] = sizeof(match.ipv6),
		[RTE_FLOW_ITEM_TYPE_UDP] = sizeof(match.udp),
	};
	char ip[INET6_ADDRSTRLEN];

	for (int i = 0; item->spec && i < sizes[item->type]; i++)
		match.bytes[i] =
			((const uint8_t *)item->spec)[i] & ((const uint8_t *)item->mask)[i];
	switch (item->type) {
	case RTE_FLOW_ITEM_TYPE_ETH:
		say("eth ");
		break;
	case RTE_FLOW_ITEM_TYPE_VLAN:
		say("vlan %u ", ntohs(match.vlan.hdr.vlan_tci));
		break;
	case RTE_FLOW_ITEM_TYPE_IPV4:
		say("ipv4 %s ", inet_ntop(AF_INET, &match.ipv4.hdr.dst_addr, ip, sizeof(ip)));
		break;
	case RTE_FLOW_ITEM_TYPE_IPV6:
		say("ipv6 %s ", inet_ntop(AF_INET6, &match.ipv6.hdr.dst_addr, ip, sizeof(ip)));
		break;
	case RTE_FLOW_ITEM_TYPE_UDP:
		flow->udp_port = ntohs(match.udp.hdr.dst_port);
		say("udp %u ", flow->udp_port);
		break;
	default:
		say("unknown ");
	}
}

static void
say_action(const struct rte_flow_action *action)
{
	const struct rte_flow_action_rss *rss = action->conf;

	if (action->type == RTE_FLOW_ACTION_TYPE_QUEUE) {
		say("queue %u", ((const struct rte_flow_action_queue *)action->conf)->index);
	} else if (action->type == RTE_FLOW_ACTION_TYPE_RSS && (rss->types & RTE_ETH_RSS_UDP)) {
		say("rss");
		for (unsigned i = 0; i < rss->queue_num; i++)
			say(" %u", rss->queue[i]);
	} else {
		say("unknown");
	}
}

struct rte_flow *
__wrap_rte_flow_create(uint16_t port_id __rte_unused, const struct rte_flow_attr *attributes,
		       const struct rte_flow_item pattern[], const struct rte_flow_action actions[],
		       struct rte_flow_error *error)
{
	if (atomic_exchange(&refusing, false) || !attributes->ingress || attributes->group != 0) {
		rte_flow_error_set(error, ENOSPC, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL,
				   "the table is full");
		return NULL;
	}

	struct rte_flow *flow = calloc(1, sizeof(*flow));

	for (; pattern->type != RTE_FLOW_ITEM_TYPE_END; pattern++)
		say_item(pattern, flow);
	for (; actions->type != RTE_FLOW_ACTION_TYPE_END; actions++)
		say_action(actions);
	say("; ");
	rule_count++;
	return flow;
}

int
__wrap_rte_flow_destroy(uint16_t port_id __rte_unused, struct rte_flow *flow,
			struct rte_flow_error *error __rte_unused)
{
	say("destroy %u; ", flow->udp_port);
	free(flow);
	rule_count--;
	return 0;
}
