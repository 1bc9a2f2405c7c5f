/*
 * The payload FIFO. Each element of an rte_ring stands for one segment, so taking n elements takes
 * n segments. The element of a payload's first segment describes it, and the rest go unread. Bytes
 * and metadata lie in arrays beside the ring, where segments follow each other without a gap.
 *
 * Several producers use the ring's head/tail mode, in which they spin behind whoever is between the
 * start and the finish of an enqueue. So they finish at once, leaving the first element marked as
 * pending, and fill their segments afterwards: being slow or preempted then holds up no producer.
 */

/* ThreadSanitizer can follow only this form of the ring. */
#ifndef RTE_USE_C11_MEM_MODEL
#define RTE_USE_C11_MEM_MODEL 1
#endif

#include <weft_fifo.h>

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include <rte_ring.h>
#include <rte_ring_peek_zc.h>

#include "fifo/region.h"
#include "support/error.h"

#define PENDING 0
#define CANCELLED UINT32_MAX

struct element {
	_Atomic uint32_t segments; /* the distance to the next payload, or PENDING */
	uint32_t length; /* or CANCELLED */
};

_Static_assert(sizeof(struct element) == FIFO_ELEMENT_BYTES, "the region is laid out for this");

/* A run of elements. The ring has twice as many as there are segments, so that all can be used. */
struct run {
	uint32_t first;
	uint32_t count;
};

struct weft_fifo {
	struct rte_ring *ring;
	struct element *elements;
	uint8_t (*metadata)[WEFT_FIFO_METADATA_BYTES];
	uint8_t *segments;
	uint32_t segment_count;
	uint32_t segment_bytes;
	uint32_t payload_limit_bytes;
	bool many_producers;
	struct fifo_region region;

	/* Used only if the FIFO has a single producer. */
	_Alignas(RTE_CACHE_LINE_SIZE) bool claim_open;

	/* The consumer's: a dequeue that has started and not finished, unless the count is 0. */
	_Alignas(RTE_CACHE_LINE_SIZE) struct run reading;
};

int64_t
weft_fifo_region_bytes(const struct weft_fifo_options *options)
{
	struct fifo_plan plan;
	int error = fifo_plan(options, sizeof(struct weft_fifo), &plan);

	return error ? error : (int64_t)plan.needed_bytes;
}

int
weft_fifo_create(const struct weft_fifo_options *options, struct weft_fifo **fifo)
{
	struct fifo_plan plan;
	struct fifo_region region;
	int error = fifo_plan(options, sizeof(struct weft_fifo), &plan);

	if (!error)
		error = fifo_region_open(&plan, &region);
	if (error)
		return error;

	struct weft_fifo *handle = (void *)region.start;
	struct rte_ring *ring = (void *)(region.start + plan.ring_offset);
	uint64_t capacity_bytes = (uint64_t)plan.options.segment_count * plan.options.segment_bytes;

	error = rte_ring_init(
		ring, "weft_fifo", plan.options.segment_count,
		RING_F_EXACT_SZ | RING_F_SC_DEQ |
			(plan.options.many_producers ? RING_F_MP_HTS_ENQ : RING_F_SP_ENQ));
	if (error) {
		fifo_region_close(region);
		return error_set(error, "DPDK refused the FIFO's ring: %s", strerror(-error));
	}
	*handle = (struct weft_fifo){
		.ring = ring,
		.elements = (void *)(ring + 1),
		.metadata = (void *)(region.start + plan.metadata_offset),
		.segments = region.segments,
		.segment_count = plan.options.segment_count,
		.segment_bytes = plan.options.segment_bytes,
		.payload_limit_bytes = RTE_MIN(capacity_bytes, WEFT_MESSAGE_LIMIT_MAX),
		.many_producers = plan.options.many_producers,
		.region = region,
	};
	*fifo = handle;
	return 0;
}

void
weft_fifo_destroy(struct weft_fifo *fifo)
{
	if (fifo)
		fifo_region_close(fifo->region);
}

size_t
weft_fifo_payload_limit(const struct weft_fifo *fifo)
{
	return fifo->payload_limit_bytes;
}

