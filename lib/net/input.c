/* Any received frame, from Ethernet up to UDP or ICMP. frame.h has a short cut for plain IPv4. */
#include <netinet/ip6.h>

#include "net/arp.h"
#include "net/frame.h"
#include "net/groups.h"
#include "net/icmp.h"
#include "support/util.h"

#define EXTENSION_UNIT_BYTES 8

static bool
receive_udp(struct net *net, const struct packet *packet, unsigned offloads,
	    struct link_datagram *datagram)
{
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)packet->payload;

	if (!link_address_same_host(&packet->destination, &net->config.subnet.address))
		return drop(net, LINK_DROP_OTHER_HOST);

	enum link_counter fault = packet_udp_fault(net, packet, offloads);

	if (fault != LINK_COUNTER_COUNT)
		return drop(net, fault);
	if (!net_is_bound(net, rte_be_to_cpu_16(udp->dst_port))) {
		icmp_refuse_port(net, packet);
		return drop(net, LINK_DROP_CLOSED_PORT);
	}
	if (rte_be_to_cpu_16(udp->dgram_len) - sizeof(*udp) > net->datagram_bytes)
		return drop(net, LINK_DROP_OVERSIZE);
	datagram->peer = packet->source;
	datagram->marks = net_marks_of(packet->traffic_class);
	net_describe(datagram, udp);
	return true;
}

/* Taps bring in their groups, broadcasts, and the queries for all hosts. */
static bool
is_for_taps(struct net *net, const struct link_address *destination)
{
	if (!net_is_tapped(net))
		return false;

	struct link_address everyone = group_of_everyone(destination);

	return link_address_same_host(destination, &everyone) ||
	       net->config.taps->listen_to(net, destination);
}

static bool
read_fragment_header(struct net *net, struct packet *packet)
{
	struct ip6_frag header;

	if (!net_is_tapped(net) || packet->payload_bytes < sizeof(header))
		return drop(net, LINK_DROP_FRAGMENT);
	memcpy(&header, packet->payload, sizeof(header));
	packet->fragment = (struct fragment){
		.id = header.ip6f_ident,
		.offset = rte_be_to_cpu_16(header.ip6f_offlg & IP6F_OFF_MASK),
		.more = header.ip6f_offlg & IP6F_MORE_FRAG,
	};
	packet->protocol = header.ip6f_nxt;
	packet->payload += sizeof(header);
	packet->payload_bytes -= sizeof(header);
	return true;
}

/* read_ipv4() and read_ipv6() fill in the packet, or count the drop and return false. */

static bool
read_ipv4(struct net *net, const struct net_contents *contents, struct packet *packet)
{
	const struct rte_ipv4_hdr *ip = (const struct rte_ipv4_hdr *)contents->start;

	if (contents->bytes < sizeof(*ip))
		return drop(net, LINK_DROP_TRUNCATED);

	unsigned header_bytes = rte_ipv4_hdr_len(ip);
	unsigned total_bytes = rte_be_to_cpu_16(ip->total_length);

	if (ip->version_ihl >> 4 != IPVERSION || header_bytes < sizeof(*ip) ||
	    total_bytes < header_bytes)
		return drop(net, LINK_DROP_MALFORMED);
	packet->cut_short = total_bytes > contents->bytes;
	if (packet->cut_short && (!net_is_tapped(net) || header_bytes > contents->bytes))
		return drop(net, LINK_DROP_TRUNCATED);
	if (rte_raw_cksum(ip, header_bytes) != 0xffff)
		return drop(net, LINK_DROP_IP_CHECKSUM);
	link_address_set_ipv4(&packet->source, ip->src_addr);
	link_address_set_ipv4(&packet->destination, ip->dst_addr);
	if (!owns_address(net, &packet->destination) && !is_for_taps(net, &packet->destination))
		return drop(net, LINK_DROP_OTHER_HOST);

	unsigned place = rte_be_to_cpu_16(ip->fragment_offset);

	packet->fragment = (struct fragment){
		.id = ip->packet_id,
		.offset = (place & RTE_IPV4_HDR_OFFSET_MASK) * FRAGMENT_UNIT_BYTES,
		.more = place & RTE_IPV4_HDR_MF_FLAG,
	};
	packet->payload = contents->start + header_bytes;
	packet->payload_bytes = MIN(total_bytes, contents->bytes) - header_bytes;
	packet->protocol = ip->next_proto_id;
	packet->traffic_class = ip->type_of_service;
	return true;
}

