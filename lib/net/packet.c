#include "net/packet.h"

#include <netinet/ip6.h>

#include <rte_icmp.h>

#include "net/frame.h"

#define FRAME_BYTES_MIN (RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN)
#define VLAN_PRIORITY_SHIFT 13
#define PRECEDENCE_SHIFT 5 /* in a traffic class */

uint16_t
packet_pseudo_sum(const struct link_address *source, const struct link_address *destination,
		  uint8_t protocol, uint16_t bytes)
{
	/* The prefix of a mapped IPv4 address adds 0xffff, which changes no such sum. */
	uint16_t addresses = net_add16(rte_raw_cksum(source->ip, sizeof(source->ip)),
				       rte_raw_cksum(destination->ip, sizeof(destination->ip)));

	return net_add16(addresses, net_add16(rte_cpu_to_be_16(protocol), rte_cpu_to_be_16(bytes)));
}

static uint16_t
sum_of(const struct link_address *source, const struct link_address *destination, uint8_t protocol,
       const uint8_t *payload, unsigned bytes)
{
	uint16_t sum = rte_raw_cksum(payload, bytes);

	if (protocol == IPPROTO_ICMP)
		return sum;
	return net_add16(sum, packet_pseudo_sum(source, destination, protocol, bytes));
}

bool
packet_checksum_is_right(const struct packet *packet, unsigned bytes)
{
	return sum_of(&packet->source, &packet->destination, packet->protocol, packet->payload,
		      bytes) == 0xffff;
}

enum link_counter
packet_udp_fault(const struct net *net, const struct packet *packet, unsigned offloads)
{
	const struct rte_udp_hdr *udp = (const struct rte_udp_hdr *)packet->payload;

	if (packet->payload_bytes < sizeof(*udp))
		return LINK_DROP_MALFORMED;

	unsigned udp_bytes = rte_be_to_cpu_16(udp->dgram_len);

	if (udp_bytes < sizeof(*udp) || udp_bytes > packet->payload_bytes)
		return LINK_DROP_MALFORMED;
	if (udp->dgram_cksum == 0 ? !net->is_ipv4
				  : !(offloads & NET_UDP_CHECKSUM_GOOD) &&
					    !packet_checksum_is_right(packet, udp_bytes))
		return LINK_DROP_UDP_CHECKSUM;
	return LINK_COUNTER_COUNT;
}

/* Each header is written backwards from `end`, and its function returns where it starts. */

static uint8_t *
prepend(uint8_t *end, const void *header, size_t bytes)
{
	return memcpy(end - bytes, header, bytes);
}

static uint8_t *
prepend_ethernet(const struct net *net, uint8_t *end, const struct rte_ether_addr *mac,
		 uint16_t ether_type, unsigned priority)
{
	struct {
		struct rte_ether_hdr ethernet;
		struct rte_vlan_hdr tag;
	} header = { { *mac, net->config.mac, rte_cpu_to_be_16(ether_type) } };

	if (net->config.vlan) {
		header.tag.vlan_tci =
			rte_cpu_to_be_16(priority << VLAN_PRIORITY_SHIFT | net->config.vlan);
		header.tag.eth_proto = header.ethernet.ether_type;
		header.ethernet.ether_type = RTE_BE16(RTE_ETHER_TYPE_VLAN);
	}
	return prepend(end, &header, net->ethernet_bytes);
}

static uint8_t *
prepend_ipv4(uint8_t *end, const struct envelope *envelope, unsigned payload_bytes)
{
	/* A packet that may not be fragmented needs no identification (RFC 6864). */
	struct rte_ipv4_hdr ip = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.type_of_service = envelope->traffic_class,
		.total_length = rte_cpu_to_be_16(sizeof(ip) + payload_bytes),
		.fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		.time_to_live = envelope->hop_limit,
		.next_proto_id = envelope->protocol,
		.src_addr = link_address_ipv4(&envelope->source),
		.dst_addr = link_address_ipv4(&envelope->destination),
	};

	uint16_t options_sum = 0;

	if (envelope->may_fragment) {
		ip.packet_id = rte_cpu_to_be_16((uint16_t)envelope->fragment.id);
		ip.fragment_offset =
			rte_cpu_to_be_16(envelope->fragment.offset / FRAGMENT_UNIT_BYTES |
					 (envelope->fragment.more ? RTE_IPV4_HDR_MF_FLAG : 0));
	}
	if (envelope->alerts_routers) {
		const uint8_t option[] = { IPOPT_RA, 4, 0, 0 };

		end = prepend(end, option, sizeof(option));
		options_sum = rte_raw_cksum(end, sizeof(option));
		ip.version_ihl++;
		ip.total_length = rte_cpu_to_be_16(sizeof(ip) + sizeof(option) + payload_bytes);
	}
	ip.hdr_checksum = ~net_add16(rte_raw_cksum(&ip, sizeof(ip)), options_sum);
	return prepend(end, &ip, sizeof(ip));
}

