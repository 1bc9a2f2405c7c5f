/* Finding a neighbour's Ethernet address while datagrams for it wait, and keeping it fresh. */
#ifndef NET_RESOLUTION_H
#define NET_RESOLUTION_H

#include "net/net.h"

/* Keeps a copy, or counts it as dropped, and asks for the next hop unless that is under way. */
void resolution_hold(struct net *net, const struct link_address *next_hop,
		     const struct link_datagram *datagram, uint64_t now_ns);

/* Asks for the neighbour with nothing waiting. True if that begins a search. */
bool resolution_seek(struct net *net, const struct link_address *neighbour, uint64_t now_ns);

/*
 * Asks a known neighbour again if its entry is old. Returns when to call again, if still sending.
 */
uint64_t resolution_use(struct net *net, const struct link_address *address,
			const struct neighbour *neighbour, uint64_t now_ns);

/* Whether the neighbour is known, or has been asked for. */
bool resolution_cares_about(struct net *net, const struct link_address *neighbour);

/* Learns from a frame, and shares the update with the other queues. */
void resolution_hear(struct net *net, const struct neighbour_update *update, uint64_t now_ns);

/* As net_run_timers(). `quotes` holds the reports' data. */
unsigned resolution_run_timers(struct net *net, uint64_t now_ns, uint8_t quotes[][NET_QUOTE_BYTES],
			       struct link_datagram *datagrams);

#endif
