/* ICMP and ICMPv6 (RFC 792 and 4443): pings, and errors in both directions. */
#ifndef NET_ICMP_H
#define NET_ICMP_H

#include "net/packet.h"

/* True if it is an error about a datagram from a bound port: then `report` points into it. */
bool icmp_receive(struct net *net, const struct packet *packet, struct link_datagram *report);

/* Tells the sender of a UDP packet that its port is closed, unless that would be improper. */
void icmp_refuse_port(struct net *net, const struct packet *packet);

#endif
