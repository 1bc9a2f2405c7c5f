#include "transport/tx/acknowledge.h"

#include "transport/wire/sack.h"

/* What the segments that one acknowledgement settles add up to. */
struct ack_totals {
	uint32_t echo;
	uint32_t acked_bytes;
	uint16_t echo_body_bytes;
	uint64_t echo_sent_ns; /* NEVER if the echoed transmission is not among them */
};

static uint32_t
newly_consumed(const struct send_flow *flow, const struct wire_ack *ack)
{
	return ack->consumed - WIRE_ORIGIN - flow->consumed;
}

/* The number of messages that lie wholly before a segment. */
static uint64_t
messages_before(const struct send_flow *flow, uint32_t sequence)
{
	return sequence == flow->flight.end ? flow->queue.unsent
					    : flight_at(&flow->flight, sequence)->message;
}

/* The peer has every message that lies wholly before the oldest segment. */
static inline void
retire(struct connection *connection, struct send_flow *flow)
{
	struct send_queue *queue = &flow->queue;
	uint64_t first = queue->received;

	queue->received = messages_before(flow, flow->flight.oldest);
	if (!queue->notifications)
		queue->reported = queue->received;
	if (!connection_is_lossless(connection))
		send_queue_free_bytes(queue, connection->transport, first, queue->received);
	if (unlikely(connection->closing.requested))
		closing_advance(connection);
}

static __rte_noinline bool
ranges_are_plausible(const struct flight *flight, const uint8_t *bytes)
{
	const struct wire_ack ack = wire_read_ack(bytes);
	struct sack sack;

	return sack_read(&sack, &ack) && sack.ranges[sack.count - 1].end <= flight->end - ack.next;
}

bool
acknowledge_is_plausible(const struct send_flow *flow, const uint8_t *bytes)
{
	const struct wire_ack ack = wire_read_ack(bytes);
	const struct flight *flight = &flow->flight;

	if (ack.next - flight->oldest > flight_span(flight) ||
	    ack.credit_limit - flow->credit_spent > WIRE_CREDIT_MAX)
		return false;

	/* CONFIRM counts everything as consumed, and so may run ahead of the peer's own count. */
	uint32_t consumed = newly_consumed(flow, &ack);

	if ((int32_t)consumed > 0 &&
	    consumed > (uint32_t)messages_before(flow, ack.next) - flow->consumed)
		return false;
	return likely(wire_ack_is_plain(bytes)) || ranges_are_plausible(flight, bytes);
}

static inline void
mark_acked(struct flight *flight, uint32_t sequence, struct ack_totals *totals)
{
	const struct segment *segment = flight_at(flight, sequence);

	if (segment->state == SEGMENT_ACKED)
		return;
	/*
	 * The first transmission counts too, or a round trip beyond the probe time would never
	 * show.
	 */
	if (segment->number == totals->echo || segment->first_number == totals->echo) {
		totals->echo_sent_ns =
			segment->number == totals->echo ? segment->sent_ns : segment->first_sent_ns;
		totals->echo_body_bytes = segment->body_bytes;
	}
	totals->acked_bytes += segment_weight(segment);
	flight_move(flight, sequence, SEGMENT_ACKED);
}

/* Walks the segments, not the ranges, which repeat all that earlier acknowledgements said. */
static void
mark_sacked(struct flight *flight, enum segment_state state, const struct sack *sack,
	    struct ack_totals *totals)
{
	for (uint32_t name = flight->first[state]; name != FLIGHT_NONE;) {
		const struct segment *segment = flight_at(flight, name);
		uint32_t sequence = flight_sequence(flight, name);

		if (state == SEGMENT_IN_FLIGHT && wrapped_before(totals->echo, segment->number))
			break;
		name = segment->next;
		if (sack_covers(sack, sequence - flight->oldest))
			mark_acked(flight, sequence, totals);
	}
}

static void
declare_lost(struct flight *flight, struct recovery *recovery, uint32_t sequence)
{
	const struct segment *segment = flight_at(flight, sequence);

	congestion_on_loss(&recovery->congestion, segment_weight(segment), segment->number);
	flight_move(flight, sequence, SEGMENT_LOST);
}

/*
 * The SACK ranges may leave segments out. What lies outside them has left the network one way or
 * the other, and must not keep the congestion window from the repairs that will bring it into view.
 */
static void
sort_beyond_sack(struct connection *connection, struct send_flow *flow, const struct sack *sack,
		 struct ack_totals *totals, uint64_t now_ns)
{
	struct flight *flight = &flow->flight;
	uint64_t threshold_ns = loss_threshold_ns(&flow->loss, connection_rtt(connection, flow));

