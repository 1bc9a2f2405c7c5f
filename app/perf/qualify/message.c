#include "app/perf/qualify/message.h"

#include <endian.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A prime, so that neighbouring messages differ in every byte. */
#define PATTERNS 4093

static uint8_t patterns[PATTERNS + MESSAGE_MAX_BYTES];

/* POSIX specifies this generator, so both ends get the same bytes. */
static void
make_patterns(void)
{
	unsigned short state[3] = { 1, 2, 3 };

	for (size_t i = 0; i < sizeof(patterns); i++)
		patterns[i] = (uint8_t)(nrand48(state) >> 16);
}

static const uint8_t *
pattern_of(uint32_t number)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_patterns);
	return patterns + number % PATTERNS;
}

/* To or from the wire. */
static struct message_header
convert(struct message_header header)
{
	return (struct message_header){ htole32(header.flags), htole32(header.number),
					htole32(header.answer_bytes), htole32(header.delay_us) };
}

int
message_send(struct weft_endpoint *endpoint, struct message_header header, uint32_t bytes,
	     const char *text)
{
	struct message_header wire = convert(header);
	const struct iovec parts[] = {
		{ &wire, sizeof(wire) },
		{ text ? (void *)text : (void *)pattern_of(header.number),
		  text ? strlen(text) : MAX(bytes, sizeof(wire)) - sizeof(wire) },
	};
	int sent = weft_send_burst(endpoint, &(struct weft_message){ parts, 2, WEFT_COPY }, 1);

	return MIN(sent, 0);
}

bool
message_read(const struct weft_event *event, struct message_header *header)
{
	*header = (struct message_header){ 0 };
	if (event->length < sizeof(*header) || event->length > MESSAGE_MAX_BYTES)
		return false;
	memcpy(header, event->data, sizeof(*header));
	*header = convert(*header);
	return header->flags & MESSAGE_COUNTERS ||
	       memcmp((const uint8_t *)event->data + sizeof(*header), pattern_of(header->number),
		      event->length - sizeof(*header)) == 0;
}
