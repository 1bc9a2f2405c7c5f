#include "pipeline/file/pcap_file.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stages/shared/relay.h"

struct filter_options {
	const char *expression;
};

static const struct option_spec filter_options[] = {
	{ "expression", OPTION_TEXT, offsetof(struct filter_options, expression),
	  .help = "the packets to keep, as for tcpdump (default all)" },
	{ 0 },
};

#define LINK_TYPES_MAX 16

struct filter {
	uint64_t filtered_out;
	unsigned program_count;
	struct {
		uint32_t link_type;
		struct bpf_program code;
	} programs[LINK_TYPES_MAX];
};

struct sender {
	struct relay relay;
	const struct bpf_program *program;
};

static const char *
expression_of(const struct filter_options *options)
{
	return options->expression ? options->expression : "";
}

static unsigned
filter_contents(const void *options)
{
	(void)options;
	return CONTENT_BIT(CONTENT_PACKETS);
}

/* The link type is not known yet, so only what suits none of the usual ones is a mistake. */
static int
filter_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	static const uint32_t usual[] = { DLT_IEEE802_11_RADIO, DLT_PPP, DLT_LINUX_SLL,
					  DLT_LINUX_SLL2, LINK_TYPE_ETHERNET };
	struct bpf_program program;
	struct error_text cause;

	(void)traffic;
	if (plan_refuse_blank(stage, json_path_key(stage->path, "expression"), problem))
		return -1;
	for (size_t i = 0; i < COUNT_OF(usual); i++)
		if (pcap_file_compile(usual[i], expression_of(stage->options), &program, &cause) ==
		    0) {
			pcap_freecode(&program);
			return 0;
		}
	return problem_at(problem, json_path_key(stage->path, "expression"), "%s", cause.text);
}

static const struct bpf_program *
program_for(struct stage *stage, uint32_t link_type, struct error_text *problem)
{
	struct filter *filter = stage->state;
	unsigned index = 0;

	while (index < filter->program_count && filter->programs[index].link_type != link_type)
		index++;
	if (index == LINK_TYPES_MAX) {
		error_text_set(problem, "a filter serves at most %d link types", LINK_TYPES_MAX);
		return NULL;
	}
	if (index == filter->program_count) {
		if (pcap_file_compile(link_type, expression_of(stage->options),
				      &filter->programs[index].code, problem))
			return NULL;
		filter->programs[filter->program_count++].link_type = link_type;
	}
	return &filter->programs[index].code;
}

/* Compiling may look up host names, so the usual link type is done before the loop runs. */
static int
filter_start(struct stage *stage, struct error_text *problem)
{
	struct error_text for_later;

	(void)problem;
	program_for(stage, LINK_TYPE_ETHERNET, &for_later);
	return 0;
}

static void
filter_open(struct stage *stage, struct stream *stream)
{
	struct sender *sender = stream->to_state;
	uint32_t link_type = stream->origin.stream_format.link_type;
	struct error_text cause;

	sender->program = program_for(stage, link_type, &cause);
	relay_open(stage, stream);
	if (!sender->program)
		relay_conclude(stream, stage_error(stage, "for the link type %u of %s: %s",
						   link_type, stream->origin.sender, cause.text));
}

static bool
matches(const struct bpf_program *program, const struct message *message)
{
	const struct pcap_pkthdr header = { .caplen = message->length - ENVELOPE_BYTES,
					    .len = envelope_read(message->data).original_bytes };

	return pcap_offline_filter(program, &header,
				   (const u_char *)message->data + ENVELOPE_BYTES);
}

static unsigned
filter_push(struct stage *stage, struct stream *stream, const struct message *messages,
	    unsigned count)
{
	const struct sender *sender = stream->to_state;
	struct filter *filter = stage->state;
	struct message kept[BATCH_MAX];
	unsigned places[BATCH_MAX + 1];
	unsigned length = 0;

	if (!sender->program)
		return 0;
	for (unsigned i = 0; i < count; i++)
		if (matches(sender->program, &messages[i])) {
			places[length] = i;
			kept[length++] = messages[i];
		}
	places[length] = count;

	unsigned passed = stream_push(sender->relay.onward, kept, length);

	filter->filtered_out += places[passed] - passed;
	return places[passed];
}

static unsigned
filter_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct filter *filter = stage->state;

	counters[0] = (struct weft_counter){ "filtered_out", filter->filtered_out };
	return 1;
}

static void
filter_close(struct stage *stage)
{
	struct filter *filter = stage->state;

	for (unsigned i = 0; i < filter->program_count; i++)
		pcap_freecode(&filter->programs[i].code);
}

const struct stage_type filter_stage = {
	.name = "filter",
	.help = "a middle stage that keeps the packets that match an expression",
	.roles = STAGE_MIDDLE,
	.options = filter_options,
	.options_bytes = sizeof(struct filter_options),
	.state_bytes = sizeof(struct filter),
	.stream_state_bytes = sizeof(struct sender),
	.check = filter_check,
	.start = filter_start,
	.close = filter_close,
	.open = filter_open,
	.push = filter_push,
	.end = relay_end,
	.dropped = relay_dropped,
	.consumed = relay_consumed,
	.wants_whole = stage_always,
	.contents = filter_contents,
	.answered = relay_answered,
	.counters = filter_counters,
};
