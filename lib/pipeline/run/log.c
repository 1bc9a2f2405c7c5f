/* What stages tell the user, and which of it decides the exit status. */
#include <inttypes.h>

#include "pipeline/run/run.h"

/* A pipeline logs so many events in a period, and then only counts them. */
#define EVENTS_MAX 100
#define EVENTS_PERIOD_NS (10 * SECOND_NS)

void
pipeline_remember_error(struct pipeline *pipeline, const char *text)
{
	if (!pipeline->first_error.text[0] && !pipeline->plan->is_tunnel)
		error_text_set(&pipeline->first_error, "%s", text);
}

static void
log_line(const struct stage *stage, const char *text)
{
	struct error_text line;

	error_text_set(&line, "%s: %s: %s", stage->pipeline->plan->name, stage->type->name, text);
	run_log(stage->pipeline->run, line.text);
}

void
pipeline_log_omitted_events(struct pipeline *pipeline, bool is_last)
{
	struct error_text line;

	if (pipeline->event_count <= EVENTS_MAX ||
	    !(is_last || stage_time_has_come(pipeline->stages, pipeline->events_end_ns)))
		return;
	error_text_set(&line, "%s: %" PRIu64 " more events of connections were not logged",
		       pipeline->plan->name, pipeline->event_count - EVENTS_MAX);
	run_log(pipeline->run, line.text);
	pipeline->event_count = 0;
}

static void
log_event(const struct stage *stage, const char *text)
{
	struct pipeline *pipeline = stage->pipeline;

	if (stage_now_ns(stage) >= pipeline->events_end_ns) {
		pipeline_log_omitted_events(pipeline, true);
		pipeline->events_end_ns = stage_now_ns(stage) + EVENTS_PERIOD_NS;
		pipeline->event_count = 0;
	}
	if (++pipeline->event_count <= EVENTS_MAX)
		log_line(stage, text);
}

void
stage_note(const struct stage *stage, const char *format, ...)
{
	struct error_text note;
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&note, format, arguments);
	va_end(arguments);
	log_line(stage, note.text);
}

void
stage_event(const struct stage *stage, const char *format, ...)
{
	struct error_text event;
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&event, format, arguments);
	va_end(arguments);
	log_event(stage, event.text);
}

const char *
stage_error(struct stage *stage, const char *format, ...)
{
	struct error_text error;
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&error, format, arguments);
	va_end(arguments);
	(stage->pipeline->plan->is_tunnel ? log_event : log_line)(stage, error.text);
	pipeline_remember_error(stage->pipeline, error.text);
	stage->pipeline->last_error = error;
	return stage->pipeline->last_error.text;
}

void
stage_loss(struct stage *stage, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&stage->pipeline->loss, format, arguments);
	va_end(arguments);
	log_line(stage, stage->pipeline->loss.text);
}
