/*
 * A bare DPDK link between two hosts: plain UDP datagrams, which cross routers and reach a socket.
 *
 * The control channel shares the receive queue. So during a slice an rx callback takes raw's frames
 * out of Weft's polls, and gives Weft those of its frames that raw has read. Raw's headers are
 * copied from a frame of the peer's, with the addresses swapped.
 */
#include "app/perf/carriers/raw_port.h"

#include <rte_ip.h>
#include <rte_malloc.h>
#include <rte_udp.h>

#include "app/perf/control/control_channel.h"
#include "app/perf/run/counters.h"

#define HEADERS_BYTES_MAX \
	(RTE_ETHER_HDR_LEN + sizeof(struct rte_ipv6_hdr) + sizeof(struct rte_udp_hdr))

/* Where things are in a frame. The destination address follows the source. */
struct layout {
	uint16_t ether_type;
	uint8_t protocol_offset;
	uint8_t source_offset;
	uint8_t address_bytes;
	uint8_t udp_offset;
};

#define LAYOUT(type, header, protocol, bytes) \
	{ \
		type, RTE_ETHER_HDR_LEN + offsetof(struct header, protocol), \
			RTE_ETHER_HDR_LEN + offsetof(struct header, src_addr), bytes, \
			RTE_ETHER_HDR_LEN + sizeof(struct header) \
	}

static const struct layout ipv4 = LAYOUT(RTE_ETHER_TYPE_IPV4, rte_ipv4_hdr, next_proto_id, 4);
static const struct layout ipv6 = LAYOUT(RTE_ETHER_TYPE_IPV6, rte_ipv6_hdr, proto, 16);

#define HOP_LIMIT 64

struct raw_routed {
	struct raw_port port;
	struct layout layout;
	const void *peer_address;
	uint32_t datagram_bytes;
	uint16_t own_port;
	uint16_t peer_port;
	uint64_t port_resets; /* the link's count when this carrier was made */

	const struct rte_eth_rxtx_callback *callback;
	bool in_turn;
	unsigned set_aside_count;
	struct rte_mbuf *set_aside[RAW_BURST]; /* for Weft's next poll */

	bool knows_route;
	uint32_t headed_bytes; /* the payload that `headers` are for */
	alignas(8) uint8_t headers[HEADERS_BYTES_MAX];
};

static struct raw_routed *
raw_of(struct carrier *carrier)
{
	return (struct raw_routed *)carrier;
}

static bool
is_ipv4(const struct raw_routed *raw)
{
	return raw->layout.ether_type == RTE_ETHER_TYPE_IPV4;
}

static uint32_t
headers_bytes(const struct raw_routed *raw)
{
	return raw->layout.udp_offset + sizeof(struct rte_udp_hdr);
}

/* Headers */

static void
set_length(struct raw_routed *raw, uint32_t payload_bytes)
{
	struct rte_udp_hdr *udp = (void *)(raw->headers + raw->layout.udp_offset);
	uint16_t udp_bytes = sizeof(*udp) + payload_bytes;

	raw->headed_bytes = payload_bytes;
	*udp = (struct rte_udp_hdr){ htons(raw->own_port), htons(raw->peer_port),
				     htons(udp_bytes) };
	if (is_ipv4(raw)) {
		struct rte_ipv4_hdr ip = {
			.version_ihl = RTE_IPV4_VHL_DEF,
			.total_length = htons(sizeof(ip) + udp_bytes),
			.fragment_offset = htons(RTE_IPV4_HDR_DF_FLAG),
			.time_to_live = HOP_LIMIT,
			.next_proto_id = IPPROTO_UDP,
		};
		const uint8_t *addresses = raw->headers + ipv4.source_offset;

		memcpy(&ip.src_addr, addresses, ipv4.address_bytes);
		memcpy(&ip.dst_addr, addresses + ipv4.address_bytes, ipv4.address_bytes);
		ip.hdr_checksum = rte_ipv4_cksum(&ip);
		memcpy(raw->headers + RTE_ETHER_HDR_LEN, &ip, sizeof(ip));
	} else {
		struct rte_ipv6_hdr ip = {
			.vtc_flow = htonl(6u << 28),
			.payload_len = htons(udp_bytes),
			.proto = IPPROTO_UDP,
			.hop_limits = HOP_LIMIT,
		};

		memcpy(raw->headers + RTE_ETHER_HDR_LEN, &ip,
		       offsetof(struct rte_ipv6_hdr, src_addr));
	}
}

static void
copy_swapped(uint8_t *to, const uint8_t *from, size_t half_bytes)
{
	memcpy(to, from + half_bytes, half_bytes);
	memcpy(to + half_bytes, from, half_bytes);
}