size_t
weft_fifo_used_bytes(const struct weft_fifo *fifo)
{
	/* rte_ring_count() reads these without atomics, in an order that can go below zero. */
	uint32_t freed = __atomic_load_n(&fifo->ring->cons.tail, __ATOMIC_ACQUIRE);
	uint32_t taken = __atomic_load_n(&fifo->ring->prod.tail, __ATOMIC_ACQUIRE);

	return (size_t)RTE_MIN(taken - freed, fifo->segment_count) * fifo->segment_bytes;
}

/* Positions and spans */

static inline struct element *
element_at(const struct weft_fifo *fifo, uint32_t position)
{
	return &fifo->elements[position & (2 * fifo->segment_count - 1)];
}

static inline void *
metadata_at(const struct weft_fifo *fifo, uint32_t position)
{
	return fifo->metadata[position & (fifo->segment_count - 1)];
}

static inline void
spans_at(const struct weft_fifo *fifo, uint32_t position, size_t length, struct iovec spans[2])
{
	size_t segment = position & (fifo->segment_count - 1);
	size_t before_end = RTE_MIN(length, (fifo->segment_count - segment) * fifo->segment_bytes);

	spans[0] = (struct iovec){ fifo->segments + segment * fifo->segment_bytes, before_end };
	spans[1] = (struct iovec){ fifo->segments, length - before_end };
}

static inline size_t
length_of(const struct iovec spans[2])
{
	return spans[0].iov_len + spans[1].iov_len;
}

static inline bool
too_long(const struct weft_fifo *fifo, const struct iovec spans[2])
{
	/* The sum alone could wrap. */
	return (spans[0].iov_len | spans[1].iov_len) > UINT32_MAX ||
	       length_of(spans) > fifo->payload_limit_bytes;
}

static inline uint32_t
segments_for(const struct weft_fifo *fifo, uint32_t length)
{
	return length <= fifo->segment_bytes ? 1 : (length - 1) / fifo->segment_bytes + 1;
}

/* Both hold the same number of bytes, but may be cut in different places. */
static inline void
copy_spans(const struct iovec to[2], const struct iovec from[2])
{
	if (likely(from[0].iov_len && !from[1].iov_len && !to[1].iov_len)) {
		memcpy(to[0].iov_base, from[0].iov_base, from[0].iov_len);
		return;
	}

	size_t first_cut = RTE_MIN(to[0].iov_len, from[0].iov_len);
	size_t second_cut = RTE_MAX(to[0].iov_len, from[0].iov_len);
	size_t bounds[] = { 0, first_cut, second_cut, length_of(from) };

	for (unsigned i = 0; i < 3; i++) {
		size_t offset = bounds[i];
		bool to_second = offset >= to[0].iov_len;
		bool from_second = offset >= from[0].iov_len;

		if (bounds[i + 1] > offset)
			memcpy((uint8_t *)to[to_second].iov_base +
				       (offset - to_second * to[0].iov_len),
			       (const uint8_t *)from[from_second].iov_base +
				       (offset - from_second * from[0].iov_len),
			       bounds[i + 1] - offset);
	}
}

static inline struct run
run_from(const struct weft_fifo *fifo, const struct rte_ring_zc_data *place, uint32_t count)
{
	return (struct run){ count ? (struct element *)place->ptr1 - fifo->elements : 0, count };
}

/* Producing: reserve(), keep(), fill, publish() */

/* As many of the wanted segments as are free. */
static inline struct run
reserve(struct weft_fifo *fifo, uint32_t wanted)
{
	struct rte_ring_zc_data place;
	uint32_t count = rte_ring_enqueue_zc_burst_elem_start(fifo->ring, sizeof(struct element),
							      wanted, &place, NULL);

	return run_from(fifo, &place, count);
}

static inline int
refuse(struct weft_fifo *fifo, struct run reserved)
{
	/* With nothing reserved the ring may already be another producer's. */
	if (reserved.count)
		rte_ring_enqueue_zc_elem_finish(fifo->ring, 0);
	return -EAGAIN;
}

