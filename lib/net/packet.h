/* What net's protocols share: a received IP packet, and the way to send one of their own. */
#ifndef NET_PACKET_H
#define NET_PACKET_H

#include "net/net.h"

#define HOP_LIMIT 64
#define DSCP_SHIFT 2 /* in a traffic class */
#define FRAGMENT_UNIT_BYTES 8u

/* Which part of a datagram a packet is. */
struct fragment {
	uint32_t id;
	uint16_t offset;
	bool more;
};

/* An IP packet of either family that is addressed to this host. */
struct packet {
	const struct rte_ether_hdr *ethernet;
	const uint8_t *start; /* of the IP header */
	uint8_t *payload; /* after options and extension headers */
	unsigned payload_bytes;
	struct link_address source, destination;
	uint8_t protocol, traffic_class, hop_limit;
	bool cut_short; /* the frame ended before the packet did */
	struct fragment fragment;
	uint64_t now_ns;
};

/* The headers of a packet to be sent. */
struct envelope {
	struct rte_ether_addr mac;
	struct link_address source, destination;
	uint8_t protocol, traffic_class, hop_limit;
	bool alerts_routers;
	bool may_fragment;
	struct fragment fragment; /* if it may */
};

static inline bool
packet_is_fragment(const struct packet *packet)
{
	return packet->fragment.offset > 0 || packet->fragment.more;
}

static inline void
count(struct net *net, enum link_counter counter)
{
	link_count(net->config.counters, counter, 1);
}

static inline bool
drop(struct net *net, enum link_counter reason)
{
	count(net, reason);
	return false;
}

static inline bool
kernel_speaks_for(const struct net *net)
{
	return net->config.find_neighbour != NULL;
}

static inline bool
owns_address(const struct net *net, const struct link_address *address)
{
	return link_address_same_host(address, &net->config.subnet.address) ||
	       (!net->is_ipv4 && link_address_same_host(address, &net->link_local));
}

/* Where to write the contents of a frame, or an IP packet's payload, before sending it. */
static inline uint8_t *
draft_of(struct net *net)
{
	return net->draft + NET_HEADER_BYTES_MAX;
}

/* Of the pseudo-header that UDP and ICMPv6 count into their checksums. */
uint16_t packet_pseudo_sum(const struct link_address *source,
			   const struct link_address *destination, uint8_t protocol,
			   uint16_t bytes);

/* For the first `bytes` of the payload. */
bool packet_checksum_is_right(const struct packet *packet, unsigned bytes);

/* Why a packet holds no sound UDP datagram, or LINK_COUNTER_COUNT if it does. */
enum link_counter packet_udp_fault(const struct net *net, const struct packet *packet,
				   unsigned offloads);

/* Fills a frame up to Ethernet's least length, and returns its length. */
unsigned packet_pad(uint8_t *frame, unsigned bytes);

/* Writes the Ethernet and IP headers in front of a payload, and returns the frame's start. */
uint8_t *packet_wrap(const struct net *net, const struct envelope *envelope, uint8_t *payload,
		     unsigned payload_bytes);

/* Sends the draft as a frame's contents. */
void packet_send_frame(struct net *net, const struct rte_ether_addr *mac, uint16_t ether_type,
		       unsigned bytes);

/* Sends the draft as an IP packet's payload. */
void packet_send(struct net *net, const struct envelope *envelope, unsigned bytes);

/* Sends the draft as an ICMP or ICMPv6 message, whose protocol and checksum this fills in. */
void packet_send_icmp(struct net *net, struct envelope envelope, unsigned bytes);

#endif