static bool
read_ipv6(struct net *net, const struct net_contents *contents, struct packet *packet)
{
	const struct rte_ipv6_hdr *ip = (const struct rte_ipv6_hdr *)contents->start;

	if (contents->bytes < sizeof(*ip))
		return drop(net, LINK_DROP_TRUNCATED);
	memcpy(packet->source.ip, &ip->src_addr, sizeof(ip->src_addr));
	memcpy(packet->destination.ip, &ip->dst_addr, sizeof(ip->dst_addr));
	packet->payload = contents->start + sizeof(*ip);
	packet->payload_bytes = rte_be_to_cpu_16(ip->payload_len);
	packet->protocol = ip->proto;
	packet->traffic_class = rte_be_to_cpu_32(ip->vtc_flow) >> RTE_IPV6_HDR_TC_SHIFT;
	packet->hop_limit = ip->hop_limits;
	if (contents->start[0] >> 4 != 6 || link_address_is_ipv4(&packet->source))
		return drop(net, LINK_DROP_MALFORMED);
	packet->cut_short = packet->payload_bytes > contents->bytes - sizeof(*ip);
	if (packet->cut_short && !net_is_tapped(net))
		return drop(net, LINK_DROP_TRUNCATED);
	packet->payload_bytes = MIN(packet->payload_bytes, contents->bytes - sizeof(*ip));
	if (!owns_address(net, &packet->destination) &&
	    !groups_include(net, &packet->destination) && !is_for_taps(net, &packet->destination))
		return drop(net, LINK_DROP_OTHER_HOST);

	while (packet->protocol == IPPROTO_HOPOPTS || packet->protocol == IPPROTO_DSTOPTS) {
		const struct ip6_ext *options = (const struct ip6_ext *)packet->payload;

		if (packet->payload_bytes < sizeof(*options))
			return drop(net, LINK_DROP_MALFORMED);

		unsigned bytes = (options->ip6e_len + 1u) * EXTENSION_UNIT_BYTES;

		if (packet->payload_bytes < bytes)
			return drop(net, LINK_DROP_MALFORMED);
		packet->protocol = options->ip6e_nxt;
		packet->payload += bytes;
		packet->payload_bytes -= bytes;
	}
	return packet->protocol != IPPROTO_FRAGMENT || read_fragment_header(net, packet);
}

static bool
is_for_our_mac(const struct net *net, const struct rte_ether_addr *mac)
{
	if (!net->has_address)
		return false;
	/* Which groups are wanted is decided by the IP address. */
	return rte_is_same_ether_addr(mac, &net->config.mac) || rte_is_broadcast_ether_addr(mac) ||
	       (rte_is_multicast_ether_addr(mac) && net_is_tapped(net)) ||
	       (!net->is_ipv4 && mac->addr_bytes[0] == GROUP_MAC_BYTE &&
		mac->addr_bytes[1] == GROUP_MAC_BYTE);
}

bool
net_unframe_slowly(struct net *net, uint8_t *frame, unsigned frame_bytes, unsigned offloads,
		   struct link_datagram *datagram, uint64_t now_ns)
{
	const struct rte_ether_hdr *ethernet = (const struct rte_ether_hdr *)frame;

	if (frame_bytes < sizeof(*ethernet) + sizeof(struct rte_vlan_hdr))
		return drop(net, LINK_DROP_TRUNCATED);
	if (!is_for_our_mac(net, &ethernet->dst_addr))
		return drop(net, LINK_DROP_OTHER_HOST);

	const struct net_contents contents = net_contents_of(frame, frame_bytes, offloads);
	uint16_t ether_type = rte_be_to_cpu_16(contents.ether_type);
	struct packet packet = { .ethernet = ethernet, .start = contents.start, .now_ns = now_ns };

	if (contents.vlan != net->config.vlan)
		return drop(net, LINK_DROP_OTHER_VLAN);
	if (ether_type == RTE_ETHER_TYPE_ARP && net->is_ipv4) {
		arp_receive(net, contents.start, contents.bytes, now_ns);
		return false;
	}
	if (ether_type != (net->is_ipv4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6))
		return drop(net, LINK_DROP_OTHER_PROTOCOL);
	if (!(net->is_ipv4 ? read_ipv4(net, &contents, &packet)
			   : read_ipv6(net, &contents, &packet)))
		return false;
	if (packet.protocol == IPPROTO_UDP && net_is_tapped(net) &&
	    net->config.taps->receive_udp(net, &packet, offloads))
		return false;
	if (unlikely(packet.cut_short || packet_is_fragment(&packet)))
		return drop(net, packet.cut_short ? LINK_DROP_TRUNCATED : LINK_DROP_FRAGMENT);
	if (likely(packet.protocol == IPPROTO_UDP))
		return receive_udp(net, &packet, offloads, datagram);
	if (net->is_ipv4 && packet.protocol == IPPROTO_IGMP && net_is_tapped(net)) {
		net->config.taps->receive_igmp(net, &packet);
		return false;
	}
	/* A tap's groups and broadcasts are not for pinging. */
	if (net->is_ipv4 && !owns_address(net, &packet.destination))
		return drop(net, LINK_DROP_OTHER_HOST);
	if (packet.protocol == (net->is_ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		return icmp_receive(net, &packet, datagram);
	return drop(net, LINK_DROP_OTHER_PROTOCOL);
}
