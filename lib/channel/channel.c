#include "channel/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define RINGS 2
#define SMALL_BLOCKS 2
#define LARGE_BLOCKS 16
#define SMALL_BLOCK_BYTES 960
#define LARGE_BLOCK_BYTES (64 * KIB)
#define SMALL_MASK ((1u << SMALL_BLOCKS) - 1)
#define LARGE_MASK (((1u << LARGE_BLOCKS) - 1) << SMALL_BLOCKS)

/* A writer that needs more small blocks between two trims is not idle. */
#define SMALL_TURNS 16

struct layout {
	struct channel_control controls[RINGS];
	uint8_t small_blocks[RINGS][SMALL_BLOCKS][SMALL_BLOCK_BYTES];
	/* On a boundary of any page size. */
	_Alignas(LARGE_BLOCK_BYTES) uint8_t large_blocks[RINGS][LARGE_BLOCKS][LARGE_BLOCK_BYTES];
};

_Static_assert(sizeof(((struct layout *)0)->small_blocks) +
			       RINGS * sizeof(struct channel_control) <=
		       4 * KIB,
	       "an idle channel takes one page");
_Static_assert(CHANNEL_RECORD_MAX_BYTES < LARGE_BLOCK_BYTES - CHANNEL_LINE_BYTES &&
		       CHANNEL_JUMP + CHANNEL_LINE_BYTES >= LARGE_BLOCK_BYTES,
	       "every record fits a large block, and no jump does");

static uint8_t *
block_at(const struct channel_cursor *cursor, size_t block)
{
	if (block < SMALL_BLOCKS)
		return cursor->memory + offsetof(struct layout, small_blocks) +
		       ((size_t)cursor->ring * SMALL_BLOCKS + block) * SMALL_BLOCK_BYTES;
	return cursor->memory + offsetof(struct layout, large_blocks) +
	       ((size_t)cursor->ring * LARGE_BLOCKS + block - SMALL_BLOCKS) * LARGE_BLOCK_BYTES;
}

/* Sets all but `at`, and returns the block's start. No tag is 0, which fresh memory holds. */
static uint8_t *
enter(struct channel_cursor *cursor, unsigned block)
{
	uint8_t *start = block_at(cursor, block);

	cursor->end = start + (block < SMALL_BLOCKS ? SMALL_BLOCK_BYTES : LARGE_BLOCK_BYTES);
	cursor->tag = cursor->tag % UINT8_MAX + 1;
	cursor->block = block;
	return start;
}

static struct channel_cursor
first_cursor(uint8_t *memory, unsigned ring)
{
	struct channel_cursor cursor = { .control = (struct channel_control *)memory + ring,
					 .memory = memory,
					 .ring = ring };

	cursor.at = enter(&cursor, 0);
	return cursor;
}

