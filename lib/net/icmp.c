#include "net/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "net/discovery.h"
#include "net/frame.h"
#include "net/groups.h"
#include "support/util.h"

#define HEADER_BYTES 8

/* The longest IP packet that an IPv4 error may fill (RFC 1812). */
#define IPV4_ERROR_BYTES 576

#define ERROR_INTERVAL_NS MS_NS
#define ERROR_BURST 50

/* Answers go back to the host that delivered the packet, so they need no neighbour or route. */
static bool
may_answer(const struct net *net, const struct packet *packet)
{
	return !kernel_speaks_for(net) &&
	       subnet_is_other_host(&net->config.subnet, &packet->source) &&
	       rte_is_valid_assigned_ether_addr(&packet->ethernet->src_addr);
}

static void
send_answer(struct net *net, const struct packet *packet, unsigned bytes)
{
	struct envelope envelope = {
		.mac = packet->ethernet->src_addr,
		.source = packet->destination,
		.destination = packet->source,
		.hop_limit = HOP_LIMIT,
	};

	if (!owns_address(net, &packet->destination))
		envelope.source = link_address_is_link_local(&packet->source)
					  ? net->link_local
					  : net->config.subnet.address;
	packet_send_icmp(net, envelope, bytes);
}

static bool
answer_ping(struct net *net, const struct packet *packet)
{
	if (!may_answer(net, packet))
		return drop(net, LINK_DROP_OTHER_PROTOCOL);
	if (packet->payload_bytes - HEADER_BYTES > net->datagram_bytes)
		return drop(net, LINK_DROP_OVERSIZE);

	uint8_t *reply = memcpy(draft_of(net), packet->payload, packet->payload_bytes);

	reply[0] = net->is_ipv4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
	count(net, LINK_PINGS_ANSWERED);
	send_answer(net, packet, packet->payload_bytes);
	return false;
}

static bool
error_is_within_rate(struct net *net, uint64_t now_ns)
{
	uint64_t paid_ns = MAX(net->errors_paid_ns, now_ns) + ERROR_INTERVAL_NS;

	if (paid_ns > now_ns + ERROR_BURST * ERROR_INTERVAL_NS)
		return false;
	net->errors_paid_ns = paid_ns;
	return true;
}

void
icmp_refuse_port(struct net *net, const struct packet *packet)
{
	if (!may_answer(net, packet) || !rte_is_unicast_ether_addr(&packet->ethernet->dst_addr) ||
	    !error_is_within_rate(net, packet->now_ns))
		return;

	const uint8_t header[HEADER_BYTES] = {
		net->is_ipv4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
		net->is_ipv4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT,
	};
	unsigned room =
		(net->is_ipv4 ? IPV4_ERROR_BYTES : RTE_IPV6_MIN_MTU) - net->ip_bytes - HEADER_BYTES;
	unsigned whole = packet->payload + packet->payload_bytes - packet->start;
	unsigned quoted = MIN(whole, room);

	memcpy(mempcpy(draft_of(net), header, sizeof(header)), packet->start, quoted);
	count(net, LINK_ICMP_ERRORS_SENT);
	send_answer(net, packet, sizeof(header) + quoted);
}

/* The next two functions say whether net_frame() could have written a quoted IP header. */

static bool
read_quoted_ipv4(const struct net *net, const uint8_t *quote, struct link_address *peer)
{
	const struct rte_ipv4_hdr *ip = (const struct rte_ipv4_hdr *)quote;

	link_address_set_ipv4(peer, ip->dst_addr);
	return ip->version_ihl == RTE_IPV4_VHL_DEF && ip->next_proto_id == IPPROTO_UDP &&
	       !(ip->fragment_offset & NET_FRAGMENT_BITS) &&
	       ip->src_addr == link_address_ipv4(&net->config.subnet.address);
}

static bool
read_quoted_ipv6(const struct net *net, const uint8_t *quote, struct link_address *peer)
{
	const struct rte_ipv6_hdr *ip = (const struct rte_ipv6_hdr *)quote;

	memcpy(peer->ip, &ip->dst_addr, sizeof(peer->ip));
	return ip->proto == IPPROTO_UDP &&
	       memcmp(&ip->src_addr, net->config.subnet.address.ip, sizeof(peer->ip)) == 0;
}

