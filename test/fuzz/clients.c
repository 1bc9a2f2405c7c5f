/*
 * A server's client writes what the script says to its channel: records, requests, or bytes at any
 * place. It must not reach another client's port or data, and that one must go on working.
 */
#include <errno.h>

#include "test/fuzz/fuzz.h"
#include "test/support/served_link.h"

#define GOOD_PORT 7400
#define FAR 2

/* The first page, and the start of the first large block that each side writes. */
#define AREAS 3

enum step {
	STEP_RECORD,
	STEP_DATAGRAM,
	STEP_REQUEST,
	STEP_SCRIBBLE,
	STEP_HEADER,
	STEP_ARRIVAL,
	STEP_POLL,
	STEP_SLEEP,
	STEP_SLOTS,
	STEPS,
};

static const char secret[] = "only for the good client";
static struct bare_client good;
static unsigned good_sent;
static uint8_t bytes[CHANNEL_RECORD_MAX_BYTES];

static void
check_transmission(const struct link_datagram *datagram)
{
	require(datagram->length && datagram->length <= DEVICE_DATAGRAM_BYTES);
	require(!(datagram->marks & ~LINK_MARK_HIGH_PRIORITY));
	if (datagram->local_port != GOOD_PORT)
		return;
	require(datagram->length == sizeof(secret) &&
		!memcmp(datagram->data, secret, sizeof(secret)));
	good_sent++;
}

/* Ports are mostly the good client's and its neighbours. */
static uint16_t
take_port(struct script *script)
{
	unsigned choice = take8(script);

	return choice < 200 ? GOOD_PORT + choice % 4 : take16(script);
}

static uint8_t *
area_of(const struct bare_client *client, unsigned area)
{
	static const size_t offsets[AREAS] = { 0, 64 * KIB, 64 * KIB + MIB };

	return client->channel.writer.memory + offsets[area % AREAS];
}

static void
take_step(struct script *script, struct bare_client *bad)
{
	unsigned step = take8(script) % STEPS, choice = take8(script);
	uint32_t length = RTE_MIN(scaled(take8(script)), sizeof(bytes));
	uint16_t port = take_port(script);

	if (step == STEP_RECORD) {
		take_bytes(script, bytes, MIN(length, 32));
		client_write(bad, choice % 4, bytes, length);
	} else if (step == STEP_DATAGRAM) {
		shared_write_datagram(
			&bad->channel,
			&(struct link_datagram){ bytes, served_host(choice, take_port(script)),
						 port, MIN(length, 2000), take8(script) });
	} else if (step == STEP_REQUEST) {
		client_write(bad, choice % 2 ? SHARED_BIND : SHARED_UNBIND,
			     &(struct shared_request){ (uint64_t)(choice / 2) << 32, port, choice },
			     sizeof(struct shared_request));
	} else if (step == STEP_SCRIBBLE) {
		take_bytes(script, area_of(bad, choice) + take16(script) % 4064, MIN(length, 32));
	} else if (step == STEP_HEADER) {
		*(channel_header *)bad->channel.writer.at =
			bad->channel.writer.tag | choice << 8 | take16(script) << 16;
	} else if (step == STEP_ARRIVAL && port != GOOD_PORT) {
		served_arrives(choice, port, bytes, MIN(length, DEVICE_DATAGRAM_BYTES));
	} else if (step == STEP_POLL) {
		served_poll(length * US_NS);
	} else if (step == STEP_SLEEP) {
		served_sleep_and_poll();
	} else if (step == STEP_SLOTS) {
		served_offer_slots(choice % (DEVICE_SLOTS + 1));
	}
}

/* The other may send to the good client's port, like anyone, but only from a port of its own. */
static void
check_good_client(void)
{
	struct link_datagram datagram;
	bool has_secret = false;

	served_offer_slots(DEVICE_SLOTS);
	good_sent = 0;
	require(client_send(&good, GOOD_PORT, served_host(FAR, 9), secret));
	for (unsigned i = 0; i < 3; i++)
		served_poll(MS_NS);
	require(good_sent == 1);
	while (client_receive(&good, &datagram))
		require(datagram.peer.port != GOOD_PORT && !datagram.marks);
	served_arrives(FAR, GOOD_PORT, secret, sizeof(secret));
	while (client_receive(&good, &datagram))
		has_secret |= datagram.length == sizeof(secret) && datagram.peer.port == 9;
	require(has_secret);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = { data, size };
	struct bare_client bad = client_attach();

	memset(bytes, 0, sizeof(bytes));
	while (script.left)
		take_step(&script, &bad);
	check_good_client();
	/* The script itself could hold the secret. */
	for (unsigned area = 0; area < AREAS && !memmem(data, size, secret, 8); area++)
		require(!memmem(area_of(&bad, area), 4096, secret, sizeof(secret)));
	client_leave(&bad);
	require(client_info(&good)->port_count == 1);
	return 0;
}

static void
finish(void)
{
	client_leave(&good);
	served_close();
}

int
LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	FILE *seed = seed_open("talk", 0);

	served_open(check_transmission);
	good = client_attach();
	require(client_bind(&good, GOOD_PORT) == 0 && atexit(finish) == 0);
	if (!seed)
		return 0;
	seed_put(seed, STEP_REQUEST, 3, 0, 1, STEP_POLL, 0, 0x4f, 0);
	for (uint8_t host = 1; host < 4; host++)
		seed_put(seed, STEP_DATAGRAM, host, 0x6f, 1, 0, 0, STEP_ARRIVAL, host, 0x6f, 1);
	seed_put(seed, STEP_SLEEP, 0, 0, 0, STEP_HEADER, 3, 0, 0, 0xff, 0xff, STEP_POLL, 0, 1, 0);
	return fclose(seed);
}
