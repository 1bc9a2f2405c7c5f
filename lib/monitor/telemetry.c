#include "monitor/telemetry.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_common.h>
#include <rte_telemetry.h>
#include <rte_version.h>

#include "monitor/page.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

/* A reply stops at 16 KiB. */
#define PAGE_ROWS 6

/* DPDK 22.11 drops control characters, and writes broken JSON for bytes beyond ASCII. */
static void
add_name(struct rte_tel_data *data, const char *key, const char *name)
{
	char text[3 * SUBJECT_NAME_BYTES] = "", *at = text;

	for (const unsigned char *next = (const void *)name; *next; next++)
		at += snprintf(at, sizeof("%FF"),
			       *next < ' ' || *next > '~' || *next == '%' ? "%%%02X" : "%c", *next);
	rte_tel_data_add_dict_string(data, key, text);
}

static struct rte_tel_data *
row_data(const struct row *row)
{
	struct rte_tel_data *data = rte_tel_data_alloc();

	if (!data)
		return NULL;
	rte_tel_data_start_dict(data);
	rte_tel_data_add_dict_string(data, "kind", row->kind);
	add_name(data, "name", row->name);
	if (row->state)
		rte_tel_data_add_dict_string(data, "state", row->state);
	if (row->port) {
		add_name(data, "worker", row->worker);
		rte_tel_data_add_dict_uint(data, "id", row->id);
		rte_tel_data_add_dict_uint(data, "port", row->port);
	}
	for (unsigned i = 0; i < row->counter_count; i++)
		rte_tel_data_add_dict_uint(data, row->counters[i].name, row->counters[i].value);
	return data;
}

/* Arrays cannot hold dictionaries, so rows go under their numbers. */
static int
answer(enum topic topic, const char *parameters, struct rte_tel_data *reply)
{
	char *end = "";
	uint64_t cursor = parameters ? strtoull(parameters, &end, 10) : 0;
	struct page *page = *end ? NULL : page_read(topic, cursor, PAGE_ROWS);
	int result = page ? rte_tel_data_start_dict(reply) : -EINVAL;

	for (unsigned i = 0; result == 0 && i < page->count; i++) {
		struct rte_tel_data *data = row_data(&page->rows[i]);
		char key[sizeof("4294967295")];

		snprintf(key, sizeof(key), "%u", i);
		result = data ? rte_tel_data_add_dict_container(reply, key, data, false) : -ENOMEM;
	}
	if (result == 0 && page->next)
		result = rte_tel_data_add_dict_uint(reply, "next", page->next);
	free(page);
	return result;
}

static int
answer_stats(const char *command __rte_unused, const char *parameters, struct rte_tel_data *reply)
{
	return answer(TOPIC_STATS, parameters, reply);
}

static int
answer_endpoints(const char *command __rte_unused, const char *parameters,
		 struct rte_tel_data *reply)
{
	return answer(TOPIC_ENDPOINTS, parameters, reply);
}

void
telemetry_register(void)
{
	rte_telemetry_register_cmd(
		"/weft/stats", answer_stats,
		"Counters of links, workers and stages. Parameters: none, or the last page's next");
	rte_telemetry_register_cmd(
		"/weft/endpoints", answer_endpoints,
		"Counters of endpoints. Parameters: none, or the last page's next");
}
