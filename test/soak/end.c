#include "end.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define PATTERN_STARTS MIB

/* Each message is a slice of this, which is the same in every process. */
static uint8_t pattern[PATTERN_STARTS + MESSAGE_LIMIT_BYTES];

struct content {
	const uint8_t *bytes;
	uint32_t length;
};

/* A message that awaits its WEFT_EVENT_SENT. */
struct loan {
	struct end *end;
	void *direct;
	uint32_t length;
};

void
make_pattern(void)
{
	random_fill(&(struct random){ 0 }, pattern, sizeof(pattern));
}

static bool
is_outgoing(const struct end *end)
{
	return end->record->target_host >= 0;
}

static struct content
content_of(const struct end *end, bool sending, unsigned priority, uint64_t number)
{
	unsigned flow = 2 * (sending == is_outgoing(end)) + priority;
	struct random random = { 4 * end->record->connection + flow };

	random.state = random_next(&random) + number;
	bool is_long = random_below(&random, 300) == 0;
	uint32_t length = is_long ? random_below(&random, MESSAGE_LIMIT_BYTES + 1)
				  : random_size(&random, SHORT_MESSAGE_BYTES);

	return (struct content){ pattern + random_below(&random, PATTERN_STARTS), length };
}

static void *
allocate(size_t bytes)
{
	void *memory = calloc(1, bytes ? bytes : 1);

	if (!memory)
		err(1, "calloc");
	return memory;
}

/* So that a late read by the library shows as wrong bytes. */
static void
scrub_and_free(void *memory, size_t bytes)
{
	explicit_bzero(memory, bytes);
	free(memory);
}

/* A call may find that the endpoint has failed before the event says so. */
static bool
succeeded(int status, const char *call)
{
	if (status < 0 && status != -ENOTCONN)
		errx(1, "%s: %s", call, strerror(-status));
	return status >= 0;
}

static bool
borrow(struct peer *peer, uint32_t bytes)
{
	if (peer->lent_bytes + bytes > LOAN_LIMIT_BYTES)
		return false;
	peer->lent_bytes += bytes;
	return true;
}

static uint64_t
within(struct end *end, uint64_t most_ns)
{
	return weft_now_ns() + random_below(&end->peer->random, most_ns);
}

static struct weft_endpoint_info
info_of(const struct end *end)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	succeeded(weft_endpoint_info(end->endpoint, &info), "weft_endpoint_info");
	return info;
}

static void
record_knowledge(struct end *end)
{
	struct weft_endpoint_info info = info_of(end);

	if (info.peer_tag)
		end->record->peer_process = (int64_t)(info.peer_tag >> 32);
	for (unsigned priority = 0; priority < 2; priority++) {
		volatile struct flow_record *flow = &end->record->flows[priority];

		flow->known_received = (int64_t)info.received[priority];
		flow->known_consumed = (int64_t)info.consumed[priority];
	}
}

void
end_open(struct peer *peer, struct weft_endpoint *endpoint, uint64_t connection, int target_host)
{
	struct end *end = allocate(sizeof(*end));

	if (peer->records->end_count == RECORDS_MAX)
		errx(1, "no room to record another connection");
	end->peer = peer;
	end->endpoint = endpoint;
	end->close_ns = within(end, 6 * peer->timeout_ns);
	end->record = &peer->records->ends[peer->records->end_count];
	end->record->connection = (int64_t)connection;
	end->record->target_host = target_host;
	end->record->opened_ns = (int64_t)weft_now_ns();
	record_knowledge(end);
	peer->records->end_count++;

	weft_endpoint_set_context(endpoint, end);
	LIST_INSERT_HEAD(&peer->ends, end, entry);
	peer->open_count++;
	peer->outgoing_count += is_outgoing(end);
}

/* Sending */

static void
settle(struct loan *loan)
{
	loan->end->peer->lent_bytes -= loan->length;
	if (loan->direct)
		scrub_and_free(loan->direct, loan->length);
	free(loan);
}

