/*
 * A bare DPDK link: payloads go straight into frames on the port that Weft opened, with no header
 * of any kind. That is enough on a link that neither loses nor reorders.
 */
#include "carrier.h"

#include <stdlib.h>

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_prefetch.h>

#define BURST 32u
#define FRAME_BYTES ((uint32_t)(RTE_ETHER_MAX_LEN - RTE_ETHER_CRC_LEN))

struct raw_port {
	struct carrier carrier;
	struct traffic *traffic;
	struct rte_mempool *pool;
	struct lane lane; /* one for the windows of all endpoints together */
	uint32_t inbox_count;
	uint16_t port;
	uint16_t padding_bytes; /* a frame cannot be empty */
	bool receives;

	/* The long message that is going out, and the one that is coming in. */
	const uint8_t *unsent;
	uint32_t unsent_bytes;
	uint32_t inbox_index;
	uint32_t arrived_bytes;
	bool arrived_sound;

	/*
	 * Mbufs are fetched ahead, so that no reply waits for one. The first `filled` hold frames,
	 * and the port has taken the first `taken` of those.
	 */
	unsigned filled;
	unsigned taken;
	struct rte_mbuf *out[BURST];
};

static struct raw_port *
raw_of(struct carrier *carrier)
{
	return (struct raw_port *)carrier;
}

static void
receive_message(struct raw_port *raw, const struct rte_mbuf *frame)
{
	lane_received(&raw->lane, raw->traffic, traffic_inbox(raw->traffic, 0),
		      rte_pktmbuf_mtod(frame, const void *), frame->data_len - raw->padding_bytes,
		      true);
}

static void
receive_fragment(struct raw_port *raw, const struct rte_mbuf *frame)
{
	uint32_t size_bytes = raw->traffic->payload.size_bytes;
	uint32_t length = RTE_MIN(size_bytes - raw->arrived_bytes, FRAME_BYTES);
	uint8_t *inbox = traffic_inbox(raw->traffic, raw->inbox_index);

	memcpy(inbox + raw->arrived_bytes, rte_pktmbuf_mtod(frame, const void *), length);
	raw->arrived_sound &= frame->data_len == length;
	raw->arrived_bytes += length;
	if (raw->arrived_bytes < size_bytes)
		return;

	lane_received(&raw->lane, raw->traffic, inbox, inbox, size_bytes, raw->arrived_sound);
	raw->arrived_bytes = 0;
	raw->arrived_sound = true;
	if (++raw->inbox_index == raw->inbox_count)
		raw->inbox_index = 0;
}

static unsigned
receive(struct raw_port *raw, struct rte_mbuf **frames)
{
	unsigned count = rte_eth_rx_burst(raw->port, 0, frames, BURST);

	/* On a ring the frames are still in the sender's cache. */
	for (unsigned i = 0; i < count; i++)
		rte_prefetch0(rte_pktmbuf_mtod(frames[i], const void *));
	traffic_begin_burst(raw->traffic);
	if (raw->traffic->inbox_stride_bytes == 0)
		for (unsigned i = 0; i < count; i++)
			receive_message(raw, frames[i]);
	else
		for (unsigned i = 0; i < count; i++)
			receive_fragment(raw, frames[i]);
	return count;
}

static void
fill(struct raw_port *raw)
{
	struct traffic *traffic = raw->traffic;
	unsigned count = 0;

	for (; count < BURST; count++) {
		struct rte_mbuf *frame = raw->out[count];

		if (raw->unsent_bytes == 0) {
			if (raw->lane.due == 0 || !traffic->sending)
				break;
			raw->unsent = payload_at(&traffic->payload, raw->lane.send_position);
			raw->unsent_bytes = traffic->payload.size_bytes;
			lane_sent(&raw->lane, traffic, 1);
		}

		uint32_t length = RTE_MIN(raw->unsent_bytes, FRAME_BYTES);

		memcpy(rte_pktmbuf_mtod(frame, void *), raw->unsent, length);
		frame->pkt_len = frame->data_len = length + raw->padding_bytes;
		raw->unsent += length;
		raw->unsent_bytes -= length;
	}
	raw->filled = count;
}

