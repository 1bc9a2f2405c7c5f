/* A tap's datagrams as frames. Unlike Weft's own, they have a checksum and may be fragmented. */
#include <errno.h>
#include <netinet/ip6.h>

#include "net/frame.h"
#include "net/groups.h"
#include "net/resolution.h"
#include "support/error.h"
#include "support/util.h"
#include "tap/taps.h"

/* Each lasts about a second. */
#define SEARCHES_MAX 3

static int
find_next_hop(struct net *net, struct net_tap *tap, struct rte_ether_addr *mac, uint64_t now_ns)
{
	const struct link_address *next_hop =
		subnet_next_hop(&net->config.subnet, &tap->base.config.destination);
	const struct neighbour *neighbour = neighbours_find(&net->neighbours, next_hop);
	char text[WEFT_ADDRESS_TEXT_BYTES];

	if (neighbour) {
		*mac = neighbour->mac;
		tap->searches = 0;
		resolution_use(net, next_hop, neighbour, now_ns);
		return 0;
	}
	if (!resolution_seek(net, next_hop, now_ns) || tap->searches++ < SEARCHES_MAX)
		return -EAGAIN;
	tap->searches = 0;
	return error_set(-EHOSTUNREACH, "%s does not answer %s",
			 link_address_format_ip(next_hop, text, sizeof(text)),
			 net->is_ipv4 ? "ARP" : "neighbour discovery");
}

int
net_tap_aim(struct net *net, struct net_tap *tap, struct envelope *envelope, uint64_t now_ns)
{
	const struct link_address *destination = &tap->base.config.destination;

	*envelope = (struct envelope){
		.source = net->config.subnet.address,
		.destination = *destination,
		.protocol = IPPROTO_UDP,
		.traffic_class = net->config.dscp[WEFT_LOW] << DSCP_SHIFT,
		.hop_limit = tap->base.config.ttl,
		.may_fragment = true,
	};
	if (subnet_is_broadcast(&net->config.subnet, destination))
		memset(&envelope->mac, 0xff, sizeof(envelope->mac));
	else if (link_address_is_multicast(destination))
		envelope->mac = group_mac(destination);
	else
		return find_next_hop(net, tap, &envelope->mac, now_ns);
	return 0;
}

/* How much of a datagram, with its UDP header, goes into each frame. */
static unsigned
share_bytes(const struct net *net, unsigned udp_bytes)
{
	unsigned room = net->config.mtu - net->ip_bytes;

	if (udp_bytes <= room)
		return udp_bytes;
	if (!net->is_ipv4)
		room -= sizeof(struct ip6_frag);
	return RTE_ALIGN_FLOOR(room, FRAGMENT_UNIT_BYTES);
}

unsigned
net_tap_frame_count(const struct net *net, uint32_t datagram_bytes)
{
	unsigned udp_bytes = sizeof(struct rte_udp_hdr) + datagram_bytes;
	unsigned share = share_bytes(net, udp_bytes);

	return share == udp_bytes ? 1 : (udp_bytes + share - 1) / share;
}

static struct rte_udp_hdr
udp_header(const struct net_tap *tap, const struct envelope *envelope, unsigned udp_bytes)
{
	struct rte_udp_hdr udp = {
		.src_port = rte_cpu_to_be_16(tap->port),
		.dst_port = rte_cpu_to_be_16(envelope->destination.port),
		.dgram_len = rte_cpu_to_be_16(udp_bytes),
		.dgram_cksum = packet_pseudo_sum(&envelope->source, &envelope->destination,
						 IPPROTO_UDP, udp_bytes),
	};

	return udp;
}

void
net_tap_write(struct net *net, const struct net_tap *tap, struct envelope envelope,
	      const struct weft_packet *datagram, struct iovec *buffers)
{
	struct rte_udp_hdr *udp = buffers[0].iov_base;
	unsigned udp_bytes = sizeof(*udp) + datagram->length;
	unsigned share = share_bytes(net, udp_bytes);
	const uint8_t *data = datagram->data;
	uint16_t sum = 0;

	/* Routers may cut up any of them, so each has a number. */
	envelope.fragment.id =
		net->config.port_seed + atomic_fetch_add_explicit(&net_taps_of(net)->datagrams_sent,
								  1, memory_order_relaxed);
	*udp = udp_header(tap, &envelope, udp_bytes);
	for (unsigned offset = 0; offset < udp_bytes; offset += share, buffers++) {
		uint8_t *payload = buffers->iov_base;
		unsigned bytes = MIN(share, udp_bytes - offset);
		unsigned header_bytes = offset == 0 ? sizeof(*udp) : 0;

		if (bytes > header_bytes)
			memcpy(payload + header_bytes, data + offset + header_bytes - sizeof(*udp),
			       bytes - header_bytes);
		sum = net_add16(sum, rte_raw_cksum(payload, bytes));
		envelope.fragment.offset = offset;
		envelope.fragment.more = offset + bytes < udp_bytes;

		uint8_t *frame = packet_wrap(net, &envelope, payload, bytes);

		*buffers = (struct iovec){ frame, packet_pad(frame, payload + bytes - frame) };
	}
	udp->dgram_cksum = sum == 0xffff ? 0xffff : ~sum;
}
