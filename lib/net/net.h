/*
 * One queue's Ethernet, VLAN, IP and UDP, with ARP, neighbour discovery and ICMP: turns frames into
 * datagrams and back. doc/network.md describes what it speaks.
 *
 * It owns no buffer and reads no clock. Frames must be aligned to two bytes. The two calls that
 * run for every packet are inline, in net/frame.h.
 */
#ifndef NET_NET_H
#define NET_NET_H

#include <stdatomic.h>

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "link/link.h"
#include "net/neighbours.h"
#include "net/subnet.h"

/* In front of a datagram: IPv4 without a VLAN, and IPv6 with one. */
#define NET_HEADER_BYTES 42
#define NET_HEADER_BYTES_MAX 66

/* The part of the MTU that IPv4 and UDP take. */
#define NET_MTU_OVERHEAD_BYTES (NET_HEADER_BYTES - RTE_ETHER_HDR_LEN)

/* Datagrams wait for their next hop's address within these bounds. */
#define NET_QUESTIONS_MAX 1024
#define NET_WAITING_BYTES (128u << 10)
#define NET_WAITING_BYTES_EACH (NET_WAITING_BYTES / 4)
#define NET_WAITING_PACKETS_EACH 64

#define NET_REPORTS_MAX 32
#define NET_QUOTE_BYTES 64
#define NET_GROUPS_MAX 3

/* How many of a link's queues have bound each port. They share one, which starts zeroed. */
struct net_ports {
	_Atomic uint8_t users[UINT16_MAX + 1];
	_Atomic uint16_t taps[UINT16_MAX + 1]; /* a port is Weft's or the taps', never both */
};

/* What a frame, or the kernel, says about a neighbour. */
struct neighbour_update {
	struct link_address neighbour;
	struct rte_ether_addr mac;
	bool overheard; /* so it may update the table, but not add to it */
};

struct net;
struct packet;

/*
 * How net reaches a link's taps, which lib/tap keeps in the layer above. The link's queues share
 * one of these.
 */
struct net_tap_hooks {
	atomic_uint count; /* of the taps that receive; input goes to no hook while it is 0 */
	/* Whether the address, which is not the link's own, may bring something for a tap. */
	bool (*listen_to)(struct net *net, const struct link_address *destination);
	/* Takes a UDP packet, even a fragment or one cut short. False if it is for no tap. */
	bool (*receive_udp)(struct net *net, const struct packet *packet, unsigned offloads);
	void (*receive_igmp)(struct net *net, const struct packet *packet);
	/* An MLD query for one group, or with "any" for all, to be answered within the delay. */
	void (*hear_query)(struct net *net, const struct link_address *group, unsigned delay_ms,
			   bool old_version, uint64_t now_ns);
	/* The link has come up, perhaps on another switch. */
	void (*rejoin)(struct net *net, uint64_t now_ns);
	/* The queue's `tap_reports_ns` has come. */
	void (*run_timers)(struct net *net, uint64_t now_ns);
};

/* None of the functions in this struct may call back into net. */
struct net_config {
	struct rte_ether_addr mac;
	struct subnet subnet;
	uint16_t vlan; /* or 0 */
	uint16_t mtu;
	uint8_t dscp[2]; /* low and high priority, 0 to 63 */
	/*
	 * The device finishes the UDP checksum of what net_frame() makes, which then holds the
	 * pseudo-header's sum. IPv4's header checksum is always filled in.
	 */
	bool offloads_udp_checksum;
	uint16_t port_seed; /* where the search for a free port starts */
	struct net_ports *ports;
	struct net_tap_hooks *taps; /* the link's; may be NULL */
	uint64_t *counters; /* indexed by enum link_counter */
	/* Copies out a frame that net has made or held. It is complete: ask for no offload. */
	void (*send)(void *context, const void *frame, unsigned frame_bytes);
	/* Passes what a frame said of a neighbour to the other queues. May be NULL. */
	void (*share)(void *context, const struct neighbour_update *update);
	/*
	 * Not NULL if the kernel speaks for the address: net then sends nothing but datagrams. It
	 * calls this when it lacks a next hop's MAC or the one it has is old, and again for about a
	 * second until net_learn() tells it.
	 */
	void (*find_neighbour)(void *context, const struct link_address *neighbour);
	void *context;
};

