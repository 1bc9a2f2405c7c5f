#include "pipeline/file/file_source.h"

static const char *const paces[] = { [PACE_NONE] = "none", [PACE_RECORDED] = "recorded", NULL };

static const struct option_spec read_options[] = {
	{ "path", OPTION_INPUT_PATH, offsetof(struct file_options, path), .required = true,
	  .help = "a file, pipe or device, or - for standard input" },
	{ "format", OPTION_CHOICE, offsetof(struct file_options, format), .choices = format_names,
	  .fallback = "bytes", .help = "how it is cut into messages" },
	{ "size", OPTION_SIZE, offsetof(struct file_options, size), .min = 1,
	  .max = WEFT_MESSAGE_LIMIT_DEFAULT,
	  .help = "the longest message (default 64KiB for bytes, otherwise 64MiB)" },
	{ "pace", OPTION_CHOICE, offsetof(struct file_options, pace), .choices = paces,
	  .fallback = "none", .help = "whether a capture's packets keep their spacing in time" },
	{ 0 },
};

const struct stage_type read_stage = {
	.name = "read",
	.help = "a source of the messages in a file",
	.roles = STAGE_SOURCE,
	.options = read_options,
	.options_bytes = sizeof(struct file_options),
	.state_bytes = sizeof(struct file_source),
	.check = file_source_check,
	.start = file_source_start,
	.close = file_source_close,
	.poll = file_source_poll,
	.stop = file_source_stop,
	.answered = file_source_answered,
};
