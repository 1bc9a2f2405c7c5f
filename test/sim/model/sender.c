/* Sends, and holds the library to what it says about each message and who owns its memory. */
#include "test/sim/model/internal.h"

#define BURST_MAX 8
#define ARENA_RETRY_NS (20 * US_NS)

struct draft {
	struct outgoing outgoing;
	struct iovec parts[WEFT_PARTS_MAX];
};

static uint32_t
pick_part_count(const struct party *party, uint64_t number, uint32_t least)
{
	uint32_t period = party->habits.gather_period;

	if (!period)
		return chance(0.7) ? 1 : scaled_between(least, WEFT_PARTS_MAX);

	/* Not from the world's generator, in which the order of the draws depends on timing. */
	struct random own = { world.seed * period + number % period };

	return 1 + random_size(&own, WEFT_PARTS_MAX - 1);
}

/* The parts lie in the buffer last first, so that reading across their ends gives wrong bytes. */
static struct weft_message
compose(struct party *party, struct draft *draft, uint64_t number)
{
	uint32_t length = draft->outgoing.length;
	uint64_t key = message_key(party, draft->outgoing.flags & WEFT_HIGH, number);
	uint8_t *buffer = length ? malloc(length) : NULL;
	uint32_t part_count = pick_part_count(party, number, length > 0);

	require(buffer || !length, "out of memory");
	for (uint32_t i = 0, offset = 0; i < part_count; i++) {
		uint32_t left = length - offset;
		uint32_t bytes = i + 1 == part_count ? left : scaled_between(0, left);
		uint8_t *part = bytes ? buffer + left - bytes : NULL;

		content_fill(key, offset, part, bytes);
		draft->parts[i] = (struct iovec){ part, bytes };
		offset += bytes;
	}
	draft->outgoing.lent = buffer;
	draft->outgoing.accepted_ns = world.now_ns;
	return (struct weft_message){ draft->parts, part_count, draft->outgoing.flags, party };
}

static void
take_back(struct outgoing *message)
{
	scribble_and_free(message->lent, message->length);
	message->lent = NULL;
}

static void
check_refusal(struct party *party, const struct outgoing *message, int status)
{
	switch (status) {
	case -EAGAIN:
		expect(!(message->flags & WEFT_BUFFERED));
		party->out[message->flags & WEFT_HIGH].blocked = true;
		break;
	case -ENOBUFS:
		expect(message->flags & WEFT_BUFFERED);
		break;
	case -EMSGSIZE:
		expect_that(message->length, >, party_info(party).message_limit_bytes);
		break;
	case -EPIPE:
		expect(party->closed);
		break;
	case -ENOTCONN:
		expect(party_has_failed(party));
		break;
	default:
		require(status == -ENOMEM && party->host->memory.failing,
			"a send was refused with %d", status);
	}
}

static void
record(struct outflow *flow, const struct outgoing *message)
{
	flow->messages = array_extend(flow->messages, flow->accepted, sizeof(*message));
	flow->messages[flow->accepted++] = *message;
}

/* All of one priority. Returns what weft_send_burst() did. */
static int
offer(struct party *party, struct draft *drafts, unsigned count)
{
	struct outflow *flow = &party->out[drafts[0].outgoing.flags & WEFT_HIGH];
	struct weft_endpoint_info info = party_info(party);
	struct weft_message messages[BURST_MAX];

	for (unsigned i = 0; i < count; i++)
		messages[i] = compose(party, &drafts[i], flow->accepted + i);

	int result = weft_send_burst(party->endpoint, messages, count);

	trace("party %u offers %u from number %" PRIu64 ", the first of %u B with flags %u: %d",
	      party->number, count, flow->accepted, drafts[0].outgoing.length,
	      drafts[0].outgoing.flags, result);
	expect(result != 0 && result <= (int)count);
	if (result < 0)
		check_refusal(party, &drafts[0].outgoing, result);
	else
		expect(!party->closed && !info.error);
	for (int i = 0; i < (int)count; i++) {
		struct outgoing *message = &drafts[i].outgoing;

		explicit_bzero(drafts[i].parts, messages[i].part_count * sizeof(struct iovec));
		if (i >= result || !(message->flags & WEFT_DIRECT))
			take_back(message);
		if (i >= result)
			continue;
		expect_that(message->length, <=, info.message_limit_bytes);
		record(flow, message);
	}
	return result;
}

