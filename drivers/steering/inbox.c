#include "drivers/steering/inbox.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_bitops.h>
#include <rte_ring.h>

#include "support/util.h"

struct inbox_slot {
	struct link_datagram datagram;
	struct inbox_channel *channel;
	_Alignas(RTE_CACHE_LINE_SIZE) uint8_t payload[];
};

/* The rings and the slots follow in the same allocation. Either ring has room for every slot. */
struct inbox_channel {
	struct rte_ring *full;
	struct rte_ring *empty;
	unsigned slot_count;

	/* The sender's. */
	_Alignas(RTE_CACHE_LINE_SIZE) unsigned staged_count;
	unsigned spare_count;
	void *staged[LINK_BURST];
	void *spares[LINK_BURST];
};

static struct inbox_channel *
create_channel(unsigned sender_count, unsigned datagram_bytes)
{
	size_t slot_bytes = sizeof(struct inbox_slot) + RTE_CACHE_LINE_ROUNDUP(datagram_bytes);
	unsigned share = INBOX_BYTES / sender_count / slot_bytes;
	unsigned count = MIN(MAX(share, INBOX_CHANNEL_SLOTS_MIN), INBOX_CHANNEL_SLOTS_MAX);
	unsigned ring_size = rte_align32pow2(count + 1);
	size_t ring_bytes = rte_ring_get_memsize(ring_size);
	struct inbox_channel *channel = aligned_alloc(
		RTE_CACHE_LINE_SIZE, sizeof(*channel) + 2 * ring_bytes + count * slot_bytes);

	if (!channel)
		return NULL;

	char *rings = (char *)(channel + 1);

	*channel = (struct inbox_channel){
		.full = (struct rte_ring *)rings,
		.empty = (struct rte_ring *)(rings + ring_bytes),
		.slot_count = count,
	};
	rte_ring_init(channel->full, "full", ring_size, RING_F_SP_ENQ | RING_F_SC_DEQ);
	rte_ring_init(channel->empty, "empty", ring_size, RING_F_SP_ENQ | RING_F_SC_DEQ);
	for (unsigned i = 0; i < count; i++) {
		struct inbox_slot *slot =
			(struct inbox_slot *)(rings + 2 * ring_bytes + i * slot_bytes);

		slot->channel = channel;
		rte_ring_sp_enqueue(channel->empty, slot);
	}
	return channel;
}

int
inbox_init(struct inbox *inbox, unsigned sender_count)
{
	inbox->sender_count = sender_count;
	inbox->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return inbox->wakeup < 0 ? -errno : 0;
}

void
inbox_destroy(struct inbox *inbox)
{
	for (unsigned id = 0; id < LINK_QUEUES_MAX; id++)
		free(inbox->channels[id]);
	close(inbox->wakeup);
}

bool
inbox_stage(struct inbox *inbox, const struct link_queue *sender,
	    const struct link_datagram *datagram)
{
	struct inbox_channel *channel = inbox->channels[sender->id];

	if (unlikely(!channel)) {
		channel = create_channel(inbox->sender_count, sender->datagram_bytes);
		if (!channel)
			return false;
		/* The owner reads this pointer only after the first post. */
		inbox->channels[sender->id] = channel;
	}
	if (channel->spare_count == 0)
		channel->spare_count =
			rte_ring_sc_dequeue_burst(channel->empty, channel->spares,
						  MIN(LINK_BURST, channel->slot_count / 4), NULL);
	if (channel->spare_count == 0)
		return false;

	struct inbox_slot *slot = channel->spares[--channel->spare_count];

	slot->datagram = *datagram;
	slot->datagram.length = MIN(datagram->length, sender->datagram_bytes);
	slot->datagram.data = memcpy(slot->payload, datagram->data, slot->datagram.length);
	channel->staged[channel->staged_count++] = slot;
	return true;
}

/*
 * A sender writes `posted` and then reads `asleep`, and the owner does the reverse. So at least one
 * of them sees the other's write, and no wakeup is lost.
 */
void
inbox_post(struct inbox *inbox, const struct link_queue *sender)
{
	struct inbox_channel *channel = inbox->channels[sender->id];

	rte_ring_sp_enqueue_bulk(channel->full, channel->staged, channel->staged_count, NULL);
	channel->staged_count = 0;
	queue_set_put(&inbox->posted, sender->id, true);
	if (atomic_load(&inbox->asleep) && atomic_exchange(&inbox->asleep, false))
		eventfd_write(inbox->wakeup, 1);
}

unsigned
inbox_take(struct inbox *inbox, enum link_bank bank, struct link_datagram *datagrams, unsigned room)
{
	struct inbox_bank *held = &inbox->banks[bank];
	queue_set channels = inbox->unread;

	while (channels && held->count < room) {
		/* In turn, lest a busy channel shut the later ones out. */
		queue_set later = channels >> inbox->next_channel << inbox->next_channel;
		unsigned id = queue_set_first(later ? later : channels);
		struct inbox_channel *channel = inbox->channels[id];
		/* A bank may be kept for long, and must leave slots for the other one. */
		unsigned wanted = MIN(room - held->count, channel->slot_count / 2);
		unsigned left;

		held->count += rte_ring_sc_dequeue_burst(
			channel->full, (void **)&held->slots[held->count], wanted, &left);
		if (left == 0)
			inbox->unread &= ~queue_set_of(id);
		channels &= ~queue_set_of(id);
		inbox->next_channel = (id + 1) % LINK_QUEUES_MAX;
	}
	for (unsigned i = 0; i < held->count; i++)
		datagrams[i] = held->slots[i]->datagram;
	return held->count;
}

void
inbox_return(struct inbox *inbox, enum link_bank bank)
{
	struct inbox_bank *held = &inbox->banks[bank];

	for (unsigned first = 0, end = 0; first < held->count; first = end) {
		struct inbox_channel *channel = held->slots[first]->channel;

		while (end < held->count && held->slots[end]->channel == channel)
			end++;
		rte_ring_sp_enqueue_bulk(channel->empty, (void **)&held->slots[first], end - first,
					 NULL);
	}
	held->count = 0;
}

bool
inbox_prepare_sleep(struct inbox *inbox)
{
	eventfd_t earlier_wakeups;

	eventfd_read(inbox->wakeup, &earlier_wakeups);
	atomic_store(&inbox->asleep, true);
	return !inbox_has_datagrams(inbox);
}
