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

/* These write backwards from `end`, and return where they have got to. */

static uint8_t *
prepend(uint8_t *end, const void *header, size_t bytes)
{
	return memcpy(end - bytes, header, bytes);
}

static uint8_t *
prepend_ethernet(const struct net *net, uint8_t *end, const struct rte_ether_addr *mac,
		 uint16_t ether_type, unsigned priority)
{
	struct rte_ether_hdr ethernet = { *mac, net->config.mac, rte_cpu_to_be_16(ether_type) };

	if (net->config.vlan) {
		const struct rte_vlan_hdr tag = {
			rte_cpu_to_be_16(priority << VLAN_PRIORITY_SHIFT | net->config.vlan),
			ethernet.ether_type,
		};

		end = prepend(end, &tag, sizeof(tag));
		ethernet.ether_type = RTE_BE16(RTE_ETHER_TYPE_VLAN);
	}
	return prepend(end, &ethernet, sizeof(ethernet));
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

	ip.hdr_checksum = rte_ipv4_cksum(&ip);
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

static void
send_draft(struct net *net, uint8_t *frame, unsigned draft_bytes)
{
	unsigned bytes = draft_of(net) + draft_bytes - frame;

	if (bytes < FRAME_BYTES_MIN) {
		memset(frame + bytes, 0, FRAME_BYTES_MIN - bytes);
		bytes = FRAME_BYTES_MIN;
	}
	net->config.send(net->config.context, frame, bytes);
}

void
packet_send_frame(struct net *net, const struct rte_ether_addr *mac, uint16_t ether_type,
		  unsigned bytes)
{
	send_draft(net, prepend_ethernet(net, draft_of(net), mac, ether_type, 0), bytes);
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
	send_draft(net, packet_wrap(net, &envelope, message, bytes), bytes);
}