static uint8_t *
prepend_ipv6(uint8_t *end, const struct envelope *envelope, unsigned payload_bytes)
{
	struct rte_ipv6_hdr ip = {
		.vtc_flow = rte_cpu_to_be_32(6u << 28 | envelope->traffic_class
								<< RTE_IPV6_HDR_TC_SHIFT),
		.proto = envelope->protocol,
		.hop_limits = envelope->hop_limit,
	};

	if (envelope->fragment.offset > 0 || envelope->fragment.more) {
		const struct ip6_frag fragment = {
			.ip6f_nxt = ip.proto,
			.ip6f_offlg = rte_cpu_to_be_16(envelope->fragment.offset |
						       envelope->fragment.more),
			.ip6f_ident = rte_cpu_to_be_32(envelope->fragment.id),
		};

		end = prepend(end, &fragment, sizeof(fragment));
		payload_bytes += sizeof(fragment);
		ip.proto = IPPROTO_FRAGMENT;
	}
	if (envelope->alerts_routers) {
		const uint8_t options[] = { ip.proto, 0, IP6OPT_ROUTER_ALERT, 2,
					    0,	      0, IP6OPT_PADN,	      0 };

		end = prepend(end, options, sizeof(options));
		payload_bytes += sizeof(options);
		ip.proto = IPPROTO_HOPOPTS;
	}
	ip.payload_len = rte_cpu_to_be_16(payload_bytes);
	memcpy(&ip.src_addr, envelope->source.ip, sizeof(ip.src_addr));
	memcpy(&ip.dst_addr, envelope->destination.ip, sizeof(ip.dst_addr));
	return prepend(end, &ip, sizeof(ip));
}

uint8_t *
packet_wrap(const struct net *net, const struct envelope *envelope, uint8_t *payload,
	    unsigned payload_bytes)
{
	uint8_t *ip =
		(net->is_ipv4 ? prepend_ipv4 : prepend_ipv6)(payload, envelope, payload_bytes);

	return prepend_ethernet(net, ip, &envelope->mac,
				net->is_ipv4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6,
				envelope->traffic_class >> PRECEDENCE_SHIFT);
}

unsigned
packet_pad(uint8_t *frame, unsigned bytes)
{
	if (bytes >= FRAME_BYTES_MIN)
		return bytes;
	memset(frame + bytes, 0, FRAME_BYTES_MIN - bytes);
	return FRAME_BYTES_MIN;
}

static void
send_draft(struct net *net, uint8_t *frame, unsigned draft_bytes)
{
	unsigned bytes = packet_pad(frame, draft_of(net) + draft_bytes - frame);

	net->config.send(net->config.context, frame, bytes);
}

void
packet_send_frame(struct net *net, const struct rte_ether_addr *mac, uint16_t ether_type,
		  unsigned bytes)
{
	send_draft(net, prepend_ethernet(net, draft_of(net), mac, ether_type, 0), bytes);
}

void
packet_send(struct net *net, const struct envelope *envelope, unsigned bytes)
{
	send_draft(net, packet_wrap(net, envelope, draft_of(net), bytes), bytes);
}

void
packet_send_icmp(struct net *net, struct envelope envelope, unsigned bytes)
{
	uint8_t *message = draft_of(net);
	struct rte_icmp_hdr *icmp = (struct rte_icmp_hdr *)message;

	envelope.protocol = net->is_ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	icmp->icmp_cksum = 0;
	icmp->icmp_cksum =
		~sum_of(&envelope.source, &envelope.destination, envelope.protocol, message, bytes);
	packet_send(net, &envelope, bytes);
}