int
party_send(struct party *party, uint32_t length, uint32_t flags)
{
	struct draft draft = { .outgoing = { .length = length, .flags = flags } };
	int result = offer(party, &draft, 1);

	host_schedule(party->host);
	return MIN(result, 0);
}

uint64_t
party_book(struct party *party, uint32_t length)
{
	struct outflow *flow = &party->out[WEFT_LOW];

	record(flow, &(struct outgoing){ .length = length });
	return message_key(party, WEFT_LOW, flow->accepted - 1);
}

/* Offers a burst until it is taken or refused, since only -EAGAIN promises an event. */
static int
offer_burst(struct party *party, unsigned priority)
{
	struct stream *stream = &party->out[priority].stream;
	struct draft drafts[BURST_MAX];
	unsigned count = between(1, MIN(stream->count, stream->length > 64 * KIB ? 1 : BURST_MAX));

	for (unsigned i = 0; i < count; i++) {
		struct outgoing *message = &drafts[i].outgoing;

		*message = (struct outgoing){ .length = stream->length, .flags = stream->flags };
		if (stream->vary)
			stream->vary(party, &message->length, &message->flags);
		message->flags |= priority;
	}
	for (unsigned done = 0; done < count;) {
		int result = offer(party, drafts + done, count - done);

		if (result < 0)
			return result;
		done += result;
		stream->count -= result;
	}
	return 0;
}

static void
pump(struct party *party, unsigned priority)
{
	struct outflow *flow = &party->out[priority];

	while (flow->stream.count && !flow->blocked) {
		if (world.now_ns < flow->resume_ns) {
			timer_hasten(&party->timer, flow->resume_ns);
			return;
		}

		int status = offer_burst(party, priority);

		if (status == -ENOTCONN || status == -EPIPE)
			flow->stream.count = 0;
		else if (status == -EMSGSIZE)
			flow->stream.count--;
		else if (status == -ENOBUFS)
			flow->resume_ns = world.now_ns + ARENA_RETRY_NS +
					  (world.now_ns - model.last_event_ns) / 4;
		else if (flow->stream.gap_ns)
			flow->resume_ns = world.now_ns + scaled_between(0, flow->stream.gap_ns);
	}
}

void
sender_pump(struct party *party)
{
	pump(party, WEFT_LOW);
	pump(party, WEFT_HIGH);
}

void
party_stream(struct party *party, struct stream stream)
{
	party->out[stream.flags & WEFT_HIGH].stream = stream;
	timer_set(&party->timer, world.now_ns);
}

bool
party_delivered(const struct party *party)
{
	for (unsigned priority = 0; priority < 2; priority++)
		if (!party->peer || party->out[priority].stream.count ||
		    party->peer->in[priority].delivered < party->out[priority].accepted)
			return false;
	return true;
}

/* Moves on to the next message for which a WEFT_EVENT_SENT is due. */
static void
skip_silent(struct outflow *flow)
{
	while (flow->reported < flow->accepted &&
	       !(flow->messages[flow->reported].flags & (WEFT_DIRECT | WEFT_NOTIFY)))
		flow->reported++;
}

static void
on_sent(struct party *party, const struct weft_event *event)
{
	struct outflow *flow = &party->out[event->priority];
	struct weft_endpoint_info info = party_info(party);

	skip_silent(flow);
	expect_that(flow->reported, <, flow->accepted);
	expect_that(event->number, ==, flow->reported);
	if (event->number < info.received[event->priority])
		expect_that(event->status, ==, 0);
	else
		expect(event->status != 0 && event->status == info.error);
	take_back(&flow->messages[flow->reported++]);
}

void
sender_handle(struct party *party, const struct weft_event *event)
{
	expect_that(event->priority, <=, WEFT_HIGH);
	if (event->type == WEFT_EVENT_SENT) {
		on_sent(party, event);
		return;
	}
	require(party->out[event->priority].blocked, "party %u is writable without an -EAGAIN",
		party->number);
	party->out[event->priority].blocked = false;
}

void
sender_check_all_reported(struct party *party)
{
	for (struct outflow *flow = party->out; flow < party->out + 2; flow++) {
		skip_silent(flow);
		expect_that(flow->reported, ==, flow->accepted);
	}
}

void
sender_take_back(struct party *party)
{
	for (struct outflow *flow = party->out; flow < party->out + 2; flow++)
		for (uint64_t i = flow->reported; i < flow->accepted; i++)
			take_back(&flow->messages[i]);
}
