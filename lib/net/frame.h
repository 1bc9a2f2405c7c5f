/* The work for every packet. What is rare, or needs a pass over the data anyway, is out of line. */
#ifndef NET_FRAME_H
#define NET_FRAME_H

#include <rte_branch_prediction.h>

#include "net/net.h"

/* What the device has done to a frame: this, and the control word of a VLAN tag that it removed. */
#define NET_UDP_CHECKSUM_GOOD 0x10000u

#define NET_VLAN_ID_MASK 0x0fffu
#define NET_FRAGMENT_BITS RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)

bool net_unframe_slowly(struct net *net, uint8_t *frame, unsigned frame_bytes, unsigned offloads,
			struct link_datagram *datagram, uint64_t now_ns);
bool net_aim_template(struct net *net, struct net_template *template,
		      const struct link_datagram *datagram, uint64_t now_ns);
void net_finish_udp_checksum(struct rte_udp_hdr *udp);

/* On any queue of the link. */
static inline bool
net_is_bound(const struct net *net, uint16_t port)
{
	return atomic_load_explicit(&net->config.ports->users[port], memory_order_relaxed) > 0;
}

/* The one's complement sum. */
static inline uint16_t
net_add16(uint16_t a, uint16_t b)
{
	uint32_t sum = (uint32_t)a + b;

	return (uint16_t)(sum + (sum >> 16));
}

/* A header's words add up to a multiple of 0xffff exactly if its checksum is right. */
static inline bool
net_plain_ip_checksum_is_right(const struct rte_ipv4_hdr *ip)
{
	uint32_t words[sizeof(*ip) / sizeof(uint32_t)];

	memcpy(words, ip, sizeof(words));
	return ((uint64_t)words[0] + words[1] + words[2] + words[3] + words[4]) % 0xffff == 0;
}

static inline uint8_t
net_marks_of(uint8_t traffic_class)
{
	return (traffic_class & RTE_IPV4_HDR_ECN_MASK) == RTE_IPV4_HDR_ECN_CE ? LINK_MARK_CONGESTED
									      : 0;
}

/* All but the peer's IP address and the marks. */
static inline void
net_describe(struct link_datagram *datagram, struct rte_udp_hdr *udp)
{
	datagram->data = (uint8_t *)(udp + 1);
	datagram->peer.port = rte_be_to_cpu_16(udp->src_port);
	datagram->local_port = rte_be_to_cpu_16(udp->dst_port);
	datagram->length = rte_be_to_cpu_16(udp->dgram_len) - sizeof(*udp);
	datagram->local_id = 0; /* the link has one address */
}

/* What follows the Ethernet header and its VLAN tag. */
struct net_contents {
	uint8_t *start;
	unsigned bytes;
	uint16_t vlan;
	rte_be16_t ether_type;
};

/* The frame must be long enough to have a tag. */
static inline struct net_contents
net_contents_of(uint8_t *frame, unsigned frame_bytes, unsigned offloads)
{
	struct net_contents contents = {
		.start = frame + RTE_ETHER_HDR_LEN,
		.bytes = frame_bytes - RTE_ETHER_HDR_LEN,
		.vlan = offloads & NET_VLAN_ID_MASK,
		.ether_type = ((const struct rte_ether_hdr *)frame)->ether_type,
	};

	if (unlikely(contents.ether_type == RTE_BE16(RTE_ETHER_TYPE_VLAN)) && contents.vlan == 0) {
		const struct rte_vlan_hdr *tag = (const struct rte_vlan_hdr *)contents.start;

		contents.start += sizeof(*tag);
		contents.bytes -= sizeof(*tag);
		contents.vlan = rte_be_to_cpu_16(tag->vlan_tci) & NET_VLAN_ID_MASK;
		contents.ether_type = tag->eth_proto;
	}
	return contents;
}

/*
 * True if the frame holds a datagram for a bound port, or a report on one, which then points into
 * it. Any other frame has been answered, learnt from or counted as dropped.
 */
static inline bool
net_unframe(struct net *net, uint8_t *frame, unsigned frame_bytes, unsigned offloads,
	    struct link_datagram *datagram, uint64_t now_ns)
{
	if (unlikely(frame_bytes < NET_HEADER_BYTES + sizeof(struct rte_vlan_hdr) || !net->is_ipv4))
		return net_unframe_slowly(net, frame, frame_bytes, offloads, datagram, now_ns);

