/*
 * A channel: a ring of records in each direction between two processes, in one sealed memfd.
 *
 * A ring is a chain of blocks. The writer fills a block, and then writes a jump to the first free
 * one. The reader gives blocks back in any order, so it may keep some records for long without
 * stopping the ring. Light traffic stays within two blocks, and an idle channel within one page.
 *
 * The reader polls the place of the next record, so no index travels between the cores. Each side
 * keeps its own position, and reads and checks the other's words once: whatever the other side
 * writes, this one stays within the memory. The bytes of a record can change while they are read.
 */
#ifndef CHANNEL_CHANNEL_H
#define CHANNEL_CHANNEL_H

#include <stdatomic.h>
#include <string.h>

#include "support/util.h"

/* Rises with any change to the layout, or to what travels over the channel's socket. */
#define CHANNEL_VERSION 1

#define CHANNEL_LINE_BYTES 64
#define CHANNEL_RECORD_MAX_BYTES (32 * KIB)
#define CHANNEL_STREAM_MIN_BYTES (8 * KIB)

/* A record's header is one word: the tag, a label for the channel's user, and the length. */
typedef _Atomic uint32_t channel_header;

/* In place of a length. The label is then the next block. */
#define CHANNEL_JUMP UINT16_MAX

/* The reader of a ring writes this. */
struct channel_control {
	_Alignas(2 * CHANNEL_LINE_BYTES) _Atomic uint32_t released; /* a bit flips for each block */
	_Atomic uint32_t armed; /* the reader wants to be woken */
};

struct channel_cursor {
	uint8_t *at; /* the next record; there is always room for its header */
	uint8_t *end; /* of the block */
	struct channel_control *control;
	uint8_t *memory;
	uint32_t flips; /* a bit flips for each block that this side takes, or gives back */
	uint8_t tag; /* changes with each jump, so an old header seldom passes for a new one */
	uint8_t block;
	uint8_t ring;
};

/* Sets of blocks are masks. */
struct channel {
	struct channel_cursor reader, writer;
	uint32_t passed; /* by the reader, and not given back */
	uint32_t resident; /* the writer's large blocks that may take memory */
	uint8_t small_turns; /* how many more small blocks the writer may take */
	bool is_busy; /* the writer has taken a large block since the last trim */
	bool is_broken; /* the other side has written nonsense */
};

struct channel_record {
	uint8_t *data;
	uint16_t length;
	uint8_t label;
};

/* Makes one end. Returns the memfd for the other, which the caller closes, or a negative errno. */
int channel_create(struct channel *channel);

/* Makes the other end. -EPROTO unless the memfd is one that cannot be cut short. */
int channel_attach(struct channel *channel, int memfd);

void channel_destroy(struct channel *channel);

static inline uint32_t
channel_span_bytes(uint32_t length)
{
	return RTE_ALIGN_CEIL(sizeof(channel_header) + length, CHANNEL_LINE_BYTES);
}

/* Whether a record fits the rest of the block, with room behind it for the next header. */
static inline bool
channel_fits(const struct channel_cursor *cursor, uint32_t length)
{
	return channel_span_bytes(length) < (size_t)(cursor->end - cursor->at);
}

/* Writing */

/* Returns false if no block is free. */
bool channel_take_block(struct channel *channel, uint32_t length);

/* Where to write a record of up to CHANNEL_RECORD_MAX_BYTES, or NULL if the ring is full. */
static inline uint8_t *
channel_reserve(struct channel *channel, uint32_t length)
{
	if (unlikely(!channel_fits(&channel->writer, length)) &&
	    !channel_take_block(channel, length))
		return NULL;
	return channel->writer.at + sizeof(channel_header);
}

void channel_stream(uint8_t *at, const uint8_t *data, uint32_t bytes);

/*
 * Copies into a record. Long copies bypass the cache: between cores that share none, taking each
 * line back from the reader costs more than twice the way through memory.
 */
