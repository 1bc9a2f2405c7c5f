#include "test/sim/world/network.h"

#include <math.h>

#include "test/sim/world/host.h"

/* Preamble, gap, Ethernet, IPv4 and UDP. */
#define FRAMING_BYTES 66

struct network_counts network_counts;

static struct rule rules[8];
static unsigned rule_count;

void
network_begin(void)
{
	network_counts = (struct network_counts){ 0 };
	rule_count = 0;
}

uint64_t
line_time_ns(const struct line *line, size_t datagram_bytes)
{
	if (!line->bits_per_second)
		return 0;
	return (datagram_bytes + FRAMING_BYTES) * 8 * SECOND_NS / line->bits_per_second;
}

uint64_t
line_pass(struct line *line, size_t datagram_bytes)
{
	uint64_t start_ns = MAX(line->free_at_ns, world.now_ns - MIN(line->burst_ns, world.now_ns));
	uint64_t wait_ns = start_ns - MIN(start_ns, world.now_ns);

	line->longest_wait_ns = MAX(line->longest_wait_ns, wait_ns);
	line->total_wait_ns += wait_ns;
	line->packets++;
	line->free_at_ns = start_ns + line_time_ns(line, datagram_bytes);
	return MAX(line->free_at_ns, world.now_ns);
}

static void
forward(struct packet *packet, void (*hop)(struct timer *), uint64_t at_ns)
{
	packet->hop.fire = hop;
	timer_set(&packet->hop, at_ns);
}

static void
reach_inbox(struct timer *hop)
{
	struct packet *packet = container_of(hop, struct packet, hop);

	host_receive(packet->to, packet);
}

static void
lose(struct packet *packet, const char *fate)
{
	network_counts.segments_lost += wire_is_segment(packet->data[0]);
	packet_trace(packet, fate);
	packet_free(packet);
}

static uint64_t
bytes_until(uint64_t at_ns, uint64_t bits_per_second)
{
	return at_ns > world.now_ns ? (at_ns - world.now_ns) * (bits_per_second / 8000) / MS_NS : 0;
}

bool
line_has_room(const struct line *line, size_t datagram_bytes)
{
	return !line->queue_bytes ||
	       bytes_until(line->free_at_ns, line->bits_per_second) + datagram_bytes <=
		       line->queue_bytes;
}

static bool
policer_passes(struct policer *policer, const struct packet *packet)
{
	const struct line rate = { .bits_per_second = policer->bits_per_second };

	if (!rate.bits_per_second)
		return true;
	if (bytes_until(policer->full_at_ns, rate.bits_per_second) + packet->length >
	    policer->burst_bytes) {
		policer->drops++;
		return false;
	}
	policer->full_at_ns =
		MAX(policer->full_at_ns, world.now_ns) + line_time_ns(&rate, packet->length);
	return true;
}

static void
reach_bottleneck(struct timer *hop)
{
	struct packet *packet = container_of(hop, struct packet, hop);
	struct line *line = &packet->to->bottleneck;
	uint64_t waiting_bytes = bytes_until(line->free_at_ns, line->bits_per_second);

	if (!policer_passes(&packet->to->policer, packet)) {
		lose(packet, "policed");
	} else if (!line->bits_per_second) {
		reach_inbox(hop);
	} else if (!line_has_room(line, packet->length)) {
		lose(packet, "overflowed");
	} else {
		if (line->marking_bytes && waiting_bytes > line->marking_bytes) {
			packet->marks |= LINK_MARK_CONGESTED;
			line->marks++;
		}
		forward(packet, reach_inbox, line_pass(line, packet->length));
	}
}

void
network_inject(struct packet *packet, uint64_t delay_ns)
{
	packet_trace(packet, "injected");
	forward(packet, reach_inbox, world.now_ns + delay_ns);
}

struct rule *
network_rule(struct rule rule)
{
	expect_that(rule_count, <, RTE_DIM(rules));

	struct rule *added = &rules[rule_count++];

	*added = rule;
	TAILQ_INIT(&added->kept);
	return added;
}

void
network_release(struct rule *rule)
{
	rule->action = WATCH;
	for (struct packet *packet; (packet = packet_take(&rule->kept));)
		network_inject(packet, 0);
}

