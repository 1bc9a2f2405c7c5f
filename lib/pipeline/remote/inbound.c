#include "pipeline/remote/inbound.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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
make_room(struct retained *retained)
{
	if (retained->ready_count + retained->overtaking_count < retained->capacity)
		return true;

	unsigned capacity = MAX(2 * retained->capacity, 4);
	struct message *messages = realloc(retained->messages, capacity * sizeof(*messages));

	if (!messages)
		return false;
	retained->messages = messages;
	retained->capacity = capacity;
	return true;
}

static bool
keep(struct retained *retained, struct weft_event *event, bool overtaking)
{
	if (!make_room(retained) || weft_retain(event))
		return false;

	struct message *ready_end = retained->messages + retained->ready_count;

	if (overtaking) {
		ready_end[retained->overtaking_count++] = message_of(event);
	} else {
		memmove(ready_end + 1, ready_end, retained->overtaking_count * sizeof(*ready_end));
		*ready_end = message_of(event);
		retained->ready_count++;
	}
	weft_pause(event->endpoint, event->priority);
	return true;
}

static void
end_pieces(struct inbound *inbound)
{
	inbound->in_pieces = false;
	inbound->retained.ready_count += inbound->retained.overtaking_count;
	inbound->retained.overtaking_count = 0;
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

	while (taken < length && keep(&inbound->retained, &events[taken], overtaking))
		taken++;
	*lost = taken < length;
	if (first.type == WEFT_EVENT_PIECE && message_ends(&messages[length - 1]))
		end_pieces(inbound);
	return length;
}

bool
inbound_drain(struct inbound *inbound, struct weft_endpoint *endpoint)
{
	if (!inbound_is_behind(inbound))
		return false;

	struct retained *retained = &inbound->retained;
	unsigned taken = offer(inbound, retained->messages, MIN(retained->ready_count, BATCH_MAX));

	if (taken == 0)
		return false;
	for (unsigned i = 0; i < taken; i++)
		weft_release(endpoint, retained->messages[i].data);
	retained->ready_count -= taken;
	memmove(retained->messages, retained->messages + taken,
		(retained->ready_count + retained->overtaking_count) * sizeof(struct message));
	if (retained->ready_count == 0)
		for (int flow = WEFT_LOW; flow <= WEFT_HIGH; flow++)
			if (retained->overtaking_count == 0 || flow == inbound->piece_flow)
				weft_resume(endpoint, flow);
	return true;
}

void
inbound_free(struct inbound *inbound)
{
	free(inbound->retained.messages);
}