static inline void
keep(struct weft_fifo *fifo, struct run run)
{
	if (!fifo->many_producers)
		return;
	atomic_store_explicit(&element_at(fifo, run.first)->segments, PENDING,
			      memory_order_relaxed);
	rte_ring_enqueue_zc_elem_finish(fifo->ring, run.count);
}

static inline void
publish(struct weft_fifo *fifo, struct run run, uint32_t first_payload_segments)
{
	atomic_store_explicit(&element_at(fifo, run.first)->segments, first_payload_segments,
			      memory_order_release);
	if (!fifo->many_producers)
		rte_ring_enqueue_zc_elem_finish(fifo->ring, run.count);
}

/* How many of the first payloads fit in `*segments`, which becomes what those take. */
static inline unsigned
count_fitting(const struct weft_fifo *fifo, const struct weft_fifo_payload *payloads,
	      unsigned count, uint32_t *segments)
{
	uint32_t total = 0;
	unsigned i;

	for (i = 0; i < count && !too_long(fifo, payloads[i].spans); i++) {
		uint32_t needed = segments_for(fifo, length_of(payloads[i].spans));

		if (needed > *segments - total)
			break;
		total += needed;
	}
	*segments = total;
	return i;
}

int
weft_fifo_put_burst(struct weft_fifo *fifo, const struct weft_fifo_payload *payloads,
		    unsigned count)
{
	if (count == 0)
		return 0;
	if (fifo->claim_open)
		return -EBUSY;

	uint32_t wanted = fifo->segment_count;

	count = count_fitting(fifo, payloads, count, &wanted);
	if (count == 0)
		return -EMSGSIZE;

	struct run reserved = reserve(fifo, wanted);
	struct run run = reserved;

	if (run.count < wanted)
		count = count_fitting(fifo, payloads, count, &run.count);
	if (count == 0)
		return refuse(fifo, reserved);
	keep(fifo, run);

	uint32_t position = run.first;

	for (unsigned i = 0; i < count; i++) {
		struct element *element = element_at(fifo, position);
		uint32_t length = length_of(payloads[i].spans);
		uint32_t segments = segments_for(fifo, length);
		struct iovec spans[2];

		spans_at(fifo, position, length, spans);
		copy_spans(spans, payloads[i].spans);
		memcpy(metadata_at(fifo, position), payloads[i].metadata, WEFT_FIFO_METADATA_BYTES);
		element->length = length;
		/* The first element hides the others until it is published. */
		if (i > 0)
			atomic_store_explicit(&element->segments, segments, memory_order_relaxed);
		position += segments;
	}
	publish(fifo, run, segments_for(fifo, length_of(payloads[0].spans)));
	return (int)count;
}

int
weft_fifo_claim(struct weft_fifo *fifo, size_t length, struct weft_fifo_claim *claim)
{
	if (fifo->claim_open)
		return -EBUSY;
	if (length > fifo->payload_limit_bytes)
		return -EMSGSIZE;

	uint32_t wanted = segments_for(fifo, length);
	struct run run = reserve(fifo, wanted);

	if (run.count < wanted)
		return refuse(fifo, run);
	keep(fifo, run);
	if (!fifo->many_producers)
		fifo->claim_open = true;
	/* Kept here because the caller may advance the spans while filling them. */
	element_at(fifo, run.first)->length = length;
	spans_at(fifo, run.first, length, claim->spans);
	claim->ticket = run.first;
	return 0;
}

/* Only a lone producer can give back unused segments: another may have taken the ones behind. */
static void
end_claim(struct weft_fifo *fifo, uint32_t position, uint32_t length)
{
	struct element *element = element_at(fifo, position);
	struct run run = { position, 0 };

	if (fifo->many_producers) {
		run.count = segments_for(fifo, element->length);
	} else {
		run.count = length == CANCELLED ? 0 : segments_for(fifo, length);
		fifo->claim_open = false;
	}
	element->length = length;
	publish(fifo, run, run.count);
}

