/* A program's own source, middle stage and sink, through the public calls alone. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#include <weft_pipeline.h>

#define SOURCE "{\"type\": \"count\", \"to\": \"${to}\"}"

static struct {
	uint64_t sum;
	unsigned ends;
	unsigned closes;
	char log[4096];
	struct weft_pipelines *pipelines;
} seen;

struct count {
	uint64_t to;
	uint64_t last;
};

static int
count_produce(struct weft_stage *stage, void *state)
{
	struct count *count = state;

	if (count->last == count->to)
		return WEFT_STAGE_END;
	count->last++;
	return weft_stage_emit(stage, &count->last, sizeof(count->last));
}

static int
twice_take(struct weft_stage *stage, void *state, const struct weft_stage_message *message)
{
	(void)state;
	weft_stage_emit(stage, message->data, message->length);
	return weft_stage_emit(stage, message->data, message->length);
}

static int
twice_end(struct weft_stage *stage, void *state, const char *sender)
{
	const uint64_t one = 1;

	(void)state;
	(void)sender;
	return weft_stage_emit(stage, &one, sizeof(one));
}

struct sum {
	uint64_t fail_at;
	uint64_t stop_at;
	unsigned calls;
};

static int
sum_take(struct weft_stage *stage, void *state, const struct weft_stage_message *message)
{
	struct sum *sum = state;
	uint64_t value;

	if (++sum->calls % 1000 == 0)
		return -EAGAIN;
	memcpy(&value, message->data, sizeof(value));
	if (value == sum->fail_at || weft_stage_emit(stage, "", 0) != -EINVAL)
		return weft_stage_fail(stage, "%s sent too much", message->sender);
	if (value == sum->stop_at)
		weft_pipelines_stop(seen.pipelines);
	seen.sum += value;
	return 0;
}

static int
sum_end(struct weft_stage *stage, void *state, const char *sender)
{
	(void)stage;
	(void)state;
	(void)sender;
	return ++seen.ends == 1 ? -EAGAIN : 0;
}

static void
sum_close(void *state)
{
	(void)state;
	seen.closes++;
}

static const struct weft_stage_type *const stages[] = {
	&(const struct weft_stage_type){
		sizeof(struct weft_stage_type), "count", .role = WEFT_SOURCE,
		.state_bytes = sizeof(struct count),
		.keys = (const struct weft_stage_key[]){ { "to", WEFT_KEY_COUNT, 0 }, { 0 } },
		.produce = count_produce },
	&(const struct weft_stage_type){ sizeof(struct weft_stage_type), "twice",
					 .role = WEFT_MIDDLE, .take = twice_take,
					 .end = twice_end },
	&(const struct weft_stage_type){
		sizeof(struct weft_stage_type), "sum", .role = WEFT_SINK,
		.state_bytes = sizeof(struct sum),
		.keys =
			(const struct weft_stage_key[]){
				{ "fail_at", WEFT_KEY_COUNT, offsetof(struct sum, fail_at), "0" },
				{ "stop_at", WEFT_KEY_COUNT, offsetof(struct sum, stop_at), "0" },
				{ 0 } },
		.take = sum_take, .end = sum_end, .close = sum_close },
	NULL,
};

static void
note(void *context, const char *line)
{
	snprintf(context, sizeof(seen.log), "%s", line);
}

static int
run(const char *setting, const char *later_stages)
{
	char path[] = "/tmp/weft-custom-XXXXXX";
	int fd = mkstemp(path);
	const struct weft_pipelines_options options = {
		sizeof(options),  path,	       (const char *const[]){ setting, NULL },
		.stages = stages, .log = note, .log_context = seen.log,
	};

	memset(&seen, 0, sizeof(seen));
	dprintf(fd, "{\"pipelines\": [{\"name\": \"p\", \"stages\": [" SOURCE ", %s]}]}",
		later_stages);
	close(fd);

	int result = weft_pipelines_load(&options, &seen.pipelines);

	if (result == 0) {
		result = weft_pipelines_run(seen.pipelines);

		char *report = weft_pipelines_report(seen.pipelines);

		assert_non_null(strstr(report, "\"type\": \"sum\""));
		free(report);
		weft_pipelines_free(seen.pipelines);
	}
	unlink(path);
	return result;
}

static void
messages_pass_all_three_roles_once(void **state)
{
	(void)state;
	assert_int_equal(run("to=20000", "{\"type\": \"twice\"}, {\"type\": \"sum\"}"), 0);
	assert_int_equal(seen.sum, 20000 * 20001 + 1);
	assert_int_equal(seen.ends, 2);
	assert_int_equal(seen.closes, 1);
}

static void
a_failure_ends_the_source_with_its_reason(void **state)
{
	(void)state;
	assert_int_equal(
		run("to=1e18", "{\"type\": \"twice\"}, {\"type\": \"sum\", \"fail_at\": 500}"),
		-EIO);
	assert_string_equal(seen.log, "p: sum: p sent too much");
	assert_int_equal(seen.ends, 0);
}

static void
a_stop_ends_the_source_in_good_order(void **state)
{
	(void)state;
	assert_int_equal(run("to=1e18", "{\"type\": \"sum\", \"stop_at\": 500}"), 0);
	assert_true(seen.sum >= 500 * 501 / 2);
}

static void
keys_and_roles_are_checked_with_the_file(void **state)
{
	(void)state;
	assert_int_equal(run("to=many", "{\"type\": \"sum\"}"), -EINVAL);
	assert_non_null(strstr(seen.log, "stages[0].to: expected a whole number"));
	assert_int_equal(run("to=1", "{\"type\": \"twice\"}"), -EINVAL);
	assert_non_null(strstr(seen.log, "cannot end a pipeline"));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_pass_all_three_roles_once),
		cmocka_unit_test(a_failure_ends_the_source_with_its_reason),
		cmocka_unit_test(a_stop_ends_the_source_in_good_order),
		cmocka_unit_test(keys_and_roles_are_checked_with_the_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
