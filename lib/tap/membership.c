#include "tap/membership.h"

#include <netinet/icmp6.h>
#include <netinet/igmp.h>

#include "net/groups.h"
#include "support/util.h"

#define IGMP_V3_REPORT 0x22
#define IGMP_V3_QUERY_BYTES 12
#define IGMP_DELAY_UNIT_MS 100u
#define IGMP_V3_ROUTERS 0xe0000016
#define NETWORK_CONTROL 0xc0 /* the traffic class of IGMP */

/* Reports are not acknowledged, so a change is told several times. */
#define JOIN_REPORTS 3
#define JOIN_INTERVAL_NS (300 * MS_NS)
#define LEAVE_REPORTS 2

enum report_kind {
	JOINED,
	LISTENING,
	LEFT,
};

static bool
is_reported(const struct net_tap *tap)
{
	const struct link_address *group = &tap->base.config.group;
	struct link_address everyone = group_of_everyone(group);

	return !link_address_is_any(group) && !link_address_same_host(group, &everyone);
}

static uint8_t *
append_address(uint8_t *at, const struct link_address *address)
{
	unsigned skipped = link_address_is_ipv4(address) ? LINK_IPV4_OFFSET : 0;

	return mempcpy(at, address->ip + skipped, sizeof(address->ip) - skipped);
}

/* IPv4's group, or the link-local one of IPv6 that ends in the same byte. */
static struct link_address
routers(const struct net *net, uint32_t ipv4)
{
	struct link_address address = { .ip = { 0xff, 0x02, [15] = (uint8_t)ipv4 } };

	if (net->is_ipv4)
		link_address_set_ipv4(&address, htonl(ipv4));
	return address;
}

/* Sends the draft, up to `end`. */
static void
send_report(struct net *net, struct link_address destination, const uint8_t *end)
{
	uint8_t *message = draft_of(net);
	unsigned bytes = end - message;
	struct envelope envelope = {
		.mac = group_mac(&destination),
		.source = net->is_ipv4 ? net->config.subnet.address : net->link_local,
		.destination = destination,
		.hop_limit = 1,
		.alerts_routers = true,
	};

	count(net, LINK_GROUP_REPORTS_SENT);
	if (!net->is_ipv4) {
		packet_send_icmp(net, envelope, bytes);
		return;
	}
	envelope.protocol = IPPROTO_IGMP;
	envelope.traffic_class = NETWORK_CONTROL;

	uint16_t checksum = ~rte_raw_cksum(message, bytes);

	memcpy(message + offsetof(struct igmp, igmp_cksum), &checksum, sizeof(checksum));
	packet_send(net, &envelope, bytes);
}

/* The two families differ only in the type and in the size of an address. */
static void
report_with_sources(struct net *net, const struct link_tap_config *config, enum report_kind kind)
{
	static const uint8_t record_types[][2] = {
		[JOINED] = { RECORD_TO_EXCLUDE, RECORD_ALLOW },
		[LISTENING] = { RECORD_IS_EXCLUDE, RECORD_IS_INCLUDE },
		[LEFT] = { RECORD_TO_INCLUDE, RECORD_BLOCK },
	};
	bool has_source = !link_address_is_any(&config->source);
	const uint8_t header[8] = { net->is_ipv4 ? IGMP_V3_REPORT : MLD_V2_REPORT, [7] = 1 };
	const uint8_t record[4] = { record_types[kind][has_source], [3] = has_source };
	uint8_t *end = mempcpy(draft_of(net), header, sizeof(header));

	end = append_address(mempcpy(end, record, sizeof(record)), &config->group);
	if (has_source)
		end = append_address(end, &config->source);
	send_report(net, routers(net, IGMP_V3_ROUTERS), end);
}

/* The older versions name no source, so the link itself drops other sources' datagrams. */
static void
report_plainly(struct net *net, const struct link_address *group, enum report_kind kind,
	       uint64_t now_ns)
{
	bool oldest = now_ns < net_taps_of(net)->oldest_querier_until_ns;
	uint8_t header[8] = { kind == LEFT ? MLD_LISTENER_REDUCTION : MLD_LISTENER_REPORT };

	if (oldest && kind == LEFT)
		return;
	if (oldest)
		header[0] = IGMP_V1_MEMBERSHIP_REPORT;
	else if (net->is_ipv4)
		header[0] = kind == LEFT ? IGMP_V2_LEAVE_GROUP : IGMP_V2_MEMBERSHIP_REPORT;

	uint8_t *end = mempcpy(draft_of(net), header,
			       net->is_ipv4 ? offsetof(struct igmp, igmp_group) : sizeof(header));

	send_report(net, kind == LEFT ? routers(net, INADDR_ALLRTRS_GROUP) : *group,
		    append_address(end, group));
}

