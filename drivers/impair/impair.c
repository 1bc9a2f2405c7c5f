#include "drivers/impair/impair.h"

#include <errno.h>
#include <stdlib.h>

#include "drivers/wrapper.h"
#include "support/error.h"

#define CERTAIN 0x1p32

/* SplitMix64, of which the upper half is used. */
static inline uint32_t
draw(struct impair *impair)
{
	uint64_t bits = impair->random += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits >> 32;
}

static inline bool
happens(struct impair *impair, uint64_t probability)
{
	return probability != 0 && draw(impair) < probability;
}

static void
copy_datagram(struct link_datagram *to, const struct link_datagram *from)
{
	uint8_t *data = memcpy(to->data, from->data, from->length);

	*to = *from;
	to->data = data;
}

static bool
hold(struct impair *impair, const struct link_datagram *slot, unsigned later_packets,
     uint64_t now_ns)
{
	if (impair->held_count == IMPAIR_HELD_MAX)
		return false;

	struct impair_held *held = &impair->held[impair->held_count++];

	copy_datagram(&held->datagram, slot);
	held->due_packet = impair->packet_count + later_packets;
	held->due_ns = now_ns + IMPAIR_REORDER_NS;
	return true;
}

/* Sends one burst of the held packets that are due, oldest first. False if there was none. */
static bool
release_burst(struct impair *impair, uint64_t now_ns, bool everything)
{
	struct link_queue *inner = impair->inner;
	unsigned released = 0;
	unsigned kept = 0;

	for (unsigned i = 0; i < impair->held_count; i++) {
		struct impair_held held = impair->held[i];

		if (released < inner->slot_count &&
		    (everything || impair->packet_count >= held.due_packet ||
		     now_ns >= held.due_ns)) {
			copy_datagram(&inner->slots[released++], &held.datagram);
		} else {
			/* Swapped, so that every entry still has a buffer of its own. */
			impair->held[i] = impair->held[kept];
			impair->held[kept++] = held;
		}
	}
	impair->held_count = kept;
	if (released > 0)
		inner->ops->transmit(inner, released, now_ns);
	return released > 0;
}

static inline void
release_due(struct impair *impair, uint64_t now_ns)
{
	while (impair->held_count > 0 && release_burst(impair, now_ns, false))
		continue;
	wrapper_mirror(&impair->queue, impair->inner);
}

/* The draws do not depend on what is held, so a seed picks the same packets whatever the timing. */
static void
disturb(struct impair *impair, struct link_datagram *slot, uint64_t now_ns)
{
	uint64_t *counters = impair->queue.counters;

	if (happens(impair, impair->duplicate) && hold(impair, slot, 0, now_ns))
		link_count(counters, LINK_IMPAIR_DUPLICATED, 1);
	if (happens(impair, impair->corrupt)) {
		unsigned bit = draw(impair) % (slot->length * 8u);

		slot->data[bit / 8] ^= 1u << bit % 8;
		link_count(counters, LINK_IMPAIR_CORRUPTED, 1);
	}
	if (happens(impair, impair->reorder) &&
	    hold(impair, slot, 1 + draw(impair) % IMPAIR_REORDER_PACKETS, now_ns)) {
		slot->length = 0;
		link_count(counters, LINK_IMPAIR_REORDERED, 1);
	}
}

static void
impair_slots(struct impair *impair, unsigned count, uint64_t now_ns)
{
	for (unsigned i = 0; i < count; i++) {
		struct link_datagram *slot = &impair->queue.slots[i];

		if (slot->length == 0)
			continue;
		impair->packet_count++;
		if (happens(impair, impair->loss)) {
			slot->length = 0;
			link_count(impair->queue.counters, LINK_IMPAIR_LOST, 1);
		} else if (!impair->only_loss) {
			disturb(impair, slot, now_ns);
		}
	}
}

static __attribute__((noinline)) void
take_change(struct impair *impair)
{
	pthread_mutex_lock(&impair->lock);

	const struct weft_impairment wanted = impair->wanted;

	atomic_store_explicit(&impair->changed, false, memory_order_relaxed);
	pthread_mutex_unlock(&impair->lock);
	impair->loss = (uint64_t)(wanted.loss * CERTAIN);
	impair->reorder = (uint64_t)(wanted.reorder * CERTAIN);
	impair->duplicate = (uint64_t)(wanted.duplicate * CERTAIN);
	impair->corrupt = (uint64_t)(wanted.corrupt * CERTAIN);
	impair->only_loss = (impair->reorder | impair->duplicate | impair->corrupt) == 0;
	if (wanted.seed != impair->seed)
		impair->random = impair->seed = wanted.seed;
}

