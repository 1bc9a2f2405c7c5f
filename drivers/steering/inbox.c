#include "drivers/steering/inbox.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_bitops.h>
#include <rte_ring.h>

#include "support/util.h"

struct parcel {
	struct link_datagram datagram;
	struct lane *lane;
	_Alignas(RTE_CACHE_LINE_SIZE) uint8_t payload[];
};

/* One allocation: this, the rings, then the parcels. Either ring has room for all of them. */
struct lane {
	struct rte_ring *full;
	struct rte_ring *empty;
	unsigned parcel_count;

	/* The sender's. */
	_Alignas(RTE_CACHE_LINE_SIZE) unsigned staged_count;
	unsigned spare_count;
	void *staged[LINK_BURST];
	void *spares[LINK_BURST];
};

static struct lane *
create_lane(unsigned sender_count, unsigned datagram_bytes)
{
	size_t parcel_bytes = sizeof(struct parcel) + RTE_CACHE_LINE_ROUNDUP(datagram_bytes);
	unsigned share = INBOX_BYTES / sender_count / parcel_bytes;
	unsigned count = MIN(MAX(share, INBOX_LANE_PARCELS_MIN), INBOX_LANE_PARCELS_MAX);
	unsigned ring_size = rte_align32pow2(count + 1);
	size_t ring_bytes = rte_ring_get_memsize(ring_size);
	struct lane *lane = aligned_alloc(RTE_CACHE_LINE_SIZE,
					  sizeof(*lane) + 2 * ring_bytes + count * parcel_bytes);

	if (!lane)
		return NULL;

	char *rings = (char *)(lane + 1);

	*lane = (struct lane){
		.full = (struct rte_ring *)rings,
		.empty = (struct rte_ring *)(rings + ring_bytes),
		.parcel_count = count,
	};
	rte_ring_init(lane->full, "full", ring_size, RING_F_SP_ENQ | RING_F_SC_DEQ);
	rte_ring_init(lane->empty, "empty", ring_size, RING_F_SP_ENQ | RING_F_SC_DEQ);
	for (unsigned i = 0; i < count; i++) {
		struct parcel *parcel =
			(struct parcel *)(rings + 2 * ring_bytes + i * parcel_bytes);

		parcel->lane = lane;
		rte_ring_sp_enqueue(lane->empty, parcel);
	}
	return lane;
}

int
inbox_init(struct inbox *inbox, unsigned sender_count)
{
	inbox->sender_count = sender_count;
	inbox->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return inbox->bell < 0 ? -errno : 0;
}

void
inbox_destroy(struct inbox *inbox)
{
	for (unsigned id = 0; id < LINK_QUEUES_MAX; id++)
		free(inbox->lanes[id]);
	close(inbox->bell);
}

bool
inbox_stage(struct inbox *inbox, const struct link_queue *sender,
	    const struct link_datagram *datagram)
{
	struct lane *lane = inbox->lanes[sender->id];

	if (unlikely(!lane)) {
		lane = create_lane(inbox->sender_count, sender->datagram_bytes);
		if (!lane)
			return false;
		inbox->lanes[sender->id] = lane; /* the owner looks only once it has had news */
	}
	if (lane->spare_count == 0)
		lane->spare_count = rte_ring_sc_dequeue_burst(
			lane->empty, lane->spares, MIN(LINK_BURST, lane->parcel_count / 4), NULL);
	if (lane->spare_count == 0)
		return false;

	struct parcel *parcel = lane->spares[--lane->spare_count];

	parcel->datagram = *datagram;
	parcel->datagram.length = MIN(datagram->length, sender->datagram_bytes);
	parcel->datagram.data = memcpy(parcel->payload, datagram->data, parcel->datagram.length);
	lane->staged[lane->staged_count++] = parcel;
	return true;
}

/* This writes `news` and reads `asleep`; the owner does the reverse. One of them sees the other. */
void
inbox_post(struct inbox *inbox, const struct link_queue *sender)
{
	struct lane *lane = inbox->lanes[sender->id];

	rte_ring_sp_enqueue_bulk(lane->full, lane->staged, lane->staged_count, NULL);
	lane->staged_count = 0;
	queue_set_put(&inbox->news, sender->id, true);
	if (atomic_load(&inbox->asleep) && atomic_exchange(&inbox->asleep, false))
		eventfd_write(inbox->bell, 1);
}

unsigned
inbox_take(struct inbox *inbox, enum link_bank bank, struct link_datagram *datagrams, unsigned room)
{
	struct inbox_bank *held = &inbox->banks[bank];
	queue_set lanes = inbox->unread;

	while (lanes && held->count < room) {
		/* In turn, lest a busy lane shut the later ones out. */
		queue_set later = lanes >> inbox->next_lane << inbox->next_lane;
		unsigned id = queue_set_first(later ? later : lanes);
		struct lane *lane = inbox->lanes[id];
		/* A bank may be kept for long, and must leave parcels for the other one. */
		unsigned wanted = MIN(room - held->count, lane->parcel_count / 2);
		unsigned left;

		held->count += rte_ring_sc_dequeue_burst(
			lane->full, (void **)&held->parcels[held->count], wanted, &left);
		if (left == 0)
			inbox->unread &= ~queue_set_of(id);
		lanes &= ~queue_set_of(id);
		inbox->next_lane = (id + 1) % LINK_QUEUES_MAX;
	}
	for (unsigned i = 0; i < held->count; i++)
		datagrams[i] = held->parcels[i]->datagram;
	return held->count;
}

void
inbox_return(struct inbox *inbox, enum link_bank bank)
{
	struct inbox_bank *held = &inbox->banks[bank];

	for (unsigned first = 0, end = 0; first < held->count; first = end) {
		struct lane *lane = held->parcels[first]->lane;

		while (end < held->count && held->parcels[end]->lane == lane)
			end++;
		rte_ring_sp_enqueue_bulk(lane->empty, (void **)&held->parcels[first], end - first,
					 NULL);
	}
	held->count = 0;
}

bool
inbox_prepare_sleep(struct inbox *inbox)
{
	eventfd_t earlier_rings;

	eventfd_read(inbox->bell, &earlier_rings);
	atomic_store(&inbox->asleep, true);
	return !inbox_has_mail(inbox);
}
