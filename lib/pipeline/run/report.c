/* What a run did, for people and as JSON. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "pipeline/run/run.h"

static uint64_t
counter_value(const struct counter_set *set, const char *name)
{
	for (unsigned i = 0; i < MIN(set->count, COUNTERS_MAX); i++)
		if (strcmp(set->counters[i].name, name) == 0)
			return set->counters[i].value;
	return 0;
}

static double
active_seconds(const struct stage *stage)
{
	if (!stage->first_ns || stage->last_ns < stage->first_ns)
		return 0;
	return (double)(stage->last_ns - stage->first_ns) / SECOND_NS;
}

static const char *
plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void
log_stage(const struct run *run, const struct stage *stage)
{
	const struct stage *figures = stage_measured(stage);
	double seconds = active_seconds(figures);
	struct error_text line;

	error_text_set(&line, "%s", stage->pipeline->plan->name);
	if (stage->pipeline->plan->copies > 1)
		error_text_append(&line, " on lcore %u", stage->pipeline->plan->lcore);
	error_text_append(&line, ": %s: %" PRIu64 " message%s, %" PRIu64 " byte%s",
			  stage->type->name, figures->messages, plural(figures->messages),
			  figures->bytes, plural(figures->bytes));
	if (seconds > 0) {
		double megabits = (double)figures->bytes * 8 / seconds / 1e6;

		error_text_append(&line, " in %.3f s, %.2f %s, %.0f messages/s", seconds,
				  megabits < 1e3 ? megabits : megabits / 1e3,
				  megabits < 1e3 ? "Mbit/s" : "Gbit/s",
				  (double)figures->messages / seconds);
	}
	if (stage->pipeline->first_error.text[0])
		error_text_append(&line, " (taken before the failure; not all may have arrived)");
	run_log(run, line.text);
}

static void
log_worker(const struct run *run, const struct loop *loop)
{
	uint64_t count = counter_value(&loop->final_counters, "retransmissions");
	struct error_text line;

	error_text_set(&line, "lcore %u: %" PRIu64 " retransmission%s", loop->lcore, count,
		       plural(count));
	count = counter_value(&loop->final_counters, "connects_refused");
	if (count)
		error_text_append(&line, ", %" PRIu64 " connect%s refused", count, plural(count));
	count = counter_value(&loop->final_counters, "connects_wrong_key");
	if (count)
		error_text_append(&line, " (%" PRIu64 " for a wrong or missing key)", count);
	run_log(run, line.text);
}

static void
log_impairment(const struct run *run, const char *name, const struct counter_set *set)
{
	struct error_text line;

	error_text_set(
		&line,
		"link %s: impairment lost %" PRIu64 ", reordered %" PRIu64 ", duplicated %" PRIu64
		" and corrupted %" PRIu64 " packets",
		name, counter_value(set, "impair_lost"), counter_value(set, "impair_reordered"),
		counter_value(set, "impair_duplicated"), counter_value(set, "impair_corrupted"));
	run_log(run, line.text);
}

static void
log_strangers(const struct run *run, const struct plan_link *link, const struct counter_set *set)
{
	struct error_text line;

	error_text_set(
		&line, "link %s: refused a %s", link->name,
		plan_link_is_port(link)
			? "memif peer of another user; to allow that, give both devices a secret "
			  "or socket-abstract=no"
			: "peer of another user; to allow that, give both links a device: a "
			  "folder that both users may write to");
	if (counter_value(set, "strangers_refused"))
		run_log(run, line.text);
}

static void
log_relaying(const struct run *run, const char *name, const struct counter_set *set)
{
	struct error_text line;

	error_text_set(&line,
		       "link %s: relayed %" PRIu64 " datagrams for clients, and dropped %" PRIu64,
		       name, counter_value(set, "packets_relayed"),
		       counter_value(set, "drop_for_clients"));
	run_log(run, line.text);
}

void
run_log_summary(const struct run *run)
{
	for (unsigned i = 0; i < run->plan->pipeline_count; i++) {
		bool shown = false;

		for (const struct stage *stage = run->pipelines[i].stages; stage;
		     stage = stage->next)
			if (!stage->plan->serves && (stage->link || (!stage->next && !shown))) {
				log_stage(run, stage);
				shown = true;
			}
	}
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		if (run->loops[lcore] && run->loops[lcore]->has_link)
			log_worker(run, run->loops[lcore]);
	for (unsigned i = 0; i < run->plan->link_count; i++) {
		log_strangers(run, &run->plan->links[i], &run->final_link_counters[i]);
		if (run->plan->links[i].options.serve)
			log_relaying(run, run->plan->links[i].name, &run->final_link_counters[i]);
		if (run->plan->links[i].options.impairment)
			log_impairment(run, run->plan->links[i].name, &run->final_link_counters[i]);
	}
}

/* Null if it is empty. Paths and peers' reasons need not be UTF-8, but JSON must. */
static json_t *
text_json(const char *text)
{
	struct error_text ascii;

	if (!text[0])
		return json_null();

	errno = 0;

	json_t *json = json_string(text);

	if (json || errno == ENOMEM)
		return json;
	error_text_set(&ascii, "%s", text);
	for (char *next = ascii.text; *next; next++)
		if (*next & 0x80)
			*next = '?';
	return json_string(ascii.text);
}