/* Returns the frame's UDP header, or NULL unless it is a datagram from the peer's host. */
static inline const struct rte_udp_hdr *
datagram_in(const struct raw_routed *raw, const struct rte_mbuf *frame)
{
	const struct layout *layout = &raw->layout;
	const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(frame, const void *);
	const uint8_t *bytes = (const uint8_t *)ethernet;

	if (frame->data_len < headers_bytes(raw) ||
	    ethernet->ether_type != htons(layout->ether_type) ||
	    bytes[layout->protocol_offset] != IPPROTO_UDP)
		return NULL;

	const uint8_t *source = bytes + layout->source_offset;
	bool from_peer = is_ipv4(raw) ? memcmp(source, raw->peer_address, ipv4.address_bytes) == 0
				      : memcmp(source, raw->peer_address, ipv6.address_bytes) == 0;

	return from_peer ? (const void *)(bytes + layout->udp_offset) : NULL;
}

/* Copies the addresses from a frame of Weft's, which it knows by the listener's port. */
static void
learn_route(struct raw_routed *raw, const struct rte_mbuf *frame, const struct rte_udp_hdr *udp)
{
	const struct control_channel *channel = raw->port.base.test->channel;
	const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);
	unsigned at = raw->layout.source_offset;

	if (channel->port != ntohs(channel->role == ROLE_SERVER ? udp->dst_port : udp->src_port))
		return;
	memcpy(raw->headers, bytes, RTE_ETHER_HDR_LEN);
	copy_swapped(raw->headers, bytes, RTE_ETHER_ADDR_LEN);
	copy_swapped(raw->headers + at, bytes + at, raw->layout.address_bytes);
	raw->knows_route = true;
}

/* Receiving */

static inline void
receive_datagram(struct raw_routed *raw, const struct rte_mbuf *frame,
		 const struct rte_udp_hdr *udp)
{
	struct raw *base = &raw->port.base;
	uint32_t size_bytes = base->traffic->payload.size_bytes;
	uint32_t length = ntohs(udp->dgram_len) - (uint32_t)sizeof(*udp);
	uint8_t *inbox = traffic_inbox(base->traffic, base->inbox_index);
	const uint8_t *data = (const uint8_t *)(udp + 1);

	if (length > frame->data_len - headers_bytes(raw)) {
		base->traffic->tally.wrong++;
	} else if (size_bytes <= raw->datagram_bytes) {
		raw_datagram_arrived(base, inbox, data, length);
		raw_next_inbox(base);
	} else {
		memcpy(inbox + base->arrived_bytes, data,
		       RTE_MIN(length, size_bytes - base->arrived_bytes));
		raw_bytes_arrived(base, length);
	}
}

/* Takes raw's frames out of a burst, and returns how many others there are. */
static inline unsigned
take_own(struct raw_routed *raw, struct rte_mbuf **frames, unsigned count)
{
	struct rte_mbuf *spent[RAW_BURST];
	unsigned spent_count = 0;
	unsigned others = 0;

	traffic_begin_burst(raw->port.base.traffic);
	for (unsigned i = 0; i < count; i++) {
		const struct rte_udp_hdr *udp = datagram_in(raw, frames[i]);

		if (udp && udp->dst_port == htons(raw->own_port) &&
		    udp->src_port == htons(raw->peer_port) && spent_count < RAW_BURST) {
			receive_datagram(raw, frames[i], udp);
			spent[spent_count++] = frames[i];
			continue;
		}
		if (udp && !raw->knows_route)
			learn_route(raw, frames[i], udp);
		frames[others++] = frames[i];
	}
	rte_pktmbuf_free_bulk(spent, spent_count);
	return others;
}

static uint16_t
sort_for_weft(uint16_t port __rte_unused, uint16_t queue __rte_unused, struct rte_mbuf **frames,
	      uint16_t count, uint16_t capacity, void *context)
{
	struct raw_routed *raw = context;

	if (raw->in_turn)
		return count;
	count = take_own(raw, frames, count);
	while (count < capacity && raw->set_aside_count > 0)
		frames[count++] = raw->set_aside[--raw->set_aside_count];
	return count;
}

static unsigned
receive(struct raw *base, struct rte_mbuf **frames)
{
	struct raw_routed *raw = raw_of(&base->carrier);

	raw->in_turn = true;

	unsigned count = rte_eth_rx_burst(raw->port.port, 0, frames, RAW_BURST);

	raw->in_turn = false;
	if (count == 0)
		return 0;
	count = take_own(raw, frames, count);
	for (unsigned i = 0; i < count; i++)
		if (raw->set_aside_count < RAW_BURST)
			raw->set_aside[raw->set_aside_count++] = frames[i];
		else
			rte_pktmbuf_free(frames[i]);
	return 0;
}

/* Sending */

static void
write_datagram(struct raw_port *port, struct rte_mbuf *frame, const uint8_t *data, uint32_t length)
{
	struct raw_routed *raw = raw_of(&port->base.carrier);
	uint8_t *bytes = rte_pktmbuf_mtod(frame, uint8_t *);
	struct rte_udp_hdr *udp = (void *)(bytes + raw->layout.udp_offset);

	length += port->padding_bytes;
	if (length != raw->headed_bytes)
		set_length(raw, length);
	memcpy(bytes, raw->headers, sizeof(raw->headers));
	memcpy(udp + 1, data, length);
	/* Only IPv4 lets a datagram go without a checksum. */
	if (!is_ipv4(raw))
		udp->dgram_cksum = rte_ipv6_udptcp_cksum((void *)(bytes + RTE_ETHER_HDR_LEN), udp);
	frame->pkt_len = frame->data_len = headers_bytes(raw) + length;
}

