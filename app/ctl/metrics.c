/* Prometheus's text format. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "views.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

static void
put_label(FILE *out, const char *name, const char *value)
{
	fprintf(out, ",%s=\"", name);
	for (; *value; value++) {
		if (*value == '\\' || *value == '"' || *value == '\n')
			fputc('\\', out);
		fputc(*value == '\n' ? 'n' : *value, out);
	}
	fputc('"', out);
}

/* `row` may be NULL. A process that does not answer has no name, and its series must not change. */
static json_t *
labels_of(const json_t *process, const json_t *row)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		err(EXIT_FAILURE, NULL);
	fprintf(out, "pid=\"%ju\"", (uintmax_t)number_of(process, "pid"));
	if (row)
		put_label(out, "process", text_of(process, "name"));
	if (is_kind(row, "endpoint")) {
		put_label(out, "worker", text_of(row, "worker"));
		put_label(out, "peer", text_of(row, "name"));
		fprintf(out, ",port=\"%ju\",id=\"%ju\"", (uintmax_t)number_of(row, "port"),
			(uintmax_t)number_of(row, "id"));
	} else if (row) {
		put_label(out, "name", text_of(row, "name"));
	}
	if (fclose(out))
		err(EXIT_FAILURE, NULL);

	json_t *labels = json_string(text);

	free(text);
	return labels;
}

/* The format wants all samples of a metric together, so they are first gathered under its name. */
static void
add_sample(json_t *metrics, const char *kind, const char *counter, bool is_total, json_t *labels,
	   json_int_t value)
{
	size_t length = strlen(counter);
	bool is_time =
		length > strlen("_ns") && strcmp(counter + length - strlen("_ns"), "_ns") == 0;
	char name[256];

	snprintf(name, sizeof(name), "weft_%s_%.*s%s%s", kind,
		 (int)(is_time ? length - strlen("_ns") : length), counter,
		 is_time ? "_seconds" : "", is_total ? "_total" : "");
	if (name[strspn(name, NAME_CHARACTERS)]) {
		warnx("a counter is left out, as its name is not made of a-z, 0-9 and _");
		return;
	}
	if (!json_object_get(metrics, name))
		json_object_set_new(metrics, name,
				    json_pack("{sb sb s[]}", "is_total", is_total, "is_time",
					      is_time, "samples"));
	json_array_append_new(json_object_get(json_object_get(metrics, name), "samples"),
			      json_pack("{sO sI}", "labels", labels, "value", value));
}

static void
add_row(json_t *metrics, const json_t *process, const json_t *row)
{
	json_t *labels = labels_of(process, row), *value;
	const char *kind = text_of(row, "kind"), *counter;

	json_object_foreach(json_object_get(row, "totals"), counter, value) {
		add_sample(metrics, kind, counter, true, labels, json_integer_value(value));
	}
	json_object_foreach(json_object_get(row, "levels"), counter, value) {
		add_sample(metrics, kind, counter, false, labels, json_integer_value(value));
	}
	if (is_kind(row, "worker"))
		add_sample(metrics, kind, "up", false, labels, !json_object_get(row, "state"));
	json_decref(labels);
}

static void
print_metric(const char *name, const json_t *metric)
{
	printf("# TYPE %s %s\n", name,
	       json_is_true(json_object_get(metric, "is_total")) ? "counter" : "gauge");
	EACH(sample, json_object_get(metric, "samples")) {
		uintmax_t value = number_of(sample, "value");

		printf("%s{%s} ", name, text_of(sample, "labels"));
		if (json_is_true(json_object_get(metric, "is_time")))
			printf("%ju.%09ju\n", value / 1000000000, value % 1000000000);
		else
			printf("%ju\n", value);
	}
}

void
view_metrics(const json_t *processes)
{
	json_t *metrics = json_object(), *metric;
	const char *name;

	EACH(process, processes) {
		json_t *labels = labels_of(process, NULL);

		add_sample(metrics, "process", "up", false, labels,
			   !json_object_get(process, "error"));
		json_decref(labels);
		EACH(row, json_object_get(process, "stats"))
			add_row(metrics, process, row);
		EACH(row, json_object_get(process, "endpoints"))
			if (is_kind(row, "endpoint"))
				add_row(metrics, process, row);
	}
	json_object_foreach(metrics, name, metric) {
		print_metric(name, metric);
	}
	json_decref(metrics);
}
