#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/file/splitter.h"
#include "support/units.h"

static size_t
prefix_bytes(const struct splitter *splitter)
{
	return splitter->format == FORMAT_LINES ? 0 : RECORD_LENGTH_BYTES;
}

static size_t
record_bytes(const void *start)
{
	uint32_t length;

	memcpy(&length, start, sizeof(length));
	return RECORD_LENGTH_BYTES + (size_t)le32toh(length);
}

/* Of the line or record that a chunk starts or goes on with. More than it has if the end is not in
 * it. */
static size_t
bytes_to_end(const struct splitter *splitter, const struct iovec *chunk)
{
	if (splitter->format == FORMAT_LINES) {
		const char *newline = memchr(chunk->iov_base, '\n', chunk->iov_len);

		return (newline ? (size_t)(newline - (const char *)chunk->iov_base)
				: chunk->iov_len) +
		       1;
	}

	char prefix[RECORD_LENGTH_BYTES];
	size_t carried = MIN(splitter->carry_bytes, sizeof(prefix));

	if (carried + chunk->iov_len < sizeof(prefix))
		return chunk->iov_len + 1;
	if (carried == 0)
		return record_bytes(chunk->iov_base);
	memcpy(prefix, splitter->carry, carried);
	memcpy(prefix + carried, chunk->iov_base, sizeof(prefix) - carried);
	return record_bytes(prefix) - splitter->carry_bytes;
}

static int
carry(struct splitter *splitter, const void *data, size_t length, struct error_text *problem)
{
	if (splitter->carry_bytes + length > splitter->carry_capacity) {
		size_t capacity = MAX(splitter->carry_bytes + length,
				      MIN(2 * splitter->carry_capacity, splitter->limit_bytes));
		char *larger = realloc(splitter->carry, capacity);

		if (!larger)
			return error_text_set(problem, "out of memory");
		splitter->carry = larger;
		splitter->carry_capacity = capacity;
	}
	memcpy(splitter->carry + splitter->carry_bytes, data, length);
	splitter->carry_bytes += length;
	return 0;
}

static struct message
emit(struct splitter *splitter, const char *start, size_t bytes)
{
	uint32_t length = (uint32_t)(bytes - prefix_bytes(splitter));

	splitter->count++;
	splitter->carry_bytes = 0;
	return (struct message){ start + prefix_bytes(splitter), length, 0, length };
}

static int
refuse_length(const struct splitter *splitter, struct error_text *problem)
{
	return error_text_set(problem, "%s %" PRIu64 " is longer than the limit of %s",
			      splitter->format == FORMAT_LINES	? "line"
			      : splitter->format == FORMAT_PCAP ? "packet"
								: "record",
			      splitter->count + 1,
			      quantity_format(QUANTITY_SIZE, splitter->limit_bytes).text);
}

int
splitter_split(struct splitter *splitter, struct iovec *chunk, struct message *messages,
	       struct error_text *problem)
{
	int count = 0;

	while (count < (int)BATCH_MAX && chunk->iov_len) {
		const char *start = chunk->iov_base;
		size_t wanted = bytes_to_end(splitter, chunk);
		size_t step = MIN(wanted, chunk->iov_len);
		size_t known =
			splitter->carry_bytes + (splitter->format == FORMAT_LINES ? step : wanted);
		bool too_long = known > splitter->limit_bytes + prefix_bytes(splitter);

		/* The carry may hold the first of those that it returns. */
		if (count && (too_long || step < wanted))
			break;
		if (too_long)
			return refuse_length(splitter, problem);
		*chunk = (struct iovec){ (void *)(start + step), chunk->iov_len - step };
		if (step == wanted && !splitter->carry_bytes)
			messages[count++] = emit(splitter, start, step);
		else if (carry(splitter, start, step, problem))
			return -1;
		else if (step == wanted)
			messages[count++] = emit(splitter, splitter->carry, splitter->carry_bytes);
	}
	return count;
}

int
splitter_finish(struct splitter *splitter, struct message *message, struct error_text *problem)
{
	if (splitter->carry_bytes == 0)
		return 0;
	if (splitter->format != FORMAT_LINES)
		return error_text_set(problem, "it ends within record %" PRIu64,
				      splitter->count + 1);
	*message = emit(splitter, splitter->carry, splitter->carry_bytes);
	return 1;
}

void
splitter_destroy(struct splitter *splitter)
{
	free(splitter->carry);
}
