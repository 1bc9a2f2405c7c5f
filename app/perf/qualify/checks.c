#include "app/perf/qualify/checks.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "app/perf/qualify/facts.h"

#define SHORT_BYTES 64
#define CHECKSUM_BYTES_MAX 1000 /* so that a low MTU does not come into it */
#define BUSY_CONNECTIONS 8
#define HELD_NS (100 * US_NS)
#define HEADERS_BYTES 128 /* more than Weft puts in a packet */

/* Longer than a worker ever sleeps on a port, and than its naps by far. */
#define SLEEP_US 330000
#define LATE_NS (10 * MS_NS)

/* A worker naps until it has seen an interrupt. */
#define WAKE_UPS_UNCOUNTED 2
#define WAKE_UPS_MIN (WAKE_UPS_UNCOUNTED + 7)

/* A flow that has been idle starts slowly, so it takes many to make a burst. */
#define BURST_CONNECTIONS 32
#define BURST_BYTES (64u << 10)
#define IDLE_NS (1500 * MS_NS)

#define STREAM_WINDOW 16
#define STALL_NS SECOND_NS
#define LOSS 0.01

void
finding_blame(struct finding *finding, enum verdict verdict, const char *format, ...)
{
	va_list arguments;

	if (verdict <= finding->verdict)
		return;
	finding->verdict = verdict;
	va_start(arguments, format);
	error_text_vset(&finding->cause, format, arguments);
	va_end(arguments);
}

static uint64_t
local_rise(const struct finding *finding, const char *name)
{
	return snapshot_rise(finding->before.local, finding->after.local, name);
}

static uint64_t
remote_rise(const struct finding *finding, const char *name)
{
	return snapshot_rise(finding->before.remote, finding->after.remote, name);
}

/* The share of the listener's segments that did not arrive here, or the other way round. */
static double
lost_share(const struct finding *finding, bool inwards)
{
	uint64_t (*sender)(const struct finding *, const char *) =
		inwards ? remote_rise : local_rise;
	uint64_t (*receiver)(const struct finding *, const char *) =
		inwards ? local_rise : remote_rise;
	uint64_t sent = sender(finding, "segments_sent");
	uint64_t arrived =
		receiver(finding, "segments_received") + receiver(finding, "drop_duplicate");

	return finding->after.remote && sent > arrived ? (double)(sent - arrived) / (double)sent
						       : 0;
}

static struct client_connection *
begin(struct client *client, struct finding *finding)
{
	struct client_connection *connection = client_connect(client, 0, 0);

	finding->before = client_snapshot(client, connection);
	return connection;
}

const char *
finding_other_cause(const struct client *client)
{
	const char *reason = client->failure.text;

	if (!client->error)
		return NULL;
	if (client->error == -EINTR)
		return "not the card: the run was stopped";
	if (client->error == -ECONNREFUSED || client->error == -EACCES)
		return "not the card: the far host answers, but has no free listener of this "
		       "version "
		       "and key there";
	/* A listener that has timed out has stopped hearing this card. */
	if (strstr(reason, "port is closed") ||
	    (client->error == -ECONNRESET && !strstr(reason, "timed out")))
		return "not the card: the listener has gone, or is busy";
	if (strstr(reason, strerror(ENETUNREACH)))
		return "not the card: this host has no route to the listener";
	return NULL;
}

/* `cause` is the likely one if a connection has failed. */
static void
end(struct client *client, struct finding *finding, const char *cause)
{
	finding->after = client_snapshot(client, client->connections);
	if (client->damaged)
		finding_blame(finding, VERDICT_FAIL,
			      "%" PRIu64
			      " messages passed every checksum with wrong bytes: bad memory, "
			      "a driver that reuses buffers too soon, or a fault in Weft",
			      client->damaged);
	if (local_rise(finding, "link_downs") || local_rise(finding, "device_resets"))
		finding_blame(finding, client->error ? VERDICT_FAIL : VERDICT_WARN,
			      "the link went down or the device was reset: look at the cable, the "
			      "optics and the kernel's log");
	if (!client->error)
		return;
	error_text_set(&finding->figures, "%s", client->failure.text);
	finding_blame(finding, VERDICT_FAIL, "%s", finding_other_cause(client) ?: cause);
}

/* When a check that gets this share of --time ends, if it starts now. */
static uint64_t
deadline_ns(const struct client *client, double share)
{
	return weft_now_ns() + (uint64_t)((double)client->settings->time_ns * share);
}

static bool
goes_on(const struct client *client, uint64_t until_ns)
{
	return !client->error && weft_now_ns() < until_ns;
}

static uint64_t
take_median_ns(struct client *client)
{
	uint64_t median_ns = histogram_percentile(&client->round_trips_ns, 0.5);

	memset(&client->round_trips_ns, 0, sizeof(client->round_trips_ns));
	return median_ns;
}

