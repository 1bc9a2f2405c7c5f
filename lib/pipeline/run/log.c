/* What stages tell the user, and which of it decides the exit status. */
#include <inttypes.h>

#include "pipeline/run/run.h"

/* A pipeline logs so many events of a kind in a period, and then only counts them. */
#define EVENTS_MAX 100
#define EVENTS_PERIOD_NS (10 * SECOND_NS)

void
pipeline_remember_error(struct pipeline *pipeline, const char *text)
{
	if (!pipeline->plan->is_tunnel)
		error_text_keep_first(&pipeline->first_error, text);
}

static void
log_line(const struct stage *stage, const char *text)
{
	struct error_text line;

	error_text_set(&line, "%s: %s: %s", stage->pipeline->plan->name, stage->type->name, text);
	run_log(stage->pipeline->run, line.text);
}

static void
end_period(struct pipeline *pipeline, enum stage_event kind)
{
	static const char *const names[] = { [EVENT_ROUTINE] = "connects and closes",
					     [EVENT_TROUBLE] = "failures, outages and recoveries" };
	struct event_period *period = &pipeline->event_periods[kind];
	struct error_text line;

	if (period->count > EVENTS_MAX) {
		error_text_set(&line, "%s: %" PRIu64 " more %s were not logged",
			       pipeline->plan->name, period->count - EVENTS_MAX, names[kind]);
		run_log(pipeline->run, line.text);
	}
	*period = (struct event_period){ .end_ns = pipeline->loop->now_ns + EVENTS_PERIOD_NS };
}

void
pipeline_log_omitted_events(struct pipeline *pipeline, bool is_last)
{
	for (unsigned kind = 0; kind < COUNT_OF(pipeline->event_periods); kind++)
		if (pipeline->event_periods[kind].count > EVENTS_MAX &&
		    (is_last ||
		     stage_time_has_come(pipeline->stages, pipeline->event_periods[kind].end_ns)))
			end_period(pipeline, kind);
}

static void
log_event(const struct stage *stage, enum stage_event kind, const char *text)
{
	struct event_period *period = &stage->pipeline->event_periods[kind];

	if (stage_now_ns(stage) >= period->end_ns)
		end_period(stage->pipeline, kind);
	if (++period->count <= EVENTS_MAX)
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
stage_event(const struct stage *stage, enum stage_event kind, const char *format, ...)
{
	struct error_text event;
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&event, format, arguments);
	va_end(arguments);
	log_event(stage, kind, event.text);
}

const char *
stage_error(struct stage *stage, const char *format, ...)
{
	struct error_text error;
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&error, format, arguments);
	va_end(arguments);
	if (stage->pipeline->plan->is_tunnel)
		log_event(stage, EVENT_TROUBLE, error.text);
	else
		log_line(stage, error.text);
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
