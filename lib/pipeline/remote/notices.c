#include "pipeline/remote/notices.h"
#include "support/units.h"

#define DROPS_EVERY_NS (100 * MS_NS)

void
notices_init(struct notices *notices, const struct stream_format *stream_format, uint8_t data_flow)
{
	*notices = (struct notices){
		.in_use = stream_format->may_drop || stream_format->wants_receipts,
		.flow = data_flow == WEFT_HIGH ? WEFT_LOW : WEFT_HIGH,
	};
}

bool
notices_take(struct notices *notices, const struct weft_event *event, bool is_receiver)
{
	uint64_t counts[2];

	if (event->type != WEFT_EVENT_MESSAGE ||
	    event->length != (is_receiver ? sizeof(counts) : sizeof(counts[0])))
		return false;
	memcpy(counts, event->data, event->length);
	if (is_receiver)
		notices->drops = (struct drops){ le64toh(counts[0]), le64toh(counts[1]) };
	else
		notices->receipt = le64toh(counts[0]);
	return true;
}

bool
notices_send_drops(struct notices *notices, struct weft_endpoint *endpoint,
		   const struct stream *outbound)
{
	const uint64_t counts[] = { htole64(outbound->drops.lost),
				    htole64(outbound->drops.allowed) };

	if (memcmp(&notices->drops, &outbound->drops, sizeof(notices->drops)) == 0)
		return true;
	if ((!outbound->ended && !stage_time_has_come(outbound->to, notices->quiet_until_ns)) ||
	    weft_send(endpoint, counts, sizeof(counts), notices->flow))
		return false;
	notices->drops = outbound->drops;
	notices->quiet_until_ns = stage_now_ns(outbound->to) + DROPS_EVERY_NS;
	return true;
}

bool
notices_send_receipt(struct notices *notices, struct weft_endpoint *endpoint,
		     struct stream *inbound)
{
	if (!inbound->origin.stream_format.wants_receipts)
		return true;

	uint64_t consumed = stream_consumed(inbound);
	uint64_t count = htole64(consumed);

	if (consumed != notices->receipt &&
	    weft_send(endpoint, &count, sizeof(count), notices->flow) == 0)
		notices->receipt = consumed;
	return notices->receipt == inbound->taken;
}
