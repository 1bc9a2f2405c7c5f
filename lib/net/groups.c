#include "net/groups.h"

#include <netinet/icmp6.h>

#include "support/util.h"

#define ANSWER_DELAY_MAX_MS 1000u

/* All nodes is never reported. */
#define FIRST_REPORTED 1

/* A version 1 report, and the start of any query. */
struct message {
	uint8_t type, code;
	uint16_t checksum;
	rte_be16_t delay_ms, reserved;
	uint8_t group[16];
};

struct report_v2 {
	uint8_t type, code;
	uint16_t checksum;
	rte_be16_t reserved, record_count;
	struct record {
		uint8_t type, extra_words;
		rte_be16_t source_count;
		uint8_t group[16];
	} records[];
};

const struct link_address group_of_all_nodes = { .ip = { 0xff, 0x02, [15] = 0x01 } };
static const struct link_address mld_routers = { .ip = { 0xff, 0x02, [15] = 0x16 } };

struct link_address
group_soliciting(const struct link_address *address)
{
	const uint8_t *ip = address->ip;

	return (struct link_address){ .ip = { 0xff, 0x02, [11] = 0x01, 0xff, ip[13], ip[14],
					      ip[15] } };
}

struct link_address
group_of_everyone(const struct link_address *like)
{
	struct link_address group = group_of_all_nodes;

	if (link_address_is_ipv4(like))
		link_address_set_ipv4(&group, htonl(INADDR_ALLHOSTS_GROUP));
	return group;
}

struct rte_ether_addr
group_mac(const struct link_address *group)
{
	const uint8_t *ip = group->ip;

	if (link_address_is_ipv4(group))
		return (struct rte_ether_addr){ { 0x01, 0x00, 0x5e, ip[13] & 0x7f, ip[14],
						  ip[15] } };
	return (struct rte_ether_addr){ { GROUP_MAC_BYTE, GROUP_MAC_BYTE, ip[12], ip[13], ip[14],
					  ip[15] } };
}

bool
groups_include(const struct net *net, const struct link_address *address)
{
	for (unsigned i = 0; i < net->group_count; i++)
		if (link_address_same_host(&net->groups[i], address))
			return true;
	return false;
}

void
groups_init(struct net *net)
{
	const struct link_address wanted[NET_GROUPS_MAX] = {
		group_of_all_nodes,
		group_soliciting(&net->config.subnet.address),
		group_soliciting(&net->link_local),
	};

	for (unsigned i = 0; i < RTE_DIM(wanted); i++)
		if (!groups_include(net, &wanted[i]))
			net->groups[net->group_count++] = wanted[i];
}

unsigned
net_groups(const struct net *net, struct rte_ether_addr *groups)
{
	for (unsigned i = 0; i < net->group_count; i++)
		groups[i] = group_mac(&net->groups[i]);
	return net->group_count;
}

static void
send_report(struct net *net, const struct link_address *destination, unsigned bytes)
{
	const struct envelope envelope = {
		.mac = group_mac(destination),
		.source = net->link_local,
		.destination = *destination,
		.hop_limit = 1,
		.alerts_routers = true,
	};

	count(net, LINK_GROUP_REPORTS_SENT);
	packet_send_icmp(net, envelope, bytes);
}

static void
report_v1(struct net *net)
{
	struct message *message = (struct message *)draft_of(net);

	for (unsigned i = FIRST_REPORTED; i < net->group_count; i++) {
		*message = (struct message){ .type = MLD_LISTENER_REPORT };
		memcpy(message->group, net->groups[i].ip, sizeof(message->group));
		send_report(net, &net->groups[i], sizeof(*message));
	}
}

static void
report_v2(struct net *net, uint8_t record_type)
{
	struct report_v2 *report = (struct report_v2 *)draft_of(net);
	unsigned records = net->group_count - FIRST_REPORTED;

	*report = (struct report_v2){ .type = MLD_V2_REPORT,
				      .record_count = rte_cpu_to_be_16(records) };
	for (unsigned i = 0; i < records; i++) {
		struct record *record = &report->records[i];

		*record = (struct record){ .type = record_type };
		memcpy(record->group, net->groups[FIRST_REPORTED + i].ip, sizeof(record->group));
	}
	send_report(net, &mld_routers, sizeof(*report) + records * sizeof(struct record));
}

void
groups_report(struct net *net, bool joined, uint64_t now_ns)
{
	if (now_ns < net->old_querier_until_ns)
		report_v1(net);
	else
		report_v2(net, joined ? RECORD_TO_EXCLUDE : RECORD_IS_EXCLUDE);
}

/* Hosts must not all answer at once. Their addresses spread them as well as chance would. */
uint64_t
groups_answer_delay_ns(const struct net *net, unsigned delay_ms)
{
	unsigned share = net->config.mac.addr_bytes[RTE_ETHER_ADDR_LEN - 1];

	return MIN(delay_ms, ANSWER_DELAY_MAX_MS) * MS_NS * share / (UINT8_MAX + 1);
}

void
groups_receive_query(struct net *net, const struct packet *packet)
{
	const struct message *query = (const struct message *)packet->payload;
	struct link_address group = { 0 };

	if (packet->payload_bytes < sizeof(*query) ||
	    !link_address_is_link_local(&packet->source)) {
		count(net, LINK_DROP_MALFORMED);
		return;
	}
	memcpy(group.ip, query->group, sizeof(group.ip));

	unsigned delay_ms = rte_be_to_cpu_16(query->delay_ms);
	bool old_version = packet->payload_bytes == sizeof(*query);

	if (net_is_tapped(net))
		net->config.taps->hear_query(net, &group, delay_ms, old_version, packet->now_ns);
	if (kernel_speaks_for(net) ||
	    (!link_address_is_any(&group) && !groups_include(net, &group))) {
		count(net, LINK_DROP_OTHER_HOST);
		return;
	}
	if (old_version)
		net->old_querier_until_ns = packet->now_ns + OLD_QUERIER_NS;
	net->membership_ns =
		MIN(net->membership_ns, packet->now_ns + groups_answer_delay_ns(net, delay_ms));
	net->deadline_ns = MIN(net->deadline_ns, net->membership_ns);
}
