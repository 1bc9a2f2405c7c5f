/*
 * A link's taps. Any of its queues may receive what is for a tap, so they share one list. taps.c
 * sorts input, output.c makes frames, membership.c speaks for the groups, and reassembly.c puts
 * fragments together.
 */
#ifndef TAP_TAPS_H
#define TAP_TAPS_H

#include <sys/queue.h>

#include "net/packet.h"
#include "tap/tap.h"

/* How many of one link's taps may join a group. */
#define NET_TAP_GROUPS_MAX 64

/* How many fragments the longest datagram makes at the least MTU. */
#define NET_FRAGMENTS_MAX 56

struct net_tap {
	struct link_tap base;
	LIST_ENTRY(net_tap) entry;
	uint16_t port; /* the configured one, or a free one to send from */
	uint64_t report_ns; /* when to report its group, or UINT64_MAX */
	unsigned joins_left; /* how many of the coming reports say that it has just joined */
	unsigned searches; /* for the next hop, since that last answered */
};

struct net_taps {
	struct net_tap_hooks hooks; /* first, for net_taps_of() */
	pthread_mutex_t *lock; /* over the rest; NULL if the link has one queue */
	pthread_mutex_t mutex;
	LIST_HEAD(, net_tap) list;
	struct reassembly *reassembly; /* from the first tap that receives datagrams */
	uint64_t old_querier_until_ns; /* a querier knows only IGMPv2 or MLDv1 */
	uint64_t oldest_querier_until_ns; /* a querier knows only IGMPv1 */
	atomic_uint datagrams_sent; /* gives each datagram its IP id */
};

void net_taps_init(struct net_taps *taps, unsigned queue_count);
void net_taps_destroy(struct net_taps *taps);

/* -EINVAL, with the last error and `member` set, if a link on this subnet cannot have the tap. */
int net_tap_check(const struct subnet *subnet, const struct link_tap_config *config,
		  const char **member);

/* `net` is the queue of the tap's worker. Opening sets the last error if it fails. */
int net_tap_open(struct net *net, struct net_tap *tap);
/* Reports the tap's group. Call it once the device lets the group in. */
void net_tap_join(struct net *net, struct net_tap *tap, uint64_t now_ns);
/* Counts the datagrams whose fragments are overdue. */
void net_tap_expire(struct net *net, uint64_t now_ns);
/* Ends its input and leaves its group. */
void net_tap_stop(struct net *net, struct net_tap *tap, uint64_t now_ns);
void net_tap_close(struct net *net, struct net_tap *tap);

/* What the device must let in: up to NET_TAP_GROUPS_MAX addresses, or everything. Any thread. */
unsigned net_taps_filter(struct net_taps *taps, struct rte_ether_addr *groups, bool *everything);

static inline struct net_taps *
net_taps_of(const struct net *net)
{
	return (struct net_taps *)net->config.taps;
}

/* Gives each tap that captures a copy of every frame. One without data was too long to read. */
void net_taps_capture(struct net *net, const struct weft_packet *frames, unsigned count);

/* The longest frame that the link carries, with two VLAN tags. */
static inline unsigned
net_frame_bytes_max(const struct net *net)
{
	return net->config.mtu + RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN;
}

/* output.c */

/* Addresses an envelope to the tap's destination. -EAGAIN or -EHOSTUNREACH as for a send. */
int net_tap_aim(struct net *net, struct net_tap *tap, struct envelope *envelope, uint64_t now_ns);

unsigned net_tap_frame_count(const struct net *net, uint32_t datagram_bytes);

/*
 * Writes a datagram as that many complete frames. Each buffer needs room for the MTU, and before
 * it for NET_HEADER_BYTES_MAX. On return it says where its frame is.
 */
void net_tap_write(struct net *net, const struct net_tap *tap, struct envelope envelope,
		   const struct weft_packet *datagram, struct iovec *buffers);

#endif
