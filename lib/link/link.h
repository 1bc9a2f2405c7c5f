/*
 * What a driver gives a worker: bursts of UDP payloads with their addresses.
 *
 * The driver lends the buffers in both directions. A sender builds each packet where it will be
 * transmitted from, so the copy and the checksum are one pass, and no device ever reads memory that
 * the transport or the application owns.
 */
#ifndef LINK_LINK_H
#define LINK_LINK_H

#include <stdint.h>

#include "link/address.h"
#include "link/counters.h"

#define LINK_BURST 32

/* Every link carries datagrams of this size, and none needs more than the maximum. */
#define LINK_DATAGRAM_MIN 1200
#define LINK_DATAGRAM_MAX 16384

#define LINK_MARK_HIGH_PRIORITY 0x01 /* transmit */
#define LINK_MARK_CONGESTED 0x02 /* receive: ECN's congestion experienced */

struct link_datagram {
	uint8_t *data;
	struct link_address peer;
	uint16_t local_port;
	uint16_t length;
	uint8_t marks;
};

/* Two received bursts can be out at once: one that the application reads, and one more. */
enum link_bank {
	LINK_BANK_POLL,
	LINK_BANK_PROGRESS,
	LINK_BANKS,
};

struct link_queue;
struct weft_link;

struct link_queue_ops {
	/*
	 * Takes back the bank's last burst, then fills up to LINK_BURST datagrams for bound ports.
	 * Called on every poll, so the driver does its timed work here. It may transmit packets of
	 * its own, and may change the slots: none is half filled at this point.
	 */
	unsigned (*receive)(struct link_queue *queue, enum link_bank bank,
			    struct link_datagram *datagrams, uint64_t now_ns);
	/*
	 * Sends the first `count` slots, but for those of length 0, and offers fresh ones. What the
	 * device cannot take yet the driver keeps, offering fewer slots or none meanwhile. A count
	 * of 0 only retries.
	 */
	void (*transmit)(struct link_queue *queue, unsigned count, uint64_t now_ns);
	/* Starts receiving on a port; 0 picks a free one. Returns the port, or a negative errno. */
	int (*bind)(struct link_queue *queue, uint16_t port);
	void (*unbind)(struct link_queue *queue, uint16_t port);
};

/* One worker's queue pair of a link. */
struct link_queue {
	const struct link_queue_ops *ops;
	/* The driver sets each slot's `data`; the worker writes there and sets the other members.
	 */
	struct link_datagram *slots;
	unsigned slot_count; /* at most LINK_BURST */
	uint16_t datagram_bytes; /* the largest that the link carries, and the room in a slot */
	uint64_t *counters; /* indexed by enum link_counter */
};

struct link_ops {
	/* Gives a worker its queue. -EBUSY, with the last error set, if none is left. */
	int (*claim)(struct weft_link *link, struct link_queue **queue);
	/* Takes the queue back, with its bursts and its ports. */
	void (*release)(struct weft_link *link, struct link_queue *queue);
	/* Parses "address:port" and checks that it is reachable; sets the last error if not. */
	int (*resolve)(struct weft_link *link, const char *text, struct link_address *peer);
};

/* Drivers embed it. */
struct weft_link {
	const struct link_ops *ops;
};

#endif
