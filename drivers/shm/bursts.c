/* A queue's data path. A record is one datagram, and its label says whether that is lossless. */
#include <stdlib.h>

#include "drivers/shm/queue.h"

/* A connection that can repair a loss is slowed by one. */
#define BACKLOG_BYTES MIB

/* Credit keeps lossless connections well below this, so a peer that reaches it is cut off. */
#define LOSSLESS_BACKLOG_BYTES (256 * MIB)

static __rte_noinline void
gather_into(uint8_t *at, const struct link_datagram *slot)
{
	const struct link_gather *gather = (const struct link_gather *)slot->data;
	uint32_t bytes = gather->head_bytes + gather->body_bytes;

	channel_copy(mempcpy(at, gather->head, gather->head_bytes), gather->body,
		     gather->body_bytes);
	memset(at + bytes, 0, slot->length - bytes);
}

/* Returns false if the ring is full. */
static inline bool
write_record(struct shm_peer *peer, const struct link_datagram *datagram)
{
	uint8_t *at = channel_reserve(&peer->member.channel, datagram->length);

	if (unlikely(!at))
		return false;
	if (unlikely(datagram->marks & LINK_MARK_GATHER))
		gather_into(at, datagram);
	else
		channel_copy(at, datagram->data, datagram->length);
	channel_commit(&peer->member.channel, datagram->length,
		       datagram->marks & LINK_MARK_LOSSLESS);
	return true;
}

static void
pop_backlog(struct shm_peer *peer)
{
	struct shm_waiting *waiting = STAILQ_FIRST(&peer->backlog);

	STAILQ_REMOVE_HEAD(&peer->backlog, entry);
	peer->backlog_bytes -= sizeof(*waiting) + waiting->datagram.length;
	free(waiting);
	if (!peer->backlog_bytes)
		LIST_REMOVE(peer, with_backlog);
}

/* Returns how many datagrams the ring took. */
static unsigned
write_backlog(struct shm_queue *queue, struct shm_peer *peer)
{
	unsigned count = 0;

	for (const struct shm_waiting *waiting;
	     (waiting = STAILQ_FIRST(&peer->backlog)) && write_record(peer, &waiting->datagram);
	     count++)
		pop_backlog(peer);
	link_count(queue->base.counters, LINK_PACKETS_SENT, count);
	return count;
}

void
shm_drop_backlog(struct shm_queue *queue, struct shm_peer *peer)
{
	write_backlog(queue, peer);
	for (; peer->backlog_bytes; pop_backlog(peer))
		link_count(queue->base.counters, LINK_DROP_UNSENT, 1);
}

static __rte_noinline void
retry_backlogs(struct shm_queue *queue)
{
	for (struct shm_peer *peer = LIST_FIRST(&queue->peers_with_backlog), *next; peer;
	     peer = next) {
		next = LIST_NEXT(peer, with_backlog);
		if (write_backlog(queue, peer))
			channel_set_flush(&queue->channels, &peer->member);
	}
}

static __rte_noinline void
add_to_backlog(struct shm_queue *queue, struct shm_peer *peer, const struct link_datagram *slot)
{
	bool is_lossless = slot->marks & LINK_MARK_LOSSLESS;
	struct shm_waiting *waiting =
		peer->backlog_bytes < (is_lossless ? LOSSLESS_BACKLOG_BYTES : BACKLOG_BYTES)
			? malloc(sizeof(*waiting) + slot->length)
			: NULL;

	link_count(queue->base.counters, waiting ? LINK_DEVICE_FULL : LINK_DROP_UNSENT, 1);
	if (!waiting) {
		if (is_lossless)
			channel_set_break(&queue->channels, &peer->member);
		return;
	}
	waiting->datagram = (struct link_datagram){ .data = waiting->data,
						    .length = slot->length,
						    .marks = slot->marks & LINK_MARK_LOSSLESS };
	if (slot->marks & LINK_MARK_GATHER)
		gather_into(waiting->data, slot);
	else
		memcpy(waiting->data, slot->data, slot->length);
	if (!peer->backlog_bytes)
		LIST_INSERT_HEAD(&queue->peers_with_backlog, peer, with_backlog);
	STAILQ_INSERT_TAIL(&peer->backlog, waiting, entry);
	peer->backlog_bytes += sizeof(*waiting) + slot->length;
}

