#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/file/splitter.h"
#include "support/units.h"

static size_t
prefix_bytes(const struct cutter *cutter)
{
	return cutter->format == FORMAT_LINES ? 0 : RECORD_LENGTH_BYTES;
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
bytes_to_end(const struct cutter *cutter, const struct iovec *chunk)
{
	if (cutter->format == FORMAT_LINES) {
		const char *newline = memchr(chunk->iov_base, '\n', chunk->iov_len);

		return (newline ? (size_t)(newline - (const char *)chunk->iov_base)
				: chunk->iov_len) +
		       1;
	}

	char prefix[RECORD_LENGTH_BYTES];
	size_t carried = MIN(cutter->carry_bytes, sizeof(prefix));

	if (carried + chunk->iov_len < sizeof(prefix))
		return chunk->iov_len + 1;
	if (carried == 0)
		return record_bytes(chunk->iov_base);
	memcpy(prefix, cutter->carry, carried);
	memcpy(prefix + carried, chunk->iov_base, sizeof(prefix) - carried);
	return record_bytes(prefix) - cutter->carry_bytes;
}

static int
carry(struct cutter *cutter, const void *data, size_t length, struct error_text *problem)
{
	if (cutter->carry_bytes + length > cutter->carry_capacity) {
		size_t capacity = MAX(cutter->carry_bytes + length,
				      MIN(2 * cutter->carry_capacity, cutter->limit_bytes));
		char *larger = realloc(cutter->carry, capacity);

		if (!larger)
			return error_text_set(problem, "out of memory");
		cutter->carry = larger;
		cutter->carry_capacity = capacity;
	}
	memcpy(cutter->carry + cutter->carry_bytes, data, length);
	cutter->carry_bytes += length;
	return 0;
}

static struct message
emit(struct cutter *cutter, const char *start, size_t bytes)
{
	uint32_t length = (uint32_t)(bytes - prefix_bytes(cutter));

	cutter->count++;
	cutter->carry_bytes = 0;
	return (struct message){ start + prefix_bytes(cutter), length, 0, length };
}

static int
refuse_length(const struct cutter *cutter, struct error_text *problem)
{
	return error_text_set(problem, "%s %" PRIu64 " is longer than the limit of %s",
			      cutter->format == FORMAT_LINES  ? "line"
			      : cutter->format == FORMAT_PCAP ? "packet"
							      : "record",
			      cutter->count + 1,
			      quantity_format(QUANTITY_SIZE, cutter->limit_bytes).text);
}

int
cutter_cut(struct cutter *cutter, struct iovec *chunk, struct message *messages,
	   struct error_text *problem)
{
	int count = 0;

	while (count < (int)BATCH_MAX && chunk->iov_len) {
		const char *start = chunk->iov_base;
		size_t wanted = bytes_to_end(cutter, chunk);
		size_t step = MIN(wanted, chunk->iov_len);
		size_t known =
			cutter->carry_bytes + (cutter->format == FORMAT_LINES ? step : wanted);
		bool too_long = known > cutter->limit_bytes + prefix_bytes(cutter);

		/* The carry may hold the first of those that it returns. */
		if (count && (too_long || step < wanted))
			break;
		if (too_long)
			return refuse_length(cutter, problem);
		*chunk = (struct iovec){ (void *)(start + step), chunk->iov_len - step };
		if (step == wanted && !cutter->carry_bytes)
			messages[count++] = emit(cutter, start, step);
		else if (carry(cutter, start, step, problem))
			return -1;
		else if (step == wanted)
			messages[count++] = emit(cutter, cutter->carry, cutter->carry_bytes);
	}
	return count;
}

int
cutter_finish(struct cutter *cutter, struct message *message, struct error_text *problem)
{
	if (cutter->carry_bytes == 0)
		return 0;
	if (cutter->format != FORMAT_LINES)
		return error_text_set(problem, "it ends within record %" PRIu64, cutter->count + 1);
	*message = emit(cutter, cutter->carry, cutter->carry_bytes);
	return 1;
}

void
cutter_destroy(struct cutter *cutter)
{
	free(cutter->carry);
}
