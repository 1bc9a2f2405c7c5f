/* Sending frames on the DPDK port that Weft opened, with or without headers. */
#ifndef PERF_RAW_PORT_H
#define PERF_RAW_PORT_H

#include <rte_ethdev.h>

#include "app/perf/carriers/raw.h"

struct raw_port {
	struct raw base;
	struct rte_mempool *pool;
	uint16_t port;
	uint16_t padding_bytes; /* of each message */
	bool arrived_intact;
	/*
	 * Mbufs are fetched ahead, so that no reply waits for one. The first `filled` hold frames.
	 */
	struct rte_mbuf *out[RAW_BURST];
};

/* As raw_allocate(), for a carrier that starts with a struct raw_port. */
void *raw_port_allocate(size_t bytes, const struct carrier_ops *ops,
			const struct test_context *test, struct traffic *traffic);
void raw_port_destroy(struct carrier *carrier);

/* Writes `length` bytes of payload, and any headers, into a frame. */
typedef void raw_frame_writer(struct raw_port *raw, struct rte_mbuf *frame, const uint8_t *data,
			      uint32_t length);

/* Cuts the messages that are due into a burst of frames, of at most `payload_bytes` each. */
static ALWAYS_INLINE void
raw_port_fill(struct raw *base, uint32_t payload_bytes, raw_frame_writer *write_frame)
{
	struct raw_port *raw = (struct raw_port *)base;
	unsigned count = 0;

	for (; count < RAW_BURST && (base->unsent_bytes > 0 || raw_begin_message(base)); count++) {
		uint32_t length = RTE_MIN(base->unsent_bytes, payload_bytes);

		write_frame(raw, raw->out[count], raw_take_bytes(base, length), length);
	}
	base->filled = count;
}

/*
 * Replaces the mbufs of a burst that has gone, with spent ones first. Returns the spent ones left.
 */
static inline unsigned
raw_port_refill_mbufs(struct raw_port *raw, struct rte_mbuf **spent, unsigned spent_count)
{
	unsigned missing = raw->base.filled;

	while (missing > 0 && spent_count > 0)
		raw->out[--missing] = spent[--spent_count];
	if (missing > 0 && rte_pktmbuf_alloc_bulk(raw->pool, raw->out, missing) == 0)
		missing = 0;
	raw->base.filled = raw->base.taken = missing;
	return spent_count;
}

/*
 * Offers the port the frames that are filled. Frees the mbufs that were received, or reuses them.
 */
static inline void
raw_port_flush(struct raw *base, struct rte_mbuf **spent, unsigned spent_count)
{
	struct raw_port *raw = (struct raw_port *)base;

	if (base->taken < base->filled)
		base->taken += rte_eth_tx_burst(raw->port, 0, raw->out + base->taken,
						base->filled - base->taken);
	if (base->taken == base->filled)
		spent_count = raw_port_refill_mbufs(raw, spent, spent_count);
	if (spent_count > 0)
		rte_pktmbuf_free_bulk(spent, spent_count);
}

#endif
