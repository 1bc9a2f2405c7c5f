/* list, stats and endpoints. */
#include <stdio.h>

#include "format.h"
#include "views.h"

const struct stall stalls[STALL_CAUSES] = {
	{ "application", "held_by_application_ns" },
	{ "credit", "held_by_credit_ns" },
	{ "congestion", "held_by_congestion_ns" },
	{ "host", "held_by_host_ns" },
};

void
print_heading(const json_t *process)
{
	printf("process %ju: %s\n", (uintmax_t)number_of(process, "pid"),
	       format_name(text_of(process, json_object_get(process, "error") ? "error" : "name"))
		       .text);
}

void
view_list(const json_t *processes)
{
	printf("%8s %8s %6s %8s %10s  %s\n", "PID", "UP", "LINKS", "WORKERS", "ENDPOINTS", "NAME");
	EACH(process, processes) {
		uintmax_t links = 0, workers = 0, endpoints = 0;

		EACH(row, json_object_get(process, "stats")) {
			links += is_kind(row, "link");
			workers += is_kind(row, "worker");
			endpoints += is_kind(row, "worker") ? counter_of(row, "endpoints") : 0;
		}
		if (json_object_get(process, "error"))
			printf("%8ju  (%s)\n", (uintmax_t)number_of(process, "pid"),
			       text_of(process, "error"));
		else
			printf("%8ju %8s %6ju %8ju %10ju  %s\n",
			       (uintmax_t)number_of(process, "pid"),
			       format_duration(number_of(process, "elapsed_ns")).text, links,
			       workers, endpoints, format_name(text_of(process, "name")).text);
	}
}

static void
print_counters(json_t *counters, bool with_zeros)
{
	const char *name;
	json_t *value;

	json_object_foreach(counters, name, value) {
		if (with_zeros || json_integer_value(value))
			printf("    %-28s %12s\n", format_name(name).text,
			       format_counter(name, (uint64_t)json_integer_value(value)).text);
	}
}

static bool
print_silence(const json_t *row)
{
	if (strcmp(text_of(row, "state"), "silent") != 0)
		return false;
	printf("  %s %s: silent, as its thread is not polling\n",
	       format_name(text_of(row, "kind")).text, format_name(text_of(row, "name")).text);
	return true;
}

static void
print_ports(const json_t *row)
{
	fputs(json_object_get(row, "ports") ? ": ports" : ": no ports", stdout);
	EACH(port, json_object_get(row, "ports"))
		printf(" %ju", (uintmax_t)json_integer_value(port));
}

void
view_stats(const json_t *processes, bool with_zeros)
{
	EACH(process, processes) {
		print_heading(process);
		EACH(row, json_object_get(process, "stats")) {
			if (print_silence(row))
				continue;
			printf("  %s %s", format_name(text_of(row, "kind")).text,
			       format_name(text_of(row, "name")).text);
			if (counter_of(row, "elapsed_ns"))
				printf(": %s busy", format_share(counter_of(row, "busy_ns"),
								 counter_of(row, "elapsed_ns"))
							    .text);
			if (is_kind(row, "client"))
				print_ports(row);
			putchar('\n');
			print_counters(json_object_get(row, "totals"), with_zeros);
			print_counters(json_object_get(row, "levels"), with_zeros);
		}
	}
}

/* `shown` holds pairs of a label and a counter's name without its priority, and ends with NULL. */
static void
print_flow_line(const json_t *row, const char *priority, const char *heading,
		const char *const shown[][2])
{
	printf("      %-4s", heading);
	for (size_t i = 0; shown[i][0]; i++) {
		char name[64];

		snprintf(name, sizeof(name), "%s_%s", priority, shown[i][1]);
		printf(" %s:%s", shown[i][0], format_counter(name, counter_of(row, name)).text);
	}
	putchar('\n');
}

static void
print_flow(const json_t *row, const char *priority)
{
	static const char *const congestion[][2] = {
		{ "state", "congestion_state" },
		{ "rate", "rate_bits_per_second" },
		{ "rtt", "round_trip_ns" },
		{ "least-rtt", "least_round_trip_ns" },
		{ "window", "window_bytes" },
		{ "flight", "flight_bytes" },
		{ NULL },
	};
	static const char *const queues[][2] = {
		{ "credit", "credit_bytes" },	       { "unsent", "unsent_bytes" },
		{ "unread", "unread_bytes" },	       { "sent", "messages_sent" },
		{ "delivered", "messages_delivered" }, { NULL },
	};

	print_flow_line(row, priority, priority, congestion);
	print_flow_line(row, priority, "", queues);
}

static void
print_endpoint(const json_t *row)
{
	uint64_t whole_ns = 0;

	printf("  %-11s port %ju with %s, worker %s, id:%ju packet:%ju retransmissions:%ju "
	       "path-changes:%ju silent:%s\n",
	       format_name(text_of(row, "state")).text, (uintmax_t)number_of(row, "port"),
	       format_name(text_of(row, "name")).text, format_name(text_of(row, "worker")).text,
	       (uintmax_t)number_of(row, "id"), (uintmax_t)counter_of(row, "packet_bytes"),
	       (uintmax_t)counter_of(row, "retransmissions"),
	       (uintmax_t)counter_of(row, "path_changes"),
	       format_duration(counter_of(row, "silent_ns")).text);
	print_flow(row, "low");
	if (counter_of(row, "high_messages_sent") || counter_of(row, "high_messages_delivered") ||
	    counter_of(row, "high_unsent_bytes") || counter_of(row, "high_flight_bytes") ||
	    counter_of(row, "high_unread_bytes"))
		print_flow(row, "high");
	for (unsigned i = 0; i < STALL_CAUSES; i++)
		whole_ns += counter_of(row, stalls[i].counter);
	printf("      held by");
	for (unsigned i = 0; i < STALL_CAUSES; i++)
		printf(" %s:%s", stalls[i].name,
		       format_share(counter_of(row, stalls[i].counter), whole_ns).text);
	printf(" of %s\n", format_duration(whole_ns).text);
}

void
view_endpoints(const json_t *processes)
{
	EACH(process, processes) {
		print_heading(process);
		EACH(row, json_object_get(process, "endpoints"))
			if (!print_silence(row))
				print_endpoint(row);
	}
}
