/* A queue's data path, and the mbufs that it holds. */
#include "drivers/ethdev/queue.h"
#include "drivers/ethdev/tap.h"
#include "net/frame.h"

/* The pool gives mbufs no private area, so this need not read the mbuf. */
static inline uint8_t *
datagram_of(struct rte_mbuf *mbuf)
{
	return (uint8_t *)(mbuf + 1) + RTE_PKTMBUF_HEADROOM + NET_HEADER_BYTES;
}

/* A free mbuf already has one segment and one reference. This sets the rest that devices read. */
static inline struct rte_mbuf *
seal(struct rte_mbuf *mbuf, unsigned offset, unsigned frame_bytes)
{
	mbuf->data_off = offset;
	mbuf->ol_flags = 0;
	mbuf->packet_type = 0;
	mbuf->pkt_len = frame_bytes;
	mbuf->data_len = frame_bytes;
	return mbuf;
}

static void
ask_for_checksums(const struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	uint64_t lengths =
		rte_mbuf_tx_offload(queue->net.ethernet_bytes, queue->net.ip_bytes, 0, 0, 0, 0, 0);

	for (unsigned i = 0; i < count; i++) {
		frames[i]->ol_flags = queue->offload_flags;
		frames[i]->tx_offload = lengths;
	}
}

static inline unsigned
device_transmit(struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	unsigned sent = likely(queue->keeps_lane) ? queue_burst(queue->offload_flags,
								queue->port_id, 0, frames, count)
						  : queue_write_lane(queue, frames, count);

	link_count(queue->counters, LINK_PACKETS_SENT, sent);
	return sent;
}

static void
backlog_append(struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	unsigned kept = RTE_MIN(count, QUEUE_BACKLOG_MAX - queue->backlog_count);

	memcpy(queue->backlog + queue->backlog_count, frames, kept * sizeof(*frames));
	queue->backlog_count += kept;
	handover_free(frames + kept, count - kept);
	link_count(queue->counters, LINK_DROP_UNSENT, count - kept);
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
	handover_free(queue->backlog, queue->backlog_count);
	link_count(queue->counters, LINK_DROP_UNSENT, queue->backlog_count);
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
		link_count(queue->counters, LINK_DEVICE_FULL, count - sent);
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
		queue->slots[i].data = datagram_of(queue->spares[i]);
}

