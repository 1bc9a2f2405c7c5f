#include "engine/demux.h"

#include "engine/admission.h"
#include "engine/path_probe.h"
#include "engine/prefetch.h"
#include "engine/scheduler.h"
#include "engine/steering.h"
#include "transport/connect/handshake.h"
#include "transport/rx/fragments.h"
#include "transport/rx/input.h"
#include "transport/wire/seal.h"

static struct path_addresses
addresses_of(struct attachment *attachment, const struct link_datagram *datagram)
{
	return (struct path_addresses){ attachment, datagram->peer, datagram->local_port,
					datagram->local_id };
}

static void
answer_unknown(struct weft_worker *worker, const struct path_addresses *addresses,
	       const struct wire_header *cause)
{
	const struct wire_header header = {
		.type = WIRE_UNKNOWN,
		.index = cause->index,
		.token = cause->token,
	};

	scheduler_reply(worker, addresses, &header, NULL, 0);
}

static void
on_unknown(struct weft_worker *worker, const struct path_addresses *addresses,
	   const struct wire_header *header)
{
	struct weft_endpoint *endpoint = endpoint_find_by_peer(
		worker, addresses, MATCH_HOST_AND_PORT, header->index, header->token);

	if (!endpoint) {
		transport_count(&worker->transport, DROP_UNKNOWN_ENDPOINT);
		return;
	}
	if (endpoint->connection.state == CONNECTION_CONNECT_ACK)
		handshake_on_unknown(&endpoint->connection);
	else
		connection_forgotten(&endpoint->connection);
	endpoint_touch(endpoint);
}

static void
on_stray(struct weft_worker *worker, const struct path_addresses *addresses,
	 const struct wire_packet *packet)
{
	const struct wire_header *header = &packet->header;

	if (!seal_verify(packet)) {
		transport_count(&worker->transport, DROP_CORRUPT);
	} else if (!wire_is_well_formed(header)) {
		transport_count(&worker->transport, DROP_MALFORMED);
	} else if (header->type == WIRE_CONNECT) {
		admission_on_connect(worker, addresses, packet);
	} else if (header->type == WIRE_UNKNOWN) {
		on_unknown(worker, addresses, header);
	} else {
		transport_count(&worker->transport, DROP_UNKNOWN_ENDPOINT);
		if (header->type < WIRE_CONNECT || header->type == WIRE_ACCEPT)
			answer_unknown(worker, addresses, header);
	}
}

/* The endpoint that sent the packet whose start a report quotes. */
static struct weft_endpoint *
sender_of(const struct weft_worker *worker, const struct path_addresses *addresses,
	  const struct wire_packet *quote)
{
	struct weft_endpoint *endpoint;

	if (quote->header.type != WIRE_CONNECT)
		return endpoint_find_by_peer(worker, addresses, MATCH_HOST_AND_PORT,
					     quote->header.index, quote->header.token);
	if (quote->body_bytes < WIRE_SENDER_BYTES)
		return NULL;
	endpoint = epstate_find(&worker->table,
				steering_table_index(load32(quote->body), &worker->table));
	if (!endpoint || endpoint->connection.token != load32(quote->body + sizeof(uint32_t)) ||
	    !endpoint_is_on(endpoint, addresses->attachment, &addresses->peer,
			    addresses->local_port))
		return NULL;
	return endpoint;
}

static void
on_hangup(struct weft_worker *worker, struct attachment *attachment,
	  const struct link_datagram *report)
{
	ENDPOINT_FOREACH(endpoint, worker)
		if (endpoint_is_on(endpoint, attachment, &report->peer, report->local_port)) {
			input_hangup(&endpoint->connection);
			endpoint_touch(endpoint);
		}
}

static __rte_noinline void
on_report(struct weft_worker *worker, struct attachment *attachment,
	  const struct link_datagram *report)
{
	const struct path_addresses addresses = addresses_of(attachment, report);
	struct weft_endpoint *endpoint = NULL;

	if (report->marks == LINK_MARK_HANGUP) {
		on_hangup(worker, attachment, report);
		return;
	}
	if (report->length >= WIRE_HEADER_BYTES) {
		const struct wire_packet quote = {
			.header = wire_read_header(report->data),
			.body = report->data + WIRE_HEADER_BYTES,
			.body_bytes = report->length - WIRE_HEADER_BYTES,
		};

		endpoint = sender_of(worker, &addresses, &quote);
		if (endpoint)
			input_report(&endpoint->connection, report, quote.header.type);
	}
	if (!endpoint) {
		transport_count(&worker->transport, DROP_UNKNOWN_ENDPOINT);
		return;
	}
	transport_count(&worker->transport, report->marks & LINK_MARK_REFUSED ? COUNT_LOCAL_REFUSALS
									      : COUNT_ICMP_REPORTS);
	endpoint_touch(endpoint);
}

