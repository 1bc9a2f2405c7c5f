/*
 * One queue's Ethernet, ARP, IPv4 and UDP: turns frames into datagrams and back.
 *
 * It owns no buffer and reads no clock. Frames must be aligned to two bytes. The two calls that
 * run for every packet are inline, in net/frame.h.
 */
#ifndef NET_NET_H
#define NET_NET_H

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "link/link.h"
#include "net/neighbours.h"
#include "net/subnet.h"

struct net_header {
	struct rte_ether_hdr ethernet;
	struct rte_ipv4_hdr ip;
	struct rte_udp_hdr udp;
};

#define NET_HEADER_BYTES 42
#define NET_MTU_OVERHEAD_BYTES (NET_HEADER_BYTES - RTE_ETHER_HDR_LEN)

_Static_assert(sizeof(struct net_header) == NET_HEADER_BYTES, "laid out as on the wire");

/* Datagrams wait for their neighbour's address within these bounds. */
#define NET_QUESTIONS_MAX 32
#define NET_WAITING_BYTES (128u << 10)
#define NET_WAITING_BYTES_EACH (NET_WAITING_BYTES / 4)
#define NET_WAITING_PACKETS_EACH 64

struct net_config {
	struct rte_ether_addr mac;
	struct subnet subnet;
	uint16_t datagram_bytes;
	uint16_t port_seed; /* where the search for a free port starts */
	uint64_t *counters; /* indexed by enum link_counter */
	/* Copies out a frame that net has made or held. Must not call back into net. */
	void (*send)(void *context, const void *frame, unsigned frame_bytes);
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

/* The headers for the last destination, but for their lengths and ports. */
struct net_template {
	uint8_t destination[16];
	struct net_header header;
	bool valid;
	uint32_t ip_sum; /* of the IP header without its length */
};

struct net {
	struct net_config config;
	struct net_template template;
	uint64_t deadline_ns; /* when net_run_timers() is due, or UINT64_MAX */
	uint16_t port_cursor;
	uint64_t bound_ports[(UINT16_MAX + 1) / 64];
	unsigned question_count;
	struct net_question questions[NET_QUESTIONS_MAX];
	struct neighbours neighbours;
	unsigned waiting_bytes;
	_Alignas(struct link_datagram) uint8_t waiting[NET_WAITING_BYTES];
};

void net_init(struct net *net, const struct net_config *config);

/* As in struct link_queue_ops. -EADDRINUSE if the port is taken, or every port that 0 may pick. */
int net_bind(struct net *net, uint16_t port);
void net_unbind(struct net *net, uint16_t port);
void net_unbind_all(struct net *net);

/* Asks silent neighbours again, and in the end drops what waits for them. */
void net_run_timers(struct net *net, uint64_t now_ns);

/* Forgets every neighbour and drops what waits: the link may now lead somewhere else. */
void net_forget_neighbours(struct net *net);

#endif
