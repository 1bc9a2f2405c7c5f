#include "net/net.h"

#include "net/arp.h"
#include "net/discovery.h"
#include "net/groups.h"
#include "net/resolution.h"
#include "support/util.h"

/* A switch port often drops what comes right after the link does. */
#define ANNOUNCE_AGAIN_NS (2 * SECOND_NS)

/* The modified EUI-64 of RFC 4291. */
static struct link_address
link_local_of(const struct rte_ether_addr *mac)
{
	const uint8_t *bytes = mac->addr_bytes;

	return (struct link_address){
		.ip = { 0xfe, 0x80, [8] = bytes[0] ^ RTE_ETHER_LOCAL_ADMIN_ADDR, bytes[1], bytes[2],
			0xff, 0xfe, bytes[3], bytes[4], bytes[5] },
	};
}

void
net_init(struct net *net, const struct net_config *config)
{
	memset(net, 0, offsetof(struct net, waiting));
	net->config = *config;
	net->has_address = !link_address_is_any(&config->subnet.address);
	net->is_ipv4 = link_address_is_ipv4(&config->subnet.address);
	net->ethernet_bytes = RTE_ETHER_HDR_LEN + (config->vlan ? RTE_VLAN_HLEN : 0);
	net->ip_bytes = net->is_ipv4 ? sizeof(struct rte_ipv4_hdr) : sizeof(struct rte_ipv6_hdr);
	net->header_bytes = net->ethernet_bytes + net->ip_bytes + sizeof(struct rte_udp_hdr);
	net->datagram_bytes =
		MIN(config->mtu - net->ip_bytes - sizeof(struct rte_udp_hdr), LINK_DATAGRAM_MAX);
	net->deadline_ns = NEVER;
	net->announcement_ns = NEVER;
	net->membership_ns = NEVER;
	net->tap_reports_ns = NEVER;
	net->port_cursor = config->port_seed;
	if (net->has_address && !net->is_ipv4) {
		net->link_local = link_local_of(&config->mac);
		groups_init(net);
	}
}

static void
announce(struct net *net, uint64_t now_ns)
{
	if (net->is_ipv4) {
		arp_announce(net);
	} else {
		groups_report(net, true, now_ns);
		discovery_announce(net);
	}
}

void
net_announce(struct net *net, uint64_t now_ns)
{
	if (kernel_speaks_for(net) || !net->has_address)
		return;
	if (net_is_tapped(net))
		net->config.taps->rejoin(net, now_ns);
	net->announcement_ns = now_ns + ANNOUNCE_AGAIN_NS;
	net->deadline_ns = MIN(net->deadline_ns, net->announcement_ns);
	announce(net, now_ns);
}

unsigned
net_run_timers(struct net *net, uint64_t now_ns, enum link_bank bank, struct link_datagram *reports)
{
	if (now_ns >= net->announcement_ns) {
		net->announcement_ns = NEVER;
		announce(net, now_ns);
	}
	if (now_ns >= net->membership_ns) {
		net->membership_ns = NEVER;
		groups_report(net, false, now_ns);
	}
	if (now_ns >= net->tap_reports_ns)
		net->config.taps->run_timers(net, now_ns);
	return resolution_run_timers(net, now_ns, net->quotes[bank], reports);
}