static const char *
explain_silence(const struct client *client, const struct finding *finding)
{
	if (weft_link_status(client->link.handle) < 0)
		return "the link is down: look at the cable, the switch's port, and speed and FEC";
	if (facts_device_refuses_frames(client))
		return "the device refuses to send: its interface may be down";
	if (!json_object_get(finding->before.local, "packets_received"))
		return "nothing at all arrives: a wrong address or VLAN, no listener, a firewall, "
		       "or a card that cannot reach the memory (see the kernel's log for IOMMU "
		       "faults)";
	if (json_object_get(finding->before.local, "drop_udp_checksum"))
		return "answers arrive with wrong checksums: the far end's offload, or on a veth "
		       "`ethtool -K PEER tx off` is missing";
	return "frames arrive, but no answer: a wrong address, no listener, or a firewall";
}

void
check_checksums(struct client *client, struct finding *finding)
{
	static const char *const counters[] = { "drop_udp_checksum", "drop_ip_checksum",
						"drop_corrupt" };
	struct client_connection *connection = begin(client, finding);
	uint64_t until_ns = deadline_ns(client, 0.05), local = 0, remote = 0;

	for (uint32_t bytes = 0; bytes < CHECKSUM_BYTES_MAX && goes_on(client, until_ns);
	     bytes += 3)
		client_echo(client, connection, bytes);
	end(client, finding, explain_silence(client, finding));
	if (finding->verdict == VERDICT_FAIL)
		return;
	for (size_t i = 0; i < sizeof(counters) / sizeof(*counters); i++) {
		local += local_rise(finding, counters[i]);
		remote += remote_rise(finding, counters[i]);
	}
	error_text_set(&finding->figures,
		       "%" PRIu64 " round trips; %" PRIu64 " bad packets here, %" PRIu64
		       " at the listener",
		       client->answers, local, remote);
	if (local + remote)
		finding_blame(
			finding, VERDICT_FAIL,
			"packets are damaged after the Ethernet CRC has been checked: %s card, "
			"or a switch between",
			local > remote ? "the listener's or this" : "this or the listener's");
}

static uint64_t
median_round_trip_ns(struct client *client)
{
	uint64_t until_ns = deadline_ns(client, 0.02);

	take_median_ns(client);
	do {
		for (struct client_connection *connection = client->connections;
		     connection < client->connections + client->connection_count; connection++)
			if (!connection->waiting)
				client_ask(client, connection, SHORT_BYTES,
					   (struct message_header){ .answer_bytes = SHORT_BYTES });
		client_poll(client, false);
	} while (goes_on(client, until_ns));
	client_settle(client, false);
	return take_median_ns(client);
}

/* Company makes a round trip no faster, unless it pushes held frames out. */
void
check_lone_packets(struct client *client, struct finding *finding)
{
	begin(client, finding);

	uint64_t lone_ns = median_round_trip_ns(client);

	while (client->connection_count < BUSY_CONNECTIONS)
		client_connect(client, 0, 0);

	uint64_t busy_ns = median_round_trip_ns(client);

	error_text_set(&finding->figures, "a round trip takes %.1f us alone, and %.1f us among %u",
		       (double)lone_ns / US_NS, (double)busy_ns / US_NS, BUSY_CONNECTIONS);
	end(client, finding, "the path fails under a light load");
	if (lone_ns > 2 * busy_ns + HELD_NS)
		finding_blame(finding, VERDICT_WARN,
			      "a card at either end holds a frame back until more come: interrupt "
			      "moderation, or late descriptor write-back");
}

void
check_sizes(struct client *client, struct finding *finding)
{
	struct client_connection *connection = begin(client, finding);
	uint32_t agreed_bytes = client_connection_info(connection).packet_bytes;
	uint64_t until_ns = deadline_ns(client, 0.2);

	/* The longest first, in case the time runs out. */
	for (uint32_t less = 0; less < HEADERS_BYTES && goes_on(client, until_ns); less++)
		for (uint32_t packets = 1; packets <= 3; packets++)
			client_echo(client, connection, packets * agreed_bytes - less);
	error_text_set(&finding->figures, "%" PRIu64 " sizes, in UDP datagrams of up to %u bytes",
		       client->answers, client_connection_info(connection).packet_bytes);
	end(client, finding, "full frames are lost, even at the least MTU");
	if (client_connection_info(connection).packet_bytes < agreed_bytes ||
	    local_rise(finding, "packet_size_drops") || remote_rise(finding, "packet_size_drops"))
		finding_blame(finding, VERDICT_FAIL,
			      "full frames are lost: a card, a switch or a tunnel has a lower MTU "
			      "than the link; raise that, or lower the link's");
	if (agreed_bytes + HEADERS_BYTES < client->settings->mtu)
		finding_blame(finding, VERDICT_WARN,
			      "the MTU was not reached: give the listener the same --mtu");
}

