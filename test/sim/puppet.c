#include "test/sim/puppet.h"

#include "test/sim/model/content.h"

#define PUPPET_MESSAGE_MAX (64 * KIB)

struct puppet
puppet_make(struct app *target)
{
	return (struct puppet){
		.host = host_add(DATAGRAM_BYTES),
		.target = target->host,
		.port = PORT,
		.target_port = PORT,
		.hello = { .index = random_next(&world.random),
			   .token = random_next(&world.random),
			   .message_limit_bytes = WEFT_MESSAGE_LIMIT_MAX,
			   .timeout_ms = TIMEOUT_NS / MS_NS,
			   .credit_bytes = MIB,
			   .packet_bytes = DATAGRAM_BYTES },
		.next_number = WIRE_ORIGIN,
	};
}

void
puppet_make_impostors(const struct puppet *puppet, struct puppet impostors[IMPOSTORS])
{
	expect_that(
		weft_listen(puppet->target->worker, &puppet->target->device.link, PORT + 1, NULL),
		==, PORT + 1);
	for (unsigned i = 0; i < IMPOSTORS; i++)
		impostors[i] = *puppet;
	impostors[0].their_hello.index++;
	impostors[1].their_hello.token++;
	impostors[2].host = host_add(DATAGRAM_BYTES);
	impostors[3].port++;
	impostors[4].target_port++;
}

struct packet *
puppet_forge(struct puppet *puppet, struct forgery forgery)
{
	uint8_t bytes[LINK_DATAGRAM_MAX];
	struct wire_header header = forgery.header;

	if (header.type < WIRE_CONNECT) {
		header.index = puppet->their_hello.index;
		header.token = puppet->their_hello.token;
		header.number = puppet->next_number++;
	}

	uint8_t *at = bytes + WIRE_HEADER_BYTES;

	for (unsigned priority = 0; priority < 2; priority++) {
		const struct wire_ack *ack = forgery.acks[priority];

		if (!ack)
			continue;
		header.flags |= WIRE_FLAG_ACK(priority);
		at = wire_write_ack(at, ack);
		if (ack->range_count)
			at = mempcpy(at, ack->ranges, (size_t)ack->range_count * WIRE_RANGE_BYTES);
	}
	wire_write_header(bytes, &header);
	if (forgery.body_bytes)
		at = mempcpy(at, forgery.body, forgery.body_bytes);

	const struct packet addresses = { .from = puppet->host,
					  .to = puppet->target,
					  .from_port = puppet->port,
					  .to_port = puppet->target_port };

	return packet_new(&addresses, bytes, seal_crc(bytes, at));
}

void
puppet_send_packet(struct puppet *puppet, struct packet *packet)
{
	packet_list_free(&puppet->host->device.inbox);
	network_inject(packet, 0);
	run_for(ROUND_TRIP_NS);
}

void
puppet_send(struct puppet *puppet, struct forgery forgery)
{
	puppet_send_packet(puppet, puppet_forge(puppet, forgery));
}

struct packet *
puppet_forge_connect(struct puppet *puppet, const uint8_t *cookie)
{
	uint8_t body[WIRE_HELLO_BYTES + WIRE_COOKIE_BYTES] = { 0 };
	uint8_t *at = wire_write_hello(body, &puppet->hello);

	if (cookie)
		memcpy(at, cookie, WIRE_COOKIE_BYTES);
	return puppet_forge(puppet, FORGERY({ .type = WIRE_CONNECT, .detail = WIRE_VERSION },
					    .body = body, .body_bytes = sizeof(body)));
}

const struct packet *
puppet_heard(const struct puppet *puppet, enum wire_type type)
{
	const struct packet *packet, *last = NULL;

	TAILQ_FOREACH(packet, &puppet->host->device.inbox, in_list)
		if (packet->data[0] == type)
			last = packet;
	return last;
}

void
puppet_prove_address(struct puppet *puppet)
{
	puppet_send_packet(puppet, puppet_forge_connect(puppet, NULL));

	const struct packet *cookie = puppet_heard(puppet, WIRE_COOKIE);

	expect(cookie);
	puppet_send_packet(puppet, puppet_forge_connect(puppet, packet_parse(cookie).body));
}

struct puppet
puppet_called_by(struct app *app, struct weft_endpoint_options options)
{
	struct puppet puppet = puppet_make(app);
	uint8_t hello[WIRE_HELLO_BYTES];

	options.connect_now = true;
	puppet.party = party_connect(app, puppet.host, options);
	party_stand_in(puppet.host, app->host);
	run_until(puppet_heard(&puppet, WIRE_CONNECT), ROUND_TRIP_NS);
	puppet.target_port = puppet_heard(&puppet, WIRE_CONNECT)->from_port;
	puppet.their_hello = packet_hello(puppet_heard(&puppet, WIRE_CONNECT));
	wire_write_hello(hello, &puppet.hello);
	puppet_send(&puppet, FORGERY({ .type = WIRE_ACCEPT,
				       .detail = WIRE_VERSION,
				       .index = puppet.their_hello.index,
				       .token = puppet.their_hello.token },
				     .body = hello, .body_bytes = sizeof(hello)));
	expect(puppet.party->connected);
	return puppet;
}

void
puppet_connect(struct puppet *puppet)
{
	struct party *stand_in = party_stand_in(puppet->host, puppet->target);

	puppet_prove_address(puppet);
	expect(puppet_heard(puppet, WIRE_ACCEPT));
	puppet->their_hello = packet_hello(puppet_heard(puppet, WIRE_ACCEPT));
	puppet_send(puppet, FORGERY({ .type = WIRE_STATUS }));
	puppet->party = stand_in->peer;
	expect(puppet->party);
}

struct puppet
puppet_connected_to(struct app *app)
{
	struct puppet puppet = puppet_make(app);

	puppet_connect(&puppet);
	return puppet;
}

const uint8_t *
puppet_compose(struct puppet *puppet, uint32_t length)
{
	static uint8_t bytes[PUPPET_MESSAGE_MAX];

	content_fill(party_book(puppet->party->peer, length), 0, bytes, MIN(length, sizeof(bytes)));
	return bytes;
}

struct forgery
segment(enum wire_type type, uint32_t place, const void *body, size_t body_bytes)
{
	return FORGERY(
		{ .type = type, .detail = type == WIRE_WHOLE, .sequence = WIRE_ORIGIN + place },
		.body = body, .body_bytes = body_bytes);
}

struct wire_ack
first_ack(void)
{
	return (struct wire_ack){ .next = WIRE_ORIGIN,
				  .credit_limit = WIRE_CREDIT_ORIGIN + (uint32_t)MIB,
				  .consumed = WIRE_ORIGIN,
				  .echo = WIRE_ORIGIN - 1 };
}
