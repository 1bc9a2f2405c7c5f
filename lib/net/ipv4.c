/* What frame.h leaves aside: frames that are unusual or unwanted, and a new destination. */
#include "net/arp.h"
#include "net/frame.h"
#include "net/resolution.h"

#define TIME_TO_LIVE 64

static bool
drop(struct net *net, enum link_counter reason)
{
	net->config.counters[reason]++;
	return false;
}

static bool
udp_checksum_is_right(const struct rte_ipv4_hdr *ip, const struct rte_udp_hdr *udp)
{
	const struct {
		rte_be32_t source, destination;
		rte_be16_t protocol, length;
	} pseudo = { ip->src_addr, ip->dst_addr, RTE_BE16(IPPROTO_UDP), udp->dgram_len };
	uint32_t sum = rte_raw_cksum(&pseudo, sizeof(pseudo));

	return (sum + rte_raw_cksum(udp, rte_be_to_cpu_16(udp->dgram_len))) % 0xffff == 0;
}

static bool
receive_udp(struct net *net, const struct rte_ipv4_hdr *ip, uint8_t *packet, unsigned packet_bytes,
	    struct link_datagram *datagram)
{
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)packet;

	if (packet_bytes < sizeof(*udp))
		return drop(net, LINK_DROP_MALFORMED);

	unsigned udp_bytes = rte_be_to_cpu_16(udp->dgram_len);

	if (udp_bytes < sizeof(*udp) || udp_bytes > packet_bytes)
		return drop(net, LINK_DROP_MALFORMED);
	if (udp->dgram_cksum != 0 && !udp_checksum_is_right(ip, udp))
		return drop(net, LINK_DROP_UDP_CHECKSUM);
	if (!net_is_bound(net, rte_be_to_cpu_16(udp->dst_port)))
		return drop(net, LINK_DROP_CLOSED_PORT);
	if (udp_bytes - sizeof(*udp) > net->config.datagram_bytes)
		return drop(net, LINK_DROP_OVERSIZE);
	net_describe(datagram, ip, udp);
	return true;
}

static bool
receive_ipv4(struct net *net, uint8_t *packet, unsigned packet_bytes,
	     struct link_datagram *datagram)
{
	const struct rte_ipv4_hdr *ip = (const struct rte_ipv4_hdr *)packet;

	if (packet_bytes < sizeof(*ip))
		return drop(net, LINK_DROP_TRUNCATED);

	unsigned header_bytes = rte_ipv4_hdr_len(ip);
	unsigned total_bytes = rte_be_to_cpu_16(ip->total_length);

	if (ip->version_ihl >> 4 != IPVERSION || header_bytes < sizeof(*ip) ||
	    total_bytes < header_bytes)
		return drop(net, LINK_DROP_MALFORMED);
	if (total_bytes > packet_bytes)
		return drop(net, LINK_DROP_TRUNCATED);
	if (rte_raw_cksum(ip, header_bytes) != 0xffff)
		return drop(net, LINK_DROP_IP_CHECKSUM);
	if (ip->dst_addr != net->config.subnet.ip)
		return drop(net, LINK_DROP_OTHER_HOST);
	if (ip->next_proto_id != IPPROTO_UDP)
		return drop(net, LINK_DROP_OTHER_PROTOCOL);
	if (ip->fragment_offset & NET_FRAGMENT_BITS)
		return drop(net, LINK_DROP_FRAGMENT);
	return receive_udp(net, ip, packet + header_bytes, total_bytes - header_bytes, datagram);
}

bool
net_unframe_slowly(struct net *net, uint8_t *frame, unsigned frame_bytes,
		   struct link_datagram *datagram)
{
	const struct rte_ether_hdr *ethernet = (const struct rte_ether_hdr *)frame;

	if (frame_bytes < sizeof(*ethernet))
		return drop(net, LINK_DROP_TRUNCATED);
	if (!rte_is_same_ether_addr(&ethernet->dst_addr, &net->config.mac) &&
	    !rte_is_broadcast_ether_addr(&ethernet->dst_addr))
		return drop(net, LINK_DROP_OTHER_HOST);

	uint8_t *packet = frame + sizeof(*ethernet);
	unsigned packet_bytes = frame_bytes - sizeof(*ethernet);

	switch (rte_be_to_cpu_16(ethernet->ether_type)) {
	case RTE_ETHER_TYPE_IPV4:
		return receive_ipv4(net, packet, packet_bytes, datagram);
	case RTE_ETHER_TYPE_ARP:
		arp_receive(net, packet, packet_bytes);
		return false;
	default:
		return drop(net, LINK_DROP_OTHER_PROTOCOL);
	}
}

bool
net_aim_template(struct net *net, const struct link_datagram *datagram, uint64_t now_ns)
{
	struct net_template *template = &net->template;
	const struct rte_ether_addr *mac = neighbours_find(&net->neighbours, &datagram->peer);

	if (!mac) {
		if (!subnet_reaches(&net->config.subnet, &datagram->peer))
			return drop(net, LINK_DROP_NO_ROUTE);
		resolution_hold(net, datagram, now_ns);
		return false;
	}

	template->header.ethernet = (struct rte_ether_hdr){
		.dst_addr = *mac,
		.src_addr = net->config.mac,
		.ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4),
	};
	/* A packet that may not be fragmented needs no identification (RFC 6864). */
	template->header.ip = (struct rte_ipv4_hdr){
		.version_ihl = RTE_IPV4_VHL_DEF,
		.fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		.time_to_live = TIME_TO_LIVE,
		.next_proto_id = IPPROTO_UDP,
		.src_addr = net->config.subnet.ip,
		.dst_addr = link_address_ipv4(&datagram->peer),
	};
	template->ip_sum = rte_raw_cksum(&template->header.ip, sizeof(template->header.ip));
	memcpy(template->destination, datagram->peer.ip, sizeof(template->destination));
	template->valid = true;
	return true;
}