/* Replaces the mbufs of a burst that has gone, first with spent ones. Returns the spent left. */
static unsigned
restock(struct raw_port *raw, struct rte_mbuf **spent, unsigned spent_count)
{
	unsigned missing = raw->filled;

	while (missing > 0 && spent_count > 0)
		raw->out[--missing] = spent[--spent_count];
	if (missing > 0 && rte_pktmbuf_alloc_bulk(raw->pool, raw->out, missing) == 0)
		missing = 0;
	raw->filled = raw->taken = missing;
	return spent_count;
}

static void
raw_turn(struct carrier *carrier)
{
	struct raw_port *raw = raw_of(carrier);
	struct rte_mbuf *frames[BURST];
	unsigned count = raw->receives ? receive(raw, frames) : 0;

	if (raw->filled == 0)
		fill(raw);
	if (raw->taken < raw->filled)
		raw->taken += rte_eth_tx_burst(raw->port, 0, raw->out + raw->taken,
					       raw->filled - raw->taken);
	if (raw->taken == raw->filled)
		count = restock(raw, frames, count);
	if (count > 0)
		rte_pktmbuf_free_bulk(frames, count);
}

/* Weft may have left an acknowledgement, a keepalive or an ARP frame; it can do without them. */
static void
raw_prepare(struct carrier *carrier)
{
	struct rte_mbuf *strays[BURST];
	unsigned count;

	while ((count = rte_eth_rx_burst(raw_of(carrier)->port, 0, strays, BURST)) > 0)
		rte_pktmbuf_free_bulk(strays, count);
}

static void
raw_start(struct carrier *carrier, uint64_t now_ns)
{
	lane_start(&raw_of(carrier)->lane, now_ns);
}

static bool
raw_settled(struct carrier *carrier)
{
	struct raw_port *raw = raw_of(carrier);

	return raw->unsent_bytes == 0 && raw->taken == raw->filled;
}

static void
raw_destroy(struct carrier *carrier)
{
	struct raw_port *raw = raw_of(carrier);

	rte_pktmbuf_free_bulk(raw->out + raw->taken, BURST - raw->taken);
	free(raw);
}

static const struct carrier_ops raw_ops = {
	.prepare = raw_prepare,
	.start = raw_start,
	.turn = raw_turn,
	.settled = raw_settled,
	.destroy = raw_destroy,
};

static struct rte_mempool *
find_port(const char *device_name, uint16_t *port)
{
	char pool_name[RTE_MEMPOOL_NAMESIZE];

	if (rte_eth_dev_get_port_by_name(device_name, port) < 0)
		return NULL;
	snprintf(pool_name, sizeof(pool_name), "weft_%u", *port);
	return rte_mempool_lookup(pool_name);
}

struct carrier *
raw_port_create(const struct station *station, struct traffic *traffic)
{
	const struct settings *settings = station->settings;
	bool stream = settings->mode == MODE_STREAM;
	uint16_t port;
	struct rte_mempool *pool = find_port(station->device_name, &port);

	if (!pool) {
		control_fail(station->control, STATUS_FAILED, "raw: no DPDK port and pool for %s",
			     station->device_name);
		return NULL;
	}

	struct raw_port *raw = calloc(1, sizeof(*raw));

	if (!raw || rte_pktmbuf_alloc_bulk(pool, raw->out, BURST) < 0) {
		control_fail(station->control, STATUS_FAILED, "raw: out of memory");
		free(raw);
		return NULL;
	}
	raw->carrier.ops = &raw_ops;
	raw->traffic = traffic;
	raw->pool = pool;
	raw->inbox_count = settings->endpoints;
	raw->port = port;
	raw->padding_bytes = settings->size_bytes == 0;
	raw->receives = !stream || station->role == ROLE_SERVER;
	raw->arrived_sound = true;
	/* Nothing acknowledges a raw stream, so only the link holds it back. */
	lane_init(&raw->lane, traffic, 0, stream ? 0 : settings->window * settings->endpoints);
	return &raw->carrier;
}