static void
report(struct net *net, const struct net_tap *tap, enum report_kind kind, uint64_t now_ns)
{
	if (now_ns < net_taps_of(net)->old_querier_until_ns)
		report_plainly(net, &tap->base.config.group, kind, now_ns);
	else
		report_with_sources(net, &tap->base.config, kind);
}

/* The queue that learns of the need keeps the time, whichever the tap's own is. */
static void
schedule(struct net *net, struct net_tap *tap, uint64_t at_ns)
{
	tap->report_ns = MIN(tap->report_ns, at_ns);
	net->tap_reports_ns = MIN(net->tap_reports_ns, tap->report_ns);
	net->deadline_ns = MIN(net->deadline_ns, net->tap_reports_ns);
}

static void
report_presence(struct net *net, struct net_tap *tap, uint64_t now_ns)
{
	report(net, tap, tap->joins_left > 0 ? JOINED : LISTENING, now_ns);
	tap->report_ns = NEVER;
	if (tap->joins_left > 0 && --tap->joins_left > 0)
		schedule(net, tap, now_ns + JOIN_INTERVAL_NS);
}

void
membership_join(struct net *net, struct net_tap *tap, uint64_t now_ns)
{
	if (!is_reported(tap))
		return;
	tap->joins_left = JOIN_REPORTS;
	report_presence(net, tap, now_ns);
}

void
membership_leave(struct net *net, const struct net_tap *tap, uint64_t now_ns)
{
	const struct net_tap *other;

	if (!is_reported(tap))
		return;
	/* While the group is still wanted, a source that nobody reports any more times out. */
	LIST_FOREACH(other, &net_taps_of(net)->list, entry)
		if (link_address_same_host(&other->base.config.group, &tap->base.config.group))
			return;
	for (unsigned i = 0; i < LEAVE_REPORTS; i++)
		report(net, tap, LEFT, now_ns);
}

void
membership_rejoin(struct net *net, uint64_t now_ns)
{
	struct net_taps *taps = net_taps_of(net);
	struct net_tap *tap;

	link_tap_lock(taps->lock);
	LIST_FOREACH(tap, &taps->list, entry)
		membership_join(net, tap, now_ns);
	link_tap_unlock(taps->lock);
}

void
membership_run_timers(struct net *net, uint64_t now_ns)
{
	struct net_taps *taps = net_taps_of(net);
	struct net_tap *tap;

	net->tap_reports_ns = NEVER;
	link_tap_lock(taps->lock);
	LIST_FOREACH(tap, &taps->list, entry) {
		if (now_ns >= tap->report_ns)
			report_presence(net, tap, now_ns);
		else
			schedule(net, tap, tap->report_ns);
	}
	link_tap_unlock(taps->lock);
}

/* A query for certain sources gets the whole truth, which does no harm. */
void
membership_hear_query(struct net *net, const struct link_address *group, unsigned delay_ms,
		      bool old_version, uint64_t now_ns)
{
	struct net_taps *taps = net_taps_of(net);
	struct net_tap *tap;

	link_tap_lock(taps->lock);
	if (old_version)
		taps->old_querier_until_ns = now_ns + OLD_QUERIER_NS;
	if (old_version && net->is_ipv4 && delay_ms == 0)
		taps->oldest_querier_until_ns = now_ns + OLD_QUERIER_NS;
	LIST_FOREACH(tap, &taps->list, entry)
		if (is_reported(tap) && (link_address_is_any(group) ||
					 link_address_same_host(group, &tap->base.config.group)))
			schedule(net, tap, now_ns + groups_answer_delay_ns(net, delay_ms));
	link_tap_unlock(taps->lock);
}

void
membership_receive_igmp(struct net *net, const struct packet *packet)
{
	struct link_address group = { 0 };
	struct igmp query;
	bool old_version = packet->payload_bytes == sizeof(query);

	if (packet->payload_bytes < IGMP_V3_QUERY_BYTES && !old_version) {
		count(net, LINK_DROP_MALFORMED);
		return;
	}
	memcpy(&query, packet->payload, sizeof(query));
	link_address_set_ipv4(&group, query.igmp_group.s_addr);
	if (rte_raw_cksum(packet->payload, packet->payload_bytes) != 0xffff)
		count(net, LINK_DROP_MALFORMED);
	else if (query.igmp_type != IGMP_MEMBERSHIP_QUERY)
		count(net, LINK_DROP_OTHER_PROTOCOL);
	else
		membership_hear_query(net, &group, query.igmp_code * IGMP_DELAY_UNIT_MS,
				      old_version, packet->now_ns);
}
