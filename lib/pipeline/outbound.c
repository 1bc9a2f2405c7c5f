#include "pipeline/outbound.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Below this a copy costs less than the completion event of a direct send. */
#define DIRECT_WORTHWHILE_BYTES (4 * KIB)

static uint32_t
mode_flag(const struct outbound *outbound, enum data_life life, uint32_t length)
{
	switch (outbound->mode) {
	case SEND_BUFFERED:
		return WEFT_BUFFERED;
	case SEND_DIRECT:
		/* Data that its source is about to reuse needs one copy whatever we do. */
		return life == DATA_TRANSIENT ? WEFT_COPY : WEFT_DIRECT;
	case SEND_CHEAPEST:
		return life == DATA_CONSTANT && length >= DIRECT_WORTHWHILE_BYTES ? WEFT_DIRECT
										  : WEFT_COPY;
	default:
		return WEFT_COPY;
	}
}

static int
explain_refusal(struct outbound *outbound, int error, uint32_t length, struct problem *problem)
{
	if (error == -ENOBUFS && (uint64_t)length + WEFT_ARENA_OVERHEAD > outbound->arena_bytes)
		return problem_set(
			problem, "a message of %" PRIu32 " bytes does not fit the arena of %s",
			length, quantity_format(QUANTITY_SIZE, outbound->arena_bytes).text);
	if (error == -EMSGSIZE)
		return problem_set(problem,
				   "a message of %" PRIu32 " bytes is over the connection's limit",
				   length);
	outbound->full = error == -EAGAIN;
	/* After -ENOTCONN the endpoint's last event will give the reason. */
	if (error == -EAGAIN || error == -ENOBUFS || error == -ENOTCONN)
		return 0;
	return problem_set(problem, "cannot send: %s", strerror(-error));
}

/* Sends the whole messages that `messages` starts with. */
static int
send_whole(struct outbound *outbound, struct weft_endpoint *endpoint, void *context,
	   const struct message *messages, unsigned count, enum data_life life,
	   struct problem *problem)
{
	/* Where length decides, either mode is correct, so the first speaks for the batch. */
	uint32_t mode = mode_flag(outbound, life, messages[0].length);
	struct weft_message burst[BATCH_MAX];
	struct iovec parts[BATCH_MAX];
	unsigned length = 0;

	do {
		const struct message *message = &messages[length];

		parts[length] = (struct iovec){ (void *)message->data, message->length };
		burst[length] = (struct weft_message){
			.parts = &parts[length],
			.part_count = 1,
			.flags = mode | (outbound->keeps_priority ? message->priority
								  : outbound->priority),
			.context = context,
		};
	} while (++length < count && message_is_whole(&messages[length]));

	int sent = weft_send_burst(endpoint, burst, length);

	if (sent < 0)
		return explain_refusal(outbound, sent, messages[0].length, problem);
	if (mode == WEFT_DIRECT) {
		outbound->stream->borrowed += (unsigned)sent;
		outbound->direct_messages += (unsigned)sent;
	}
	return sent;
}

/* The last piece is refused for as long as the whole message is. */
static int
send_piece(struct outbound *outbound, struct weft_endpoint *endpoint, void *context,
	   const struct message *piece, struct problem *problem)
{
	if (outbound->assembly_bytes < piece->total) {
		free(outbound->assembly);
		outbound->assembly = malloc(piece->total);
		outbound->assembly_bytes = outbound->assembly ? piece->total : 0;
	}
	if (!outbound->assembly)
		return problem_set(problem, "out of memory");
	memcpy(outbound->assembly + piece->offset, piece->data, piece->length);
	if (!message_ends(piece))
		return 1;

	struct message whole = { outbound->assembly, piece->total, 0, piece->total,
				 piece->priority };

	return send_whole(outbound, endpoint, context, &whole, 1, DATA_TRANSIENT, problem);
}

int
outbound_send(struct outbound *outbound, struct weft_endpoint *endpoint, void *context,
	      const struct message *messages, unsigned count, struct problem *problem)
{
	unsigned taken = 0;

	while (taken < count && !outbound->full) {
		const struct message *next = &messages[taken];
		int result = message_is_whole(next)
				     ? send_whole(outbound, endpoint, context, next, count - taken,
						  outbound->stream->origin.life, problem)
				     : send_piece(outbound, endpoint, context, next, problem);

		if (result < 0)
			return -1;
		if (result == 0)
			break;
		taken += (unsigned)result;
	}
	return (int)taken;
}

void
outbound_on_sent(struct outbound *outbound)
{
	if (outbound->stream && outbound->stream->borrowed)
		outbound->stream->borrowed--;
}

void
outbound_free(struct outbound *outbound)
{
	free(outbound->assembly);
}
