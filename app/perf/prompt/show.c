/* The prompt's views. Port 0 is this end's link, and port 1 that of a listener in this process. */
#include "app/perf/prompt/commands.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include <weft_eal.h>

#include "app/perf/run/port.h"

#define ENDPOINTS_SHOWN_MAX 32u

struct prompt_port {
	unsigned number;
	struct role_state *role_state;
	struct port_marks *marks;
};

static bool
each_port(struct session *session, const char *which, void (*visit)(const struct prompt_port *port),
	  struct error_text *error)
{
	bool all = strcmp(which, "all") == 0;
	unsigned wanted = strtoul(which, NULL, 10);
	unsigned count = 0;

	for (enum role role = 0; role < ROLES; role++) {
		struct prompt_port port = { count, &session->host->roles[role],
					    &session->marks[role] };

		if (port.role_state->lcore_count > 0 && (count++ == wanted || all))
			visit(&port);
	}
	return wanted < count || reject(error, "there is no port %s", which);
}

static bool
find_device(const struct role_state *role_state, uint16_t *id)
{
	return link_is_on_device(role_state->links) &&
	       port_find_open(role_state->links->port_name, id);
}

/* show port info */

static void
print_device(uint16_t id)
{
	struct rte_eth_dev_info info;
	struct rte_ether_addr mac;
	struct rte_eth_link link;
	char text[RTE_ETH_LINK_MAX_STR_LEN + RTE_ETH_NAME_MAX_LEN];
	uint16_t mtu;

	if (rte_eth_dev_get_name_by_port(id, text) == 0)
		printf("Device name: %s\n", text);
	if (rte_eth_dev_info_get(id, &info) == 0)
		printf("Driver name: %s\nCurrent number of RX queues: %u\n"
		       "Current number of TX queues: %u\n",
		       info.driver_name, info.nb_rx_queues, info.nb_tx_queues);
	if (rte_eth_macaddr_get(id, &mac) == 0)
		printf("MAC address: " RTE_ETHER_ADDR_PRT_FMT "\n", RTE_ETHER_ADDR_BYTES(&mac));
	if (rte_eth_link_get_nowait(id, &link) == 0)
		printf("Link status: %s\nLink speed: %u Mbps\n", link.link_status ? "up" : "down",
		       link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed);
	if (rte_eth_dev_get_mtu(id, &mtu) == 0)
		printf("MTU: %u\n", mtu);
}

static void
print_info(const struct prompt_port *port)
{
	const struct role_state *role_state = port->role_state;
	const struct weft_link_options *options = &role_state->links->options;
	uint16_t id;

	printf("\n********************* Infos for port %u  *********************\n", port->number);
	printf("Role: %s\nLink driver: %s\nAddress: %s\n", role_names[role_state->role],
	       options->driver, options->address ? options->address : "any");
	if (options->gateway)
		printf("Gateway: %s\n", options->gateway);
	printf("Encrypted: %s\nLcores:", options->key_file ? "yes" : "no");
	for (unsigned i = 0; i < role_state->lcore_count; i++)
		printf(" %u", role_state->lcores[i].id);
	putchar('\n');
	if (weft_link_node(role_state->links->handle) >= 0)
		printf("NUMA node: %d\n", weft_link_node(role_state->links->handle));
	if (find_device(role_state, &id))
		print_device(id);
}

bool
show_port_info(struct session *session, const char *const *words, struct error_text *error)
{
	return each_port(session, words[3], print_info, error);
}

static void
print_summary(const struct prompt_port *port)
{
	const struct host_link *own = port->role_state->links;
	char mac[RTE_ETHER_ADDR_FMT_SIZE] = "-", name[RTE_ETH_NAME_MAX_LEN] = "-";
	const char *driver = own->options.driver;
	char speed[sizeof("4294967295 Mbps")] = "-";
	struct rte_eth_dev_info info;
	struct rte_ether_addr address;
	struct rte_eth_link link;
	uint16_t id;

	if (find_device(port->role_state, &id)) {
		rte_eth_dev_get_name_by_port(id, name);
		if (rte_eth_macaddr_get(id, &address) == 0)
			rte_ether_format_addr(mac, sizeof(mac), &address);
		if (rte_eth_dev_info_get(id, &info) == 0)
			driver = info.driver_name;
		if (rte_eth_link_get_nowait(id, &link) == 0 &&
		    link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN)
			snprintf(speed, sizeof(speed), "%u Mbps", link.link_speed);
	}
	printf("%-4u %-17s %-20s %-14s %-8s %s\n", port->number, mac, name, driver,
	       weft_link_status(own->handle) == 0 ? "up" : "down", speed);
}

