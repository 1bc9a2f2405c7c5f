/* The work for every packet. Whatever is not plain IPv4 and UDP leaves for ipv4.c. */
#ifndef NET_FRAME_H
#define NET_FRAME_H

#include <rte_branch_prediction.h>

#include "net/net.h"

#define NET_FRAGMENT_BITS RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)

bool net_unframe_slowly(struct net *net, uint8_t *frame, unsigned frame_bytes,
			struct link_datagram *datagram);
bool net_aim_template(struct net *net, const struct link_datagram *datagram, uint64_t now_ns);

static inline bool
net_is_bound(const struct net *net, uint16_t port)
{
	return net->bound_ports[port / 64] >> port % 64 & 1;
}

/* A header's words add up to a multiple of 0xffff exactly if its checksum is right. */
static inline bool
net_plain_ip_checksum_is_right(const struct rte_ipv4_hdr *ip)
{
	uint32_t words[sizeof(*ip) / sizeof(uint32_t)];

	memcpy(words, ip, sizeof(words));
	return ((uint64_t)words[0] + words[1] + words[2] + words[3] + words[4]) % 0xffff == 0;
}

static inline void
net_describe(struct link_datagram *datagram, const struct rte_ipv4_hdr *ip, struct rte_udp_hdr *udp)
{
	bool congested = (ip->type_of_service & RTE_IPV4_HDR_ECN_MASK) == RTE_IPV4_HDR_ECN_CE;

	datagram->data = (uint8_t *)(udp + 1);
	link_address_set_ipv4(&datagram->peer, ip->src_addr);
	datagram->peer.port = rte_be_to_cpu_16(udp->src_port);
	datagram->local_port = rte_be_to_cpu_16(udp->dst_port);
	datagram->length = rte_be_to_cpu_16(udp->dgram_len) - sizeof(*udp);
	datagram->marks = congested ? LINK_MARK_CONGESTED : 0;
}

/*
 * True if the frame holds a datagram for a bound port, which then points into it. Any other frame
 * has been answered, learnt from or counted as dropped.
 */
static inline bool
net_unframe(struct net *net, uint8_t *frame, unsigned frame_bytes, struct link_datagram *datagram)
{
	if (unlikely(frame_bytes < NET_HEADER_BYTES))
		return net_unframe_slowly(net, frame, frame_bytes, datagram);

	struct net_header *header = (struct net_header *)frame;
	const struct rte_ipv4_hdr *ip = &header->ip;
	/* Wraps to a huge number if the headers claim less than their own length. */
	unsigned length = rte_be_to_cpu_16(header->udp.dgram_len) - (unsigned)sizeof(header->udp);

	if (likely(memcmp(&header->ethernet.dst_addr, &net->config.mac, RTE_ETHER_ADDR_LEN) == 0 &&
		   header->ethernet.ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
		   ip->version_ihl == RTE_IPV4_VHL_DEF &&
		   !(ip->fragment_offset & NET_FRAGMENT_BITS) && ip->next_proto_id == IPPROTO_UDP &&
		   ip->dst_addr == net->config.subnet.ip && length <= net->config.datagram_bytes &&
		   length + NET_HEADER_BYTES <= frame_bytes &&
		   length + NET_MTU_OVERHEAD_BYTES == rte_be_to_cpu_16(ip->total_length) &&
		   header->udp.dgram_cksum == 0 && net_plain_ip_checksum_is_right(ip) &&
		   net_is_bound(net, rte_be_to_cpu_16(header->udp.dst_port)))) {
		net_describe(datagram, ip, &header->udp);
		return true;
	}
	return net_unframe_slowly(net, frame, frame_bytes, datagram);
}

/*
 * Writes NET_HEADER_BYTES of headers in front of the datagram's data. False if it cannot go yet:
 * then a copy waits for the neighbour's address, or it has been counted as dropped.
 */
static inline bool
net_frame(struct net *net, const struct link_datagram *datagram, uint64_t now_ns)
{
	const struct net_template *template = &net->template;

	if (unlikely(!template->valid || memcmp(template->destination, datagram->peer.ip,
						sizeof(template->destination)) != 0) &&
	    !net_aim_template(net, datagram, now_ns))
		return false;

	struct net_header *header = (struct net_header *)(datagram->data - NET_HEADER_BYTES);
	rte_be16_t total_length = rte_cpu_to_be_16(datagram->length + NET_MTU_OVERHEAD_BYTES);
	uint32_t sum = template->ip_sum + total_length;
	/* Its checksum stays zero: every Weft packet has a stronger one of its own. */
	struct rte_udp_hdr udp = {
		.src_port = rte_cpu_to_be_16(datagram->local_port),
		.dst_port = rte_cpu_to_be_16(datagram->peer.port),
		.dgram_len = rte_cpu_to_be_16(datagram->length + sizeof(udp)),
	};

	memcpy(header, &template->header, offsetof(struct net_header, udp));
	header->ip.total_length = total_length;
	header->ip.hdr_checksum = (uint16_t) ~(sum + (sum >> 16));
	header->udp = udp;
	return true;
}

#endif
