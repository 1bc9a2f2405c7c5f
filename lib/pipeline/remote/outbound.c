#include "pipeline/remote/outbound.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static uint32_t
mode_flag(const struct outbound *outbound, enum data_life life)
{
	switch (outbound->mode) {
	case SEND_BUFFERED:
		return WEFT_BUFFERED;
	case SEND_DIRECT:
		/* Data that its source is about to reuse needs one copy whatever we do. */
		return life == DATA_TRANSIENT ? WEFT_COPY : WEFT_DIRECT;
	case SEND_CHEAPEST:
		return life == DATA_CONSTANT ? WEFT_DIRECT : WEFT_COPY;
	default:
		return WEFT_COPY;
	}
}

static int
explain_refusal(struct outbound *outbound, int error, uint32_t length, struct error_text *problem)
{
	if (error == -ENOBUFS && (uint64_t)length + WEFT_ARENA_OVERHEAD > outbound->arena_bytes)
		return error_text_set(
			problem, "a message of %" PRIu32 " bytes does not fit the arena of %s",
			length, quantity_format(QUANTITY_SIZE, outbound->arena_bytes).text);
	if (error == -EMSGSIZE)
		return error_text_set(
			problem, "a message of %" PRIu32 " bytes is over the connection's limit",
			length);
	outbound->full = error == -EAGAIN;
	/* After -ENOTCONN the endpoint's last event will give the reason. */
	if (error == -EAGAIN || error == -ENOBUFS || error == -ENOTCONN)
		return 0;
	return error_text_set(problem, "cannot send: %s", strerror(-error));
}

int
outbound_send(struct outbound *outbound, struct weft_endpoint *endpoint, void *context,
	      const struct message *messages, unsigned count, struct error_text *problem)
{
	uint32_t mode = mode_flag(outbound, outbound->stream->origin.life);
	struct weft_message burst[BATCH_MAX];
	struct iovec parts[BATCH_MAX];

	for (unsigned i = 0; i < count; i++) {
		parts[i] = (struct iovec){ (void *)messages[i].data, messages[i].length };
		burst[i] = (struct weft_message){
			.parts = &parts[i],
			.part_count = 1,
			.flags = mode | (outbound->keeps_priority ? messages[i].priority
								  : outbound->priority),
			.context = context,
		};
	}

	int sent = weft_send_burst(endpoint, burst, count);

	if (sent < 0)
		return explain_refusal(outbound, sent, messages[0].length, problem);
	if (mode == WEFT_DIRECT) {
		outbound->stream->borrowed += (unsigned)sent;
		outbound->direct_messages += (unsigned)sent;
	}
	return sent;
}

unsigned
outbound_on_sent(struct outbound *outbound, const struct weft_event *events, unsigned count)
{
	unsigned run = 1;

	while (run < count && events[run].type == WEFT_EVENT_SENT &&
	       events[run].endpoint == events->endpoint)
		run++;
	if (outbound->stream)
		outbound->stream->borrowed -= MIN(run, outbound->stream->borrowed);
	return run;
}
