#include "pipeline/fifo/fanout.h"
#include "pipeline/stages/shared/flow_hash.h"

enum {
	BY_TURN,
	BY_FLOW,
	BY_FIELD
};
enum {
	ORDER_BIG,
	ORDER_LITTLE
};

#define FIELD_DEFAULT_BYTES 4

struct balance_options {
	struct fanout_options fanout;
	uint64_t by;
	uint64_t offset;
	uint64_t width;
	uint64_t endian;
};

static const char *const ways[] = {
	[BY_TURN] = "turn", [BY_FLOW] = "flow", [BY_FIELD] = "field", NULL
};
static const char *const orders[] = { [ORDER_BIG] = "big", [ORDER_LITTLE] = "little", NULL };

static const struct option_spec balance_options[] = {
	FANOUT_TO_OPTION,
	{ "by", OPTION_CHOICE, offsetof(struct balance_options, by), .choices = ways,
	  .fallback = "turn", .help = "how a message's branch is chosen" },
	{ "offset", OPTION_SIZE, offsetof(struct balance_options, offset),
	  .max = WEFT_MESSAGE_LIMIT_DEFAULT,
	  .help = "where the field starts in the payload (default 0)" },
	{ "width", OPTION_SIZE, offsetof(struct balance_options, width), .min = 1,
	  .max = sizeof(uint64_t), .help = "the field's length in bytes (default 4)" },
	{ "endian", OPTION_CHOICE, offsetof(struct balance_options, endian), .choices = orders,
	  .help = "the field's byte order (default big)" },
	FANOUT_ON_FULL_OPTION,
	{ 0 },
};

struct balance {
	struct fanout fanout;
	unsigned turn;
	uint64_t short_messages;
	struct flow_hasher hasher;
};

static int
balance_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct balance_options *options = stage->options;
	const char *given = options->offset != OPTION_UNSET   ? "offset"
			    : options->width != OPTION_UNSET  ? "width"
			    : options->endian != OPTION_UNSET ? "endian"
							      : NULL;

	(void)traffic;
	if (options->by != BY_FIELD)
		return given ? problem_at(problem, json_path_key(stage->path, given),
					  "has no effect; expected \"by\": \"field\" with it")
			     : 0;
	if (options->offset == OPTION_UNSET)
		options->offset = 0;
	if (options->width == OPTION_UNSET)
		options->width = FIELD_DEFAULT_BYTES;
	return 0;
}

/* Each branch would get a file with holes in it. */
static unsigned
balance_contents(const void *options)
{
	(void)options;
	return CONTENT_ANY & ~CONTENT_BIT(CONTENT_BYTES);
}

static unsigned
choose_by_turn(struct stage *stage, struct stream *stream, const struct message *message)
{
	struct balance *balance = stage->state;
	unsigned branch = balance->turn;

	(void)stream;
	(void)message;
	balance->turn = branch + 1 == stage->plan->output_count ? 0 : branch + 1;
	return branch;
}

static unsigned
choose_by_flow(struct stage *stage, struct stream *stream, const struct message *message)
{
	struct balance *balance = stage->state;
	const struct origin *origin = &stream->origin;
	const struct message payload = stream_payload(stream, message);
	uint32_t flow;

	if (origin->stream_format.content == CONTENT_PACKETS)
		flow = flow_hash_packet(&balance->hasher, origin->stream_format.link_type,
					payload.data, payload.length);
	else if (origin->stream_format.content == CONTENT_DATAGRAMS)
		flow = envelope_read(message->data).flow;
	else
		flow = flow_hash_bytes(origin->sender, strlen(origin->sender));
	return flow % stage->plan->output_count;
}

static unsigned
choose_by_field(struct stage *stage, struct stream *stream, const struct message *message)
{
	const struct balance_options *options = stage->options;
	const struct message payload = stream_payload(stream, message);
	struct balance *balance = stage->state;
	uint64_t value = 0;

	/* One stray datagram must neither end a run nor vanish. */
	if (payload.length < options->offset + options->width) {
		if (balance->short_messages++ == 0)
			stage_note(stage,
				   "a message from %s is too short to have the field; "
				   "such messages go to the first branch",
				   stream->origin.sender);
		return 0;
	}

	const uint8_t *field = (const uint8_t *)payload.data + options->offset;

	for (uint64_t i = 0; i < options->width; i++)
		value = value << 8 |
			field[options->endian == ORDER_LITTLE ? options->width - 1 - i : i];
	return (unsigned)(value % stage->plan->output_count);
}

static int
balance_start(struct stage *stage, struct error_text *problem)
{
	const struct balance_options *options = stage->options;
	struct fanout *fanout = stage->state;

	fanout->drops_when_full = options->fanout.on_full == ON_FULL_DROP;
	fanout->choose = options->by == BY_TURN	  ? choose_by_turn
			 : options->by == BY_FLOW ? choose_by_flow
						  : choose_by_field;
	return fanout_start(stage, problem);
}

static unsigned
balance_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct balance *balance = stage->state;

	counters[0] = (struct weft_counter){ "short_messages", balance->short_messages };
	return 1 + fanout_counters(stage, counters + 1);
}

const struct stage_type balance_stage = {
	.name = "balance",
	.help = "a sink that passes each message to one of several FIFOs",
	.roles = STAGE_SINK,
	.options = balance_options,
	.options_bytes = sizeof(struct balance_options),
	.state_bytes = sizeof(struct balance),
	.stream_state_bytes = sizeof(struct fanout_stream),
	.check = balance_check,
	.start = balance_start,
	.contents = balance_contents,
	.counters = balance_counters,
	FANOUT_FUNCTIONS,
};