	for (uint32_t name = flight->first[SEGMENT_BEYOND_SACK]; name != FLIGHT_NONE;) {
		const struct segment *segment = flight_at(flight, name);
		uint32_t sequence = flight_sequence(flight, name);

		name = segment->next;
		if (!sack_speaks_of(sack, sequence - flight->oldest))
			continue;
		if (sack_covers(sack, sequence - flight->oldest))
			mark_acked(flight, sequence, totals);
		else if (segment->sent_ns + threshold_ns <= now_ns)
			declare_lost(flight, connection_recovery(connection, flow), sequence);
	}
	for (uint32_t name = flight->first[SEGMENT_IN_FLIGHT]; name != FLIGHT_NONE;) {
		const struct segment *segment = flight_at(flight, name);
		uint32_t sequence = flight_sequence(flight, name);

		if (wrapped_before(totals->echo, segment->number))
			break;
		name = segment->next;
		/* What an earlier ack showed to be missing is only waiting out its time. */
		if (wrapped_before(flight->echo, segment->number) &&
		    !sack_speaks_of(sack, sequence - flight->oldest))
			flight_move(flight, sequence, SEGMENT_BEYOND_SACK);
	}
}

static void
take_ranges(struct connection *connection, struct send_flow *flow, const struct wire_ack *ack,
	    struct ack_totals *totals, uint64_t now_ns)
{
	struct sack sack;

	sack_read(&sack, ack);
	mark_sacked(&flow->flight, SEGMENT_IN_FLIGHT, &sack, totals);
	mark_sacked(&flow->flight, SEGMENT_LOST, &sack, totals);
	if (sack_is_partial(&sack) || flight_has(&flow->flight, SEGMENT_BEYOND_SACK))
		sort_beyond_sack(connection, flow, &sack, totals, now_ns);
}

__rte_noinline void
acknowledge_detect_loss(struct connection *connection, struct send_flow *flow, uint64_t now_ns)
{
	struct flight *flight = &flow->flight;
	struct recovery *recovery = connection_recovery(connection, flow);

	recovery->loss_deadline_ns = NEVER;
	while (flight_has(flight, SEGMENT_IN_FLIGHT)) {
		uint32_t name = flight->first[SEGMENT_IN_FLIGHT];
		const struct segment *segment = flight_at(flight, name);
		uint64_t deadline_ns =
			segment->sent_ns +
			loss_threshold_ns(&flow->loss, connection_rtt(connection, flow));

		if (!wrapped_before(segment->number, flight->echo))
			return;
		if (deadline_ns > now_ns) {
			recovery->loss_deadline_ns = deadline_ns;
			return;
		}
		declare_lost(flight, recovery, flight_sequence(flight, name));
	}
}

static inline void
take_counts(struct connection *connection, struct send_flow *flow, const struct wire_ack *ack)
{
	uint32_t consumed = newly_consumed(flow, ack);

	if ((int32_t)consumed > 0)
		flow->consumed += consumed;
	if (wrapped_before(flow->credit_limit, ack->credit_limit)) {
		flow->credit_limit = ack->credit_limit;
		connection->control.asks = 0;
	}
}

static __rte_always_inline void
take_rtt_sample(struct connection *connection, unsigned priority, const struct wire_ack *ack,
		const struct ack_totals *totals, const struct arrival *arrival)
{
	struct send_flow *flow = &connection->send[priority];
	struct recovery *recovery = connection->path.recovery[priority];
	struct congestion_sample sample = {
		.echo = ack->echo,
		.next_number = connection->next_number,
		.rtt_ns = CONGESTION_NO_RTT,
		.acked_bytes = totals->acked_bytes,
		.packet_bytes = connection->path.pmtu.packet_bytes,
		.cwnd_limit_bytes = connection->send_options.window_bytes,
		.marks = ack->congested - flow->marks,
		.beat = ack->beat,
		.now_ns = arrival->at_ns,
	};

	flow->marks = ack->congested;
	connection->control.awaited_turn = false;
	recovery->probe_from_ns = MAX(recovery->probe_from_ns, sample.now_ns);
	if (likely(totals->echo_sent_ns <= sample.now_ns && ack->delay_us != UINT16_MAX)) {
		uint64_t rtt_ns = sample.now_ns - totals->echo_sent_ns;

		rtt_on_sample(&connection->path.rtt[priority], rtt_ns);
		pmtu_on_delivery(&recovery->proof, totals->echo_body_bytes, totals->echo_sent_ns);
		/*
		 * The base RTT must not be too low. So the receiver's delay, which is not exact,
		 * stays in, and an ack that came within the poll that sent the packet has no RTT.
		 */
		if (rtt_ns)
			sample.rtt_ns = MIN(rtt_ns, CONGESTION_NO_RTT - 1);
		sample.host_wait_ns =
			saturate32(arrival->wait_ns + (ack->wait_us + ack->delay_us) * US_NS);
	}
	congestion_on_ack(&recovery->congestion, &sample);
}

