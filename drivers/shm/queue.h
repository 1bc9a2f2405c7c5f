/*
 * One worker's struct link_queue on a shm link. shm.c makes it and binds its ports, peers.c opens
 * and closes its channels, and bursts.c runs the data path.
 */
#ifndef DRIVERS_SHM_QUEUE_H
#define DRIVERS_SHM_QUEUE_H

#include "drivers/channels/channel_set.h"
#include "drivers/reports.h"
#include "drivers/shm/names.h"

#define SHM_SLOTS 8
#define SHM_PEER_BUCKETS 1024

/* A datagram for which the ring had no room. */
struct shm_waiting {
	STAILQ_ENTRY(shm_waiting) entry;
	struct link_datagram datagram;
	uint8_t data[];
};

/*
 * A channel between one of the queue's ports and one of another queue's. Two ports that call each
 * other at once get two: each side then sends on its first, and reads both.
 */
struct shm_peer {
	struct channel_member member;
	struct link_address address;
	uint16_t local_port;
	bool is_other_user;
	struct shm_peer *next_in_bucket;
	/* A peer that does not read must not hold the queue's slots, and so all the other peers. */
	STAILQ_HEAD(, shm_waiting) backlog;
	uint64_t backlog_bytes;
	LIST_ENTRY(shm_peer) with_backlog;
};

/* A port's listener, or a socket that it has accepted and whose hello has not come. */
struct shm_socket {
	struct channel_watch watch;
	uint16_t port;
	LIST_ENTRY(shm_socket) entry;
};

LIST_HEAD(shm_sockets, shm_socket);

struct shm_queue {
	struct link_queue base;
	LIST_HEAD(, shm_peer) peers_with_backlog;
	struct link_datagram slots[SHM_SLOTS];
	struct channel_set channels;
	struct reports reports;
	const struct shm_names *names;
	struct shm_sockets listeners, callers;
	int spare_descriptor; /* given up for a moment, to refuse a caller when none is left */
	struct shm_peer *buckets[SHM_PEER_BUCKETS];
	_Alignas(max_align_t) uint8_t slot_bytes[SHM_SLOTS][LINK_DATAGRAM_MAX + CHANNEL_LINE_BYTES];
	/* Another user could change a datagram while the transport reads it, so it is copied. */
	uint8_t copies[LINK_BANKS][LINK_BURST][LINK_DATAGRAM_MAX];
};

/* bursts.c */

unsigned shm_receive(struct link_queue *base, enum link_bank bank, struct link_datagram *datagrams,
		     uint64_t now_ns);
void shm_transmit(struct link_queue *base, unsigned count, uint64_t now_ns);
uint64_t shm_prepare_sleep(struct link_queue *base, uint64_t now_ns);
void shm_drop_backlog(struct shm_queue *queue, struct shm_peer *peer);

/* peers.c */

static inline struct shm_peer **
shm_bucket(struct shm_queue *queue, uint16_t local_port, uint16_t port)
{
	return &queue->buckets[(local_port * 31u + port) % SHM_PEER_BUCKETS];
}

/* The first channel between two ports, from `peer` on in their bucket; or NULL. */
static inline struct shm_peer *
shm_peer_from(struct shm_peer *peer, uint16_t local_port, uint16_t port)
{
	while (peer && (peer->local_port != local_port || peer->address.port != port))
		peer = peer->next_in_bucket;
	return peer;
}

static inline struct shm_peer *
shm_peer_find(struct shm_queue *queue, uint16_t local_port, uint16_t port)
{
	return shm_peer_from(*shm_bucket(queue, local_port, port), local_port, port);
}

/* Opens a channel to the datagram's destination. Returns NULL, with a report made, if it cannot. */
struct shm_peer *shm_peer_call(struct shm_queue *queue, const struct link_datagram *datagram);

/* For a peer that has gone. Returns true if it was the last channel between its two ports. */
bool shm_peer_remove(struct shm_queue *queue, struct shm_peer *peer);

/* Takes callers on a port until shm_peers_close(). Returns 0 or a negative errno. */
int shm_peers_accept(struct shm_queue *queue, uint16_t port, int listener);
void shm_peers_close(struct shm_queue *queue, uint16_t port);

#endif
