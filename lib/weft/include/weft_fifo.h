/*
 * The payload FIFO: bytes from one or several producers to one consumer on another thread, with no
 * lock and no system call. It needs no EAL. The conventions are those of weft.h.
 *
 * A FIFO is a ring of equal segments. A payload starts on a segment and takes as many as it needs,
 * at least one, all or none. Where it wraps around the ring's end it is two spans. Payloads come
 * out in the order in which they took their segments.
 *
 * Several producers take turns for the few instructions that take segments, and spin meanwhile, so
 * under real-time scheduling they must not share a CPU. They copy and fill at the same time.
 */
#ifndef WEFT_FIFO_H
#define WEFT_FIFO_H

#include <weft.h>

#ifdef __cplusplus
extern "C" {
#endif

struct weft_fifo;

#define WEFT_FIFO_METADATA_BYTES 32

struct weft_fifo_options {
	size_t size;
	uint32_t segment_count; /* rounds up to a power of two; default 16384, at most 2^28 */
	uint32_t segment_bytes; /* rounds up to the alignment; default 64, at most 1 GiB */
	uint32_t alignment; /* of every segment: a power of two, default 64, at most 1 GiB */
	uint32_t node; /* the NUMA node to prefer, with `on_node` */
	/*
	 * The caller's memory, of any alignment, lent until the FIFO is destroyed. Default: Weft's.
	 */
	void *region;
	size_t region_bytes;
	bool on_node; /* not with a region, which stays where it is */
	bool many_producers; /* otherwise one thread at a time produces */
};

/* The region that these options need: the segments, and 48 bytes or so beside each. Or -EINVAL. */
int64_t weft_fifo_region_bytes(const struct weft_fifo_options *options);

/* -EINVAL, also for a region that is too small or a node that does not exist; -ENOMEM. */
int weft_fifo_create(const struct weft_fifo_options *options, struct weft_fifo **fifo);

/* Once no thread uses it. What it still holds is dropped. NULL does nothing. */
void weft_fifo_destroy(struct weft_fifo *fifo);

/* The longest payload: all the segments, or WEFT_MESSAGE_LIMIT_MAX if that is less. Any thread. */
size_t weft_fifo_payload_limit(const struct weft_fifo *fifo);

/* The size of the segments that were taken a moment ago; 0 means empty. Any thread. */
size_t weft_fifo_used_bytes(const struct weft_fifo *fifo);

/* The payload is the first span, then the second. Either may be empty. */
struct weft_fifo_payload {
	struct iovec spans[2];
	/* The caller's own, carried unchanged. */
	uint64_t metadata[WEFT_FIFO_METADATA_BYTES / sizeof(uint64_t)];
};

/* Producing */

/*
 * Copies payloads in and returns how many. The rest are still the caller's. If the first is
 * refused, returns why:
 *
 *   -EAGAIN    no room now
 *   -EMSGSIZE  longer than the limit, so it could never fit
 *   -EBUSY     the only producer has a claim open
 */
int weft_fifo_put_burst(struct weft_fifo *fifo, const struct weft_fifo_payload *payloads,
			unsigned count);

struct weft_fifo_claim {
	struct iovec spans[2]; /* to be filled, for instance by readv() */
	uint32_t ticket; /* Weft's */
};

/*
 * Takes room for one payload of up to `length` bytes, to be written in place. Returns 0 or an error
 * as above. End each claim once, by committing or cancelling it. Until then other producers carry
 * on, but the consumer sees nothing that came after it.
 */
int weft_fifo_claim(struct weft_fifo *fifo, size_t length, struct weft_fifo_claim *claim);

/*
 * Hands over the first `length` bytes of a claim, with WEFT_FIFO_METADATA_BYTES from `metadata`, or
 * zeroes for NULL. Unused segments are free at once; with many producers, when the consumer has
 * passed them. -EINVAL, which leaves the claim open, for more than was claimed.
 */
int weft_fifo_commit(struct weft_fifo *fifo, const struct weft_fifo_claim *claim, size_t length,
		     const void *metadata);

/* Ends a claim without a payload. */
void weft_fifo_cancel(struct weft_fifo *fifo, const struct weft_fifo_claim *claim);

/* Consuming: one thread at a time */

/*
 * Shows the oldest payloads in place and returns how many, 0 if there are none. They stay in the
 * FIFO, valid and shown again by every peek, until they are released.
 */
int weft_fifo_peek_burst(struct weft_fifo *fifo, struct weft_fifo_payload *payloads,
			 unsigned capacity);

/* Frees the `count` oldest payloads. -EINVAL, which frees none, if there are fewer. */
int weft_fifo_release(struct weft_fifo *fifo, unsigned count);

/*
 * Moves the oldest payloads into `buffer`, back to back and each as one span, and returns how many.
 * -EMSGSIZE if the first is longer than the buffer; it stays in the FIFO.
 */
int weft_fifo_get_burst(struct weft_fifo *fifo, void *buffer, size_t buffer_bytes,
			struct weft_fifo_payload *payloads, unsigned capacity);

#ifdef __cplusplus
}
#endif

#endif
