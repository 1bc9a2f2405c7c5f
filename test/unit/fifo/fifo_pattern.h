/* Payloads whose every byte follows from their metadata, so that a reader can check them alone. */
#ifndef TEST_UNIT_FIFO_FIFO_PATTERN_H
#define TEST_UNIT_FIFO_FIFO_PATTERN_H

#include <weft_fifo.h>

static inline size_t
spans_length(const struct iovec spans[2])
{
	return spans[0].iov_len + spans[1].iov_len;
}

static inline uint8_t *
spans_byte(const struct iovec spans[2], size_t offset)
{
	if (offset < spans[0].iov_len)
		return (uint8_t *)spans[0].iov_base + offset;
	return (uint8_t *)spans[1].iov_base + (offset - spans[0].iov_len);
}

static inline uint8_t
pattern_byte(uint64_t number, size_t offset)
{
	return (number * 2654435761u + offset * 40503u) >> 7;
}

/* Fills the first `length` bytes of the spans, and the metadata. */
static inline void
pattern_write(const struct iovec spans[2], uint64_t metadata[4], uint64_t number, size_t length)
{
	metadata[0] = number;
	metadata[1] = length;
	metadata[2] = ~number;
	metadata[3] = ~length;
	for (size_t offset = 0; offset < length; offset++)
		*spans_byte(spans, offset) = pattern_byte(number, offset);
}

/* A payload in `buffer`, as two spans that are cut at `cut` and lie in reverse order. */
static inline struct weft_fifo_payload
pattern_payload(uint8_t *buffer, uint64_t number, size_t length, size_t cut)
{
	struct weft_fifo_payload payload = {
		.spans = { { buffer + length - cut, cut }, { buffer, length - cut } },
	};

	pattern_write(payload.spans, payload.metadata, number, length);
	return payload;
}

static inline bool
pattern_intact(const struct weft_fifo_payload *payload, uint64_t number)
{
	const uint64_t *metadata = payload->metadata;
	size_t length = spans_length(payload->spans);

	for (size_t offset = 0; offset < length; offset++)
		if (*spans_byte(payload->spans, offset) != pattern_byte(number, offset))
			return false;
	return metadata[0] == number && metadata[1] == length && metadata[2] == ~number &&
	       metadata[3] == ~length;
}

#endif
