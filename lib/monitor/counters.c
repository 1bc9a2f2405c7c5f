/* The counters of links, workers and endpoints, by their public names. */
#include <weft_counters.h>

#include "drivers/driver.h"
#include "engine/endpoint.h"
#include "transport/tx/stalls.h"

_Static_assert(CONGESTION_STARTING == 0 && CONGESTION_STEADY == 1 && CONGESTION_COMPETING == 2 &&
		       CONGESTION_UNLIMITED == 3,
	       "the values of the level congestion_state are public");

struct list {
	struct weft_counter *counters;
	unsigned capacity;
	unsigned count;
};

static void
add(struct list *list, struct weft_counter counter)
{
	if (list->count < list->capacity)
		list->counters[list->count] = counter;
	list->count++;
}

static void
add_total(struct list *list, const char *name, uint64_t value)
{
	add(list, (struct weft_counter){ name, value });
}

static void
add_level(struct list *list, const char *name, uint64_t value)
{
	add(list, (struct weft_counter){ name, value, .is_level = true });
}

static uint64_t
link_total(const struct driver_link *link, enum link_counter counter)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < DRIVER_COUNTER_SETS && link->counters[i]; i++)
		sum += __atomic_load_n(&link->counters[i][counter], __ATOMIC_RELAXED);
	return sum;
}

unsigned
weft_link_counters(const struct weft_link *link, struct weft_counter *counters, unsigned capacity)
{
	struct list list = { counters, capacity };

#define X(identifier, name) add_total(&list, name, link_total((const void *)link, identifier));
	LINK_COUNTERS(X)
#undef X
	return list.count;
}

unsigned
weft_worker_counters(const struct weft_worker *worker, struct weft_counter *counters,
		     unsigned capacity)
{
	const struct transport *transport = &worker->transport;
	struct list list = { counters, capacity };

#define X(identifier, name) add_total(&list, name, transport->counters[identifier]);
	WORKER_COUNTERS(X)
#undef X
	add_total(&list, "elapsed_ns", transport->now_ns - worker->created_ns);
	add_total(&list, "busy_ns", worker->busy_ns);
	add_level(&list, "endpoints", worker->table.count);
	add_level(&list, "arena_bytes", transport->arena.region_bytes);
	add_level(&list, "arena_used_bytes", transport->arena.used_bytes);
	add_level(&list, "budget_bytes", transport->budget.total_bytes);
	add_level(&list, "budget_used_bytes", budget_used_bytes(&transport->budget));
	return list.count;
}

static void
add_flows(struct list *list, const struct connection *connection, enum weft_priority priority)
{
	const struct send_flow *out = &connection->send[priority];
	const struct receive_flow *in = &connection->receive[priority];
	const struct recovery *recovery = connection->path.recovery[priority];
	const struct congestion_report congestion =
		recovery ? congestion_report(&recovery->congestion)
			 : (struct congestion_report){ 0 };

#define NAME(name) (priority == WEFT_HIGH ? "high_" name : "low_" name)
	add_total(list, NAME("messages_sent"), out->queue.received);
	add_total(list, NAME("messages_delivered"), in->delivered);
	add_level(list, NAME("round_trip_ns"), connection->path.rtt[priority].smoothed_ns);
	add_level(list, NAME("least_round_trip_ns"), congestion.base_rtt_ns);
	add_level(list, NAME("rate_bits_per_second"), congestion.bits_per_second);
	add_level(list, NAME("congestion_state"), recovery ? 1 + congestion.state : 0);
	add_level(list, NAME("window_bytes"), congestion.cwnd_bytes);
	add_level(list, NAME("flight_bytes"), out->flight.bytes);
	add_level(list, NAME("unsent_bytes"), out->queue.unsent_charge);
	add_level(list, NAME("credit_bytes"), out->credit_limit - out->credit_spent);
	add_level(list, NAME("unread_bytes"),
		  in->credit.arrived - in->credit.drained + in->extra->retained_bytes);
#undef NAME
}

unsigned
weft_endpoint_counters(const struct weft_endpoint *endpoint, struct weft_counter *counters,
		       unsigned capacity)
{
	const struct connection *connection = &endpoint->connection;
	struct list list = { counters, capacity };

	add_level(&list, "packet_bytes", connection->path.pmtu.packet_bytes);
	add_total(&list, "retransmissions", connection->retransmissions);
	add_total(&list, "path_changes", connection->path.changes);
	add_level(&list, "silent_ns",
		  connection->state == CONNECTION_CONNECTED
			  ? connection->transport->now_ns - connection->timers.heard_ns
			  : 0);
	add_total(&list, "held_by_application_ns", stalls_total_ns(connection, STALL_APPLICATION));
	add_total(&list, "held_by_credit_ns", stalls_total_ns(connection, STALL_CREDIT));
	add_total(&list, "held_by_congestion_ns", stalls_total_ns(connection, STALL_CONGESTION));
	add_total(&list, "held_by_host_ns", stalls_total_ns(connection, STALL_HOST));
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		add_flows(&list, connection, priority);
	return list.count;
}