static void
fill(struct raw *base)
{
	raw_port_fill(base, raw_of(&base->carrier)->datagram_bytes, write_datagram);
}

/* The carrier */

static void
routed_turn(struct carrier *carrier)
{
	raw_turn(carrier, receive, fill, raw_port_flush);
}

static void
fail(struct raw_routed *raw, const char *why)
{
	control_fail(raw->port.base.test->control, STATUS_FAILED, "raw: %s", why);
}

static void
add_rx_callback(struct raw_routed *raw)
{
	if (!raw->callback)
		raw->callback = rte_eth_add_rx_callback(raw->port.port, 0, sort_for_weft, raw);
	if (!raw->callback)
		fail(raw, "cannot add a callback to the port");
}

/* Weft's warm-up comes between this and raw's first slice, and shows the route. */
static void
routed_set_peer_port(struct carrier *carrier, uint16_t peer_port)
{
	raw_of(carrier)->peer_port = peer_port;
	add_rx_callback(raw_of(carrier));
}

static void
routed_prepare(struct carrier *carrier)
{
	struct raw_routed *raw = raw_of(carrier);

	if (!raw->knows_route)
		fail(raw, "the peer's frames are not plain UDP");
	raw_forget_losses(&raw->port.base);
	add_rx_callback(raw);
}

static uint64_t
count_port_resets(const struct weft_link *link)
{
	struct counters counters;

	counters_of_link(&counters, link);
	return counters_find(&counters, "disconnects") + counters_find(&counters, "device_resets");
}

/* During a poll Weft may release a port that is to be unmapped or reset. Raw must then stop. */
static void
routed_after_poll(struct carrier *carrier)
{
	struct raw_routed *raw = raw_of(carrier);

	if (count_port_resets(raw->port.base.test->link) != raw->port_resets)
		fail(raw, "the port has lost its peer or its device");
}

static void
routed_after_slice(struct carrier *carrier)
{
	struct raw_routed *raw = raw_of(carrier);

	if (raw->callback && rte_eth_remove_rx_callback(raw->port.port, 0, raw->callback) == 0)
		rte_free((void *)raw->callback);
	raw->callback = NULL;
	rte_pktmbuf_free_bulk(raw->set_aside, raw->set_aside_count);
	raw->set_aside_count = 0;
}

static void
routed_destroy(struct carrier *carrier)
{
	struct raw_routed *raw = raw_of(carrier);
	const struct control_channel *channel = raw->port.base.test->channel;

	routed_after_slice(carrier);
	if (raw->own_port)
		weft_unlisten(channel->worker, channel->link, raw->own_port);
	raw_port_destroy(carrier);
}

static const struct carrier_ops routed_ops = {
	.prepare = routed_prepare,
	.start = raw_start,
	.turn = routed_turn,
	.settled = raw_settled,
	.destroy = routed_destroy,
	.set_peer_port = routed_set_peer_port,
	.after_poll = routed_after_poll,
	.after_slice = routed_after_slice,
};

/* Listening makes the device steer raw's UDP port here, and stops Weft reporting it closed. */
static bool
claim_port(struct raw_routed *raw, struct control_channel *channel)
{
	struct weft_endpoint_options options = { .size = sizeof(options), .context = channel };
	struct rte_eth_dev_info info;

	if (channel->shares_link || rte_eth_dev_info_get(raw->port.port, &info) < 0 ||
	    info.nb_rx_queues != 1) {
		fail(raw, "a device must have only one queue and one worker");
		return false;
	}

	int port = weft_listen(channel->worker, channel->link, channel->raw_port, &options);

	if (port < 0)
		fail(raw, weft_last_error());
	raw->own_port = RTE_MAX(port, 0);
	return port > 0;
}

struct carrier *
raw_routed_create(const struct test_context *test, struct traffic *traffic, uint16_t *port)
{
	struct raw_routed *raw = raw_port_allocate(sizeof(*raw), &routed_ops, test, traffic);

	if (!raw)
		return NULL;

	struct raw *base = &raw->port.base;
	uint32_t size_bytes = test->settings->size_bytes;
	bool over_ipv4 = base->peer.any.sa_family == AF_INET;

	raw->layout = over_ipv4 ? ipv4 : ipv6;
	raw->peer_address = over_ipv4 ? (void *)&base->peer.v4.sin_addr : &base->peer.v6.sin6_addr;
	raw->datagram_bytes = raw_remote_datagram_bytes(base);
	raw->port.padding_bytes = RTE_MAX(size_bytes, RAW_REMOTE_MIN_BYTES) - size_bytes;
	raw->port_resets = count_port_resets(test->link);
	if (!claim_port(raw, test->channel)) {
		routed_destroy(&base->carrier);
		return NULL;
	}
	*port = raw->own_port;
	return &base->carrier;
}
