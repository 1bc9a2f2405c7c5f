#include "drivers/ethdev/queue.h"

#include <rte_ethdev.h>

#include "net/frame.h"

/* The pool gives mbufs no private area, so this need not read the mbuf. */
static inline uint8_t *
frame_of(struct rte_mbuf *mbuf)
{
	return (uint8_t *)(mbuf + 1) + POOL_FRAME_OFFSET;
}

/* A free mbuf already has one segment and one reference. This sets the rest that devices read. */
static inline struct rte_mbuf *
seal(struct rte_mbuf *mbuf, unsigned frame_bytes)
{
	mbuf->data_off = POOL_FRAME_OFFSET;
	mbuf->ol_flags = 0;
	mbuf->packet_type = 0;
	mbuf->pkt_len = frame_bytes;
	mbuf->data_len = frame_bytes;
	return mbuf;
}

static inline enum port_state
port_state(const struct queue *queue)
{
	return atomic_load_explicit(&queue->port->state, memory_order_acquire);
}

static inline unsigned
device_transmit(struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	if (unlikely(port_state(queue) != PORT_UP))
		return 0;

	unsigned sent = rte_eth_tx_burst(queue->port_id, queue->queue_id, frames, count);

	queue->counters[LINK_PACKETS_SENT] += sent;
	return sent;
}

static void
backlog_append(struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	unsigned kept = RTE_MIN(count, QUEUE_BACKLOG_MAX - queue->backlog_count);

	memcpy(queue->backlog + queue->backlog_count, frames, kept * sizeof(*frames));
	queue->backlog_count += kept;
	rte_pktmbuf_free_bulk(frames + kept, count - kept);
	queue->counters[LINK_DROP_UNSENT] += count - kept;
}

static void
backlog_retry(struct queue *queue)
{
	if (queue->backlog_count == 0)
		return;

	unsigned sent = device_transmit(queue, queue->backlog, queue->backlog_count);

	queue->backlog_count -= sent;
	if (sent > 0)
		memmove(queue->backlog, queue->backlog + sent,
			queue->backlog_count * sizeof(*queue->backlog));
}

static void
backlog_drop(struct queue *queue)
{
	rte_pktmbuf_free_bulk(queue->backlog, queue->backlog_count);
	queue->counters[LINK_DROP_UNSENT] += queue->backlog_count;
	queue->backlog_count = 0;
}

/* Frames never overtake the backlog. */
static inline void
send_frames(struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	unsigned sent = 0;

	if (unlikely(queue->backlog_count > 0))
		backlog_retry(queue);
	if (likely(queue->backlog_count == 0 && count > 0))
		sent = device_transmit(queue, frames, count);
	if (unlikely(sent < count)) {
		queue->counters[LINK_DEVICE_FULL] += count - sent;
		backlog_append(queue, frames + sent, count - sent);
	}
}

/* Offers as many slots as the backlog could take, and works out when upkeep is due. */
static inline void
offer_slots(struct queue *queue)
{
	if (likely(queue->backlog_count == 0 && queue->spare_count == QUEUE_BURST)) {
		queue->base.slot_count = QUEUE_BURST;
		queue->upkeep_ns = queue->net.deadline_ns;
		return;
	}

	unsigned room = QUEUE_BURST - RTE_MIN(queue->backlog_count, (unsigned)QUEUE_BURST);

	queue->base.slot_count = RTE_MIN(room, queue->spare_count);
	queue->upkeep_ns = 0;
}

static inline void
point_slots(struct queue *queue, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		queue->slots[i].data = frame_of(queue->spares[i]) + NET_HEADER_BYTES;
}

static inline bool
take_mbufs(struct queue *queue, struct rte_mbuf **mbufs, unsigned count)
{
	if (likely(rte_mempool_get_bulk(queue->pool, (void **)mbufs, count) == 0))
		return true;
	queue->counters[LINK_BUFFER_SHORTAGES]++;
	return false;
}

static void
top_up_spares(struct queue *queue)
{
	unsigned missing = QUEUE_BURST - queue->spare_count;

	if (missing > 0 && take_mbufs(queue, queue->spares + queue->spare_count, missing)) {
		queue->spare_count = QUEUE_BURST;
		point_slots(queue, QUEUE_BURST);
	}
}

/* Fills the gap that a transmission has left, from `first` up to `end`, or else closes it. */
static inline void
replace_spares(struct queue *queue, unsigned first, unsigned end)
{
	if (first == end || likely(take_mbufs(queue, queue->spares + first, end - first))) {
		point_slots(queue, end);
		return;
	}
	memmove(queue->spares + first, queue->spares + end,
		(queue->spare_count - end) * sizeof(*queue->spares));
	queue->spare_count -= end - first;
	point_slots(queue, queue->spare_count);
}

static void
transmit(struct link_queue *base, unsigned count, uint64_t now_ns)
{
	struct queue *queue = (struct queue *)base;
	struct rte_mbuf *frames[QUEUE_BURST];
	unsigned frame_count = 0;
	unsigned unused = 0;
	for (unsigned i = 0; i < count; i++) {
		const struct link_datagram *slot = &queue->slots[i];
		struct rte_mbuf *mbuf = queue->spares[i];
		unsigned frame_bytes = NET_HEADER_BYTES + slot->length;

		if (likely(slot->length > 0 && net_frame(&queue->net, slot, now_ns)))
			frames[frame_count++] = seal(mbuf, frame_bytes);
		else
			queue->spares[unused++] = mbuf;
	}
	send_frames(queue, frames, frame_count);
	pool_enter(&queue->users);
	replace_spares(queue, unused, count);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}

