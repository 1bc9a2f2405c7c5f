#include "net/arp.h"

#include <rte_arp.h>

#include "net/resolution.h"

static const struct rte_ether_addr broadcast = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

static void
send_arp(struct net *net, uint16_t opcode, const struct rte_ether_addr *mac, rte_be32_t ip)
{
	struct {
		struct rte_ether_hdr ethernet;
		struct rte_arp_hdr arp;
		uint8_t padding[RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN - RTE_ETHER_HDR_LEN -
				sizeof(struct rte_arp_hdr)];
	} frame = {
		.ethernet = { *mac, net->config.mac, RTE_BE16(RTE_ETHER_TYPE_ARP) },
		.arp.arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
		.arp.arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.arp.arp_hlen = RTE_ETHER_ADDR_LEN,
		.arp.arp_plen = sizeof(ip),
		.arp.arp_opcode = rte_cpu_to_be_16(opcode),
		.arp.arp_data.arp_sha = net->config.mac,
		.arp.arp_data.arp_sip = net->config.subnet.ip,
		.arp.arp_data.arp_tip = ip,
	};

	if (opcode == RTE_ARP_OP_REPLY)
		frame.arp.arp_data.arp_tha = *mac;
	net->config.send(net->config.context, &frame, sizeof(frame));
}

void
arp_ask(struct net *net, const struct link_address *neighbour)
{
	net->config.counters[LINK_ARP_REQUESTS_SENT]++;
	send_arp(net, RTE_ARP_OP_REQUEST, &broadcast, link_address_ipv4(neighbour));
}

static bool
is_well_formed(const struct rte_arp_hdr *arp)
{
	return arp->arp_hardware == RTE_BE16(RTE_ARP_HRD_ETHER) &&
	       arp->arp_protocol == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
	       arp->arp_hlen == RTE_ETHER_ADDR_LEN && arp->arp_plen == sizeof(rte_be32_t) &&
	       (arp->arp_opcode == RTE_BE16(RTE_ARP_OP_REQUEST) ||
		arp->arp_opcode == RTE_BE16(RTE_ARP_OP_REPLY)) &&
	       rte_is_valid_assigned_ether_addr(&arp->arp_data.arp_sha);
}

void
arp_receive(struct net *net, const uint8_t *packet, unsigned packet_bytes)
{
	const struct rte_arp_hdr *arp = (const struct rte_arp_hdr *)packet;
	uint64_t *counters = net->config.counters;

	if (packet_bytes < sizeof(*arp)) {
		counters[LINK_DROP_TRUNCATED]++;
		return;
	}
	if (!is_well_formed(arp)) {
		counters[LINK_DROP_MALFORMED]++;
		return;
	}

	const struct rte_arp_ipv4 *data = &arp->arp_data;
	bool for_us = data->arp_tip == net->config.subnet.ip;
	struct link_address sender = { 0 };

	link_address_set_ipv4(&sender, data->arp_sip);
	if (data->arp_sip == net->config.subnet.ip &&
	    !rte_is_same_ether_addr(&data->arp_sha, &net->config.mac))
		counters[LINK_ADDRESS_CONFLICTS]++;
	if (for_us && arp->arp_opcode == RTE_BE16(RTE_ARP_OP_REQUEST)) {
		counters[LINK_ARP_REPLIES_SENT]++;
		send_arp(net, RTE_ARP_OP_REPLY, &data->arp_sha, data->arp_sip);
	}
	/* Others' exchanges may update the table, but never fill it. */
	if (subnet_reaches(&net->config.subnet, &sender) &&
	    (for_us || resolution_cares_about(net, &sender)))
		resolution_learn(net, &sender, &data->arp_sha);
	else if (!for_us)
		counters[LINK_DROP_OTHER_HOST]++;
}