int
weft_fifo_commit(struct weft_fifo *fifo, const struct weft_fifo_claim *claim, size_t length,
		 const void *metadata)
{
	if (length > element_at(fifo, claim->ticket)->length)
		return -EINVAL;
	if (metadata)
		memcpy(metadata_at(fifo, claim->ticket), metadata, WEFT_FIFO_METADATA_BYTES);
	else
		memset(metadata_at(fifo, claim->ticket), 0, WEFT_FIFO_METADATA_BYTES);
	end_claim(fifo, claim->ticket, length);
	return 0;
}

void
weft_fifo_cancel(struct weft_fifo *fifo, const struct weft_fifo_claim *claim)
{
	end_claim(fifo, claim->ticket, CANCELLED);
}

/* Consuming: start_reading(), next_payload()..., finish_reading() */

static inline void
finish_reading(struct weft_fifo *fifo, uint32_t freed_segments)
{
	if (fifo->reading.count)
		rte_ring_dequeue_zc_elem_finish(fifo->ring, freed_segments);
	fifo->reading.count = 0;
}

static inline void
start_reading(struct weft_fifo *fifo)
{
	struct rte_ring_zc_data place;

	finish_reading(fifo, 0);

	uint32_t count = rte_ring_dequeue_zc_burst_elem_start(fifo->ring, sizeof(struct element),
							      fifo->segment_count, &place, NULL);

	fifo->reading = run_from(fifo, &place, count);
}

/*
 * Moves `passed`, which counts segments, over cancelled claims and then over one payload, if any.
 */
static inline bool
next_payload(const struct weft_fifo *fifo, uint32_t *passed, uint32_t *position)
{
	while (*passed < fifo->reading.count) {
		*position = fifo->reading.first + *passed;

		struct element *element = element_at(fifo, *position);
		uint32_t segments = atomic_load_explicit(&element->segments, memory_order_acquire);

		if (segments == PENDING)
			break;
		*passed += segments;
		if (element->length != CANCELLED)
			return true;
	}
	return false;
}

int
weft_fifo_peek_burst(struct weft_fifo *fifo, struct weft_fifo_payload *payloads, unsigned capacity)
{
	uint32_t passed = 0;
	uint32_t position;
	unsigned count;

	start_reading(fifo);
	for (count = 0; count < capacity && next_payload(fifo, &passed, &position); count++) {
		spans_at(fifo, position, element_at(fifo, position)->length, payloads[count].spans);
		memcpy(payloads[count].metadata, metadata_at(fifo, position),
		       WEFT_FIFO_METADATA_BYTES);
	}
	/* No release will follow, and cancelled claims alone must not fill the FIFO. */
	if (count == 0)
		finish_reading(fifo, passed);
	return (int)count;
}

static bool
release_from_reading(struct weft_fifo *fifo, unsigned count)
{
	uint32_t passed = 0;
	uint32_t position;

	for (unsigned i = 0; i < count; i++)
		if (!next_payload(fifo, &passed, &position))
			return false;
	finish_reading(fifo, passed);
	return true;
}

int
weft_fifo_release(struct weft_fifo *fifo, unsigned count)
{
	/* After a peek this needs no second look at the producers' cache line. */
	if (release_from_reading(fifo, count))
		return 0;
	start_reading(fifo);
	return release_from_reading(fifo, count) ? 0 : -EINVAL;
}

int
weft_fifo_get_burst(struct weft_fifo *fifo, void *buffer, size_t buffer_bytes,
		    struct weft_fifo_payload *payloads, unsigned capacity)
{
	int shown = weft_fifo_peek_burst(fifo, payloads, capacity);
	size_t offset = 0;
	int count;

	for (count = 0; count < shown; count++) {
		struct iovec *spans = payloads[count].spans;
		size_t length = length_of(spans);

		if (length > buffer_bytes - offset)
			break;

		struct iovec copy[2] = { { (uint8_t *)buffer + offset, length } };

		copy_spans(copy, spans);
		memcpy(spans, copy, sizeof(copy));
		offset += length;
	}
	if (count == 0)
		return shown ? -EMSGSIZE : 0;
	release_from_reading(fifo, count);
	return count;
}
