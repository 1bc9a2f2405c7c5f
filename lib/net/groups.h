/*
 * The IPv6 multicast groups that neighbour discovery needs, and the listener reports (MLD, RFC
 * 3810) without which a snooping switch would not deliver them.
 */
#ifndef NET_GROUPS_H
#define NET_GROUPS_H

#include "net/packet.h"

/* The first two bytes of a group's Ethernet address. */
#define GROUP_MAC_BYTE 0x33

#define MLD_V2_REPORT 143

/* How long a querier of an older version is remembered. */
#define OLD_QUERIER_NS UINT64_C(260000000000)

/* In a report of MLDv2 or IGMPv3. To exclude no source is to listen to all. */
enum group_record {
	RECORD_IS_INCLUDE = 1,
	RECORD_IS_EXCLUDE,
	RECORD_TO_INCLUDE,
	RECORD_TO_EXCLUDE,
	RECORD_ALLOW,
	RECORD_BLOCK,
};

extern const struct link_address group_of_all_nodes;

/* The solicited-node group of an address. */
struct link_address group_soliciting(const struct link_address *address);

/* All hosts on the link, in the family of this address. */
struct link_address group_of_everyone(const struct link_address *like);

/* Of either family. */
struct rte_ether_addr group_mac(const struct link_address *group);

/* Once the net has its addresses. */
void groups_init(struct net *net);

bool groups_include(const struct net *net, const struct link_address *address);

/* Either of having just joined, or in answer to a query. */
void groups_report(struct net *net, bool joined, uint64_t now_ns);

/* When to answer a query that allows this delay. */
uint64_t groups_answer_delay_ns(const struct net *net, unsigned delay_ms);

/* Takes a query whose checksum is right, and sets net->membership_ns. */
void groups_receive_query(struct net *net, const struct packet *packet);

#endif
