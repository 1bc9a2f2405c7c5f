/*
 * A bare DPDK link on one host: payloads go straight into frames, with no header of any kind. That
 * is enough on a link that neither loses nor reorders.
 */
#include "app/perf/carriers/raw_port.h"

#include "app/perf/run/port.h"

#include <rte_mbuf.h>
#include <rte_prefetch.h>

#define FRAME_BYTES ((uint32_t)(RTE_ETHER_MAX_LEN - RTE_ETHER_CRC_LEN))

static struct raw_port *
raw_of(struct carrier *carrier)
{
	return (struct raw_port *)carrier;
}

static void
receive_message(struct raw_port *raw, const struct rte_mbuf *frame)
{
	struct traffic *traffic = raw->base.traffic;

	sequence_received(&raw->base.sequence, traffic, traffic_inbox(traffic, 0),
			  rte_pktmbuf_mtod(frame, const void *),
			  frame->data_len - raw->padding_bytes, true);
}

static void
receive_fragment(struct raw_port *raw, const struct rte_mbuf *frame)
{
	struct raw *base = &raw->base;
	uint32_t size_bytes = base->traffic->payload.size_bytes;
	uint32_t length = RTE_MIN(size_bytes - base->arrived_bytes, FRAME_BYTES);
	uint8_t *inbox = traffic_inbox(base->traffic, base->inbox_index);

	memcpy(inbox + base->arrived_bytes, rte_pktmbuf_mtod(frame, const void *), length);
	raw->arrived_intact &= frame->data_len == length;
	base->arrived_bytes += length;
	if (base->arrived_bytes < size_bytes)
		return;
	raw_message_arrived(base, raw->arrived_intact);
	raw->arrived_intact = true;
}

static unsigned
receive(struct raw *base, struct rte_mbuf **frames)
{
	struct raw_port *raw = raw_of(&base->carrier);
	unsigned count = rte_eth_rx_burst(raw->port, 0, frames, RAW_BURST);

	/* On a ring the frames are still in the sender's cache. */
	for (unsigned i = 0; i < count; i++)
		rte_prefetch0(rte_pktmbuf_mtod(frames[i], const void *));
	traffic_begin_burst(raw->base.traffic);
	if (raw->base.traffic->inbox_stride_bytes == 0)
		for (unsigned i = 0; i < count; i++)
			receive_message(raw, frames[i]);
	else
		for (unsigned i = 0; i < count; i++)
			receive_fragment(raw, frames[i]);
	return count;
}

static void
write_frame(struct raw_port *raw, struct rte_mbuf *frame, const uint8_t *data, uint32_t length)
{
	memcpy(rte_pktmbuf_mtod(frame, void *), data, length);
	frame->pkt_len = frame->data_len = length + raw->padding_bytes;
}

static void
fill(struct raw *base)
{
	raw_port_fill(base, FRAME_BYTES, write_frame);
}

static void
port_turn(struct carrier *carrier)
{
	raw_turn(carrier, receive, fill, raw_port_flush);
}

/* Discards any ack, keepalive or ARP frame left by Weft, which can do without them. */
static void
raw_prepare(struct carrier *carrier)
{
	struct rte_mbuf *strays[RAW_BURST];
	unsigned count;

	while ((count = rte_eth_rx_burst(raw_of(carrier)->port, 0, strays, RAW_BURST)) > 0)
		rte_pktmbuf_free_bulk(strays, count);
}

void
raw_port_destroy(struct carrier *carrier)
{
	struct raw_port *raw = raw_of(carrier);

	rte_pktmbuf_free_bulk(raw->out + raw->base.taken, RAW_BURST - raw->base.taken);
	raw_free(carrier);
}

static const struct carrier_ops raw_ops = {
	.prepare = raw_prepare,
	.start = raw_start,
	.turn = port_turn,
	.settled = raw_settled,
	.destroy = raw_port_destroy,
};

void *
raw_port_allocate(size_t bytes, const struct carrier_ops *ops, const struct test_context *test,
		  struct traffic *traffic)
{
	struct raw_port *raw = raw_allocate(bytes, ops, test, traffic);

	if (!raw)
		return NULL;
	raw->pool = port_find_open(test->device_name, &raw->port);
	if (raw->pool && rte_pktmbuf_alloc_bulk(raw->pool, raw->out, RAW_BURST) == 0)
		return raw;
	control_fail(test->control, STATUS_FAILED, "raw: %s",
		     raw->pool ? "out of mbufs" : "cannot find the link's DPDK port and pool");
	raw_free(&raw->base.carrier);
	return NULL;
}

struct carrier *
raw_port_create(const struct test_context *test, struct traffic *traffic)
{
	struct raw_port *raw = raw_port_allocate(sizeof(*raw), &raw_ops, test, traffic);

	if (!raw)
		return NULL;
	/* A frame cannot be empty. */
	raw->padding_bytes = test->settings->size_bytes == 0;
	raw->arrived_intact = true;
	return &raw->base.carrier;
}
