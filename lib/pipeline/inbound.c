#include "pipeline/inbound.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/*
 * Retained messages. A flow is paused as soon as it has one here, so each gives one poll's worth.
 */
struct backlog {
	unsigned ready_count;
	unsigned overtaking_count;
	struct message ready[2 * BATCH_MAX];
	/* Came on the other flow between the pieces of a message, and must wait for its end. */
	struct message overtaking[BATCH_MAX];
};

static struct message
message_of(const struct weft_event *event)
{
	bool whole = event->type == WEFT_EVENT_MESSAGE;

	return (struct message){
		.data = event->data,
		.length = event->length,
		.offset = whole ? 0 : event->offset,
		.total = whole ? event->length : event->total,
		.priority = event->priority,
	};
}

void
inbound_on_incoming(struct inbound *inbound, const struct weft_event *event)
{
	if (inbound->takes_pieces && !inbound->in_pieces &&
	    weft_receive_pieces(event->endpoint, event->priority) == 0) {
		inbound->in_pieces = true;
		inbound->piece_flow = event->priority;
	}
}

static bool
keep(struct inbound *inbound, struct weft_event *event, bool overtaking)
{
	if (!inbound->backlog)
		inbound->backlog = calloc(1, sizeof(*inbound->backlog));

	struct backlog *backlog = inbound->backlog;

	if (!backlog || weft_retain(event))
		return false;
	if (overtaking)
		backlog->overtaking[backlog->overtaking_count++] = message_of(event);
	else
		backlog->ready[backlog->ready_count++] = message_of(event);
	weft_pause(event->endpoint, event->priority);
	return true;
}

static void
end_pieces(struct inbound *inbound)
{
	struct backlog *backlog = inbound->backlog;

	inbound->in_pieces = false;
	if (!backlog)
		return;
	memcpy(backlog->ready + backlog->ready_count, backlog->overtaking,
	       backlog->overtaking_count * sizeof(struct message));
	backlog->ready_count += backlog->overtaking_count;
	backlog->overtaking_count = 0;
}

static unsigned
offer(struct inbound *inbound, const struct message *messages, unsigned count)
{
	if (inbound->stream)
		return stream_push(inbound->stream, messages, count);
	for (unsigned i = 0; i < count; i++)
		inbound->unread_messages += message_ends(&messages[i]);
	return count;
}

unsigned
inbound_on_data(struct inbound *inbound, struct weft_event *events, unsigned count, bool *lost)
{
	const struct weft_event first = events[0];
	bool overtaking = inbound->in_pieces && first.priority != inbound->piece_flow;
	struct message messages[BATCH_MAX];
	unsigned length = 0;

	do
		messages[length] = message_of(&events[length]);
	while (++length < count && events[length].type == first.type &&
	       events[length].endpoint == first.endpoint &&
	       events[length].priority == first.priority);

	unsigned taken =
		overtaking || inbound_is_behind(inbound) ? 0 : offer(inbound, messages, length);

	while (taken < length && keep(inbound, &events[taken], overtaking))
		taken++;
	*lost = taken < length;
	if (first.type == WEFT_EVENT_PIECE && message_ends(&messages[length - 1]))
		end_pieces(inbound);
	return length;
}

bool
inbound_is_behind(const struct inbound *inbound)
{
	return inbound->backlog && inbound->backlog->ready_count;
}

bool
inbound_drain(struct inbound *inbound, struct weft_endpoint *endpoint)
{
	if (!inbound_is_behind(inbound))
		return false;

	struct backlog *backlog = inbound->backlog;
	unsigned taken = offer(inbound, backlog->ready, MIN(backlog->ready_count, BATCH_MAX));

	if (taken == 0)
		return false;
	for (unsigned i = 0; i < taken; i++)
		weft_release(endpoint, backlog->ready[i].data);
	backlog->ready_count -= taken;
	memmove(backlog->ready, backlog->ready + taken,
		backlog->ready_count * sizeof(struct message));
	if (backlog->ready_count == 0)
		for (int flow = WEFT_LOW; flow <= WEFT_HIGH; flow++)
			if (backlog->overtaking_count == 0 || flow == inbound->piece_flow)
				weft_resume(endpoint, flow);
	return true;
}

void
inbound_free(struct inbound *inbound)
{
	free(inbound->backlog);
}