bool
show_port_summary(struct session *session, const char *const *words, struct error_text *error)
{
	printf("%-4s %-17s %-20s %-14s %-8s %s\n", "Port", "MAC Address", "Name", "Driver",
	       "Status", "Link");
	return each_port(session, words[3], print_summary, error);
}

/* show port stats */

static void
subtract_totals(struct counters *counters, const struct counters *cleared)
{
	for (unsigned i = 0; i < MIN(counters->count, cleared->count); i++)
		if (!counters->list[i].is_level)
			counters->list[i].value -=
				MIN(counters->list[i].value, cleared->list[i].value);
}

static void
read_since_cleared(const struct prompt_port *port, struct reading *reading)
{
	meters_read(port->role_state->meters, port->role_state->lcore_count, reading);
	reading_subtract(reading, &port->marks->cleared);
}

static uint64_t
count_drops(const struct counters *counters)
{
	uint64_t drops = 0;

	for (unsigned i = 0; i < counters->count; i++)
		if (strncmp(counters->list[i].name, "drop_", strlen("drop_")) == 0)
			drops += counters->list[i].value;
	return drops;
}

static void
print_throughput(const char *way, uint64_t packets, struct volume volume, uint64_t elapsed_ns)
{
	struct rate rate = rate_of(volume, elapsed_ns);

	printf("  %s-pps: %12.0f     %s-msgs/s: %12.0f     %s-bps: %14.0f\n", way,
	       rate_of((struct volume){ packets }, elapsed_ns).msgs_per_s, way, rate.msgs_per_s,
	       way, rate.gbit_per_s * 1e9);
}

static void
print_stats(const struct prompt_port *port)
{
	struct port_marks *marks = port->marks;
	struct counters link;
	struct reading reading;

	read_since_cleared(port, &reading);
	counters_of_link(&link, port->role_state->links->handle);
	subtract_totals(&link, &marks->stats_cleared);

	const struct tally *tally = &reading.tally;
	struct tally recent = tally_since(*tally, marks->shown_tally);
	uint64_t received = counters_find(&link, "packets_received");
	uint64_t sent = counters_find(&link, "packets_sent");
	uint64_t now_ns = weft_now_ns();
	uint64_t elapsed_ns = marks->shown_ns ? now_ns - marks->shown_ns : 0;

	printf("\n  ######################## NIC statistics for port %u  "
	       "########################\n",
	       port->number);
	printf("  RX-packets: %-12" PRIu64 " RX-messages: %-12" PRIu64 " RX-bytes: %" PRIu64 "\n",
	       received, tally->received, tally->received_bytes);
	printf("  RX-errors:  %-12" PRIu64 " Dropped:     %" PRIu64 "\n", tally->wrong,
	       count_drops(&link));
	printf("  TX-packets: %-12" PRIu64 " TX-messages: %-12" PRIu64 " TX-bytes: %" PRIu64 "\n",
	       sent, tally->sent, tally->sent_bytes);
	printf("  TX-lost:    %-12" PRIu64 " Retransmissions: %" PRIu64 "\n",
	       counters_find(&link, "impair_lost"), reading.retransmissions);
	puts("\n  Throughput (since last show)");
	print_throughput("Rx", received - marks->shown_packets[0],
			 (struct volume){ recent.received, recent.received_bytes }, elapsed_ns);
	print_throughput("Tx", sent - marks->shown_packets[1],
			 (struct volume){ recent.sent, recent.sent_bytes }, elapsed_ns);
	puts("  ############################################################################");
	marks->shown_ns = now_ns;
	marks->shown_packets[0] = received;
	marks->shown_packets[1] = sent;
	marks->shown_tally = *tally;
}

bool
show_port_stats(struct session *session, const char *const *words, struct error_text *error)
{
	return each_port(session, words[3], print_stats, error);
}

/* In the columns of testpmd's forward statistics. */
struct forwarded {
	uint64_t packets[2], dropped[2], messages[2]; /* received and sent */
};

static void
print_forwarded(const struct forwarded *counts)
{
	for (unsigned way = 0; way < 2; way++) {
		const char *name = way ? "TX" : "RX";

		printf("  %s-packets: %-14" PRIu64 " %s-dropped: %-14" PRIu64
		       " %s-messages: %" PRIu64 "\n",
		       name, counts->packets[way], name, counts->dropped[way], name,
		       counts->messages[way]);
	}
}

