/* ARP's packets (RFC 826). resolution.h decides when to ask. */
#ifndef NET_ARP_H
#define NET_ARP_H

#include "net/net.h"

/* Asks the host at `mac`, or all if that is NULL. */
void arp_ask(struct net *net, const struct link_address *neighbour,
	     const struct rte_ether_addr *mac);

void arp_announce(struct net *net);

/* Takes what follows the Ethernet header. */
void arp_receive(struct net *net, const uint8_t *packet, unsigned packet_bytes, uint64_t now_ns);

#endif