/* Returns false for an echo from the future: an idle flow kept that for half the number space. */
static inline bool
take_echo(const struct connection *connection, struct flight *flight, const struct wire_ack *ack)
{
	if (unlikely(!wrapped_before(ack->echo, connection->next_number)))
		return false;
	flight->echo = ack->echo;
	return true;
}

/* Takes any ack, with all that loss recovery needs. */
static __rte_noinline void
acknowledge_listed(struct connection *connection, unsigned priority, const uint8_t *bytes,
		   const struct arrival *arrival)
{
	const struct wire_ack ack = wire_read_ack(bytes);
	struct send_flow *flow = &connection->send[priority];
	struct flight *flight = &flow->flight;
	struct ack_totals totals = { .echo = ack.echo, .echo_sent_ns = NEVER };
	bool is_refusal = flow->loss.probes > 0 && ack.duplicates == flow->loss.duplicates;
	bool has_new_credit = ack.credit_limit != flow->credit_limit;

	take_counts(connection, flow, &ack);
	if (ack.duplicates != flow->loss.duplicates)
		loss_on_duplicates(&flow->loss, &connection->path.rtt[priority], ack.duplicates,
				   flight_span(flight));
	if (!flight_span(flight))
		return;
	flight_list(flight);
	for (; flight->oldest != ack.next; flight->oldest++) {
		mark_acked(flight, flight->oldest, &totals);
		flight->credit_acked += segment_charge(flight_at(flight, flight->oldest));
	}
	retire(connection, flow);
	if (ack.range_count || flight_has(flight, SEGMENT_BEYOND_SACK))
		take_ranges(connection, flow, &ack, &totals, arrival->at_ns);
	if (totals.acked_bytes) {
		take_rtt_sample(connection, priority, &ack, &totals, arrival);
		flow->loss.probes = 0;
		flow->probe_due = false;
	} else if (is_refusal) { /* new credit means that the receiver has room again */
		flow->probe_due |= has_new_credit;
	}

	/*
	 * The ack shows that the oldest segment is missing, and probes need it to be on the lost
	 * list.
	 */
	if (flight_span(flight) && flight_at(flight, flight->oldest)->state >= SEGMENT_BEYOND_SACK)
		flight_move(flight, flight->oldest, SEGMENT_LOST);
	if (take_echo(connection, flight, &ack))
		acknowledge_detect_loss(connection, flow, arrival->at_ns);
}

/* Whether the ack shows only that segments have arrived in order, at their first attempt. */
static inline bool
is_in_order(const struct send_flow *flow, const struct wire_ack *ack)
{
	const struct flight *flight = &flow->flight;

	return !flight_has_listed(flight) && !ack->range_count &&
	       ack->duplicates == flow->loss.duplicates &&
	       (ack->next == flight->end ||
		!wrapped_before(flight_at(flight, ack->next)->number, ack->echo));
}

FLATTEN __rte_noinline void
acknowledge(struct connection *connection, unsigned priority, const uint8_t *bytes,
	    const struct arrival *arrival)
{
	const struct wire_ack ack = wire_read_ack(bytes);
	struct send_flow *flow = &connection->send[priority];
	struct flight *flight = &flow->flight;
	struct ack_totals totals = { .echo_sent_ns = NEVER };

	if (!connection_is_lossless(connection) && unlikely(!is_in_order(flow, &ack))) {
		acknowledge_listed(connection, priority, bytes, arrival);
		return;
	}
	take_counts(connection, flow, &ack);
	if (ack.next == flight->oldest)
		return;
	for (uint32_t sequence = flight->oldest; sequence != ack.next; sequence++) {
		const struct segment *segment = flight_at(flight, sequence);

		if (segment->number == ack.echo) {
			totals.echo_sent_ns = segment->sent_ns;
			totals.echo_body_bytes = segment->body_bytes;
		}
		totals.acked_bytes += segment_weight(segment);
		flight->credit_acked += segment_charge(segment);
	}
	flight->oldest = flight->unlisted = ack.next;
	flight->bytes -= totals.acked_bytes;
	take_echo(connection, flight, &ack);
	take_rtt_sample(connection, priority, &ack, &totals, arrival);
	retire(connection, flow);
}