static inline bool
take_mbufs(struct queue *queue, struct rte_mbuf **mbufs, unsigned count)
{
	if (likely(rte_mempool_get_bulk(queue->pool, (void **)mbufs, count) == 0)) {
		handover_take(mbufs, count);
		return true;
	}
	link_count(queue->counters, LINK_BUFFER_SHORTAGES, 1);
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

void
queue_transmit(struct link_queue *base, unsigned count, uint64_t now_ns)
{
	struct queue *queue = (struct queue *)base;
	struct rte_mbuf *frames[QUEUE_BURST];
	unsigned frame_count = 0;
	unsigned unused = 0;
	unsigned header_bytes = queue->net.header_bytes;
	unsigned offset = RTE_PKTMBUF_HEADROOM + NET_HEADER_BYTES - header_bytes;

	for (unsigned i = 0; i < count; i++) {
		const struct link_datagram *slot = &queue->slots[i];
		struct rte_mbuf *mbuf = queue->spares[i];
		unsigned frame_bytes = header_bytes + slot->length;

		if (likely(slot->length > 0 && net_frame(&queue->net, slot, now_ns)))
			frames[frame_count++] = seal(mbuf, offset, frame_bytes);
		else
			queue->spares[unused++] = mbuf;
	}
	if (unlikely(queue->offload_flags))
		ask_for_checksums(queue, frames, frame_count);
	send_frames(queue, frames, frame_count);
	pool_enter(&queue->users);
	replace_spares(queue, unused, count);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}

void
queue_send_copy(void *context, const void *frame, unsigned frame_bytes)
{
	struct queue *queue = context;
	struct rte_mbuf *mbuf;

	pool_enter(&queue->users);
	if (!take_mbufs(queue, &mbuf, 1)) {
		link_count(queue->counters, LINK_DROP_UNSENT, 1);
		return;
	}
	seal(mbuf, RTE_PKTMBUF_HEADROOM, frame_bytes);
	memcpy(rte_pktmbuf_mtod(mbuf, void *), frame, frame_bytes);
	send_frames(queue, &mbuf, 1);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}

bool
queue_take_mbufs(struct queue *queue, struct rte_mbuf **mbufs, unsigned count)
{
	pool_enter(&queue->users);

	bool taken = take_mbufs(queue, mbufs, count);

	for (unsigned i = 0; taken && i < count; i++)
		seal(mbufs[i], RTE_PKTMBUF_HEADROOM, 0);
	pool_leave(&queue->users, queue->pool);
	return taken;
}

bool
queue_send_frames(struct queue *queue, struct rte_mbuf **frames, unsigned count)
{
	pool_enter(&queue->users);
	send_frames(queue, frames, count);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
	return queue->backlog_count == 0;
}

/* The reports are of neighbours that have not answered, which this end may be the cause of. */
static void
blame_link(struct link_datagram *reports, unsigned count, int status)
{
	for (unsigned i = 0; status && i < count; i++) {
		reports[i].marks |= LINK_MARK_REFUSED;
		reports[i].error = -status;
	}
}

/* Returns how many reports net has written. */
static __rte_noinline unsigned
upkeep(struct queue *queue, enum link_bank bank, struct link_datagram *reports, uint64_t now_ns)
{
	unsigned count = 0;

	pool_enter(&queue->users);
	backlog_retry(queue);
	/* A neighbour cannot answer a question that the device has not taken. */
	if (queue->backlog_count == 0 && now_ns >= queue->net.deadline_ns)
		count = net_run_timers(&queue->net, now_ns, bank, reports);
	if (count > 0)
		blame_link(reports, count, supervisor_explain_silence(queue->link, now_ns));
	top_up_spares(queue);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
	return count;
}

static __rte_noinline void
handle_notices(struct queue *queue, uint64_t now_ns)
{
	unsigned notices = atomic_exchange(&queue->notices, 0);
	struct queued_update element;

	queue_let_go(queue);
	pool_enter(&queue->users);
	if (notices & QUEUE_PEER_GONE) {
		backlog_drop(queue);
		net_forget_neighbours(&queue->net);
	}
	if (notices & QUEUE_LINK_UP) {
		queue->own_lane_transmits = false;
		if (atomic_exchange(&queue->link->announcement_due, false))
			net_announce(&queue->net, now_ns);
	}
	while (rte_ring_sc_dequeue_elem(queue->neighbour_updates, &element, sizeof(element)) == 0)
		net_learn(&queue->net, &element.update, now_ns);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}

static inline void
empty_bank(struct queue *queue, struct queue_bank *bank)
{
	/* On a ring these are the sender's own mbufs, from its pool. */
	struct rte_mempool *pool = bank->mbufs[0]->pool;

	pool_enter(&queue->users);
	handover_free(bank->mbufs, bank->count);
	bank->count = 0;
	pool_leave(&queue->users, pool);
	/* The other end's pool allows for the caches of one worker at this end, not for many. */
	if (unlikely(!queue->keeps_lane && pool != queue->pool))
		rte_mempool_cache_flush(NULL, pool);
}

/* Apart from queue_receive(), so that an empty poll does not pay for this one's registers. */
static __rte_noinline unsigned
unframe_bank(struct queue *queue, struct queue_bank *bank, struct link_datagram *datagrams,
	     uint64_t now_ns)
{
	unsigned frame_count = handover_take(bank->mbufs, bank->count);
	unsigned count = 0;

	if (unlikely(net_is_tapped(&queue->net)))
		port_tap_burst(queue, bank);
	for (unsigned i = 0; i < frame_count; i++) {
		struct rte_mbuf *mbuf = bank->mbufs[i];
		unsigned offloads = 0;

		/* A scattered frame fits its first buffer, unless it is longer than the MTU. */
		if (unlikely(mbuf->nb_segs > 1) && rte_pktmbuf_linearize(mbuf) < 0) {
			link_count(queue->counters, LINK_DROP_OVERSIZE, 1);
			continue;
		}
		/* The flag is also part of CKSUM_NONE: intact data whose sum was never finished. */
		if (mbuf->ol_flags & queue->checksum_good)
			offloads = NET_UDP_CHECKSUM_GOOD;
		if (unlikely(mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED))
			offloads |= mbuf->vlan_tci;
		count += net_unframe(&queue->net, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len,
				     offloads, &datagrams[count], now_ns);
	}
	link_count(queue->counters, LINK_PACKETS_RECEIVED, bank->count);
	queue->upkeep_ns = RTE_MIN(queue->upkeep_ns, queue->net.deadline_ns);
	return count;
}

static __rte_noinline unsigned
unframe_and_unlock(struct queue *queue, struct queue_bank *bank, struct link_datagram *datagrams,
		   uint64_t now_ns)
{
	unsigned count = unframe_bank(queue, bank, datagrams, now_ns);

	lane_unlock(queue->held_lock);
	queue->held_lock = NULL;
	return count;
}

unsigned
queue_receive(struct link_queue *base, enum link_bank bank_index, struct link_datagram *datagrams,
	      uint64_t now_ns)
{
	struct queue *queue = (struct queue *)base;
	struct queue_bank *bank = &queue->banks[bank_index];

	if (bank->count > 0)
		empty_bank(queue, bank);
	if (unlikely(atomic_load_explicit(&queue->notices, memory_order_relaxed)))
		handle_notices(queue, now_ns);
	if (unlikely(now_ns >= queue->upkeep_ns)) {
		unsigned report_count = upkeep(queue, bank_index, datagrams, now_ns);

		if (report_count > 0) {
			base->more_input = true;
			return report_count;
		}
	}
	if (likely(queue->keeps_lane)) {
		bank->count = rte_eth_rx_burst(queue->port_id, 0, bank->mbufs, QUEUE_BURST);
		base->more_input = bank->count == QUEUE_BURST;
	} else {
		queue_read_lanes(queue, bank, now_ns);
		/* If the peer has just gone, the next datagram is for its successor. */
		if (atomic_load_explicit(&queue->notices, memory_order_relaxed) & QUEUE_PEER_GONE)
			handle_notices(queue, now_ns);
		if (unlikely(queue->held_lock))
			return unframe_and_unlock(queue, bank, datagrams, now_ns);
	}
	return bank->count > 0 ? unframe_bank(queue, bank, datagrams, now_ns) : 0;
}

void
queue_start(struct queue *queue)
{
	/* What happened before concerns none of this worker's frames. */
	atomic_fetch_and(&queue->notices, ~(unsigned)QUEUE_PEER_GONE);
	pool_enter(&queue->users);
	top_up_spares(queue);
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}

void
queue_stop(struct queue *queue)
{
	for (unsigned i = 0; i < LINK_BANKS; i++)
		if (queue->banks[i].count > 0)
			empty_bank(queue, &queue->banks[i]);
	if (queue->early.count > 0)
		empty_bank(queue, &queue->early);
	pool_enter(&queue->users);
	backlog_retry(queue);
	backlog_drop(queue);
	queue_let_go(queue);
	queue_abandon_lanes(queue);
	net_forget_neighbours(&queue->net);
	rules_unbind_all(queue->link, queue->base.id);
	net_unbind_all(&queue->net);
	handover_free(queue->spares, queue->spare_count);
	queue->spare_count = 0;
	offer_slots(queue);
	pool_leave(&queue->users, queue->pool);
}
