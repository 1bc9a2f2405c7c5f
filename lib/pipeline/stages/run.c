/*
 * The run stage. As a source it reads the command's output. Elsewhere it runs the command once for
 * each sender, so that each has an exit status of its own.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/fd/command.h"
#include "pipeline/fd/fd_source.h"
#include "pipeline/file/file_source.h"
#include "pipeline/file/pcap_file.h"
#include "pipeline/plan/plan.h"

#define JOBS_MAX 64u

/*
 * The end of the output waits for the exit status, so that a failure does not look complete. But a
 * command that lives this long after closing its output may be waiting for a TCP client to see
 * that.
 */
#define HALF_CLOSE_AFTER_NS SECOND_NS

static const struct option_spec run_options[] = {
	{ "command", OPTION_COMMAND, offsetof(struct file_options, command), .required = true,
	  .help = "the program and its arguments, as a list of words that no shell reads" },
	{ "format", OPTION_CHOICE, offsetof(struct file_options, format), .choices = format_names,
	  .fallback = "bytes", .help = "how messages lie in its output or its input" },
	{ 0 },
};

struct run_keys {
	struct file_options file;
	bool is_middle; /* from the check */
};

struct job {
	struct stream *stream;
	struct command command;
	struct fd_source output; /* of a middle stage */
	uint64_t output_end_ns; /* when the command closed that, or 0 */
	bool has_ended; /* and `ending` says how, unless it was with status 0 */
	struct error_text ending;
	struct error_text failure; /* empty until it fails */
	LIST_ENTRY(job) entry;
};

struct run_state {
	struct file_source source;
	char **words;
	LIST_HEAD(, job) jobs;
	unsigned job_count;
	struct fd_source_set outputs;
};

static bool
is_source(const struct stage *stage)
{
	return stage->plan == stage->plan->pipeline->stages;
}

static int
run_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct run_keys *keys = stage->options;

	keys->file.size = OPTION_UNSET;
	if (stage == stage->pipeline->stages)
		return file_source_check(stage, traffic, problem);
	keys->is_middle = !plan_stage_is_last(stage);
	if (keys->is_middle && keys->file.format != FORMAT_BYTES)
		return problem_at(problem, json_path_key(stage->path, "format"),
				  "expected \"bytes\" in the middle of a pipeline");
	traffic_make_bytes(traffic, FD_SOURCE_READ_BYTES);
	return 0;
}

static int
run_start(struct stage *stage, struct error_text *problem)
{
	const struct file_options *options = stage->options;
	struct run_state *state = stage->state;

	if (is_source(stage))
		return file_source_start(stage, problem);
	state->words = child_copy_words(options->command);
	return state->words ? 0 : error_text_set(problem, "out of memory");
}

static unsigned
run_contents(const void *options)
{
	const struct run_keys *keys = options;

	return keys->is_middle ? CONTENT_UNFRAMED
			       : format_takes((enum file_format)keys->file.format);
}

static bool
run_wants_whole(const struct stage *stage)
{
	return ((const struct file_options *)stage->options)->format != FORMAT_BYTES;
}

/* The pipe is empty, so it takes the header whole. */
static int
begin_capture(const struct job *job, struct error_text *problem)
{
	struct pcap_file_header header;

	if (pcap_file_make_header(job->stream->origin.stream_format.link_type, &header, problem))
		return -1;
	if (write(job->command.input.watch.fd, &header, sizeof(header)) < 0)
		return error_text_set(problem, "cannot write to a pipe: %s", strerror(errno));
	return 0;
}

static int
start_job(struct stage *stage, struct job *job, struct error_text *problem)
{
	const struct file_options *options = stage->options;
	const struct run_state *state = stage->state;

	if (job->stream->origin.stream_format.wants_receipts)
		return error_text_set(problem,
				      "it has reconnect, which needs a receipt for each message, "
				      "and a command gives only its exit status");
	if (state->job_count == JOBS_MAX)
		return error_text_set(problem, "the command already runs for %u senders", JOBS_MAX);
	job->command.input.format = (enum file_format)options->format;
	if (command_start(&job->command, stage, state->words[0], state->words, stage->next ? 2 : 1,
			  problem) ||
	    (options->format == FORMAT_PCAP && begin_capture(job, problem))) {
		command_close(&job->command);
		return -1;
	}
	return 0;
}

static void
run_open(struct stage *stage, struct stream *stream)
{
	struct run_state *state = stage->state;
	struct job *job = stream->to_state;
	struct error_text problem;

	job->stream = stream;
	if (start_job(stage, job, &problem)) {
		stream_refuse(stream, problem.text);
		return;
	}
	LIST_INSERT_HEAD(&state->jobs, job, entry);
	state->job_count++;
	if (!stage->next)
		return;
	job->output =
		(struct fd_source){ &state->outputs, stream_open_bytes(stage, stream, false, job) };
	if (!job->output.stream)
		error_text_keep_first(&job->failure, "out of memory");
}