static bool
read_error(struct net *net, const struct packet *packet, uint8_t mark, struct link_datagram *report)
{
	unsigned data_offset = HEADER_BYTES + net->ip_bytes + sizeof(struct rte_udp_hdr);

	if (packet->payload_bytes < data_offset)
		return drop(net, LINK_DROP_MALFORMED);

	const uint8_t *quote = packet->payload + HEADER_BYTES;
	const struct rte_udp_hdr *udp = (const struct rte_udp_hdr *)(quote + net->ip_bytes);
	unsigned udp_bytes = rte_be_to_cpu_16(udp->dgram_len);

	if (!(net->is_ipv4 ? read_quoted_ipv4 : read_quoted_ipv6)(net, quote, &report->peer) ||
	    !owns_address(net, &packet->destination))
		return drop(net, LINK_DROP_OTHER_HOST);
	if (udp_bytes < sizeof(*udp) || udp_bytes - sizeof(*udp) > net->datagram_bytes)
		return drop(net, LINK_DROP_MALFORMED);
	report->data = packet->payload + data_offset;
	report->length = MIN(packet->payload_bytes - data_offset, udp_bytes - sizeof(*udp));
	report->peer.port = rte_be_to_cpu_16(udp->dst_port);
	report->local_port = rte_be_to_cpu_16(udp->src_port);
	report->marks = mark;
	report->local_id = 0;
	if (!net_is_bound(net, report->local_port))
		return drop(net, LINK_DROP_CLOSED_PORT);
	count(net, LINK_ICMP_ERRORS_RECEIVED);
	return true;
}

static bool
receive_v4(struct net *net, const struct packet *packet, struct link_datagram *report)
{
	uint8_t code = packet->payload[1];

	switch (packet->payload[0]) {
	case ICMP_ECHO:
		return answer_ping(net, packet);
	case ICMP_DEST_UNREACH:
		if (code == ICMP_PORT_UNREACH)
			return read_error(net, packet, LINK_MARK_PORT_CLOSED, report);
		if (code == ICMP_FRAG_NEEDED)
			return read_error(net, packet, LINK_MARK_TOO_BIG, report);
		return read_error(net, packet, LINK_MARK_UNREACHABLE, report);
	case ICMP_TIME_EXCEEDED:
		return read_error(net, packet, LINK_MARK_UNREACHABLE, report);
	default:
		return drop(net, LINK_DROP_OTHER_PROTOCOL);
	}
}

static bool
receive_v6(struct net *net, const struct packet *packet, struct link_datagram *report)
{
	uint8_t code = packet->payload[1];

	switch (packet->payload[0]) {
	case ICMP6_ECHO_REQUEST:
		return answer_ping(net, packet);
	case ICMP6_DST_UNREACH:
		if (code == ICMP6_DST_UNREACH_NOPORT)
			return read_error(net, packet, LINK_MARK_PORT_CLOSED, report);
		return read_error(net, packet, LINK_MARK_UNREACHABLE, report);
	case ICMP6_PACKET_TOO_BIG:
		return read_error(net, packet, LINK_MARK_TOO_BIG, report);
	case ICMP6_TIME_EXCEEDED:
		return read_error(net, packet, LINK_MARK_UNREACHABLE, report);
	case ND_NEIGHBOR_SOLICIT:
	case ND_NEIGHBOR_ADVERT:
		discovery_receive(net, packet);
		return false;
	case MLD_LISTENER_QUERY:
		groups_receive_query(net, packet);
		return false;
	default:
		return drop(net, LINK_DROP_OTHER_PROTOCOL);
	}
}

bool
icmp_receive(struct net *net, const struct packet *packet, struct link_datagram *report)
{
	if (packet->payload_bytes < HEADER_BYTES)
		return drop(net, LINK_DROP_MALFORMED);
	if (!packet_checksum_is_right(packet, packet->payload_bytes))
		return drop(net, LINK_DROP_ICMP_CHECKSUM);
	return (net->is_ipv4 ? receive_v4 : receive_v6)(net, packet, report);
}
