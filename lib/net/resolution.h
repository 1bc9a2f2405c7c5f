/* Finding a neighbour's Ethernet address, while datagrams for it wait. */
#ifndef NET_RESOLUTION_H
#define NET_RESOLUTION_H

#include "net/net.h"

/* Keeps a copy, or counts it as dropped, and asks for the peer's address unless that is under way.
 */
void resolution_hold(struct net *net, const struct link_datagram *datagram, uint64_t now_ns);

/* Whether the neighbour is known, or has been asked for. */
bool resolution_cares_about(struct net *net, const struct link_address *neighbour);

/* Sends what waited for the neighbour, in order. */
void resolution_learn(struct net *net, const struct link_address *neighbour,
		      const struct rte_ether_addr *mac);

#endif
