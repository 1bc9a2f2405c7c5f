#include "pipeline/fifo/fanout.h"

struct enqueue_options {
	const char *fifo;
};

static const struct option_spec enqueue_options[] = {
	{ "fifo", OPTION_OUTPUT_FIFO, offsetof(struct enqueue_options, fifo), .required = true,
	  .help = "the name of the FIFO" },
	{ 0 },
};

const struct stage_type enqueue_stage = {
	.name = "enqueue",
	.help = "a sink that passes messages to the dequeue of a FIFO, on any lcore",
	.roles = STAGE_SINK,
	.options = enqueue_options,
	.options_bytes = sizeof(struct enqueue_options),
	.state_bytes = sizeof(struct fanout),
	.stream_state_bytes = sizeof(struct fanout_stream),
	.start = fanout_start,
	FANOUT_FUNCTIONS,
};
