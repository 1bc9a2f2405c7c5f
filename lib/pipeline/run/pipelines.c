/* The public calls that load and run a file. */
#include <errno.h>
#include <stdlib.h>

#include "pipeline/run/pipelines.h"
#include "support/sized.h"

static void
log_nothing(void *context, const char *line)
{
	(void)context;
	(void)line;
}

static unsigned
length_of(const char *const *list)
{
	unsigned length = 0;

	while (list && list[length])
		length++;
	return length;
}

void
pipelines_log_problem(const struct weft_pipelines *pipelines, const struct error_text *problem)
{
	struct error_text line;

	error_text_set(&line, "%s: %s", pipelines->options.path, problem->text);
	pipelines->options.log(pipelines->options.log_context, line.text);
}

static int
load(struct weft_pipelines *pipelines)
{
	const struct weft_pipelines_options *options = &pipelines->options;
	const struct run_options run_options = {
		.eal_arguments = options->eal_arguments,
		.eal_argument_count = length_of(options->eal_arguments),
		.interrupts = &pipelines->interrupts,
		.log = options->log,
		.log_context = options->log_context,
	};
	struct error_text problem;

	/* Neither jansson nor libpcap has another way to tell a lack of memory from a mistake. */
	errno = 0;
	if (!(pipelines->catalogue = catalogue_create(options->stages, &problem)) ||
	    !(pipelines->plan = plan_load(pipelines->catalogue, options->path, options->settings,
					  length_of(options->settings), &problem)) ||
	    plan_check_overlap(pipelines->plan, options->path, NULL, &problem)) {
		if (errno == ENOMEM)
			return -ENOMEM;
		pipelines_log_problem(pipelines, &problem);
		return -EINVAL;
	}
	pipelines->run = run_create(pipelines->plan, &run_options);
	return pipelines->run ? 0 : -ENOMEM;
}

int
weft_pipelines_load(const struct weft_pipelines_options *options, struct weft_pipelines **pipelines)
{
	struct weft_pipelines *fresh = calloc(1, sizeof(*fresh));
	int error = -EINVAL;

	if (!fresh)
		return -ENOMEM;
	if (!sized_read(&fresh->options, sizeof(fresh->options), options) && fresh->options.path) {
		if (!fresh->options.log)
			fresh->options.log = log_nothing;
		error = load(fresh);
	}
	if (error)
		weft_pipelines_free(fresh);
	else
		*pipelines = fresh;
	return error;
}

int
weft_pipelines_run(struct weft_pipelines *pipelines)
{
	if (pipelines->has_run)
		return -EINVAL;
	pipelines->has_run = true;
	pipelines->status =
		plan_check_access(pipelines->plan, &pipelines->problem) ||
				plan_check_keys(pipelines->plan, pipelines->options.log,
						pipelines->options.log_context, &pipelines->problem)
			? RUN_MISCONFIGURED
			: run_execute(pipelines->run, &pipelines->problem);
	if (pipelines->problem.text[0])
		pipelines_log_problem(pipelines, &pipelines->problem);
	if (pipelines->status == RUN_DELIVERED)
		return 0;
	return pipelines->status == RUN_FAILED ? -EIO : -EINVAL;
}

void
weft_pipelines_stop(struct weft_pipelines *pipelines)
{
	atomic_fetch_add(&pipelines->interrupts, 1);
	wakeup_all();
}

void
weft_pipelines_reopen(struct weft_pipelines *pipelines)
{
	atomic_fetch_add(&pipelines->run->reopens, 1);
	wakeup_all();
}

char *
weft_pipelines_report(const struct weft_pipelines *pipelines)
{
	if (!pipelines->has_run)
		return NULL;

	json_t *report = run_report(pipelines->run, pipelines->status, &pipelines->problem);
	size_t flags = JSON_INDENT(2) | JSON_REAL_PRECISION(9);
	/* json_dumps() leaves a key out, and says nothing, if its buffer cannot grow. */
	size_t length = json_dumpb(report, NULL, 0, flags);
	char *text = length ? calloc(1, length + 1) : NULL;

	if (text && json_dumpb(report, text, length, flags) != length) {
		free(text);
		text = NULL;
	}
	json_decref(report);
	return text;
}

void
weft_pipelines_free(struct weft_pipelines *pipelines)
{
	if (!pipelines)
		return;
	run_free(pipelines->run);
	plan_free(pipelines->plan);
	free(pipelines->catalogue);
	free(pipelines);
}
