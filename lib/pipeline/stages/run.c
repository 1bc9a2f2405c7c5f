/*
 * The run stage. As a source it reads the command's output. As a sink it runs the command once for
 * each sender, so that each has an exit status of its own.
 */
#include "pipeline/file/file_source.h"
#include "pipeline/file/writer.h"
#include "pipeline/plan/plan.h"

/* Each job takes a process, a thread and a writer's buffer. */
#define JOBS_MAX 64u

static const struct option_spec run_options[] = {
	{ "command", OPTION_COMMAND, offsetof(struct file_options, command), .required = true,
	  .help = "the program and its arguments, as a list of words that no shell reads" },
	{ "format", OPTION_CHOICE, offsetof(struct file_options, format), .choices = format_names,
	  .fallback = "bytes", .help = "how messages lie in its output or its input" },
	{ 0 },
};

struct job {
	struct stream *stream;
	struct writer *writer;
	LIST_ENTRY(job) entry;
};

struct run_state {
	struct file_source source;
	LIST_HEAD(, job) jobs;
	unsigned job_count;
};

static int
run_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct file_options *options = stage->options;

	options->size = OPTION_UNSET;
	if (stage == stage->pipeline->stages)
		return file_source_check(stage, traffic, problem);
	stage->buffer_bytes = WRITER_BUFFER_BYTES;
	return 0;
}

static int
run_start(struct stage *stage, struct error_text *problem)
{
	return stage->next ? file_source_start(stage, problem) : 0;
}

static unsigned
run_contents(const void *options)
{
	return format_takes((enum file_format)((const struct file_options *)options)->format);
}

static bool
run_wants_whole(const struct stage *stage)
{
	return ((const struct file_options *)stage->options)->format != FORMAT_BYTES;
}

static void
run_open(struct stage *stage, struct stream *stream)
{
	const struct file_options *options = stage->options;
	const struct destination_options destination = { .format =
								 (enum file_format)options->format,
							 .stream_format =
								 stream->origin.stream_format };
	struct run_state *state = stage->state;
	struct job *job = stream->to_state;
	struct error_text problem;

	if (stream->origin.stream_format.wants_receipts)
		error_text_set(&problem,
			       "it has reconnect, which needs a receipt for each message, "
			       "and a command gives only its exit status");
	else if (state->job_count == JOBS_MAX)
		error_text_set(&problem, "the command already runs for %u senders", JOBS_MAX);
	else
		job->writer = writer_start(stage, &destination, options->command, &problem);
	if (!job->writer) {
		stream_refuse(stream, problem.text);
		return;
	}
	job->stream = stream;
	LIST_INSERT_HEAD(&state->jobs, job, entry);
	state->job_count++;
}

static unsigned
run_push(struct stage *stage, struct stream *stream, const struct message *messages, unsigned count)
{
	const struct job *job = stream->to_state;
	struct error_text problem;
	unsigned taken = writer_push(job->writer, stage, stream, messages, count, &problem);

	if (problem.text[0])
		stream_end(stream,
			   stage_error(stage, "from %s: %s", stream->origin.sender, problem.text));
	return taken;
}

static void
run_end(struct stage *stage, struct stream *stream)
{
	(void)stage;
	writer_end(((struct job *)stream->to_state)->writer,
		   stream->failed ? ENDING_INCOMPLETE : ENDING_COMPLETE);
}

/* Returns why the command failed, or NULL. */
static const char *
finish_job(struct stage *stage, struct job *job)
{
	struct run_state *state = stage->state;
	struct error_text failure;

	LIST_REMOVE(job, entry);
	state->job_count--;
	writer_finish(job->writer, stage, &failure);
	return failure.text[0] ? stage_error(stage, "%s", failure.text) : NULL;
}

static bool
run_poll(struct stage *stage)
{
	struct run_state *state = stage->state;
	bool busy = stage->next && file_source_poll(stage);

	for (struct job *job = LIST_FIRST(&state->jobs), *next; job; job = next) {
		next = LIST_NEXT(job, entry);
		if (writer_poll(job->writer, stage)) {
			stream_answer(job->stream, finish_job(stage, job));
			busy = true;
		}
	}
	return busy;
}

static void
run_close(struct stage *stage)
{
	struct run_state *state = stage->state;
	struct job *job;

	file_source_close(stage);
	LIST_FOREACH(job, &state->jobs, entry)
		writer_end(job->writer, ENDING_AT_ONCE);
	while (!LIST_EMPTY(&state->jobs))
		finish_job(stage, LIST_FIRST(&state->jobs));
}

const struct stage_type run_stage = {
	.name = "run",
	.help = "a source of a command's output, or a sink to its input; its exit status decides "
		"success",
	.roles = STAGE_SOURCE | STAGE_SINK,
	.options = run_options,
	.options_bytes = sizeof(struct file_options),
	.state_bytes = sizeof(struct run_state),
	.stream_state_bytes = sizeof(struct job),
	.check = run_check,
	.start = run_start,
	.close = run_close,
	.poll = run_poll,
	.stop = file_source_stop,
	.open = run_open,
	.push = run_push,
	.end = run_end,
	.wants_whole = run_wants_whole,
	.contents = run_contents,
	.answered = file_source_answered,
};