static bool
send_next(struct end *end, unsigned priority)
{
	static const unsigned modes[] = { WEFT_COPY, WEFT_BUFFERED, WEFT_DIRECT };
	struct peer *peer = end->peer;
	volatile struct flow_record *flow = &end->record->flows[priority];
	struct content content = content_of(end, true, priority, flow->accepted);
	unsigned choice = random_below(&peer->random, 3);
	bool direct = modes[choice] == WEFT_DIRECT;
	bool lent = direct || content.length > SHORT_MESSAGE_BYTES;

	if (lent && !borrow(peer, content.length))
		return false;

	uint8_t *bytes = memcpy(allocate(content.length), content.bytes, content.length);
	size_t cut = random_below(&peer->random, content.length + 1);
	struct iovec parts[] = { { bytes, cut }, { bytes + cut, content.length - cut } };
	struct weft_message message = { parts, 2, priority | modes[choice], NULL };
	struct loan *loan = NULL;

	if (lent) {
		message.context = loan = allocate(sizeof(*loan));
		message.flags |= direct ? 0 : WEFT_NOTIFY;
		*loan = (struct loan){ end, direct ? bytes : NULL, content.length };
	}
	flow->offered = flow->accepted + 1;
	int status = weft_send_burst(end->endpoint, &message, 1);

	if (!direct)
		scrub_and_free(bytes, content.length);
	if (status == -EAGAIN || status == -ENOBUFS || !succeeded(status, "weft_send_burst")) {
		peer->records->tallies[TALLY_QUEUE_FULL] += status == -EAGAIN;
		flow->offered = flow->accepted;
		if (loan)
			settle(loan);
		return false;
	}
	flow->accepted++; // NOLINT(clang-analyzer-unix.Malloc): WEFT_EVENT_SENT returns the loan
	peer->records->tallies[TALLY_COPIED + choice]++;
	return true;
}

static void
send_some(struct end *end)
{
	struct random *random = &end->peer->random;
	unsigned priority = random_below(random, 2);
	unsigned count = random_percent(random, 5) ? 100 : 1 + random_below(random, 4);

	while (count > 0 && send_next(end, priority))
		count--;
	end->send_ns = within(end, 200 * MS_NS);
}

/* Receiving */

static bool
has_right_bytes(const struct end *end, const struct weft_event *event)
{
	struct content content = content_of(end, false, event->priority, event->number);

	return event->total == content.length &&
	       (uint64_t)event->offset + event->length <= content.length &&
	       (!event->length ||
		memcmp(event->data, content.bytes + event->offset, event->length) == 0);
}

static void
expect(struct end *end, const struct weft_event *event, bool right, const char *what)
{
	if (!right && end->record->flows[event->priority].wrong++ == 0)
		warnx("connection %#" PRIx64 ", priority %u, message %" PRIu64 " at %u of %u: %s",
		      end->record->connection, event->priority, event->number, event->offset,
		      event->total, what);
}

static void
expect_next(struct end *end, const struct weft_event *event)
{
	expect(end, event,
	       event->number == (uint64_t)end->record->flows[event->priority].delivered &&
		       event->offset == end->inflows[event->priority].next_offset,
	       "out of order");
	expect(end, event, has_right_bytes(end, event), "wrong length or bytes");
}

static void
choose_delivery(struct end *end, const struct weft_event *event)
{
	struct inflow *inflow = &end->inflows[event->priority];
	unsigned choice = random_below(&end->peer->random, 3);

	expect_next(end, event);
	if (choice == 0) {
		succeeded(weft_receive_pieces(end->endpoint, event->priority),
			  "weft_receive_pieces");
	} else if (choice == 1 && borrow(end->peer, event->total)) {
		inflow->supplied = allocate(event->total);
		inflow->supplied_bytes = event->total;
		succeeded(weft_receive_into(end->endpoint, event->priority, inflow->supplied),
			  "weft_receive_into");
	}
}

static void
free_supplied(struct end *end, struct inflow *inflow)
{
	scrub_and_free(inflow->supplied, inflow->supplied_bytes);
	inflow->supplied = NULL;
	end->peer->lent_bytes -= inflow->supplied_bytes;
}

static void
receive(struct end *end, const struct weft_event *event)
{
	struct inflow *inflow = &end->inflows[event->priority];
	volatile struct flow_record *flow = &end->record->flows[event->priority];
	volatile int64_t *tallies = end->peer->records->tallies;

	expect_next(end, event);
	if (event->type == WEFT_EVENT_MESSAGE)
		expect(end, event, event->length == event->total, "not whole");
	tallies[TALLY_BYTES] += event->length;
	tallies[TALLY_PIECES] += event->type == WEFT_EVENT_PIECE;

	if (inflow->supplied) {
		expect(end, event, event->data == inflow->supplied, "not in the supplied buffer");
		free_supplied(end, inflow);
		tallies[TALLY_SUPPLIED]++;
	} else if (!inflow->release_ns && random_percent(&end->peer->random, 3)) {
		inflow->retained = *event;
		if (succeeded(weft_retain(&inflow->retained), "weft_retain")) {
			inflow->release_ns = within(end, 300 * MS_NS);
			tallies[TALLY_RETAINED]++;
		}
	}

	inflow->next_offset = event->offset + event->length;
	if (inflow->next_offset < event->total)
		return;
	inflow->next_offset = 0;
	flow->delivered++;
	if (!inflow->release_ns)
		flow->consumed = flow->delivered;
	tallies[TALLY_EMPTY] += event->total == 0;
	tallies[TALLY_MULTI_MIB] += event->total >= 2 * MIB;
}