static void
transmit(struct link_queue *queue, unsigned count, uint64_t now_ns)
{
	struct impair *impair = (struct impair *)queue;

	if (atomic_load_explicit(&impair->changed, memory_order_relaxed))
		take_change(impair);
	if (impair->loss != 0 || !impair->only_loss)
		impair_slots(impair, count, now_ns);
	impair->inner->ops->transmit(impair->inner, count, now_ns);
	release_due(impair, now_ns);
}

static unsigned
receive(struct link_queue *queue, enum link_bank bank, struct link_datagram *datagrams,
	uint64_t now_ns)
{
	struct impair *impair = (struct impair *)queue;
	unsigned count = impair->inner->ops->receive(impair->inner, bank, datagrams, now_ns);

	queue->more_input = impair->inner->more_input;
	release_due(impair, now_ns);
	return count;
}

static int
bind_port(struct link_queue *queue, uint16_t port, bool may_wait)
{
	struct link_queue *inner = ((struct impair *)queue)->inner;

	return inner->ops->bind(inner, port, may_wait);
}

static void
unbind_port(struct link_queue *queue, uint16_t port)
{
	struct link_queue *inner = ((struct impair *)queue)->inner;

	inner->ops->unbind(inner, port);
}

static void
listen_on_port(struct link_queue *queue, uint16_t port, bool listening)
{
	wrapper_listen(((struct impair *)queue)->inner, port, listening);
}

static uint64_t
prepare_sleep(struct link_queue *queue, uint64_t now_ns)
{
	struct impair *impair = (struct impair *)queue;
	uint64_t deadline_ns = wrapper_prepare_sleep(impair->inner, now_ns);

	wrapper_mirror(queue, impair->inner);
	/* The oldest is due first. Behind a full device the worker naps anyway. */
	if (impair->held_count > 0 && queue->slot_count > 0 && impair->held[0].due_ns < deadline_ns)
		return impair->held[0].due_ns;
	return deadline_ns;
}

static const struct link_queue_ops queue_ops = {
	.receive = receive,
	.transmit = transmit,
	.bind = bind_port,
	.unbind = unbind_port,
	.listen = listen_on_port,
	.prepare_sleep = prepare_sleep,
};

int
impair_check(const struct weft_impairment *impairment, const char **member)
{
	const struct {
		const char *name;
		double value;
	} probabilities[] = {
		{ "loss", impairment->loss },
		{ "reorder", impairment->reorder },
		{ "duplicate", impairment->duplicate },
		{ "corrupt", impairment->corrupt },
	};

	for (size_t i = 0; i < sizeof(probabilities) / sizeof(*probabilities); i++) {
		*member = probabilities[i].name;
		if (!(probabilities[i].value >= 0 && probabilities[i].value <= 1))
			return error_set(-EINVAL, "expected a %s probability from 0 to 1, not %g",
					 *member, probabilities[i].value);
	}
	return 0;
}

void
impair_init(struct impair *impair)
{
	*impair = (struct impair){ .only_loss = true, .lock = PTHREAD_MUTEX_INITIALIZER };
}

void
impair_set(struct impair *impair, const struct weft_impairment *impairment)
{
	pthread_mutex_lock(&impair->lock);
	impair->wanted = *impairment;
	atomic_store_explicit(&impair->changed, true, memory_order_relaxed);
	pthread_mutex_unlock(&impair->lock);
}

int
impair_attach(struct impair *impair, struct link_queue *inner)
{
	impair->copies = malloc((size_t)IMPAIR_HELD_MAX * inner->datagram_bytes);
	if (!impair->copies)
		return error_set(-ENOMEM, "out of memory");
	for (size_t i = 0; i < IMPAIR_HELD_MAX; i++)
		impair->held[i].datagram.data = impair->copies + i * inner->datagram_bytes;
	impair->inner = inner;
	impair->queue = *inner;
	impair->queue.ops = &queue_ops;
	impair->queue.is_lossless = false;
	return 0;
}

void
impair_detach(struct impair *impair)
{
	while (impair->held_count > 0 && release_burst(impair, impair->held[0].due_ns, true))
		continue;
	link_count(impair->queue.counters, LINK_DROP_UNSENT, impair->held_count);
	impair->held_count = 0;
	free(impair->copies);
	impair->copies = NULL;
	impair->inner = NULL;
}