/* A neighbour that has been asked for its address. */
struct net_question {
	struct link_address neighbour;
	uint64_t deadline_ns;
	unsigned times_asked;
	unsigned waiting_packets;
	unsigned waiting_bytes;
};

/* What goes in front of UDP for one destination, by priority, but for the IP length. */
struct net_template {
	uint64_t expiry_ns;
	uint32_t generation; /* the net's, when the template was made */
	uint8_t destination[16];
	uint16_t pseudo_sum; /* of the pseudo-header without its length */
	struct net_headers {
		uint16_t ip_sum; /* of the IPv4 header without its length */
		/* The headers are aligned to the end of this array. */
		uint8_t bytes[NET_HEADER_BYTES_MAX - sizeof(struct rte_udp_hdr)];
	} headers[2];
};

struct net {
	struct net_config config;
	/* The driver may read the next five members. */
	uint8_t ethernet_bytes; /* with the VLAN tag */
	uint8_t ip_bytes;
	uint8_t header_bytes; /* those and UDP's: a frame starts this far before its datagram */
	uint16_t datagram_bytes;
	uint64_t deadline_ns; /* when net_run_timers() is due, or UINT64_MAX */
	uint64_t wall_ns; /* for the driver to set, on a tapped link: when the frames arrived */

	bool has_address;
	bool is_ipv4;
	uint32_t generation; /* rises when a neighbour comes, goes or changes its MAC */
	struct link_address link_local; /* IPv6 */
	unsigned group_count;
	struct link_address
		groups[NET_GROUPS_MAX]; /* IPv6: all nodes, then the solicited-node ones */
	uint64_t announcement_ns; /* when to repeat it, or UINT64_MAX */
	uint64_t membership_ns; /* when to answer a multicast listener query, or UINT64_MAX */
	uint64_t tap_reports_ns; /* when a tap's group is to be reported, or UINT64_MAX */
	uint64_t old_querier_until_ns; /* it knows only MLDv1 */
	uint64_t errors_paid_ns; /* when the ICMP errors sent so far are within their rate */
	uint16_t port_cursor;
	uint64_t own_ports[(UINT16_MAX + 1) / 64];
	unsigned question_count;
	struct net_question questions[NET_QUESTIONS_MAX];
	struct neighbours neighbours;
	struct net_template templates[NEIGHBOUR_SETS]; /* the last destination of each set */
	unsigned waiting_bytes;
	_Alignas(struct link_datagram) uint8_t waiting[NET_WAITING_BYTES];
	uint8_t quotes[LINK_BANKS][NET_REPORTS_MAX][NET_QUOTE_BYTES];
	_Alignas(uint16_t) uint8_t
		draft[NET_HEADER_BYTES_MAX + sizeof(struct rte_udp_hdr) + LINK_DATAGRAM_MAX];
};

static inline bool
net_is_tapped(const struct net *net)
{
	return net->config.taps &&
	       atomic_load_explicit(&net->config.taps->count, memory_order_relaxed) > 0;
}

void net_init(struct net *net, const struct net_config *config);

/* The multicast addresses that the device must let in: up to NET_GROUPS_MAX, and none for IPv4. */
unsigned net_groups(const struct net *net, struct rte_ether_addr *groups);

/*
 * As in struct link_queue_ops. Other queues may have the same port, but 0 picks one that none has.
 * -EADDRINUSE if this queue has it already, or nothing is left to pick.
 */
int net_bind(struct net *net, uint16_t port);
void net_unbind(struct net *net, uint16_t port);
void net_unbind_all(struct net *net);

/* As net_bind() and net_unbind(), for a tap. Other taps may share its port. */
int net_reserve(struct net *net, uint16_t wanted);
void net_unreserve(struct net *net, uint16_t port);

/*
 * Tells the network where the address is. For one queue, at the start and when the link comes up.
 */
void net_announce(struct net *net, uint64_t now_ns);

/* Sends what waited for the neighbour, in order. Does not call `share`. */
void net_learn(struct net *net, const struct neighbour_update *update, uint64_t now_ns);

/*
 * Asks silent neighbours again, and in the end drops what waits for them. Returns how many reports
 * on that it has written, at most NET_REPORTS_MAX. They last until the next call for this bank.
 */
unsigned net_run_timers(struct net *net, uint64_t now_ns, enum link_bank bank,
			struct link_datagram *reports);

/* Forgets every neighbour and drops what waits: the link may now lead somewhere else. */
void net_forget_neighbours(struct net *net);

#endif
