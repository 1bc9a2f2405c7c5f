#include "net/arp.h"

#include <rte_arp.h>

#include "net/packet.h"
#include "net/resolution.h"

static const struct rte_ether_addr broadcast = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

static void
send_arp(struct net *net, uint16_t opcode, const struct rte_ether_addr *mac, rte_be32_t ip)
{
	struct rte_arp_hdr arp = {
		.arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
		.arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.arp_hlen = RTE_ETHER_ADDR_LEN,
		.arp_plen = sizeof(ip),
		.arp_opcode = rte_cpu_to_be_16(opcode),
		.arp_data.arp_sha = net->config.mac,
		.arp_data.arp_sip = link_address_ipv4(&net->config.subnet.address),
		.arp_data.arp_tip = ip,
	};

	if (opcode == RTE_ARP_OP_REPLY)
		arp.arp_data.arp_tha = *mac;
	count(net, opcode == RTE_ARP_OP_REPLY ? LINK_ARP_REPLIES_SENT : LINK_ARP_REQUESTS_SENT);
	memcpy(draft_of(net), &arp, sizeof(arp));
	packet_send_frame(net, mac, RTE_ETHER_TYPE_ARP, sizeof(arp));
}

void
arp_ask(struct net *net, const struct link_address *neighbour, const struct rte_ether_addr *mac)
{
	send_arp(net, RTE_ARP_OP_REQUEST, mac ? mac : &broadcast, link_address_ipv4(neighbour));
}

/* An announcement is a request for one's own address (RFC 5227). */
void
arp_announce(struct net *net)
{
	arp_ask(net, &net->config.subnet.address, NULL);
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
arp_receive(struct net *net, const uint8_t *packet, unsigned packet_bytes, uint64_t now_ns)
{
	const struct rte_arp_hdr *arp = (const struct rte_arp_hdr *)packet;

	if (packet_bytes < sizeof(*arp)) {
		count(net, LINK_DROP_TRUNCATED);
		return;
	}
	if (!is_well_formed(arp)) {
		count(net, LINK_DROP_MALFORMED);
		return;
	}

	const struct rte_arp_ipv4 *data = &arp->arp_data;
	rte_be32_t own_ip = link_address_ipv4(&net->config.subnet.address);
	/* A hub or a virtual switch may hand this host its own broadcasts. */
	bool is_echo =
		rte_is_same_ether_addr(&data->arp_sha, &net->config.mac) && data->arp_sip == own_ip;
	bool for_us = data->arp_tip == own_ip && !is_echo;
	struct neighbour_update update = { .mac = data->arp_sha, .overheard = !for_us };

	link_address_set_ipv4(&update.neighbour, data->arp_sip);
	if (data->arp_sip == own_ip && !is_echo)
		count(net, LINK_ADDRESS_CONFLICTS);
	if (for_us && arp->arp_opcode == RTE_BE16(RTE_ARP_OP_REQUEST) && !kernel_speaks_for(net))
		send_arp(net, RTE_ARP_OP_REPLY, &data->arp_sha, data->arp_sip);
	/* An announcement may matter to another queue, even if it does not to this one. */
	if (subnet_is_neighbour(&net->config.subnet, &update.neighbour) &&
	    (for_us || data->arp_tip == data->arp_sip ||
	     resolution_cares_about(net, &update.neighbour)))
		resolution_hear(net, &update, now_ns);
	else if (!for_us)
		count(net, LINK_DROP_OTHER_HOST);
}