static void
add_forwarded(const struct prompt_port *port, struct forwarded *sum)
{
	struct counters link;
	struct reading reading;

	read_since_cleared(port, &reading);
	counters_of_link(&link, port->role_state->links->handle);
	subtract_totals(&link, &port->marks->stats_cleared);

	uint64_t unsent = counters_find(&link, "drop_unsent") +
			  counters_find(&link, "drop_unresolved") +
			  counters_find(&link, "drop_no_route");

	sum->packets[0] += counters_find(&link, "packets_received");
	sum->packets[1] += counters_find(&link, "packets_sent");
	sum->dropped[0] += count_drops(&link) - unsent;
	sum->dropped[1] += unsent + counters_find(&link, "impair_lost");
	sum->messages[0] += reading.tally.received;
	sum->messages[1] += reading.tally.sent;
}

static void
print_port_forwarded(const struct prompt_port *port)
{
	struct forwarded counts = { 0 };

	add_forwarded(port, &counts);
	printf("\n  ---------------------- Forward statistics for port %u  "
	       "----------------------\n",
	       port->number);
	print_forwarded(&counts);
}

bool
show_forward_stats(struct session *session, const char *const *words, struct error_text *error)
{
	struct forwarded sum = { 0 };

	each_port(session, words[3], print_port_forwarded, error);
	for (enum role role = 0; role < ROLES; role++)
		if (session->host->roles[role].lcore_count)
			add_forwarded(&(struct prompt_port){ 0, &session->host->roles[role],
							     &session->marks[role] },
				      &sum);
	puts("\n  +++++++++++++++ Accumulated forward statistics for all ports +++++++++++++++");
	print_forwarded(&sum);
	return true;
}

static void
clear_stats(const struct prompt_port *port)
{
	struct port_marks *marks = port->marks;

	meters_read(port->role_state->meters, port->role_state->lcore_count, &marks->cleared);
	counters_of_link(&marks->stats_cleared, port->role_state->links->handle);
	marks->shown_ns = weft_now_ns();
	marks->shown_packets[0] = marks->shown_packets[1] = 0;
	marks->shown_tally = (struct tally){ 0 };
	if (port->role_state->host->settings->interactive)
		printf("  NIC statistics for port %u cleared\n", port->number);
}

bool
clear_port_stats(struct session *session, const char *const *words, struct error_text *error)
{
	return each_port(session, words[3], clear_stats, error);
}

/* show port xstats */

struct worker_query {
	const struct weft_worker *worker;
	struct counters *counters;
};

static void
query_worker(struct meter *meter, void *argument)
{
	const struct worker_query *query = argument;

	(void)meter;
	counters_of_worker(query->counters, query->worker);
}

/* Set 0 is the link's, and the others are the workers'. */
static void
read_set(struct role_state *role_state, unsigned set, struct counters *counters)
{
	if (set == 0)
		counters_of_link(counters, role_state->links->handle);
	else
		meter_request(&role_state->meters[set - 1], query_worker,
			      &(struct worker_query){ role_state->lcores[set - 1].channel.worker,
						      counters });
}

static void
print_device_xstats(uint16_t id)
{
	int count = MAX(rte_eth_xstats_get_names(id, NULL, 0), 0);
	struct rte_eth_xstat_name *names = calloc(count + 1, sizeof(*names));
	struct rte_eth_xstat *values = calloc(count + 1, sizeof(*values));

	if (names && values && rte_eth_xstats_get_names(id, names, count) == count &&
	    rte_eth_xstats_get(id, values, count) == count)
		for (int i = 0; i < count; i++)
			printf("%s: %" PRIu64 "\n", names[i].name, values[i].value);
	free(names);
	free(values);
}

static void
print_xstats(const struct prompt_port *port)
{
	uint16_t id;

	printf("###### NIC extended statistics for port %u\n", port->number);
	if (find_device(port->role_state, &id))
		print_device_xstats(id);
	for (unsigned set = 0; set <= port->role_state->lcore_count; set++) {
		struct counters counters;
		char owner[32] = "link";

		if (set > 0)
			snprintf(owner, sizeof(owner), "worker%u", set - 1);
		read_set(port->role_state, set, &counters);
		subtract_totals(&counters, &port->marks->xstats_cleared[set]);
		for (unsigned i = 0; i < counters.count; i++)
			printf("%s_%s: %" PRIu64 "\n", owner, counters.list[i].name,
			       counters.list[i].value);
	}
}

bool
show_port_xstats(struct session *session, const char *const *words, struct error_text *error)
{
	return each_port(session, words[3], print_xstats, error);
}

static void
clear_xstats(const struct prompt_port *port)
{
	uint16_t id;

	if (find_device(port->role_state, &id))
		rte_eth_xstats_reset(id);
	for (unsigned set = 0; set <= port->role_state->lcore_count; set++)
		read_set(port->role_state, set, &port->marks->xstats_cleared[set]);
}