	struct net_contents contents = net_contents_of(frame, frame_bytes, offloads);
	struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)contents.start;
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)(ip + 1);
	/* Wraps to a huge number if the headers claim less than their own length. */
	unsigned length = rte_be_to_cpu_16(udp->dgram_len) - (unsigned)sizeof(*udp);

	if (likely(memcmp(frame, &net->config.mac, RTE_ETHER_ADDR_LEN) == 0 &&
		   contents.vlan == net->config.vlan &&
		   contents.ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
		   ip->version_ihl == RTE_IPV4_VHL_DEF &&
		   !(ip->fragment_offset & NET_FRAGMENT_BITS) && ip->next_proto_id == IPPROTO_UDP &&
		   ip->dst_addr == link_address_ipv4(&net->config.subnet.address) &&
		   length <= net->datagram_bytes &&
		   length + NET_MTU_OVERHEAD_BYTES <= contents.bytes &&
		   length + NET_MTU_OVERHEAD_BYTES == rte_be_to_cpu_16(ip->total_length) &&
		   (udp->dgram_cksum == 0 || offloads & NET_UDP_CHECKSUM_GOOD) &&
		   net_plain_ip_checksum_is_right(ip) &&
		   net_is_bound(net, rte_be_to_cpu_16(udp->dst_port)))) {
		net_describe(datagram, udp);
		link_address_set_ipv4(&datagram->peer, ip->src_addr);
		datagram->marks = net_marks_of(ip->type_of_service);
		return true;
	}
	return net_unframe_slowly(net, frame, frame_bytes, offloads, datagram, now_ns);
}

/* Copies the last `bytes` of the headers, and the four before them if there is a VLAN tag. */
static inline void
net_copy_headers(const struct net *net, const struct net_headers *headers, struct rte_udp_hdr *udp,
		 size_t bytes)
{
	const uint8_t *from = headers->bytes + sizeof(headers->bytes) - bytes;
	uint8_t *to = (uint8_t *)udp - bytes;

	memcpy(to, from, bytes);
	if (unlikely(net->config.vlan))
		memcpy(to - RTE_VLAN_HLEN, from - RTE_VLAN_HLEN, RTE_VLAN_HLEN);
}

/* A server answers many hosts in turn, so each has a template of its own, as far as they go. */
static inline struct net_template *
net_template_for(struct net *net, const struct link_datagram *datagram)
{
	return &net->templates[neighbours_set_of(&datagram->peer)];
}

/* The template must be aimed at the datagram's peer. */
static inline void
net_write_headers(const struct net *net, const struct net_template *template,
		  const struct link_datagram *datagram, bool offloaded)
{
	const struct net_headers *headers =
		&template->headers[(datagram->marks & LINK_MARK_HIGH_PRIORITY) != 0];
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)datagram->data - 1;
	uint16_t udp_bytes = datagram->length + sizeof(*udp);
	/* Over IPv4 a checksum that would cost time stays zero: Weft's packets have their own. */
	struct rte_udp_hdr header = {
		.src_port = rte_cpu_to_be_16(datagram->local_port),
		.dst_port = rte_cpu_to_be_16(datagram->peer.port),
		.dgram_len = rte_cpu_to_be_16(udp_bytes),
	};

	if (offloaded || unlikely(!net->is_ipv4))
		header.dgram_cksum = net_add16(template->pseudo_sum, header.dgram_len);
	*udp = header;
	if (likely(net->is_ipv4)) {
		struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)udp - 1;
		rte_be16_t total_length = rte_cpu_to_be_16(udp_bytes + sizeof(*ip));

		net_copy_headers(net, headers, udp, RTE_ETHER_HDR_LEN + sizeof(*ip));
		ip->total_length = total_length;
		ip->hdr_checksum = ~net_add16(headers->ip_sum, total_length);
	} else {
		struct rte_ipv6_hdr *ip = (struct rte_ipv6_hdr *)udp - 1;

		net_copy_headers(net, headers, udp, RTE_ETHER_HDR_LEN + sizeof(*ip));
		ip->payload_len = header.dgram_len;
		if (!offloaded)
			net_finish_udp_checksum(udp);
	}
}

/*
 * Writes net->header_bytes of headers in front of the datagram's data. False if it cannot go yet:
 * then a copy waits for the next hop's address, or it has been counted as dropped.
 */
static inline bool
net_frame(struct net *net, const struct link_datagram *datagram, uint64_t now_ns)
{
	struct net_template *template = net_template_for(net, datagram);

	if (unlikely(now_ns >= template->expiry_ns || template->generation != net->generation ||
		     memcmp(template->destination, datagram->peer.ip,
			    sizeof(template->destination)) != 0) &&
	    !net_aim_template(net, template, datagram, now_ns))
		return false;
	net_write_headers(net, template, datagram, net->config.offloads_udp_checksum);
	return true;
}

#endif
