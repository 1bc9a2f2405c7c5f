/* A queue's data path. */
#include <errno.h>

#include "drivers/shared/queue.h"

void
shared_retry_unsent(struct shared_queue *queue)
{
	unsigned sent = 0;

	for (; queue->unsent_first < queue->unsent_end; queue->unsent_first++) {
		const struct link_datagram *slot = &queue->slots[queue->unsent_first];

		if (unlikely(!slot->length))
			continue;
		if (unlikely(!queue->server)) {
			link_count(queue->base.counters, LINK_DROP_UNSENT, 1);
			reports_add(&queue->reports, slot, LINK_MARK_REFUSED, ENETDOWN);
		} else if (likely(shared_write_datagram(&queue->server->channel, slot))) {
			sent++;
		} else {
			break;
		}
	}
	if (sent) {
		link_count(queue->base.counters, LINK_PACKETS_SENT, sent);
		channel_set_flush(&queue->channels, queue->server);
	}
	if (likely(queue->unsent_first == queue->unsent_end))
		queue->unsent_first = queue->unsent_end = 0;
	queue->base.slot_count = queue->unsent_end ? 0 : SHARED_SLOTS;
}

void
shared_transmit(struct link_queue *base, unsigned count, uint64_t now_ns __rte_unused)
{
	struct shared_queue *queue = (struct shared_queue *)base;

	queue->unsent_end += count;
	shared_retry_unsent(queue);
	if (unlikely(count && queue->unsent_end))
		link_count(base->counters, LINK_DEVICE_FULL,
			   queue->unsent_end - queue->unsent_first);
}

unsigned
shared_receive(struct link_queue *base, enum link_bank bank, struct link_datagram *datagrams,
	       uint64_t now_ns)
{
	struct shared_queue *queue = (struct shared_queue *)base;

	if (unlikely(now_ns >= queue->upkeep_ns))
		shared_upkeep(queue, now_ns);
	else if (unlikely(queue->unsent_end))
		shared_retry_unsent(queue);

	const struct channel_burst *burst = channel_set_receive(
		&queue->channels, bank, LINK_BURST - REPORTS_MAX, now_ns, &base->more_input);
	unsigned count = 0;

	for (const struct channel_input *input = burst->inputs;
	     input < burst->inputs + burst->count; input++) {
		if (unlikely(!input->record.data))
			shared_detach(queue);
		else if (likely(shared_read_datagram(&input->record, base->datagram_bytes,
						     &datagrams[count])))
			datagrams[count++].marks &= LINK_MARK_CONGESTED | LINK_MARK_REPORT;
		else
			link_count(base->counters, LINK_DROP_OVERSIZE, 1);
	}
	if (count)
		link_count(base->counters, LINK_PACKETS_RECEIVED, count);
	if (unlikely(queue->reports.pending.count))
		count += reports_lend(&queue->reports, bank, datagrams + count);
	return count;
}

uint64_t
shared_prepare_sleep(struct link_queue *base, uint64_t now_ns __rte_unused)
{
	struct shared_queue *queue = (struct shared_queue *)base;
	uint64_t deadline_ns = channel_set_prepare_sleep(&queue->channels);

	return queue->reports.pending.count ? 0 : MIN(deadline_ns, queue->upkeep_ns);
}