/* The endpoint that has the header's index and token. */
static inline struct weft_endpoint *
named_by(const struct weft_worker *worker, const struct wire_header *header)
{
	struct weft_endpoint *endpoint =
		epstate_find(&worker->table, steering_table_index(header->index, &worker->table));

	return likely(endpoint && endpoint->connection.token == header->token &&
		      endpoint->connection.index == header->index)
		       ? endpoint
		       : NULL;
}

/* The endpoint that the packet is for, wherever it came from. */
static inline struct weft_endpoint *
addressee(const struct weft_worker *worker, const struct wire_header *header)
{
	struct weft_endpoint *endpoint = named_by(worker, header);

	/* In CONNECT and UNKNOWN, the index and token are not this side's. */
	if (!endpoint || header->type == WIRE_CONNECT || header->type == WIRE_UNKNOWN ||
	    connection_is_gone(&endpoint->connection))
		return NULL;
	return endpoint;
}

static inline bool
came_by_path(const struct weft_endpoint *endpoint, const struct attachment *attachment,
	     const struct link_datagram *datagram)
{
	uint8_t local_id = endpoint->connection.path.addresses.local_id;

	return endpoint_is_on(endpoint, attachment, &datagram->peer, datagram->local_port) &&
	       likely(local_id == datagram->local_id || !local_id || !datagram->local_id);
}

/* Decrypts with the keys of the endpoint addressed. Returns false if the packet was dropped. */
static __rte_noinline bool
open_sealed(struct weft_worker *worker, struct attachment *attachment,
	    struct link_datagram *datagram)
{
	const struct wire_header header = wire_read_header(datagram->data);
	struct weft_endpoint *endpoint = addressee(worker, &header);

	if (unlikely(!endpoint || !came_by_path(endpoint, attachment, datagram))) {
		const struct path_addresses addresses = addresses_of(attachment, datagram);

		if (!endpoint || !path_probe_admits(endpoint, &addresses, header.type)) {
			transport_count(&worker->transport, DROP_UNKNOWN_ENDPOINT);
			answer_unknown(worker, &addresses, &header);
			return false;
		}
	}
	return seal_open(endpoint->connection.session, &worker->transport, datagram);
}

/* Does what input_packet() has left to the engine. */
static __rte_noinline void
finish_input(struct weft_endpoint *endpoint, const struct link_datagram *datagram,
	     const struct wire_header *header, enum input_result result)
{
	const struct path_addresses addresses =
		addresses_of(endpoint_attachment(endpoint), datagram);

	if (result == INPUT_ANSWER_UNKNOWN)
		answer_unknown(endpoint_worker(endpoint), &addresses, header);
	else if (result == INPUT_PATH_PROBE)
		path_probe_input(endpoint, &addresses, header);
	if (header->type == WIRE_ACCEPT)
		endpoint_note_peer(endpoint);
}

/* Takes a packet that has no endpoint, or did not come by its endpoint's path. As demux(). */
static __rte_noinline unsigned
demux_off_path(struct weft_worker *worker, struct attachment *attachment,
	       const struct link_datagram *datagram, const struct wire_packet *packet,
	       struct arrival arrival, struct event_sink *sink)
{
	const struct path_addresses addresses = addresses_of(attachment, datagram);
	struct weft_endpoint *endpoint = addressee(worker, &packet->header);

	if (!endpoint || !path_probe_admits(endpoint, &addresses, packet->header.type)) {
		on_stray(worker, &addresses, packet);
		return 1;
	}
	endpoint_touch(endpoint);
	if (!path_probe_screen(endpoint, &addresses, packet))
		return 1;

	struct connection *connection = &endpoint->connection;
	uint64_t highest_number = connection->highest_number;
	enum input_result result = input_packet(
		connection, packet, datagram->marks & LINK_MARK_CONGESTED, arrival, sink);

	finish_input(endpoint, datagram, &packet->header, result);
	/* The number rises only for a verified packet, and never for a straggler or a replay. */
	if (connection->highest_number != highest_number)
		path_probe_follow(endpoint, &addresses);
	return result != INPUT_LATER;
}

/*
 * Returns how many datagrams were taken: the first, and perhaps fragments after it. 0 leaves the
 * first for the next poll.
 */