/* These two take both references. NULL in either gives NULL, so no report lacks a part. */
static json_t *
with_member(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static json_t *
with_element(json_t *array, json_t *value)
{
	if (json_array_append_new(array, value) == 0)
		return array;
	json_decref(array);
	return NULL;
}

static json_t *
add_counters(json_t *object, const struct weft_counter *counters, unsigned count)
{
	for (unsigned i = 0; i < MIN(count, COUNTERS_MAX); i++)
		object = with_member(object, counters[i].name,
				     json_integer((json_int_t)counters[i].value));
	return object;
}

static json_t *
stage_json(const struct stage *stage)
{
	const struct stage *figures = stage_measured(stage);
	struct weft_counter counters[STAGE_COUNTERS_MAX];
	json_t *json = json_pack("{ss sI sI sf}", "type", stage->type->name, "messages",
				 (json_int_t)figures->messages, "bytes", (json_int_t)figures->bytes,
				 "seconds", active_seconds(figures));

	return add_counters(json, counters,
			    stage->type->counters ? stage->type->counters(stage, counters) : 0);
}

static json_t *
pipeline_json(const struct plan_pipeline *plan, const struct pipeline *pipeline)
{
	json_t *stages = json_array();

	if (pipeline->started_stages == plan->stage_count)
		for (const struct stage *stage = pipeline->stages; stage; stage = stage->next)
			stages = with_element(stages, stage_json(stage));
	const char *error =
		pipeline->first_error.text[0] ? pipeline->first_error.text : pipeline->loss.text;
	json_t *json = with_member(json_object(), "name", text_json(plan->name));

	json = with_member(json, "lcore", json_integer(plan->lcore));
	json = with_member(json, "error", text_json(error));
	return with_member(json, "stages", stages);
}

json_t *
run_report(const struct run *run, enum run_status status, const struct error_text *problem)
{
	json_t *pipelines = json_array();
	json_t *workers = json_array();
	json_t *links = json_object();

	for (unsigned i = 0; i < run->plan->pipeline_count; i++)
		pipelines = with_element(
			pipelines, pipeline_json(&run->plan->pipelines[i], &run->pipelines[i]));
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++) {
		const struct loop *loop = run->loops[lcore];

		if (loop && loop->has_link)
			workers = with_element(workers,
					       add_counters(json_pack("{si}", "lcore", (int)lcore),
							    loop->final_counters.counters,
							    loop->final_counters.count));
	}
	for (unsigned i = 0; i < run->plan->link_count; i++) {
		const struct counter_set *set = &run->final_link_counters[i];

		links = with_member(links, run->plan->links[i].name,
				    add_counters(json_object(), set->counters, set->count));
	}

	/* json_pack() would leak the parts if it could not make the whole. */
	json_t *json = with_member(json_object(), "status", json_integer(status));

	json = with_member(json, "error", text_json(problem->text));
	json = with_member(json, "seconds", json_real((double)run->elapsed_ns / SECOND_NS));
	json = with_member(json, "pipelines", pipelines);
	json = with_member(json, "workers", workers);
	return with_member(json, "links", links);
}
