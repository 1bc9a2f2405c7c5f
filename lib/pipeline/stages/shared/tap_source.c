#include "pipeline/stages/shared/tap_source.h"

#include "pipeline/plan/plan.h"
#include "pipeline/stages/shared/flow_hash.h"

/* Reading the losses takes a system call. */
#define REVIEW_NS (250 * MS_NS)

#define LOSS_KINDS 6

_Static_assert(ENVELOPE_BYTES <= WEFT_PACKET_HEADROOM, "the envelope is written in place");

struct loss {
	const char *counter;
	const char *words;
	uint64_t count;
};

struct loss_list {
	struct loss kinds[LOSS_KINDS];
};

static struct loss_list
list_losses(const struct weft_tap_losses *losses)
{
	return (struct loss_list){ {
		{ "drop_buffer_full", "found the buffer full", losses->buffer_full },
		{ "drop_missed", "missed by the device", losses->missed },
		{ "drop_socket_overflow", "overflowed the socket", losses->socket_overflow },
		{ "drop_oversize", "exceeded the link's mtu", losses->oversize },
		{ "drop_incomplete", "lacked fragments", losses->incomplete },
		{ "drop_damaged", "damaged", losses->damaged },
	} };
}

int
live_check_tap(const struct plan_stage *stage, const struct weft_tap_options *tap,
	       struct error_text *problem)
{
	const char *member;

	if (weft_tap_check(&stage->link->options, tap, &member))
		return problem_at(problem, json_path_key(stage->path, member), "%s",
				  weft_last_error());
	return 0;
}

static struct cargo
cargo_of(const struct weft_tap_options *tap)
{
	return (struct cargo){ .content = tap->capture ? CONTENT_PACKETS : CONTENT_DATAGRAMS,
			       .may_drop = true,
			       .link_type = tap->capture ? LINK_TYPE_ETHERNET : 0 };
}

int
live_check(struct plan_stage *stage, struct weft_tap_options tap, struct traffic *traffic,
	   struct error_text *problem)
{
	const struct live_options *options = stage->options;

	if (stage->pipeline->copies > 1)
		return problem_at(problem, json_path_key(stage->pipeline->path, "lcore"),
				  "expected one lcore, since each copy of %s would get everything",
				  stage->type->name);
	stage->buffer_bytes = options->buffer_bytes;
	traffic->message_bytes_max = ENVELOPE_BYTES + UINT16_MAX;
	traffic->contents = CONTENT_BIT(cargo_of(&tap).content);
	return live_check_tap(stage, &tap, problem);
}

int
live_start(struct stage *stage, struct weft_tap_options tap, struct error_text *problem)
{
	const struct live_options *options = stage->options;
	struct live *live = stage->state;

	tap.buffer_bytes = options->buffer_bytes;
	live->cargo = cargo_of(&tap);
	live->left = options->count;
	live->losses.size = sizeof(live->losses);
	if (weft_tap_open(stage->worker, stage->link, &tap, &live->tap))
		return error_text_set(problem, "%s", weft_last_error());
	return 0;
}

/* Returns the drops so far, and says in `where` what became of them. */
static struct drops
count_drops(const struct stage *stage, struct error_text *where)
{
	const struct live_options *options = stage->options;
	const struct live *live = stage->state;
	const struct loss_list list = list_losses(&live->losses);
	uint64_t sum = 0;

	error_text_set(where, "on arrival");
	for (const struct loss *loss = list.kinds; loss < list.kinds + LOSS_KINDS; loss++) {
		if (loss->count > 0)
			error_text_append(where, "%s%ju %s", sum ? ", " : " (",
					  (uintmax_t)loss->count, loss->words);
		sum += loss->count;
	}
	if (sum > 0)
		error_text_append(where, ")");
	return options->allow_drops ? (struct drops){ .allowed = sum }
				    : (struct drops){ .lost = sum };
}

static void
review_losses(struct stage *stage, bool last)
{
	struct live *live = stage->state;
	struct error_text where;

	weft_tap_losses(live->tap, &live->losses);

	struct drops drops = count_drops(stage, &where);

	if (live->stream)
		stream_set_drops(live->stream, drops);
	(last ? drop_report_end : drop_report_update)(&live->report, stage, drops, where.text);
	live->review_ns = stage_now_ns(stage) + REVIEW_NS;
}

static void
begin(struct stage *stage)
{
	const struct live_options *options = stage->options;
	struct live *live = stage->state;
	struct origin origin = stage_origin(stage, DATA_TRANSIENT);

	origin.cargo = live->cargo;
	live->began = true;
	live->end_ns = options->duration_ns == OPTION_UNSET
			       ? UINT64_MAX
			       : stage_now_ns(stage) + options->duration_ns;
	live->stream = stream_open(stage, &origin, NULL);
	stage_release(stage);
}

static struct message
envelop(const struct live *live, const struct weft_packet *packet)
{
	char *start = (char *)packet->data - ENVELOPE_BYTES;
	uint32_t bytes = ENVELOPE_BYTES + packet->length;
	struct envelope envelope = { packet->time_ns, packet->length };

	if (live->cargo.content == CONTENT_DATAGRAMS) {
		uint8_t sender[sizeof(packet->address) + sizeof(packet->port)];

		memcpy(mempcpy(sender, packet->address, sizeof(packet->address)), &packet->port,
		       sizeof(packet->port));
		envelope.flow = flow_hash_bytes(sender, sizeof(sender));
	}
	envelope_write(start, envelope);
	return (struct message){ start, bytes, 0, bytes };
}

static unsigned
pass_on(struct live *live, const struct weft_packet *packets, unsigned count)
{
	struct message messages[BATCH_MAX];

	for (unsigned i = 0; i < count; i++)
		messages[i] = envelop(live, &packets[i]);

	unsigned taken = stream_push(live->stream, messages, count);

	weft_tap_consume(live->tap, taken);
	live->left -= taken;
	return taken;
}

bool
live_poll(struct stage *stage)
{
	struct live *live = stage->state;
	struct weft_packet packets[BATCH_MAX];

	if (!live->began)
		begin(stage);
	if (!live->stream)
		return false;
	if (!live->stopped && stage_time_has_come(stage, live->end_ns))
		live_stop(stage, STOP_SIGNAL);

	unsigned count = weft_tap_receive(live->tap, packets, (unsigned)MIN(live->left, BATCH_MAX));

	if (count == 0 && (live->stopped || live->left == 0)) {
		review_losses(stage, true);
		weft_tap_stop(live->tap);
		stream_end(live->stream, NULL);
		live->stream = NULL;
		return true;
	}
	if (stage_time_has_come(stage, live->review_ns))
		review_losses(stage, false);
	return count > 0 && pass_on(live, packets, count) > 0;
}

void
live_stop(struct stage *stage, enum stop_cause cause)
{
	struct live *live = stage->state;

	(void)cause;
	live->stopped = true;
	weft_tap_stop(live->tap);
}

void
live_answered(struct stage *stage, struct stream *stream)
{
	struct live *live = stage->state;

	(void)stream;
	if (!live->stream)
		return;
	live->stream = NULL;
	weft_tap_stop(live->tap);
	review_losses(stage, true);
}

unsigned
live_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct live *live = stage->state;
	const struct loss_list list = list_losses(&live->losses);

	for (unsigned i = 0; i < LOSS_KINDS; i++)
		counters[i] = (struct weft_counter){ list.kinds[i].counter, list.kinds[i].count };
	return LOSS_KINDS;
}

void
live_close(struct stage *stage)
{
	weft_tap_close(((struct live *)stage->state)->tap);
}