static bool
rule_picks(struct rule *rule, struct packet *packet)
{
	if ((rule->from && rule->from != packet->from) || (rule->to && rule->to != packet->to) ||
	    (rule->types && !(rule->types & TYPE(packet->data[0]))) ||
	    (rule->limit && rule->count == rule->limit) ||
	    (rule->when && !rule->when(packet, rule->state)))
		return false;
	if (rule->skip) {
		rule->skip--;
		return false;
	}
	rule->count++;
	return true;
}

/* False if a rule took the packet. */
static bool
pass_rules(struct packet *packet)
{
	for (struct rule *rule = rules; rule < rules + rule_count; rule++) {
		if (!rule_picks(rule, packet) || rule->action == WATCH)
			continue;
		if (rule->action == DROP) {
			lose(packet, "dropped");
			return false;
		}

		struct packet *kept = rule->action == HOLD ? packet : packet_copy(packet);

		TAILQ_INSERT_TAIL(&rule->kept, kept, in_list);
		if (rule->action == HOLD) {
			packet_trace(packet, "held");
			return false;
		}
	}
	return true;
}

/* Flips a bit, as often in the header and acknowledgements as anywhere, or cuts the packet. */
static struct packet *
corrupt(struct packet *packet)
{
	struct packet *damaged =
		packet_new(packet, packet->data,
			   chance(0.1) ? between(0, packet->length - 1) : packet->length);

	if (damaged->length == packet->length) {
		size_t reach = chance(0.5) ? MIN(packet->length, 48) : packet->length;

		damaged->data[between(0, reach - 1)] ^= 1 << between(0, 7);
	}
	damaged->corrupted = true;
	lose(packet, "corrupted");
	return damaged;
}

static uint64_t
path_arrival_ns(struct network_path *path, uint64_t sent_ns)
{
	uint64_t arrival_ns = sent_ns + path->delay_ns;

	if (path->jitter_ns) {
		arrival_ns += between(0, path->jitter_ns);
		if (!path->jitter_reorders)
			arrival_ns = MAX(arrival_ns, path->last_arrival_ns);
		path->last_arrival_ns = arrival_ns;
	}
	return path->bunch_ns ? roundup(arrival_ns, path->bunch_ns) : arrival_ns;
}

static uint64_t
exponential_ns(double mean_ns)
{
	return (uint64_t)(-mean_ns * log((double)between(1, UINT32_MAX) / UINT32_MAX));
}

static bool
path_loses(struct network_path *path, uint64_t at_ns)
{
	double spell_ns = (double)path->loss_burst_ns;

	if (!spell_ns || !path->loss)
		return chance(path->loss);
	while (at_ns >= path->spell_end_ns) {
		path->spell_start_ns =
			path->spell_end_ns + exponential_ns(spell_ns / path->loss - spell_ns);
		path->spell_end_ns = path->spell_start_ns + exponential_ns(spell_ns);
	}
	return at_ns >= path->spell_start_ns;
}

void
network_send(struct packet *packet)
{
	struct network_path *path = &packet->from->path;
	uint64_t sent_ns = line_pass(&packet->from->device.line, packet->length);
	uint64_t arrival_ns = path_arrival_ns(path, sent_ns);

	if (!pass_rules(packet))
		return;
	if (path->detour_ns && chance(0.5))
		arrival_ns += path->detour_ns;
	if (path->datagram_bytes && packet->length > path->datagram_bytes) {
		lose(packet, "too big");
		return;
	}
	if (packet->from->cut_off || packet->to->cut_off || path_loses(path, sent_ns)) {
		lose(packet, "lost");
		return;
	}
	if (chance(path->corrupt)) {
		forward(corrupt(packet), reach_bottleneck, arrival_ns);
		return;
	}
	if (chance(path->duplicate)) {
		network_counts.segments_duplicated += wire_is_segment(packet->data[0]);
		packet_trace(packet, "doubled");
		forward(packet_copy(packet), reach_bottleneck,
			arrival_ns + scaled_between(0, path->lateness_ns));
	}

	bool late = chance(path->reorder);

	packet_trace(packet, late ? "late" : "sent");
	forward(packet, reach_bottleneck, arrival_ns + (late ? between(0, path->lateness_ns) : 0));
}