static inline void
channel_copy(uint8_t *at, const uint8_t *data, uint32_t bytes)
{
	if (likely(bytes < CHANNEL_STREAM_MIN_BYTES))
		memcpy(at, data, bytes);
	else
		channel_stream(at, data, bytes);
}

/*
 * Moves the writer on to `next`, and lets the reader have `word`. Old bytes at `next` are cleared
 * only if they would pass for a header: a store would take that line from the reader's cache.
 */
static inline void
channel_publish(struct channel_cursor *writer, uint32_t word, uint8_t *next)
{
	if (unlikely((uint8_t)atomic_load_explicit((channel_header *)next, memory_order_relaxed) ==
		     writer->tag))
		atomic_store_explicit((channel_header *)next, 0, memory_order_relaxed);
	atomic_store_explicit((channel_header *)writer->at, word, memory_order_release);
	writer->at = next;
}

/* Ends the record that was reserved, with at most that length. */
static inline void
channel_commit(struct channel *channel, uint32_t length, uint8_t label)
{
	struct channel_cursor *writer = &channel->writer;

	channel_publish(writer, writer->tag | label << 8 | length << 16,
			writer->at + channel_span_bytes(length));
}

/*
 * Call it after a burst. Returns true, once for each channel_arm(), if the caller must wake the
 * reader. Each side writes, fences and then reads, so one of them sees the other's write.
 */
static inline bool
channel_must_wake(struct channel *channel)
{
	_Atomic uint32_t *armed = &channel->writer.control->armed;

	atomic_thread_fence(memory_order_seq_cst);
	return unlikely(atomic_load_explicit(armed, memory_order_relaxed)) &&
	       atomic_exchange(armed, false);
}

/*
 * Call it about once a second while `resident` is not 0. If the writer has been quiet, it gives the
 * memory of its large blocks back. It may write a jump, so channel_must_wake() follows.
 */
void channel_trim(struct channel *channel);

/* Reading */

static inline uint32_t
channel_peek(const struct channel *channel)
{
	return atomic_load_explicit((channel_header *)channel->reader.at, memory_order_acquire);
}

static inline bool
channel_has_input(const struct channel *channel)
{
	return (uint8_t)channel_peek(channel) == channel->reader.tag;
}

/*
 * Takes a header that is no record which fits. Unless it is a jump, sets `is_broken` and returns
 * false.
 */
bool channel_follow(struct channel *channel, uint32_t word);

/* Returns false if there is no record. One lasts until its block, the reader's, is given back. */
static inline bool
channel_read(struct channel *channel, struct channel_record *record)
{
	struct channel_cursor *reader = &channel->reader;

	/* A short record has two lines, and both should be on their way when the first changes. */
	__builtin_prefetch(reader->at + CHANNEL_LINE_BYTES);
	for (uint32_t word; (uint8_t)(word = channel_peek(channel)) == reader->tag;) {
		if (likely(channel_fits(reader, word >> 16))) {
			*record = (struct channel_record){ reader->at + sizeof(channel_header),
							   word >> 16, (uint8_t)(word >> 8) };
			reader->at += channel_span_bytes(record->length);
			return true;
		}
		if (!channel_follow(channel, word))
			break;
	}
	return false;
}

/* Gives back the blocks that the reader has passed, but for those in `kept`. */
static inline void
channel_release(struct channel *channel, uint32_t kept)
{
	struct channel_cursor *reader = &channel->reader;

	if (likely(!(channel->passed & ~kept)))
		return;
	reader->flips ^= channel->passed & ~kept;
	channel->passed &= kept;
	atomic_store_explicit(&reader->control->released, reader->flips, memory_order_release);
}

/* Asks to be woken by the next burst. Returns false if there is input already. */
static inline bool
channel_arm(struct channel *channel)
{
	atomic_store_explicit(&channel->reader.control->armed, true, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
	return !channel_has_input(channel);
}

/* Spares the writer the system call. */
static inline void
channel_disarm(struct channel *channel)
{
	atomic_store_explicit(&channel->reader.control->armed, false, memory_order_relaxed);
}

#endif
