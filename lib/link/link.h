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

/* The most datagrams in a received burst, and in a transmitted one. A driver may keep to fewer. */
#define LINK_BURST 64
#define LINK_SLOTS_MAX 132

#define LINK_QUEUES_MAX 128

/* The most addresses that one peer is tried at. */
#define LINK_PEER_ADDRESSES_MAX 8

/* Every link carries datagrams of this size, and none needs more than the maximum. */
#define LINK_DATAGRAM_MIN 1200
#define LINK_DATAGRAM_MAX 16384

/* The dynamic range of RFC 6335, which runs to the last port. */
#define LINK_DYNAMIC_PORTS 16384u

/* The cursor moves on, so that a port is reused as late as possible. */
static inline uint16_t
link_next_dynamic_port(uint16_t *cursor)
{
	return UINT16_MAX + 1 - LINK_DYNAMIC_PORTS + (*cursor)++ % LINK_DYNAMIC_PORTS;
}

#define LINK_MARK_HIGH_PRIORITY 0x01 /* transmit */
#define LINK_MARK_CONGESTED 0x02 /* receive: ECN's congestion experienced */

/*
 * Receive: not a datagram but a report, from ICMP, on one that was sent to `peer` from
 * `local_port`. `data` is as much of that one's start as the report quotes.
 */
#define LINK_MARK_PORT_CLOSED 0x04
#define LINK_MARK_UNREACHABLE 0x08
#define LINK_MARK_TOO_BIG 0x10
/*
 * A report from this host, which would not send the datagram. `error` says why. EINPROGRESS is for
 * a link that is still coming up, and is given for a limited time.
 */
#define LINK_MARK_REFUSED 0x40
#define LINK_MARK_REPORT \
	(LINK_MARK_PORT_CLOSED | LINK_MARK_UNREACHABLE | LINK_MARK_TOO_BIG | LINK_MARK_REFUSED)

/* The worker's own, on a datagram whose CRC it has checked, or that it has decrypted in place. */
#define LINK_MARK_VERIFIED 0x20

/*
 * Of a connection that counts on `is_lossless`: the datagram must not be dropped, and has no CRC.
 * Such a link passes the mark on to the receiver.
 */
#define LINK_MARK_LOSSLESS 0x80

/*
 * Transmit, with LINK_MARK_LOSSLESS: `data` holds a struct link_gather, and not the datagram. The
 * driver copies the body before transmit() returns.
 */
#define LINK_MARK_GATHER 0x02

/* The datagram is the head, the body, and zeroes up to its length. */
struct link_gather {
	const uint8_t *body;
	uint16_t body_bytes;
	uint16_t head_bytes;
	uint8_t head[];
};

/* A report with no quote that cannot be forged: `peer` has gone, and all that it sent has come. */
#define LINK_MARK_HANGUP (LINK_MARK_PORT_CLOSED | LINK_MARK_LOSSLESS)

struct link_datagram {
	uint8_t *data; /* a received one is the worker's to change */
	struct link_address peer;
	uint16_t local_port;
	uint16_t length;
	uint8_t marks;
	union {
		/* The link's address that it came to, or is to leave from; 0 lets the driver
		 * choose. */
		uint8_t local_id;
		uint8_t error; /* with LINK_MARK_REFUSED: a positive errno, such as EPERM */
	};
};

/* Two received bursts can be out at once: one that the application reads, and one more. */
enum link_bank {
	LINK_BANK_POLL,
	LINK_BANK_PROGRESS, /* done with by the next receive of either bank */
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
	/*
	 * Starts receiving on a port; 0 picks a free one. Returns the port, or a negative errno,
	 * with the last error set if there is more to say. Without `may_wait`, a driver that has to
	 * ask another process takes the port on trust, so the caller must test it.
	 */
	int (*bind)(struct link_queue *queue, uint16_t port, bool may_wait);
	void (*unbind)(struct link_queue *queue, uint16_t port);
	/* Whether the queue takes its share of a bound port's new connections. May be NULL. */
	void (*listen)(struct link_queue *queue, uint16_t port, bool listening);
	/*
	 * The worker is about to sleep. Returns the time at which it must poll again at the latest:
	 * 0 if there is work already. Until the next receive(), input makes `descriptor` readable.
	 * May be NULL.
	 */
	uint64_t (*prepare_sleep)(struct link_queue *queue, uint64_t now_ns);
};

/* One worker's queue pair of a link. */
struct link_queue {
	const struct link_queue_ops *ops;
	/*
	 * The driver sets each slot's `data`; the worker writes there and sets the other members.
	 */
	struct link_datagram *slots;
	unsigned slot_count;
	unsigned slot_capacity; /* slot_count when nothing holds the driver back */
	unsigned batch_count; /* full datagrams in a row to one peer that leave as one; or 0 */
	bool more_input; /* set by receive(): it did not find the end of what is waiting */
	bool must_poll; /* some input does not show on `descriptor`, so the worker may only nap */
	bool is_lossless; /* it keeps datagrams whole and in order, or else reports a hangup */
	int descriptor; /* for epoll, and the same while the queue is claimed; or -1 */
	uint8_t id; /* among the link's queues */
	uint16_t datagram_bytes; /* the largest that the link carries, and the room in a slot */
	uint64_t *counters; /* indexed by enum link_counter */
};

/* Which of the queues that share a port a datagram is for. */
struct link_steering {
	enum {
		LINK_TO_QUEUE, /* the one whose id is `value`, or any if that one lacks the port */
		LINK_TO_LISTENER, /* a listening one, always the same for a `value` and peer */
		LINK_TO_ALL,
	} to;
	uint32_t value;
};

/* Any thread, and any datagram, however short or damaged. */
typedef struct link_steering link_steer(const struct link_datagram *datagram);

struct link_ops {
	/*
	 * Gives a worker its queue. -EBUSY, with the last error set, if none is left. Workers may
	 * claim and release, and bind and unbind, from their own threads at the same time.
	 */
	int (*claim)(struct weft_link *link, link_steer *steer, struct link_queue **queue);
	/* Takes the queue back, with its bursts and its ports. */
	void (*release)(struct weft_link *link, struct link_queue *queue);
	/*
	 * Reads one "host:port", and returns how many addresses within the link's reach it has
	 * filled in, the best first. With none it returns a negative errno and sets the last error.
	 * Any thread; it may block. link_peer_resolve() reads a list.
	 */
	int (*resolve)(struct weft_link *link, const char *text,
		       struct link_address addresses[LINK_PEER_ADDRESSES_MAX]);
};

/* Drivers embed it. */
struct weft_link {
	const struct link_ops *ops;
	struct keyring *keyring; /* or NULL. Drivers leave it alone */
};

#endif