static void
send_copy(void *context, const void *frame, unsigned frame_bytes)
{
	struct queue *queue = context;
	struct rte_mbuf *mbuf;

	pool_enter(&queue->users);
	if (!take_mbufs(queue, &mbuf, 1)) {
		queue->counters[LINK_DROP_UNSENT]++;
		return;
	}
	memcpy(frame_of(seal(mbuf, frame_bytes)), frame, frame_bytes);
	send_frames(queue, &mbuf, 1);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}

static __rte_noinline void
upkeep(struct queue *queue, uint64_t now_ns)
{
	pool_enter(&queue->users);
	backlog_retry(queue);
	/* A neighbour cannot answer a question that the device has not taken. */
	if (queue->backlog_count == 0 && now_ns >= queue->net.deadline_ns)
		net_run_timers(&queue->net, now_ns);
	top_up_spares(queue);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}

/* The peer has gone and everything that it sent has been read. */
static __rte_noinline void
leave_port(struct queue *queue)
{
	pool_enter(&queue->users);
	backlog_drop(queue);
	net_forget_neighbours(&queue->net);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
	queue->counters[LINK_DISCONNECTS]++;
	atomic_store(&queue->port->state, PORT_DOWN);
	queue->port->drained(queue->port);
}

static inline void
empty_bank(struct queue *queue, struct queue_bank *bank)
{
	/* On a ring these are the sender's own mbufs, from its pool. */
	struct rte_mempool *pool = bank->mbufs[0]->pool;

	pool_enter(&queue->users);
	rte_pktmbuf_free_bulk(bank->mbufs, bank->count);
	bank->count = 0;
	pool_leave(&queue->users, pool);
}

/* Apart from receive(), so that an empty poll does not pay for this one's registers. */
static __rte_noinline unsigned
unframe_bank(struct queue *queue, const struct queue_bank *bank, struct link_datagram *datagrams)
{
	unsigned count = 0;

	for (unsigned i = 0, frame_count = bank->count; i < frame_count; i++) {
		struct rte_mbuf *mbuf = bank->mbufs[i];

		count += net_unframe(&queue->net, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len,
				     &datagrams[count]);
	}
	queue->counters[LINK_PACKETS_RECEIVED] += bank->count;
	return count;
}

static unsigned
receive(struct link_queue *base, enum link_bank bank_index, struct link_datagram *datagrams,
	uint64_t now_ns)
{
	struct queue *queue = (struct queue *)base;
	struct queue_bank *bank = &queue->banks[bank_index];
	/* Read first: only a burst that is empty after the peer left shows that nothing remains. */
	enum port_state state = port_state(queue);

	if (bank->count > 0)
		empty_bank(queue, bank);
	if (unlikely(now_ns >= queue->upkeep_ns))
		upkeep(queue, now_ns);
	if (unlikely(state == PORT_DOWN))
		return 0;
	bank->count = rte_eth_rx_burst(queue->port_id, queue->queue_id, bank->mbufs, QUEUE_BURST);
	base->more_input = bank->count == QUEUE_BURST;
	if (bank->count > 0)
		return unframe_bank(queue, bank, datagrams);
	if (unlikely(state == PORT_DRAINING))
		leave_port(queue);
	return 0;
}

static int
bind_port(struct link_queue *base, uint16_t port)
{
	return net_bind(&((struct queue *)base)->net, port);
}

static void
unbind_port(struct link_queue *base, uint16_t port)
{
	net_unbind(&((struct queue *)base)->net, port);
}

static const struct link_queue_ops queue_ops = {
	.receive = receive,
	.transmit = transmit,
	.bind = bind_port,
	.unbind = unbind_port,
};

void
queue_init(struct queue *queue, struct port *port, struct rte_mempool *pool,
	   struct rte_ether_addr mac, const struct driver_config *config)
{
	struct net_config net_config = {
		.mac = mac,
		.subnet = config->subnet,
		.datagram_bytes = config->options.mtu - NET_MTU_OVERHEAD_BYTES,
		.port_seed = config->port_seed,
		.counters = queue->counters,
		.send = send_copy,
		.context = queue,
	};

	memset(queue, 0, offsetof(struct queue, net));
	queue->base = (struct link_queue){
		.ops = &queue_ops,
		.slots = queue->slots,
		.slot_capacity = QUEUE_BURST,
		.must_poll = true,
		.descriptor = -1,
		.datagram_bytes = net_config.datagram_bytes,
		.counters = queue->counters,
	};
	queue->port = port;
	queue->port_id = port->id;
	queue->pool = pool;
	pool_users_init(&queue->users, config->may_register_threads);
	net_init(&queue->net, &net_config);
}

void
queue_start(struct queue *queue)
{
	upkeep(queue, 0);
}

void
queue_stop(struct queue *queue)
{
	for (unsigned i = 0; i < LINK_BANKS; i++)
		if (queue->banks[i].count > 0)
			empty_bank(queue, &queue->banks[i]);
	pool_enter(&queue->users);
	backlog_retry(queue);
	backlog_drop(queue);
	net_forget_neighbours(&queue->net);
	net_unbind_all(&queue->net);
	rte_pktmbuf_free_bulk(queue->spares, queue->spare_count);
	queue->spare_count = 0;
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}