/* Each sleep follows some polling, in which an interrupt may have fired unseen. */
void
check_wake_up(struct client *client, struct finding *finding)
{
	struct client_connection *connection = begin(client, finding);
	uint64_t until_ns = deadline_ns(client, 0.15);
	struct histogram late_ns = { 0 };
	unsigned count = 0;

	for (; !client->error && (count < WAKE_UPS_MIN || goes_on(client, until_ns)); count++) {
		client_echo(client, connection, SHORT_BYTES);

		uint64_t awake_ns = take_median_ns(client);

		client_ask(client, connection, 0, (struct message_header){ .delay_us = SLEEP_US });
		client_settle(client, true);

		uint64_t asleep_ns = take_median_ns(client);

		if (count >= WAKE_UPS_UNCOUNTED)
			histogram_record(&late_ns, asleep_ns - MIN(asleep_ns, awake_ns));
	}

	uint64_t median_ns = histogram_percentile(&late_ns, 0.5);

	error_text_set(&finding->figures,
		       "%u wake-ups%s, %.2f ms late in the median and %.2f at worst", count,
		       facts_worker_naps(client) ? " from naps" : "", (double)median_ns / MS_NS,
		       (double)histogram_percentile(&late_ns, 1) / MS_NS);
	end(client, finding,
	    "the card or the path stops while it is idle: power saving, such as EEE");
	if (median_ns > LATE_NS)
		finding_blame(finding, VERDICT_FAIL,
			      "receive interrupts are lost, so only a timer wakes a worker; "
			      "\"busy_poll\": true in a pipeline file avoids them");
}

void
check_burst(struct client *client, struct finding *finding)
{
	struct client_connection *first = client_connect(client, 0, 0);

	client_echo(client, first, SHORT_BYTES);
	while (client->connection_count < BURST_CONNECTIONS)
		client_ask(client, client_connect(client, 0, 0), 0, (struct message_header){ 0 });
	finding->before = client_snapshot(client, first);
	for (uint64_t until_ns = weft_now_ns() + IDLE_NS; goes_on(client, until_ns);)
		client_poll(client, true);
	for (unsigned i = 0; i < client->connection_count; i++)
		client_ask(client, &client->connections[i], 0,
			   (struct message_header){ .answer_bytes = BURST_BYTES,
						    .delay_us = SLEEP_US });
	client_settle(client, true);
	end(client, finding, "the card stops after a burst");
	if (finding->verdict == VERDICT_FAIL)
		return;
	error_text_set(&finding->figures, "%.1f%% of %" PRIu64 " packets were lost",
		       100 * lost_share(finding, true), remote_rise(finding, "segments_sent"));
	if (lost_share(finding, true) > 5 * LOSS)
		finding_blame(
			finding, VERDICT_WARN,
			"a receive ring, a socket's buffer or a switch's queue overflows; see "
			"whether the device's or the link's counters show it");
}

/* Returns Gb/s. */
static double
stream(struct client *client, struct client_connection *connection, bool inwards, double share)
{
	const struct message_header request = { .answer_bytes = inwards ? MESSAGE_MAX_BYTES : 0 };
	uint64_t start_ns = weft_now_ns(), until_ns = deadline_ns(client, share);
	uint64_t answers = client->answers;

	do {
		while (connection->waiting < STREAM_WINDOW &&
		       client_ask(client, connection, inwards ? 0 : MESSAGE_MAX_BYTES, request))
			continue;
		client_poll(client, false);
	} while (goes_on(client, until_ns));
	client_settle(client, false);
	return 8.0 * MESSAGE_MAX_BYTES * (double)(client->answers - answers) /
	       (double)(weft_now_ns() - start_ns);
}

void
check_loss(struct client *client, struct finding *finding)
{
	struct client_connection *connection = begin(client, finding);

	weft_link_impair(client->link.handle,
			 &(struct weft_impairment){ sizeof(struct weft_impairment), .loss = LOSS });

	double rate = stream(client, connection, false, 0.1);

	weft_link_impair(client->link.handle,
			 &(struct weft_impairment){ sizeof(struct weft_impairment) });
	end(client, finding, "the card stops under load, or repairs do not get through");
	if (finding->verdict != VERDICT_FAIL)
		error_text_set(&finding->figures,
			       "%.3f Gb/s out, with %" PRIu64 " packets dropped on purpose", rate,
			       local_rise(finding, "impair_lost"));
}

void
check_stream(struct client *client, struct finding *finding)
{
	struct client_connection *connection = begin(client, finding);
	double out = stream(client, connection, false, 0.3),
	       in = stream(client, connection, true, 0.3);

	end(client, finding,
	    "the card stops under load: a transmit queue that hangs, or buffers that it does not "
	    "give back");
	if (finding->verdict == VERDICT_FAIL)
		return;
	error_text_set(&finding->figures,
		       "%.3f Gb/s out with %.2f%% lost, %.3f Gb/s in with %.2f%% lost", out,
		       100 * lost_share(finding, false), in, 100 * lost_share(finding, true));
	if (local_rise(finding, "buffer_shortages"))
		finding_blame(finding, VERDICT_WARN,
			      "the pool ran dry: the driver holds more mbufs than Weft allows for");
	if (client->longest_silence_ns > STALL_NS)
		finding_blame(finding, VERDICT_WARN,
			      "nothing came for %.1f s: a queue that hung for a while, pause "
			      "frames, or a busy host",
			      (double)client->longest_silence_ns / SECOND_NS);
	if (MAX(lost_share(finding, false), lost_share(finding, true)) > 2 * LOSS)
		finding_blame(
			finding, VERDICT_WARN,
			"packets are lost under load: a bad cable, a policer, or a shallow queue");
}
