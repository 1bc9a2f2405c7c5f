#include "test/sim/world/packet.h"
#include "transport/wire/sack.h"

#include <stdio.h>
#include <stdlib.h>

#include "test/sim/world/host.h"

static LIST_HEAD(, packet) packets;

struct packet *
packet_new(const struct packet *model, const void *data, size_t length)
{
	struct packet *packet = malloc(offsetof(struct packet, data) + length);

	require(packet, "out of memory");
	memcpy(packet, model, offsetof(struct packet, data));
	memcpy(packet->data, data, length);
	packet->hop = (struct timer){ 0 };
	packet->length = length;
	LIST_INSERT_HEAD(&packets, packet, in_world);
	return packet;
}

struct packet *
packet_copy(const struct packet *packet)
{
	return packet_new(packet, packet->data, packet->length);
}

struct packet *
packet_report(const struct packet *packet, uint8_t marks, uint8_t error)
{
	const struct packet report = {
		.from = packet->to,
		.to = packet->from,
		.from_port = packet->to_port,
		.to_port = packet->from_port,
		.from_alias = packet->to_alias,
		.to_alias = packet->from_alias,
		.marks = marks,
		.error = error,
	};

	return packet_new(&report, packet->data, MIN(packet->length, 64));
}

void
packet_free(struct packet *packet)
{
	timer_set(&packet->hop, NEVER);
	LIST_REMOVE(packet, in_world);
	scribble_and_free(packet, offsetof(struct packet, data) + packet->length);
}

void
packets_begin(void)
{
	LIST_INIT(&packets);
}

void
packets_end(void)
{
	for (struct packet *packet = LIST_FIRST(&packets), *next; packet; packet = next) {
		next = LIST_NEXT(packet, in_world);
		packet_free(packet);
	}
}

struct packet *
packet_take(struct packet_list *list)
{
	struct packet *packet = TAILQ_FIRST(list);

	if (packet)
		TAILQ_REMOVE(list, packet, in_list);
	return packet;
}

void
packet_list_free(struct packet_list *list)
{
	for (struct packet *packet; (packet = packet_take(list));)
		packet_free(packet);
}

struct wire_packet
packet_parse(const struct packet *packet)
{
	struct wire_packet parsed;

	expect(wire_parse(&parsed, packet->data, packet->length));
	return parsed;
}

struct wire_header
packet_header(const struct packet *packet)
{
	expect_that(packet->length, >=, WIRE_HEADER_BYTES);
	return wire_read_header(packet->data);
}

struct wire_hello
packet_hello(const struct packet *packet)
{
	struct wire_packet parsed = packet_parse(packet);

	expect(parsed.header.type == WIRE_CONNECT || parsed.header.type == WIRE_ACCEPT);
	expect_that(parsed.body_bytes, >=, WIRE_HELLO_BYTES);
	return wire_read_hello(parsed.body);
}

bool
packet_ack(const struct packet *packet, unsigned priority, struct wire_ack *ack)
{
	const uint8_t *at = packet_parse(packet).acks[priority];

	if (at)
		*ack = wire_read_ack(at);
	return at;
}

static void
check_ranges(const struct wire_ack *ack)
{
	struct sack sack;

	expect(sack_read(&sack, ack));
}

static void
check_whole(const struct wire_packet *parsed)
{
	uint32_t offset = 0;

	expect(parsed->header.detail >= 1 && parsed->header.detail <= WIRE_MESSAGES_MAX);
	for (unsigned i = 0; i < parsed->header.detail; i++) {
		expect_that(offset + WIRE_LENGTH_BYTES, <=, parsed->body_bytes);
		offset += WIRE_LENGTH_BYTES + load16(parsed->body + offset);
	}
	expect_that(offset, ==, parsed->body_bytes);
}

static void
check_body(const struct wire_packet *parsed)
{
	switch (parsed->header.type) {
	case WIRE_WHOLE:
		check_whole(parsed);
		break;
	case WIRE_FIRST:
		expect_that(parsed->body_bytes, >=, WIRE_STRIDE_MIN);
		expect_that(load32(parsed->body) + WIRE_TOTAL_BYTES, >, parsed->body_bytes);
		break;
	case WIRE_MORE:
		expect_that(parsed->body_bytes, >, 0);
		break;
	case WIRE_RESET:
		expect(parsed->acks[WEFT_LOW] && parsed->acks[WEFT_HIGH]);
		expect_that(parsed->body_bytes, <=, WEFT_REASON_MAX);
		break;
	case WIRE_CONNECT:
		expect_that(parsed->body_bytes, ==, WIRE_HELLO_BYTES + WIRE_COOKIE_BYTES);
		break;
	case WIRE_COOKIE:
		expect_that(parsed->body_bytes, ==, WIRE_COOKIE_BYTES);
		break;
	case WIRE_ACCEPT:
		expect_that(parsed->body_bytes, ==, WIRE_HELLO_BYTES);
		break;
	case WIRE_PART:
		expect_that(parsed->body_bytes - WIRE_PART_PREFIX_BYTES - 1, <, WIRE_PART_BYTES);
		break;
	case WIRE_STATUS:
		expect(!parsed->body_bytes || parsed->header.flags == WIRE_FLAG_ASK);
		break;
	case WIRE_CHALLENGE:
	case WIRE_RESPONSE:
	case WIRE_REFUSE:
	case WIRE_UNKNOWN:
		expect_that(parsed->body_bytes, ==, 0);
		break;
	default:
		require(false, "a packet of type %u", parsed->header.type);
	}
}

