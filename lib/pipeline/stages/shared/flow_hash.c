#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <pcap/dlt.h>
#include <pcap/sll.h>
#include <stdbool.h>
#include <string.h>

#include "pipeline/stages/shared/flow_hash.h"
#include "pipeline/stream_format.h"

#define LINK_TYPE_RAW 101
#define LINK_TYPE_BITS 0xffff
#define VLAN_TAG_BYTES 4
#define PORTS_BYTES 4

struct span {
	const uint8_t *at;
	size_t length;
};

/* What the IP headers say. */
struct datagram {
	uint32_t hosts;
	uint32_t identity; /* among the fragmented ones of its sender */
	uint8_t protocol;
	bool fragmented;
	bool later_fragment;
};

/* FNV-1a, then mixed so that the high bits depend on the last bytes too. */
uint32_t
flow_hash_bytes(const void *bytes, size_t length)
{
	uint32_t hash = 2166136261u;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619u;
	hash = (hash ^ hash >> 15) * 2654435761u;
	return hash ^ hash >> 13;
}

static uint32_t
hash_pair(const void *pair, size_t bytes)
{
	return flow_hash_bytes(pair, bytes) + flow_hash_bytes((const char *)pair + bytes, bytes);
}

/* Steps over `bytes`, and copies the first `copied` of them. False if there are too few. */
static bool
take(struct span *span, size_t bytes, void *copy, size_t copied)
{
	if (span->length < bytes || bytes < copied)
		return false;
	memcpy(copy, span->at, copied);
	*span = (struct span){ span->at + bytes, span->length - bytes };
	return true;
}

static bool
take_link_header(struct span *span, uint32_t link_type)
{
	uint16_t words[SLL2_HDR_LEN / 2];
	uint16_t type = 0;

	if (link_type == LINK_TYPE_RAW || link_type == DLT_IPV4 || link_type == DLT_IPV6)
		return true;
	if (link_type == LINK_TYPE_ETHERNET && take(span, ETHER_HDR_LEN, words, ETHER_HDR_LEN))
		type = ntohs(words[ETHER_HDR_LEN / 2 - 1]);
	else if (link_type == DLT_LINUX_SLL && take(span, SLL_HDR_LEN, words, SLL_HDR_LEN))
		type = ntohs(words[SLL_HDR_LEN / 2 - 1]);
	else if (link_type == DLT_LINUX_SLL2 && take(span, SLL2_HDR_LEN, words, SLL2_HDR_LEN))
		type = ntohs(words[0]);
	while ((type == ETH_P_8021Q || type == ETH_P_8021AD) &&
	       take(span, VLAN_TAG_BYTES, words, VLAN_TAG_BYTES))
		type = ntohs(words[1]);
	return type == ETHERTYPE_IP || type == ETHERTYPE_IPV6;
}

static bool
take_ipv4(struct span *span, struct datagram *datagram)
{
	struct iphdr header;

	if (!take(span, (size_t)(span->at[0] & 0xf) * 4, &header, sizeof(header)))
		return false;
	*datagram = (struct datagram){
		.hosts = hash_pair((const char *)&header + offsetof(struct iphdr, saddr),
				   sizeof(header.saddr)),
		.identity = header.id ^ flow_hash_bytes(&header.saddr, sizeof(header.saddr)),
		.protocol = header.protocol,
		.fragmented = ntohs(header.frag_off) & (IP_MF | IP_OFFMASK),
		.later_fragment = ntohs(header.frag_off) & IP_OFFMASK,
	};
	return true;
}

static bool
take_ipv6(struct span *span, struct datagram *datagram)
{
	struct ip6_hdr header;
	struct ip6_frag extension;

	if (!take(span, sizeof(header), &header, sizeof(header)))
		return false;
	*datagram = (struct datagram){
		.hosts = hash_pair((const char *)&header + offsetof(struct ip6_hdr, ip6_src),
				   sizeof(header.ip6_src)),
		.protocol = header.ip6_nxt,
	};
	while ((datagram->protocol == IPPROTO_HOPOPTS || datagram->protocol == IPPROTO_ROUTING ||
		datagram->protocol == IPPROTO_DSTOPTS) &&
	       span->length >= sizeof(extension) &&
	       take(span, (size_t)(span->at[1] + 1) * 8, &extension, sizeof(extension)))
		datagram->protocol = extension.ip6f_nxt;
	if (datagram->protocol == IPPROTO_FRAGMENT &&
	    take(span, sizeof(extension), &extension, sizeof(extension))) {
		datagram->identity = extension.ip6f_ident ^
				     flow_hash_bytes(&header.ip6_src, sizeof(header.ip6_src));
		datagram->protocol = extension.ip6f_nxt;
		datagram->fragmented = true;
		datagram->later_fragment = extension.ip6f_offlg & IP6F_OFF_MASK;
	}
	return true;
}

static uint32_t
hash_ports(struct flow_hasher *hasher, const struct datagram *datagram, struct span span)
{
	uint32_t name = datagram->hosts ^ datagram->identity;
	unsigned slot = flow_hash_bytes(&name, sizeof(name)) % FLOW_FRAGMENTS;

	if (datagram->protocol != IPPROTO_TCP && datagram->protocol != IPPROTO_UDP &&
	    datagram->protocol != IPPROTO_SCTP)
		return 0;
	if (datagram->later_fragment)
		return hasher->fragments[slot].datagram == name ? hasher->fragments[slot].ports : 0;

	uint32_t ports = span.length >= PORTS_BYTES ? hash_pair(span.at, PORTS_BYTES / 2) : 0;

	if (datagram->fragmented) {
		hasher->fragments[slot].datagram = name;
		hasher->fragments[slot].ports = ports;
	}
	return ports;
}

uint32_t
flow_hash_packet(struct flow_hasher *hasher, uint32_t link_type, const uint8_t *packet,
		 size_t length)
{
	struct span span = { packet, length };
	struct datagram datagram;

	if (!take_link_header(&span, link_type & LINK_TYPE_BITS) || span.length == 0 ||
	    !(span.at[0] >> 4 == IPVERSION ? take_ipv4 : take_ipv6)(&span, &datagram))
		return 0;

	const uint32_t parts[] = { datagram.hosts, hash_ports(hasher, &datagram, span),
				   datagram.protocol };

	return flow_hash_bytes(parts, sizeof(parts));
}