static int
map(struct channel *channel, int memfd, unsigned own_ring)
{
	void *memory =
		mmap(NULL, sizeof(struct layout), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	/* A huge page would keep all of an idle channel resident. */
	madvise(memory, sizeof(struct layout), MADV_NOHUGEPAGE);
	*channel = (struct channel){
		.reader = first_cursor(memory, !own_ring),
		.writer = first_cursor(memory, own_ring),
		.small_turns = SMALL_TURNS,
	};
	channel->writer.flips = 1u << channel->writer.block;
	return 0;
}

int
channel_create(struct channel *channel)
{
	int memfd = memfd_create("weft-channel", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (memfd < 0)
		return -errno;

	int status = ftruncate(memfd, sizeof(struct layout)) == 0 &&
				     fcntl(memfd, F_ADD_SEALS,
					   F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0
			     ? map(channel, memfd, 0)
			     : -errno;

	if (status == 0)
		return memfd;
	close(memfd);
	return status;
}

/* A file that can shrink, or one of huge pages, could raise SIGBUS in this process. */
int
channel_attach(struct channel *channel, int memfd)
{
	int seals = fcntl(memfd, F_GET_SEALS);
	struct statfs system;
	struct stat file;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(memfd, &system) < 0 ||
	    system.f_type != TMPFS_MAGIC || fstat(memfd, &file) < 0 ||
	    file.st_size != sizeof(struct layout))
		return -EPROTO;
	return map(channel, memfd, 1);
}

void
channel_destroy(struct channel *channel)
{
	munmap(channel->writer.memory, sizeof(struct layout));
}

static uint32_t
free_blocks(const struct channel_cursor *writer)
{
	return ~(writer->flips ^
		 atomic_load_explicit(&writer->control->released, memory_order_acquire)) &
	       ~(1u << writer->block);
}

/* To the first of `blocks`, which is the likeliest to be in the cache. */
static void
jump(struct channel_cursor *writer, uint32_t blocks)
{
	unsigned block = __builtin_ctz(blocks);
	uint32_t word = writer->tag | block << 8 | (uint32_t)CHANNEL_JUMP << 16;

	writer->flips ^= 1u << block;
	channel_publish(writer, word, enter(writer, block));
}

bool
channel_take_block(struct channel *channel, uint32_t length)
{
	uint32_t blocks = free_blocks(&channel->writer);

	if (channel->small_turns && blocks & SMALL_MASK &&
	    channel_span_bytes(length) < SMALL_BLOCK_BYTES) {
		channel->small_turns--;
		jump(&channel->writer, blocks & SMALL_MASK);
		return true;
	}
	channel->is_busy = true;
	if (!(blocks & LARGE_MASK))
		return false;
	jump(&channel->writer, blocks & LARGE_MASK);
	channel->resident |= 1u << channel->writer.block;
	channel->small_turns = 0;
	return true;
}

void
channel_stream(uint8_t *at, const uint8_t *data, uint32_t bytes)
{
#ifdef __SSE2__
	uint32_t done = -(uintptr_t)at % CHANNEL_LINE_BYTES;

	/* The line of the record's end, and that of the next header. */
	__builtin_prefetch(at + bytes);
	__builtin_prefetch(at + bytes + CHANNEL_LINE_BYTES);
	memcpy(at, data, done);
	for (; done + CHANNEL_LINE_BYTES <= bytes; done += CHANNEL_LINE_BYTES)
		for (size_t i = 0; i < CHANNEL_LINE_BYTES / sizeof(__m128i); i++)
			_mm_stream_si128((__m128i *)(at + done) + i,
					 _mm_loadu_si128((const __m128i *)(data + done) + i));
	memcpy(at + done, data + done, bytes - done);
	/* The header's store does not wait for these by itself. */
	_mm_sfence();
#else
	memcpy(at, data, bytes);
#endif
}

void
channel_trim(struct channel *channel)
{
	struct channel_cursor *writer = &channel->writer;

	if (channel->is_busy) {
		channel->is_busy = false;
		return;
	}
	channel->small_turns = SMALL_TURNS;
	if (!channel->resident)
		return;

	uint32_t blocks = free_blocks(writer);

	if (writer->block >= SMALL_BLOCKS && blocks & SMALL_MASK)
		jump(writer, blocks & SMALL_MASK);
	for (uint32_t unused = channel->resident & blocks; unused; unused &= unused - 1)
		madvise(block_at(writer, __builtin_ctz(unused)), LARGE_BLOCK_BYTES, MADV_REMOVE);
	channel->resident &= ~blocks;
}

/* A jump to a block that has not been given back is refused, so there is no endless chain. */
bool
channel_follow(struct channel *channel, uint32_t word)
{
	struct channel_cursor *reader = &channel->reader;
	uint32_t passed = channel->passed | 1u << reader->block;
	uint8_t block = (uint8_t)(word >> 8);

	if (word >> 16 != CHANNEL_JUMP || block >= SMALL_BLOCKS + LARGE_BLOCKS ||
	    passed & 1u << block) {
		channel->is_broken = true;
		return false;
	}
	channel->passed = passed;
	reader->at = enter(reader, block);
	return true;
}