bool
clear_port_xstats(struct session *session, const char *const *words, struct error_text *error)
{
	return each_port(session, words[3], clear_xstats, error);
}

/* show endpoints */

/* The lcores write to memory, so that a slow terminal does not hold them up. */
struct listing {
	FILE *text;
	const struct lcore_state *lcore;
	unsigned count;
};

static void
list_endpoint(const struct listing *listing, const struct weft_endpoint *endpoint)
{
	static const char *const states[] = { "closed",	   "connecting", "connect_ack",
					      "connected", "closing",	 "failed" };
	static const char *const stall_causes[] = { "application", "credit", "congestion", "host" };
	const struct role_state *role_state = listing->lcore->role_state;
	unsigned priority = (role_state->role == ROLE_CLIENT ? &role_state->host->step
							     : &listing->lcore->channel.request)
				    ->priority;
	struct weft_endpoint_info info = { .size = sizeof(info) };
	struct counters counters;

	weft_endpoint_info(endpoint, &info);
	counters_of_endpoint(&counters, endpoint);
	fprintf(listing->text, "%5u %-21s %-10s %9.2f %12" PRIu64 " %8" PRIu64, listing->lcore->id,
		info.peer, states[info.state], (double)info.round_trip_ns[priority] / US_NS,
		info.received[priority], counters_find(&counters, "retransmissions"));
	for (unsigned i = 0; i < COUNT_OF(stall_causes); i++) {
		char name[32];

		snprintf(name, sizeof(name), "held_by_%s_ns", stall_causes[i]);
		fprintf(listing->text, " %*.3f", (int)MAX(strlen(stall_causes[i]), 8),
			(double)counters_find(&counters, name) / SECOND_NS);
	}
	fputc('\n', listing->text);
}

static void
list_endpoints(struct meter *meter, void *argument)
{
	struct listing *listing = argument;
	const struct weft_endpoint *endpoint;

	for (uint32_t i = 0; meter->weft && (endpoint = weft_carrier_endpoint(meter->weft, i)); i++)
		if (listing->count++ < ENDPOINTS_SHOWN_MAX)
			list_endpoint(listing, endpoint);
}

bool
show_endpoints(struct session *session, const char *const *words, struct error_text *error)
{
	char *text;
	size_t length;
	struct listing listing = { .text = open_memstream(&text, &length) };

	(void)words;
	if (!listing.text)
		return reject(error, "out of memory");
	for (enum role role = 0; role < ROLES; role++) {
		struct role_state *role_state = &session->host->roles[role];

		for (unsigned i = 0; i < role_state->lcore_count; i++) {
			listing.lcore = &role_state->lcores[i];
			meter_request(&role_state->meters[i], list_endpoints, &listing);
		}
	}
	if (fclose(listing.text) != 0)
		return reject(error, "out of memory");
	if (listing.count == 0)
		puts("No endpoints: no test is running");
	else
		printf("%70s seconds held by\n%5s %-21s %-10s %9s %12s %8s %s\n%s", "", "lcore",
		       "peer", "state", "rtt us", "delivered", "retrans",
		       "application   credit congestion     host", text);
	if (listing.count > ENDPOINTS_SHOWN_MAX)
		printf("and %u more; weft-ctl endpoints lists them all\n",
		       listing.count - ENDPOINTS_SHOWN_MAX);
	free(text);
	return true;
}

/* show latency */

bool
show_latency(struct session *session, const char *const *words, struct error_text *error)
{
	static const struct {
		const char *name;
		double fraction;
	} ranks[] = { { "min", 0 },	  { "p50", 0.5 },	{ "p90", 0.9 }, { "p99", 0.99 },
		      { "p99.9", 0.999 }, { "p99.99", 0.9999 }, { "max", 1 } };
	struct histogram round_trips_ns = { 0 };

	(void)words;
	(void)error;
	for (enum role role = 0; role < ROLES; role++) {
		struct prompt_port port = { 0, &session->host->roles[role], &session->marks[role] };
		struct reading reading;

		read_since_cleared(&port, &reading);
		histogram_add(&round_trips_ns, &reading.round_trips_ns);
	}

	uint64_t count = histogram_count(&round_trips_ns);

	if (count == 0) {
		puts("No round trips: they are timed by the end that sends requests");
		return true;
	}
	printf("  round trips: %" PRIu64 "\n", count);
	for (unsigned i = 0; i < COUNT_OF(ranks); i++)
		printf("  %-6s %12.2f us\n", ranks[i].name,
		       (double)histogram_percentile(&round_trips_ns, ranks[i].fraction) / US_NS);
	return true;
}
