/* What frame.h leaves aside when it sends: a new destination, and a checksum in software. */
#include "net/frame.h"
#include "net/packet.h"
#include "net/resolution.h"

#define ECN_CAPABLE 0x02 /* ECT(0) */

static void
write_headers(const struct net *net, struct net_headers *headers, const struct envelope *envelope)
{
	uint8_t *end = headers->bytes + sizeof(headers->bytes);

	packet_wrap(net, envelope, end, 0);
	if (net->is_ipv4) {
		struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)end - 1;

		ip->total_length = 0;
		ip->hdr_checksum = 0;
		headers->ip_sum = rte_raw_cksum(ip, sizeof(*ip));
	}
}

bool
net_aim_template(struct net *net, struct net_template *template,
		 const struct link_datagram *datagram, uint64_t now_ns)
{
	const struct link_address *next_hop = subnet_next_hop(&net->config.subnet, &datagram->peer);

	if (!next_hop)
		return drop(net, LINK_DROP_NO_ROUTE);

	const struct neighbour *neighbour = neighbours_find(&net->neighbours, next_hop);

	if (!neighbour) {
		resolution_hold(net, next_hop, datagram, now_ns);
		return false;
	}

	struct envelope envelope = {
		.mac = neighbour->mac,
		.source = net->config.subnet.address,
		.destination = datagram->peer,
		.protocol = IPPROTO_UDP,
		.hop_limit = HOP_LIMIT,
	};

	for (unsigned priority = 0; priority < RTE_DIM(template->headers); priority++) {
		envelope.traffic_class = net->config.dscp[priority] << DSCP_SHIFT | ECN_CAPABLE;
		write_headers(net, &template->headers[priority], &envelope);
	}
	template->pseudo_sum =
		packet_pseudo_sum(&envelope.source, &envelope.destination, IPPROTO_UDP, 0);
	memcpy(template->destination, datagram->peer.ip, sizeof(template->destination));
	template->generation = net->generation;
	template->expiry_ns = resolution_use(net, next_hop, neighbour, now_ns);
	return true;
}

/* Does what a device would: the field holds the pseudo-header's sum. */
void
net_finish_udp_checksum(struct rte_udp_hdr *udp)
{
	uint16_t checksum = ~rte_raw_cksum(udp, rte_be_to_cpu_16(udp->dgram_len));

	udp->dgram_cksum = checksum ? checksum : 0xffff;
}
