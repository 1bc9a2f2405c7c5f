#include "pipeline/stages/tap/tap_source.h"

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
tap_source_check_tap(const struct plan_stage *stage, const struct weft_tap_options *tap,
		     struct error_text *problem)
{
	const char *member;

	if (weft_tap_check(&stage->link->options, tap, &member))
		return problem_at(problem, json_path_key(stage->path, member), "%s",
				  weft_last_error());
	return 0;
}

static struct stream_format
stream_format_of(const struct weft_tap_options *tap)
{
	return (struct stream_format){ .content =
					       tap->capture ? CONTENT_PACKETS : CONTENT_DATAGRAMS,
				       .may_drop = true,
				       .link_type = tap->capture ? LINK_TYPE_ETHERNET : 0 };
}

int
tap_source_check(struct plan_stage *stage, struct weft_tap_options tap, struct traffic *traffic,
		 struct error_text *problem)
{
	const struct tap_source_options *options = stage->options;

	if (stage->pipeline->copies > 1)
		return problem_at(problem, json_path_key(stage->pipeline->path, "lcore"),
				  "expected one lcore, since each copy of %s would get everything",
				  stage->type->name);
	stage->buffer_bytes = options->buffer_bytes;
	traffic->message_bytes_max = ENVELOPE_BYTES + UINT16_MAX;
	traffic->contents = CONTENT_BIT(stream_format_of(&tap).content);
	return tap_source_check_tap(stage, &tap, problem);
}

int
tap_source_start(struct stage *stage, struct weft_tap_options tap, struct error_text *problem)
{
	const struct tap_source_options *options = stage->options;
	struct tap_source *source = stage->state;

	tap.buffer_bytes = options->buffer_bytes;
	source->stream_format = stream_format_of(&tap);
	source->left = options->count;
	source->losses.size = sizeof(source->losses);
	if (weft_tap_open(stage->worker, stage->link, &tap, &source->tap))
		return error_text_set(problem, "%s", weft_last_error());
	return 0;
}

/* Returns the drops so far, and says in `where` what became of them. */
static struct drops
count_drops(const struct stage *stage, struct error_text *where)
{
	const struct tap_source_options *options = stage->options;
	const struct tap_source *source = stage->state;
	const struct loss_list list = list_losses(&source->losses);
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
	struct tap_source *source = stage->state;
	struct error_text where;

	weft_tap_losses(source->tap, &source->losses);

	struct drops drops = count_drops(stage, &where);

	if (source->stream)
		stream_set_drops(source->stream, drops);
	(last ? drop_report_end : drop_report_update)(&source->report, stage, drops, where.text);
	source->review_ns = stage_now_ns(stage) + REVIEW_NS;
}

static void
begin(struct stage *stage)
{
	const struct tap_source_options *options = stage->options;
	struct tap_source *source = stage->state;
	struct origin origin = stage_origin(stage, DATA_TRANSIENT);

	origin.stream_format = source->stream_format;
	source->began = true;
	source->end_ns = options->duration_ns == OPTION_UNSET
				 ? UINT64_MAX
				 : stage_now_ns(stage) + options->duration_ns;
	source->stream = stream_open(stage, &origin, NULL);
	stage_unref(stage);
}

static struct message
envelop(const struct tap_source *source, const struct weft_packet *packet)
{
	char *start = (char *)packet->data - ENVELOPE_BYTES;
	uint32_t bytes = ENVELOPE_BYTES + packet->length;
	struct envelope envelope = { packet->time_ns, packet->length };

	if (source->stream_format.content == CONTENT_DATAGRAMS) {
		uint8_t sender[sizeof(packet->address) + sizeof(packet->port)];

		memcpy(mempcpy(sender, packet->address, sizeof(packet->address)), &packet->port,
		       sizeof(packet->port));
		envelope.flow = flow_hash_bytes(sender, sizeof(sender));
	}
	envelope_write(start, envelope);
	return (struct message){ start, bytes, 0, bytes };
}

static unsigned
pass_on(struct tap_source *source, const struct weft_packet *packets, unsigned count)
{
	struct message messages[BATCH_MAX];

	for (unsigned i = 0; i < count; i++)
		messages[i] = envelop(source, &packets[i]);

	unsigned taken = stream_push(source->stream, messages, count);

	weft_tap_consume(source->tap, taken);
	source->left -= taken;
	return taken;
}

bool
tap_source_poll(struct stage *stage)
{
	struct tap_source *source = stage->state;
	struct weft_packet packets[BATCH_MAX];

	if (!source->began)
		begin(stage);
	if (!source->stream)
		return false;
	if (!source->stopped && stage_time_has_come(stage, source->end_ns))
		tap_source_stop(stage, STOP_SIGNAL);

	unsigned count =
		weft_tap_receive(source->tap, packets, (unsigned)MIN(source->left, BATCH_MAX));

	source->has_received |= count > 0;
	if (count == 0 && (source->stopped || source->left == 0)) {
		review_losses(stage, true);
		weft_tap_stop(source->tap);
		stream_end(source->stream, NULL);
		source->stream = NULL;
		return true;
	}
	if (stage_time_has_come(stage, source->review_ns))
		review_losses(stage, false);
	return count > 0 && pass_on(source, packets, count) > 0;
}

void
tap_source_stop(struct stage *stage, enum stop_cause cause)
{
	struct tap_source *source = stage->state;

	(void)cause;
	source->stopped = true;
	weft_tap_stop(source->tap);
}

void
tap_source_answered(struct stage *stage, struct stream *stream)
{
	struct tap_source *source = stage->state;

	(void)stream;
	if (!source->stream)
		return;
	source->stream = NULL;
	weft_tap_stop(source->tap);
	review_losses(stage, true);
}

unsigned
tap_source_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct tap_source *source = stage->state;
	const struct loss_list list = list_losses(&source->losses);

	for (unsigned i = 0; i < LOSS_KINDS; i++)
		counters[i] = (struct weft_counter){ list.kinds[i].counter, list.kinds[i].count };
	return LOSS_KINDS;
}

void
tap_source_close(struct stage *stage)
{
	weft_tap_close(((struct tap_source *)stage->state)->tap);
}