static __rte_noinline struct shm_peer *
find_live_peer(struct shm_queue *queue, struct shm_peer *peer, const struct link_datagram *slot)
{
	if (!peer)
		peer = shm_peer_call(queue, slot);
	/* One that has gone is not called again before its hangup has been reported. */
	while (peer && (peer->member.has_hung_up || peer->member.channel.is_broken))
		peer = peer->member.channel.is_broken
			       ? NULL
			       : shm_peer_from(peer->next_in_bucket, slot->local_port,
					       slot->peer.port);
	if (!peer)
		link_count(queue->base.counters, LINK_DROP_UNSENT, 1);
	return peer;
}

void
shm_transmit(struct link_queue *base, unsigned count, uint64_t now_ns __rte_unused)
{
	struct shm_queue *queue = (struct shm_queue *)base;
	struct shm_peer *written[SHM_SLOTS];
	unsigned peer_count = 0, sent = 0;

	for (const struct link_datagram *slot = queue->slots; slot < queue->slots + count; slot++) {
		if (unlikely(!slot->length))
			continue;

		struct shm_peer *peer = shm_peer_find(queue, slot->local_port, slot->peer.port);

		if (unlikely(!peer || peer->member.has_hung_up || peer->member.channel.is_broken) &&
		    !(peer = find_live_peer(queue, peer, slot)))
			continue;
		if (unlikely(peer->backlog_bytes || !write_record(peer, slot))) {
			add_to_backlog(queue, peer, slot);
			continue;
		}
		sent++;
		if (!peer_count || written[peer_count - 1] != peer)
			written[peer_count++] = peer;
	}
	link_count(base->counters, LINK_PACKETS_SENT, sent);
	for (unsigned i = 0; i < peer_count; i++)
		channel_set_flush(&queue->channels, &written[i]->member);
}

/* Returns false if the input makes no datagram. */
static __rte_noinline bool
take_unusual(struct shm_queue *queue, struct shm_peer *peer, struct link_datagram *datagram,
	     uint8_t *copy)
{
	if (!datagram->data) {
		link_count(queue->base.counters, LINK_DISCONNECTS, 1);
		datagram->data = copy;
		datagram->marks = LINK_MARK_HANGUP;
		return peer->member.state == MEMBER_GONE && shm_peer_remove(queue, peer);
	}
	if (datagram->length > LINK_DATAGRAM_MAX) {
		link_count(queue->base.counters, LINK_DROP_OVERSIZE, 1);
		return false;
	}
	datagram->data = memcpy(copy, datagram->data, datagram->length);
	return true;
}

unsigned
shm_receive(struct link_queue *base, enum link_bank bank, struct link_datagram *datagrams,
	    uint64_t now_ns)
{
	struct shm_queue *queue = (struct shm_queue *)base;

	if (unlikely(!LIST_EMPTY(&queue->peers_with_backlog)))
		retry_backlogs(queue);

	const struct channel_burst *burst = channel_set_receive(
		&queue->channels, bank, LINK_BURST - queue->reports.pending.count, now_ns,
		&base->more_input);
	unsigned count = 0;

	for (const struct channel_input *input = burst->inputs;
	     input < burst->inputs + burst->count; input++) {
		struct shm_peer *peer = (struct shm_peer *)input->member;

		datagrams[count] = (struct link_datagram){
			.data = input->record.data,
			.peer = peer->address,
			.local_port = peer->local_port,
			.length = input->record.length,
			.marks = input->record.label & LINK_MARK_LOSSLESS,
		};
		count += likely(input->record.data && !peer->is_other_user) ||
			 take_unusual(queue, peer, &datagrams[count], queue->copies[bank][count]);
	}
	if (count)
		link_count(base->counters, LINK_PACKETS_RECEIVED, count);
	if (unlikely(queue->reports.pending.count))
		count += reports_lend(&queue->reports, bank, datagrams + count);
	return count;
}

uint64_t
shm_prepare_sleep(struct link_queue *base, uint64_t now_ns __rte_unused)
{
	struct shm_queue *queue = (struct shm_queue *)base;

	/* Nothing tells when a full ring has room again. */
	base->must_poll = !LIST_EMPTY(&queue->peers_with_backlog);
	return queue->reports.pending.count ? 0 : channel_set_prepare_sleep(&queue->channels);
}
