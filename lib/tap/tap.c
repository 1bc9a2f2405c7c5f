#include "tap/tap.h"

#include <errno.h>

#include "support/error.h"
#include "support/util.h"

/* In the buffer each packet's bytes follow its description and the headroom. */
static size_t
record_bytes(const struct weft_packet *packet)
{
	return sizeof(*packet) + WEFT_PACKET_HEADROOM +
	       RTE_ALIGN_CEIL(packet->length, _Alignof(struct weft_packet));
}

static const struct weft_packet *
record_at(const struct link_tap_buffer *buffer, size_t offset)
{
	return (const struct weft_packet *)(buffer->bytes + offset);
}

static bool
make_room(struct link_tap_buffer *buffer, size_t bytes)
{
	if (buffer->wrap)
		return buffer->next + bytes <= buffer->oldest;
	if (buffer->next + bytes <= buffer->capacity)
		return true;
	if (bytes > buffer->oldest)
		return false;
	buffer->wrap = buffer->next;
	buffer->next = 0;
	return true;
}

void
link_tap_buffer_add(struct link_tap_buffer *buffer, const struct weft_packet *packet)
{
	if (!make_room(buffer, record_bytes(packet))) {
		buffer->losses.buffer_full++;
		return;
	}

	struct weft_packet *record = (struct weft_packet *)(buffer->bytes + buffer->next);
	uint64_t arrived = atomic_load_explicit(&buffer->arrived, memory_order_relaxed);

	*record = *packet;
	record->data = memcpy((uint8_t *)(record + 1) + WEFT_PACKET_HEADROOM, packet->data,
			      packet->length);
	buffer->next += record_bytes(packet);
	atomic_store_explicit(&buffer->arrived, arrived + 1, memory_order_relaxed);
}

unsigned
link_tap_buffer_peek(const struct link_tap_buffer *buffer, struct weft_packet *packets,
		     unsigned capacity)
{
	unsigned count = MIN(capacity, link_tap_buffer_count(buffer));
	size_t offset = buffer->oldest;

	for (unsigned i = 0; i < count; i++) {
		packets[i] = *record_at(buffer, offset);
		offset += record_bytes(&packets[i]);
		if (offset == buffer->wrap)
			offset = 0;
	}
	return count;
}

void
link_tap_buffer_consume(struct link_tap_buffer *buffer, unsigned count)
{
	count = MIN(count, link_tap_buffer_count(buffer));
	buffer->consumed += count;
	/*
	 * Starting afresh keeps a buffer that is seldom needed in the cache, and mostly untouched.
	 */
	if (link_tap_buffer_count(buffer) == 0) {
		buffer->oldest = buffer->next = buffer->wrap = 0;
		return;
	}
	while (count-- > 0) {
		buffer->oldest += record_bytes(record_at(buffer, buffer->oldest));
		if (buffer->oldest == buffer->wrap)
			buffer->oldest = buffer->wrap = 0;
	}
}

static bool
is_foreign(const struct link_address *address, int family)
{
	return !link_address_is_any(address) && link_address_family(address) != family;
}

int
link_tap_check_family(const struct link_tap_config *config, int family, const char **member)
{
	bool group = is_foreign(&config->group, family);

	if (!group && !is_foreign(&config->destination, family))
		return 0;
	*member = group ? "group" : "to";
	return error_set(-EINVAL, "expected an %s address like the link's",
			 family == AF_INET ? "IPv4" : "IPv6");
}
