/*
 * Datagrams on their way to one queue from the others.
 *
 * Each sender has a channel of its own: two single-producer rings, one for full slots and one that
 * brings them back. So no thread ever waits for another, whichever is preempted or stuck, and a
 * full channel costs only its own datagrams.
 */
#ifndef DRIVERS_STEERING_INBOX_H
#define DRIVERS_STEERING_INBOX_H

#include <rte_common.h>

#include "drivers/steering/queue_set.h"

/* What an inbox's channels hold in all, within the bounds on each. */
#define INBOX_BYTES (8u << 20)
#define INBOX_CHANNEL_SLOTS_MIN 32u
#define INBOX_CHANNEL_SLOTS_MAX 1024u

struct inbox_channel;
struct inbox_slot;

struct inbox_bank {
	unsigned count;
	struct inbox_slot *slots[LINK_BURST];
};

struct inbox {
	/* Senders use these. */
	_Alignas(RTE_CACHE_LINE_SIZE) struct shared_queue_set posted; /* channels with new slots */
	atomic_bool asleep;
	int wakeup; /* an eventfd */
	unsigned sender_count;
	struct inbox_channel *channels[LINK_QUEUES_MAX]; /* made by senders on demand */

	/* The owner's. */
	_Alignas(RTE_CACHE_LINE_SIZE) queue_set unread; /* channels that may hold something */
	unsigned next_channel;
	struct inbox_bank banks[LINK_BANKS];
};

/* Takes a zeroed inbox. Returns 0 or a negative errno. */
int inbox_init(struct inbox *inbox, unsigned sender_count);
void inbox_destroy(struct inbox *inbox);

/*
 * For senders, each with its own queue. inbox_stage() copies a datagram, or says false if there is
 * no room. inbox_post() sends what is staged, which is at most LINK_BURST, and wakes the owner.
 */
bool inbox_stage(struct inbox *inbox, const struct link_queue *sender,
		 const struct link_datagram *datagram);
void inbox_post(struct inbox *inbox, const struct link_queue *sender);

/* The rest is for the owner. */

static inline bool
inbox_has_datagrams(struct inbox *inbox)
{
	inbox->unread |= queue_set_take(&inbox->posted);
	return inbox->unread != 0;
}

/* Fills up to `room` datagrams, which last until the bank is returned. It must be empty. */
unsigned inbox_take(struct inbox *inbox, enum link_bank bank, struct link_datagram *datagrams,
		    unsigned room);
void inbox_return(struct inbox *inbox, enum link_bank bank);

/* Makes the next post signal `wakeup`. Returns false if a datagram is already waiting. */
bool inbox_prepare_sleep(struct inbox *inbox);

/* Spares senders the system call. */
static inline void
inbox_note_awake(struct inbox *inbox)
{
	if (atomic_load_explicit(&inbox->asleep, memory_order_relaxed))
		atomic_store(&inbox->asleep, false);
}

#endif