static __rte_noinline unsigned
demux_any(struct weft_worker *worker, struct attachment *attachment, struct link_datagram *datagram,
	  unsigned count, struct event_sink *sink)
{
	struct arrival arrival = attachment->arrival;
	struct wire_packet packet;

	if (unlikely(datagram->marks & LINK_MARK_REPORT)) {
		on_report(worker, attachment, datagram);
		return 1;
	}
	if (unlikely(!wire_parse(&packet, datagram->data, datagram->length))) {
		transport_count(&worker->transport, DROP_TRUNCATED);
		return 1;
	}
	if (unlikely(datagram->length > LINK_DATAGRAM_MAX)) {
		transport_count(&worker->transport, DROP_MALFORMED);
		return 1;
	}

	packet.verified = datagram->marks & LINK_MARK_VERIFIED;

	struct weft_endpoint *endpoint = addressee(worker, &packet.header);

	if (unlikely(!endpoint || !came_by_path(endpoint, attachment, datagram)))
		return demux_off_path(worker, attachment, datagram, &packet, arrival, sink);

	enum input_result result =
		input_packet(&endpoint->connection, &packet, datagram->marks & LINK_MARK_CONGESTED,
			     arrival, sink);

	if (unlikely(result != INPUT_DONE || packet.header.type == WIRE_ACCEPT))
		finish_input(endpoint, datagram, &packet.header, result);
	endpoint_touch(endpoint);
	if (unlikely(result == INPUT_LATER))
		return 0;
	if (packet.header.type != WIRE_MORE)
		return 1;
	return 1 + fragments_receive(&endpoint->connection, packet.header.flags & WIRE_FLAG_HIGH,
				     datagram + 1, count - 1, &attachment->arrival, sink);
}

/* Returns false, changing nothing, unless the datagram is what a steady flow expects next. */
static inline bool
demux_steady(struct weft_worker *worker, struct attachment *attachment,
	     const struct link_datagram *datagram, struct event_sink *sink)
{
	if (datagram->marks != LINK_MARK_VERIFIED || unlikely(datagram->length > LINK_DATAGRAM_MAX))
		return false;

	const struct wire_header header = wire_read_header(datagram->data);
	struct weft_endpoint *endpoint = named_by(worker, &header);

	if (unlikely(!endpoint || !came_by_path(endpoint, attachment, datagram)))
		return false;

	unsigned flows = steady_input(&endpoint->connection, datagram, &attachment->arrival, sink);

	if (likely(flows))
		endpoint_touch_flows(endpoint, flows);
	return flows;
}

/* Returns as demux_any(). */
static inline unsigned
demux(struct weft_worker *worker, struct attachment *attachment, struct link_datagram *datagram,
      unsigned count, struct event_sink *sink)
{
	if (!attachment->has_key)
		seal_verify_early(datagram);
	else if (seal_is_encrypted(datagram) && !open_sealed(worker, attachment, datagram))
		return 1;
	if (likely(demux_steady(worker, attachment, datagram, sink)))
		return 1;
	return demux_any(worker, attachment, datagram, count, sink);
}

/* The endpoint that a datagram seems to be for, or NULL. */
static const struct weft_endpoint *
guess_addressee(const struct weft_worker *worker, const struct link_datagram *datagram)
{
	if (datagram->length < WIRE_HEADER_BYTES)
		return NULL;
	return epstate_find(
		&worker->table,
		steering_table_index(wire_read_header(datagram->data).index, &worker->table));
}

/* A CONNECT may destroy an endpoint, so each is looked up afresh. */
static __rte_noinline void
prefetch_ahead(const struct weft_worker *worker, const struct link_datagram *datagram,
	       unsigned left)
{
	if (left > PREFETCH_AHEAD)
		prefetch_endpoint(guess_addressee(worker, datagram + PREFETCH_AHEAD));
	if (left > 1)
		prefetch_sending(guess_addressee(worker, datagram + 1));
}

FLATTEN unsigned
demux_burst(struct weft_worker *worker, struct attachment *attachment,
	    struct link_datagram *datagrams, unsigned count, struct event_sink *sink)
{
	unsigned taken = 0;

	for (unsigned i = 0; prefetch_pays(worker) && i < MIN(count, PREFETCH_AHEAD); i++)
		prefetch_endpoint(guess_addressee(worker, &datagrams[i]));
	for (unsigned step = 1; step && taken < count; taken += step) {
		if (prefetch_pays(worker))
			prefetch_ahead(worker, &datagrams[taken], count - taken);
		step = demux(worker, attachment, &datagrams[taken], count - taken, sink);
	}
	attachment->packets += taken;
	if (unlikely(attachment->filled_slots))
		attachment_flush(attachment, worker->transport.now_ns);
	return taken;
}
