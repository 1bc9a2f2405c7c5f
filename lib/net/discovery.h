/* IPv6 neighbour discovery's packets (RFC 4861). resolution.h decides when to ask. */
#ifndef NET_DISCOVERY_H
#define NET_DISCOVERY_H

#include "net/packet.h"

/* Asks the host at `mac`, or the neighbour's solicited-node group if that is NULL. */
void discovery_ask(struct net *net, const struct link_address *neighbour,
		   const struct rte_ether_addr *mac);

void discovery_announce(struct net *net);

/* Takes a solicitation or an advertisement whose checksum is right. */
void discovery_receive(struct net *net, const struct packet *packet);

#endif