static void
release(struct end *end, unsigned priority)
{
	struct inflow *inflow = &end->inflows[priority];

	expect(end, &inflow->retained, has_right_bytes(end, &inflow->retained),
	       "changed while retained");
	end->record->flows[priority].consumed = end->record->flows[priority].delivered;
	weft_release(end->endpoint, inflow->retained.data);
	inflow->release_ns = 0;
}

static void
pace_inflow(struct end *end, unsigned priority, uint64_t now_ns)
{
	struct peer *peer = end->peer;
	struct inflow *inflow = &end->inflows[priority];

	if (inflow->release_ns && now_ns >= inflow->release_ns)
		release(end, priority);
	if (inflow->resume_ns && now_ns >= inflow->resume_ns) {
		weft_resume(end->endpoint, priority);
		inflow->resume_ns = 0;
		peer->records->tallies[TALLY_PAUSES_OUTLIVED]++;
	} else if (!inflow->resume_ns && random_below(&peer->random, 1000) == 0) {
		weft_pause(end->endpoint, priority);
		inflow->resume_ns = within(end, peer->timeout_ns) + 3 * peer->timeout_ns / 2;
	}
}

/* Ending */

/* One time in twenty, a reset takes the place of a close or of a confirmation. */
static bool
resets_instead(struct end *end)
{
	if (!random_percent(&end->peer->random, 5))
		return false;
	end->record->reset_ns = (int64_t)weft_now_ns();
	weft_reset(end->endpoint, "the soak test chose to");
	return true;
}

void
end_act(struct end *end, uint64_t now_ns)
{
	record_knowledge(end);
	if (end->record->reset_ns)
		return;
	pace_inflow(end, WEFT_LOW, now_ns);
	pace_inflow(end, WEFT_HIGH, now_ns);

	if (!end->closed && now_ns >= end->send_ns)
		send_some(end);
	if (!end->closed && (now_ns >= end->close_ns || now_ns >= end->peer->until_ns)) {
		end->closed = true;
		if (resets_instead(end))
			return;
		succeeded(weft_close(end->endpoint), "weft_close");
	}
	if (end->answer_ns && now_ns >= end->answer_ns && !end->inflows[WEFT_LOW].release_ns &&
	    !end->inflows[WEFT_HIGH].release_ns) {
		end->answer_ns = 0;
		if (resets_instead(end))
			return;
		end->record->confirming_ns = (int64_t)weft_now_ns();
		succeeded(weft_confirm(end->endpoint), "weft_confirm");
	}
}

static void
finish(struct end *end, int status)
{
	record_knowledge(end);
	for (unsigned priority = 0; priority < 2; priority++) {
		struct inflow *inflow = &end->inflows[priority];

		end->record->flows[priority].drained = !inflow->resume_ns && !inflow->release_ns;
		if (inflow->release_ns)
			release(end, priority);
		if (inflow->supplied)
			free_supplied(end, inflow);
	}
	end->record->status = status;
	end->record->ended_ns = (int64_t)weft_now_ns();

	weft_endpoint_free(end->endpoint);
	LIST_REMOVE(end, entry);
	end->peer->open_count--;
	end->peer->outgoing_count -= is_outgoing(end);
	free(end);
}

void
end_handle(const struct weft_event *event)
{
	if (event->type == WEFT_EVENT_SENT) {
		settle(event->context);
		return;
	}

	struct end *end = event->context;

	switch (event->type) {
	case WEFT_EVENT_INCOMING:
		choose_delivery(end, event);
		break;
	case WEFT_EVENT_MESSAGE:
	case WEFT_EVENT_PIECE:
		receive(end, event);
		break;
	case WEFT_EVENT_END:
		end->answer_ns = within(end, 200 * MS_NS);
		break;
	case WEFT_EVENT_CONFIRMED:
		end->record->confirmed_ns = (int64_t)weft_now_ns();
		break;
	case WEFT_EVENT_CLOSED:
	case WEFT_EVENT_FAILED:
		finish(end, event->status);
		break;
	default:
		break;
	}
}
