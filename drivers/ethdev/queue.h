/*
 * One worker's struct link_queue on a port. queue.c makes it, bursts.c runs the data path,
 * sharing.c finds it a lane when it cannot keep one, and sleep.c lets its worker sleep.
 */
#ifndef DRIVERS_ETHDEV_QUEUE_H
#define DRIVERS_ETHDEV_QUEUE_H

#include <rte_ethdev.h>
#include <rte_ring.h>

#include "drivers/ethdev/checksum.h"
#include "drivers/ethdev/handover.h"
#include "drivers/ethdev/pool.h"
#include "drivers/ethdev/port_link.h"

/* Vector receive paths round a request down, and one of them gives nothing for less than this. */
#define QUEUE_BURST 32

/* A burst of the worker's, what waited for one neighbour, and some ARP. */
#define QUEUE_BACKLOG_MAX (2 * QUEUE_BURST + NET_WAITING_PACKETS_EACH)

#define QUEUE_NEIGHBOUR_UPDATES 256

/* What other threads have for a queue. */
enum queue_notice {
	QUEUE_STATE_CHANGED = 1,
	QUEUE_NEIGHBOUR_UPDATE = 2,
	QUEUE_LINK_UP = 4,
	QUEUE_PEER_GONE = 8,
};

/* Padded to the multiple of four bytes that a ring needs. */
struct queued_update {
	_Alignas(uint32_t) struct neighbour_update update;
};

struct queue_bank {
	unsigned count;
	struct rte_mbuf *mbufs[QUEUE_BURST];
};

struct queue {
	_Alignas(RTE_CACHE_LINE_SIZE) struct link_queue base;
	uint64_t upkeep_ns; /* when receive() has more to do than to receive */
	atomic_uint notices;
	/* The only worker of a port with one lane keeps its locks, until it gets a notice. */
	bool keeps_lane;
	uint16_t port_id; /* good while it keeps the lane */
	unsigned backlog_count;
	unsigned spare_count;
	uint64_t checksum_good; /* the flag to believe on a received mbuf, or 0 */
	uint64_t offload_flags; /* for each datagram's mbuf */
	struct rte_mempool *pool;
	struct pool_users users;
	struct queue_bank banks[LINK_BANKS];
	struct rte_mbuf *spares[QUEUE_BURST]; /* behind the slots */
	struct link_datagram slots[QUEUE_BURST];
	struct rte_mbuf *backlog[QUEUE_BACKLOG_MAX]; /* frames that the device has yet to take */
	uint64_t counters[LINK_COUNTER_COUNT];

	struct port_link *link;
	atomic_bool claimed;
	bool own_lane_transmits; /* it has taken a frame since the link came up */
	uint64_t scan_ns;
	unsigned beat_count; /* the lanes that it reads: its own, and those it has adopted */
	unsigned beat_cursor;
	uint8_t beat[LINK_QUEUES_MAX];
	atomic_bool *held_lock; /* of the lane whose burst has yet to reach the taps, or NULL */
	struct queue_bank early; /* found when about to sleep */
	struct {
		bool has_fired; /* ever, so it can be trusted */
		bool is_spent; /* it has fired since it was last enabled */
	} interrupts[LINK_QUEUES_MAX]; /* by lane */
	int wake_event;
	struct rte_ring *neighbour_updates;
	struct net net;
};

/* On the device's NUMA node. Sets the last error if it fails. */
int queue_create(struct port_link *link, unsigned id, struct queue **created);
void queue_destroy(struct queue *queue);

/* bursts.c */

unsigned queue_receive(struct link_queue *base, enum link_bank bank_index,
		       struct link_datagram *datagrams, uint64_t now_ns);
void queue_transmit(struct link_queue *base, unsigned count, uint64_t now_ns);
/* For net's own frames. `context` is the queue. */
void queue_send_copy(void *context, const void *frame, unsigned frame_bytes);

/* Between these a worker has the queue. Outside them it holds no mbuf, lane or UDP port. */
void queue_start(struct queue *queue);
void queue_stop(struct queue *queue);

/* For taps. Takes empty mbufs, all or none. */
bool queue_take_mbufs(struct queue *queue, struct rte_mbuf **mbufs, unsigned count);
/* Sends complete frames after the backlog, or adds them to it. True if nothing is left there. */
bool queue_send_frames(struct queue *queue, struct rte_mbuf **frames, unsigned count);

/* The caller has the lane's lock. */
static inline unsigned
queue_burst(bool offloads, uint16_t port_id, uint16_t lane, struct rte_mbuf **frames,
	    unsigned count)
{
	if (unlikely(offloads))
		checksum_prepare(port_id, lane, frames, count);
	handover_give(frames, count);
	return rte_eth_tx_burst(port_id, lane, frames, count);
}

/* sharing.c */

/* Nothing restores the order of a tap's packets, so no worker may overtake another with a burst. */
static inline bool
queue_keeps_order(const struct queue *queue)
{
	return queue->link->queue_count > 1 && net_is_tapped(&queue->net);
}

/* Fills an empty bank from one lane, and sets `more_input`, and perhaps `held_lock`. */
void queue_read_lanes(struct queue *queue, struct queue_bank *bank, uint64_t now_ns);
/* Returns how many of the frames the device took. */
unsigned queue_write_lane(struct queue *queue, struct rte_mbuf **frames, unsigned count);
void queue_let_go(struct queue *queue);
/* Lets other workers adopt its lanes without first waiting for it. */
void queue_abandon_lanes(struct queue *queue);

/* Gives the update to every queue but `sender`, which may be NULL. Any thread. */
void queue_broadcast_neighbour(struct port_link *link, const struct queue *sender,
			       const struct neighbour_update *update);

/* sleep.c */

/* Sets the last error if it fails. */
int queue_open_descriptor(struct queue *queue);
void queue_close_descriptor(struct queue *queue);
/* After each start of the port, for the lane's owner. */
void queue_watch_interrupt(struct queue *queue, unsigned index);
/* For an armed lane, whose lock the caller has. */
void queue_disarm(struct queue *queue, unsigned lane);
uint64_t queue_prepare_sleep(struct link_queue *base, uint64_t now_ns);

/* Any thread. */
void queue_notify(struct queue *queue, unsigned notices);

#endif
