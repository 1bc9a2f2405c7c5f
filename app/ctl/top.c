/* One screen of rates, from two readings. */
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "format.h"
#include "views.h"

#define PORTS_SHOWN 3

/* A row now, and what it was `seconds` ago, which is NULL if it is new. */
struct change {
	const json_t *row;
	const json_t *before;
	double seconds;
};

static unsigned lines_left;

static __attribute__((format(printf, 1, 2))) void
print_line(const char *format, ...)
{
	va_list values;

	if (!lines_left)
		return;
	lines_left--;
	va_start(values, format);
	vprintf(format, values);
	va_end(values);
	putchar('\n');
}

static uint64_t
rise(const struct change *change, const char *name)
{
	uint64_t now = counter_of(change->row, name), before = counter_of(change->before, name);

	/* Without counters from last time there is no rate, but only the total of a whole life. */
	return now > before && json_object_size(json_object_get(change->before, "totals"))
		       ? now - before
		       : 0;
}

static double
per_second(const struct change *change, const char *name)
{
	return (double)rise(change, name) / change->seconds;
}

static struct words
rate(const struct change *change, const char *name)
{
	return format_rate(per_second(change, name));
}

static struct words
drop_rate(const struct change *change)
{
	const char *name;
	json_t *value;
	double sum = 0;

	json_object_foreach(json_object_get(change->row, "totals"), name, value) {
		if (strncmp(name, "drop_", strlen("drop_")) == 0)
			sum += per_second(change, name);
	}
	return format_rate(sum);
}

static struct words
fill(const json_t *row, const char *part, const char *whole)
{
	return format_share(counter_of(row, part), counter_of(row, whole));
}

/* The receiver of a send with reconnect. */
static void
print_peer(const char *label, const json_t *row)
{
	uint64_t absent_ns = counter_of(row, "absent_ns");

	print_line("  %-22s %s%s, backlog %s in %ju messages, arena %s", label,
		   absent_ns ? "absent for " : "connected",
		   absent_ns ? format_duration(absent_ns).text : "",
		   format_size(counter_of(row, "backlog_bytes")).text,
		   (uintmax_t)counter_of(row, "backlog_messages"),
		   fill(row, "backlog_bytes", "arena_bytes").text);
}

/* A client's first ports, which are its listeners' as a rule. */
static struct words
format_ports(const json_t *row)
{
	const json_t *ports = json_object_get(row, "ports");
	struct words words = { "none" };
	size_t used = 0;

	for (size_t i = 0; i < json_array_size(ports) && i <= PORTS_SHOWN; i++)
		used += snprintf(words.text + used, sizeof(words.text) - used,
				 i == PORTS_SHOWN ? "%s+%zu" : "%s%zu", i ? " " : "",
				 i == PORTS_SHOWN
					 ? json_array_size(ports) - i
					 : (uint16_t)json_integer_value(json_array_get(ports, i)));
	return words;
}

static void
print_row(const struct change *change)
{
	const json_t *row = change->row;
	const struct words busy = format_share(rise(change, "busy_ns"), rise(change, "elapsed_ns"));
	char label[2 * sizeof(struct words)];

	snprintf(label, sizeof(label), "%-6s %s", format_name(text_of(row, "kind")).text,
		 format_name(text_of(row, "name")).text);
	if (json_object_get(row, "state"))
		print_line("  %-22s silent, as its thread is not polling", label);
	else if (is_kind(row, "link"))
		print_line("  %-22s packets/s in %s, out %s, dropped %s", label,
			   rate(change, "packets_received").text, rate(change, "packets_sent").text,
			   drop_rate(change).text);
	else if (is_kind(row, "worker"))
		print_line("  %-22s busy %s, resent %s/s, dropped %s/s, arena %s, budget %s", label,
			   busy.text, rate(change, "retransmissions").text, drop_rate(change).text,
			   fill(row, "arena_used_bytes", "arena_bytes").text,
			   fill(row, "budget_used_bytes", "budget_bytes").text);
	else if (is_kind(row, "client"))
		print_line("  %-22s ports %s; in %sbit/s, out %sbit/s, packets/s in %s, out %s, "
			   "dropped %s",
			   label, format_ports(row).text,
			   format_rate(8 * per_second(change, "received_bytes")).text,
			   format_rate(8 * per_second(change, "sent_bytes")).text,
			   rate(change, "packets_received").text, rate(change, "packets_sent").text,
			   drop_rate(change).text);
	else if (is_kind(row, "lcore"))
		print_line("  %-22s busy %s", label, busy.text);
	else if (is_kind(row, "stage"))
		print_line("  %-22s %s messages/s, %sbit/s", label, rate(change, "messages").text,
			   format_rate(8 * per_second(change, "bytes")).text);
	else if (is_kind(row, "peer"))
		print_peer(label, row);
	else if (is_kind(row, "fifo"))
		print_line("  %-22s %s full", label,
			   fill(row, "used_bytes", "capacity_bytes").text);
}

