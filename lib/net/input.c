/* Any received frame, from Ethernet up to UDP or ICMP. frame.h has a short cut for plain IPv4. */
#include <netinet/ip6.h>

#include "net/arp.h"
#include "net/frame.h"
#include "net/groups.h"
#include "net/icmp.h"

#define EXTENSION_UNIT_BYTES 8

static bool
receive_udp(struct net *net, const struct packet *packet, unsigned offloads,
	    struct link_datagram *datagram)
{
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)packet->payload;

	if (!link_address_same_host(&packet->destination, &net->config.subnet.address))
		return drop(net, LINK_DROP_OTHER_HOST);
	if (packet->payload_bytes < sizeof(*udp))
		return drop(net, LINK_DROP_MALFORMED);

	unsigned udp_bytes = rte_be_to_cpu_16(udp->dgram_len);

	if (udp_bytes < sizeof(*udp) || udp_bytes > packet->payload_bytes)
		return drop(net, LINK_DROP_MALFORMED);
	if (udp->dgram_cksum == 0 ? !net->is_ipv4
				  : !(offloads & NET_UDP_CHECKSUM_GOOD) &&
					    !packet_checksum_is_right(packet, udp_bytes))
		return drop(net, LINK_DROP_UDP_CHECKSUM);
	if (!net_is_bound(net, rte_be_to_cpu_16(udp->dst_port))) {
		icmp_refuse_port(net, packet);
		return drop(net, LINK_DROP_CLOSED_PORT);
	}
	if (udp_bytes - sizeof(*udp) > net->datagram_bytes)
		return drop(net, LINK_DROP_OVERSIZE);
	datagram->peer = packet->source;
	datagram->marks = net_marks_of(packet->traffic_class);
	net_describe(datagram, udp);
	return true;
}

/* These two fill in the packet, or count why it is of no use. */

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
	if (total_bytes > contents->bytes)
		return drop(net, LINK_DROP_TRUNCATED);
	if (rte_raw_cksum(ip, header_bytes) != 0xffff)
		return drop(net, LINK_DROP_IP_CHECKSUM);
	if (ip->dst_addr != link_address_ipv4(&net->config.subnet.address))
		return drop(net, LINK_DROP_OTHER_HOST);
	if (ip->fragment_offset & NET_FRAGMENT_BITS)
		return drop(net, LINK_DROP_FRAGMENT);
	link_address_set_ipv4(&packet->source, ip->src_addr);
	link_address_set_ipv4(&packet->destination, ip->dst_addr);
	packet->payload = contents->start + header_bytes;
	packet->payload_bytes = total_bytes - header_bytes;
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
	if (packet->payload_bytes > contents->bytes - sizeof(*ip))
		return drop(net, LINK_DROP_TRUNCATED);
	if (!owns_address(net, &packet->destination) && !groups_include(net, &packet->destination))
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
	return packet->protocol != IPPROTO_FRAGMENT || drop(net, LINK_DROP_FRAGMENT);
}

static bool
is_for_this_station(const struct net *net, const struct rte_ether_addr *mac)
{
	/* Which IPv6 groups are wanted is decided by the IP address. */
	return rte_is_same_ether_addr(mac, &net->config.mac) || rte_is_broadcast_ether_addr(mac) ||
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
	if (!is_for_this_station(net, &ethernet->dst_addr))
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
	if (likely(packet.protocol == IPPROTO_UDP))
		return receive_udp(net, &packet, offloads, datagram);
	if (packet.protocol == (net->is_ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		return icmp_receive(net, &packet, datagram);
	return drop(net, LINK_DROP_OTHER_PROTOCOL);
}
