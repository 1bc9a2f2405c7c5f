/* ARP's packets (RFC 826). resolution.h decides when to ask. */
#ifndef NET_ARP_H
#define NET_ARP_H

#include "net/net.h"

void arp_ask(struct net *net, const struct link_address *neighbour);

/* Takes what follows the Ethernet header. */
void arp_receive(struct net *net, const uint8_t *packet, unsigned packet_bytes);

#endif