static void
check_keyed(const struct packet *packet)
{
	const struct wire_header header = packet_header(packet);

	expect(wire_is_well_formed(&header));
	if (header.type < WIRE_CONNECT)
		expect_that(packet->length, >=, WIRE_HEADER_BYTES + AEAD_TAG_BYTES);
}

void
packet_check(const struct packet *packet)
{
	if (packet->from->keyring.count) {
		check_keyed(packet);
		return;
	}
	struct wire_packet parsed = packet_parse(packet);
	const struct wire_header *header = &parsed.header;

	expect(packet->marks & LINK_MARK_LOSSLESS || seal_verify(&parsed));
	expect_that(header->flags & ~WIRE_FLAGS_KNOWN, ==, 0);
	if (header->type >= WIRE_CONNECT)
		expect(header->flags == 0 && header->number == 0);
	if (wire_is_segment(header->type))
		expect_that(!(packet->marks & LINK_MARK_HIGH_PRIORITY), ==,
			    !(header->flags & WIRE_FLAG_HIGH));
	for (unsigned priority = 0; priority < 2; priority++) {
		if (!parsed.acks[priority])
			continue;

		struct wire_ack ack = wire_read_ack(parsed.acks[priority]);

		check_ranges(&ack);
	}
	check_body(&parsed);
}

static const char *
type_name(unsigned type)
{
	static const char *const names[] = {
		[WIRE_WHOLE] = "WHOLE",	      [WIRE_FIRST] = "FIRST",
		[WIRE_MORE] = "MORE",	      [WIRE_STATUS] = "STATUS",
		[WIRE_RESET] = "RESET",	      [WIRE_CONNECT] = "CONNECT",
		[WIRE_COOKIE] = "COOKIE",     [WIRE_ACCEPT] = "ACCEPT",
		[WIRE_REFUSE] = "REFUSE",     [WIRE_UNKNOWN] = "UNKNOWN",
		[WIRE_PART] = "PART",	      [WIRE_CHALLENGE] = "CHALLENGE",
		[WIRE_RESPONSE] = "RESPONSE",
	};

	return type < RTE_DIM(names) && names[type] ? names[type] : "?";
}

/* Counters are shown from their origin, which is easier to follow than across the wrap. */
static void
describe_ack(FILE *text, const uint8_t *at, unsigned priority)
{
	struct wire_ack ack = wire_read_ack(at);

	fprintf(text, " [%s next %u credit %u consumed %u echo %d", priority ? "high" : "low",
		ack.next - WIRE_ORIGIN, ack.credit_limit - WIRE_CREDIT_ORIGIN,
		ack.consumed - WIRE_ORIGIN, (int32_t)(ack.echo - WIRE_ORIGIN));
	for (unsigned i = 0; i < ack.range_count; i++)
		fprintf(text, " +%u..%u", wire_read_range(&ack, i).start,
			wire_read_range(&ack, i).end);
	fputc(']', text);
}

static void
describe(FILE *text, const struct wire_packet *parsed)
{
	const struct wire_header *header = &parsed->header;

	fprintf(text, "%s token %08x detail %u", type_name(header->type), header->token,
		header->detail);
	if (header->type < WIRE_CONNECT)
		fprintf(text, " #%u", header->number - WIRE_ORIGIN);
	if (wire_is_segment(header->type))
		fprintf(text, " %s %u", header->flags & WIRE_FLAG_HIGH ? "high" : "low",
			header->sequence - WIRE_ORIGIN);
	else if (header->sequence)
		fprintf(text, " reason %u", header->sequence);
	if (header->flags & WIRE_FLAG_STARVED)
		fputs(" STARVED", text);
	if (header->flags & WIRE_FLAG_ASK)
		fputs(" ASK", text);
	for (unsigned priority = 0; priority < 2; priority++)
		if (parsed->acks[priority])
			describe_ack(text, parsed->acks[priority], priority);
}

void
packet_trace(const struct packet *packet, const char *fate)
{
	if (!world.tracing)
		return;

	char line[512] = "";
	FILE *text = fmemopen(line, sizeof(line) - 1, "w");
	struct wire_packet parsed;

	require(text, "out of memory");
	if (wire_parse(&parsed, packet->data, packet->length))
		describe(text, &parsed);
	fclose(text);
	world_print("host %u > %u %-9s %5u B %s (%u:%u > %u:%u)", packet->from->number,
		    packet->to->number, fate, packet->length, line, packet->from_alias,
		    packet->from_port, packet->to_alias, packet->to_port);
}