static unsigned
run_push(struct stage *stage, struct stream *stream, const struct message *messages, unsigned count)
{
	struct job *job = stream->to_state;
	struct error_text problem;

	problem.text[0] = '\0';

	unsigned taken = fd_sink_push(&job->command.input, stream, messages, count, &problem);

	if (problem.text[0])
		stream_end(stream,
			   stage_error(stage, "from %s: %s", stream->origin.sender, problem.text));
	return taken;
}

static void
run_end(struct stage *stage, struct stream *stream)
{
	struct job *job = stream->to_state;

	(void)stage;
	if (stream->failed)
		error_text_keep_first(&job->failure, stream_failure(stream));
	else if (!job->failure.text[0])
		watch_close(&job->command.input.watch);
}

/* Returns whether it got anything done. */
static bool
pass_output(struct stage *stage, struct job *job)
{
	if (!fd_source_flush(&job->output))
		return false;
	if (job->output_end_ns) {
		if (job->stream->origin.stream_format.is_from_tcp && !job->has_ended &&
		    !job->stream->ended && !command_has_exited(&job->command) &&
		    stage_time_has_come(stage, job->output_end_ns + HALF_CLOSE_AFTER_NS))
			stream_end(job->output.stream, NULL);
		return false;
	}

	ssize_t length = fd_source_read(&job->output, job->command.outputs, FD_SOURCE_NO_PREFIX);

	if (length == -EAGAIN)
		return false;
	if (length <= 0)
		job->output_end_ns = stage_now_ns(stage);
	return true;
}

/* Returns whether the command and its session have ended. */
static bool
await_command(struct stage *stage, struct job *job)
{
	struct command *command = &job->command;
	bool must_stop = job->failure.text[0];

	if (job->has_ended)
		return true;
	if (must_stop ? !command_stop(command) : !command_has_ended(command))
		return false;
	job->has_ended = true;
	child_finish(&command->child, &job->ending);
	if (must_stop)
		stage_error(stage, "%s was stopped", command->child.name);
	return true;
}

/* More input may come after the command has ended, so this is asked until the job is over. */
static void
judge(struct stage *stage, struct job *job)
{
	const char *ending = job->ending.text;

	if (job->failure.text[0])
		return;

	bool left_input = command_has_unread_input(&job->command);

	if (ending[0])
		error_text_keep_first(&job->failure,
				      stage_error(stage, "%s%s", ending,
						  left_input || !job->stream->ended
							  ? " before it had read all of its input"
							  : ""));
	else if (left_input)
		error_text_keep_first(&job->failure,
				      stage_error(stage, "%s did not read all of its input",
						  job->command.child.name));
}

/* Returns whether the job is over. */
static bool
conclude(struct stage *stage, struct job *job)
{
	const char *failure = job->failure.text;

	judge(stage, job);
	/* What a command wrote before it failed is still wanted, unless its sender has gone. */
	if (job->output.stream && (job->output_end_ns || job->stream->failed ||
				   (failure[0] && !job->command.outputs->is_readable)))
		stream_end(job->output.stream, failure[0] ? failure : NULL);
	return !job->output.stream && (failure[0] || job->stream->ended);
}

static void
close_job(struct stage *stage, struct job *job)
{
	struct run_state *state = stage->state;

	LIST_REMOVE(job, entry);
	state->job_count--;
	fd_source_close(&job->output);
	command_close(&job->command);
}

static bool
run_poll(struct stage *stage)
{
	struct run_state *state = stage->state;
	bool busy = is_source(stage) && file_source_poll(stage);

	for (struct job *job = LIST_FIRST(&state->jobs), *next; job; job = next) {
		next = LIST_NEXT(job, entry);
		fd_sink_poll(&job->command.input, job->stream);
		busy |= pass_output(stage, job);
		if (await_command(stage, job) && conclude(stage, job)) {
			close_job(stage, job);
			stream_answer(job->stream, job->failure.text[0] ? job->failure.text : NULL);
			busy = true;
		}
	}
	return busy;
}

static void
run_answered(struct stage *stage, struct stream *stream)
{
	struct job *job = stream->from_state;

	if (is_source(stage)) {
		file_source_answered(stage, stream);
		return;
	}
	fd_source_close(&job->output);
	error_text_keep_first(&job->failure, stream_failure(stream));
}

static void
run_close(struct stage *stage)
{
	struct run_state *state = stage->state;

	file_source_close(stage);
	while (!LIST_EMPTY(&state->jobs))
		close_job(stage, LIST_FIRST(&state->jobs));
	free(state->words);
}

const struct stage_type run_stage = {
	.name = "run",
	.help = "a source of a command's output, a sink to its input, or both; its exit status "
		"decides success",
	.roles = STAGE_SOURCE | STAGE_MIDDLE | STAGE_SINK,
	.options = run_options,
	.options_bytes = sizeof(struct run_keys),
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
	.answered = run_answered,
};