static double
both_flows(const struct change *change, const char *low, const char *high)
{
	return per_second(change, low) + per_second(change, high);
}

/* One that is held up ranks with the busy ones. */
static double
interest(const struct change *change)
{
	return both_flows(change, "low_messages_sent", "high_messages_sent") +
	       both_flows(change, "low_messages_delivered", "high_messages_delivered") +
	       (double)(rise(change, "held_by_credit_ns") + rise(change, "held_by_congestion_ns") +
			rise(change, "held_by_host_ns"));
}

static int
by_interest(const void *a, const void *b)
{
	return (interest(b) > interest(a)) - (interest(b) < interest(a));
}

static void
print_endpoint(const struct change *change)
{
	const struct stall *most = stalls;
	char cause[2 * sizeof(struct words)] = "the peer, which has not answered";
	uint64_t whole_ns = 0;

	for (const struct stall *stall = stalls; stall < stalls + STALL_CAUSES; stall++) {
		whole_ns += rise(change, stall->counter);
		if (rise(change, stall->counter) > rise(change, most->counter))
			most = stall;
	}
	if (strcmp(text_of(change->row, "state"), "connecting") != 0)
		snprintf(cause, sizeof(cause), "%s %s", most->name,
			 format_share(rise(change, most->counter), whole_ns).text);
	print_line(
		"  %-22s %6ju %7s %7s %8s %8s  %s", format_name(text_of(change->row, "name")).text,
		(uintmax_t)number_of(change->row, "id"),
		format_rate(both_flows(change, "low_messages_sent", "high_messages_sent")).text,
		format_rate(both_flows(change, "low_messages_delivered", "high_messages_delivered"))
			.text,
		rate(change, "retransmissions").text,
		format_duration(
			counter_of(change->row,
				   counter_of(change->row, "high_congestion_state") &&
						   !counter_of(change->row, "low_congestion_state")
					   ? "high_round_trip_ns"
					   : "low_round_trip_ns"))
			.text,
		cause);
}

static const char *
identity(const json_t *row, char *text, size_t size)
{
	snprintf(text, size, "%s %ju %s %s", text_of(row, "kind"), (uintmax_t)number_of(row, "id"),
		 text_of(row, "worker"), text_of(row, "name"));
	return text;
}

/* The caller frees them. */
static struct change *
changes_of(const json_t *earlier, const json_t *process, const char *topic)
{
	const json_t *rows = json_object_get(process, topic);
	struct change *changes = calloc(json_array_size(rows) + 1, sizeof(*changes));
	double seconds =
		(double)(number_of(process, "elapsed_ns") - number_of(earlier, "elapsed_ns")) / 1e9;
	json_t *before = json_object();
	char key[512];

	if (!changes)
		err(EXIT_FAILURE, NULL);
	EACH(row, json_object_get(earlier, topic))
		json_object_set(before, identity(row, key, sizeof(key)), row);
	EACH(row, rows)
		changes[row_index] = (struct change){
			row, json_object_get(before, identity(row, key, sizeof(key))), seconds
		};
	json_decref(before);
	return changes;
}

static void
print_process(const json_t *earlier, const json_t *process, unsigned endpoint_lines)
{
	struct change *changes = changes_of(earlier, process, "stats");
	size_t count = json_array_size(json_object_get(process, "endpoints"));

	if (lines_left) {
		lines_left--;
		print_heading(process);
	}
	for (const struct change *change = changes; change->row; change++)
		print_row(change);
	free(changes);
	if (!count)
		return;
	changes = changes_of(earlier, process, "endpoints");
	qsort(changes, count, sizeof(*changes), by_interest);
	print_line("  %-22s %6s %7s %7s %8s %8s  %s", "PEER", "ID", "OUT/s", "IN/s", "RESENT/s",
		   "RTT", "MOSTLY HELD BY");
	for (size_t i = 0; i < count && i < endpoint_lines; i++)
		if (is_kind(changes[i].row, "endpoint"))
			print_endpoint(&changes[i]);
	if (count > endpoint_lines)
		print_line("  and %zu quieter endpoints", count - endpoint_lines);
	free(changes);
}

void
view_top(const json_t *earlier, const json_t *processes, unsigned lines)
{
	const unsigned endpoint_lines = json_array_size(processes) > 1 ? 5 : 20;

	lines_left = lines;
	if (!json_array_size(processes))
		print_line("no process runs Weft");
	EACH(process, processes) {
		const json_t *same = NULL;

		EACH(candidate, earlier)
			if (number_of(candidate, "pid") == number_of(process, "pid"))
				same = candidate;
		print_process(same, process, endpoint_lines);
	}
}
