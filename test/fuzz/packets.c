/*
 * Two workers talk, and the input drives their applications, the clock and the network between
 * them. It also alters their packets and forges its own, which are then made to pass for real.
 */
#include "crypto/keyring.h"
#include "test/fuzz/host.h"
#include "transport/wire/seal.h"

#define STEPS_MAX 200
#define ROUND_NS (20 * US_NS)

/* A step is four bytes: its kind, whom it concerns, and two values. */
enum step {
	RUN,
	WAIT,
	POLL,
	PROGRESS,
	LISTEN,
	HABITS,
	STARVE,
	RESTART,
	NARROW_PATH,
	FORGE, /* the packet's bytes follow */
	/* On a packet that is on its way. */
	DROP,
	DELAY,
	DUPLICATE,
	MARK,
	READDRESS,
	REPORT,
	ALTER,
	RESIZE,
	/* On an endpoint. */
	CONNECT,
	SEND,
	SEND_MANY,
	PAUSE,
	RESUME,
	RELEASE,
	CLOSE,
	CONFIRM,
	RESET,
	FREE,
	STEPS,
};

/* What a forged packet takes from the real ones. */
enum {
	FIX_SEAL = 1,
	FIX_RECEIVER = 2,
	FIX_COUNTERS = 4,
	FIX_COOKIE = 8,
	FIX_ACKS = 16
};

#define SETUP_KEYS 8

static struct host hosts[2];

/* The latest that was on its way to each host. */
static struct overheard {
	struct link_datagram route;
	struct wire_header header;
	uint8_t acks[2][WIRE_ACK_BYTES];
	uint8_t cookie[WIRE_COOKIE_BYTES];
} overheard[2];

/* Makes a changed packet pass the checksum. With keys, that helps only in the handshake. */
static void
reseal(struct link_datagram *packet)
{
	if (packet->length >= WIRE_TRAILER_BYTES)
		seal_crc(packet->data, packet->data + packet->length - WIRE_TRAILER_BYTES);
}

static void
overhear(struct host *receiver, const struct link_datagram *datagram)
{
	struct overheard *latest = &overheard[receiver - hosts];
	struct wire_packet packet;

	if (receiver->link.keyring && datagram->data[0] < WIRE_CONNECT)
		packet = (struct wire_packet){ .header = wire_read_header(datagram->data) };
	else
		require(wire_parse(&packet, datagram->data, datagram->length));
	require(wire_is_well_formed(&packet.header));
	latest->route = *datagram;
	if (packet.header.type == WIRE_COOKIE)
		memcpy(latest->cookie, packet.body, WIRE_COOKIE_BYTES);
	if (packet.header.type != WIRE_CONNECT)
		latest->header = packet.header;
	for (unsigned priority = 0; priority < 2; priority++)
		if (packet.acks[priority])
			memcpy(latest->acks[priority], packet.acks[priority], WIRE_ACK_BYTES);
}

/* The forged counters are taken as distances from the real ones. */
static void
fix_acks(struct link_datagram *forged, const struct overheard *latest)
{
	struct wire_packet packet;

	if (!wire_parse(&packet, forged->data, forged->length))
		return;
	for (unsigned priority = 0; priority < 2; priority++) {
		if (!packet.acks[priority])
			continue;

		struct wire_ack real = wire_read_ack(latest->acks[priority]);
		struct wire_ack ack = wire_read_ack(packet.acks[priority]);

		ack.next += real.next;
		ack.credit_limit += real.credit_limit;
		ack.consumed += real.consumed;
		ack.echo += real.echo;
		wire_write_ack((uint8_t *)packet.acks[priority], &ack);
	}
}

/* With keys, whatever is forged, messages must still be as they were sent. */
static void
distrust(void)
{
	if (!hosts[0].link.keyring)
		hosts[0].trusts_peer = hosts[1].trusts_peer = false;
}

static void
forge(struct host *host, struct script *script, unsigned fixes, unsigned length, unsigned padding)
{
	static uint8_t bytes[HOST_DATAGRAM_MAX];
	const struct overheard *latest = &overheard[host - hosts];
	struct link_datagram packet = latest->route;

	packet.data = memset(bytes, 0, sizeof(bytes));
	packet.length = MIN(length + padding, host->queue.datagram_bytes);
	take_bytes(script, bytes, length);

	struct wire_header header = wire_read_header(bytes);

	if (fixes & FIX_RECEIVER) {
		header.index = latest->header.index;
		header.token = latest->header.token;
	}
	if (fixes & FIX_COUNTERS) {
		header.number += latest->header.number;
		header.sequence += latest->header.sequence;
	}
	wire_write_header(bytes, &header);
	if (fixes & FIX_COOKIE)
		memcpy(bytes + WIRE_HEADER_BYTES + WIRE_HELLO_BYTES,
		       overheard[host->other - hosts].cookie, WIRE_COOKIE_BYTES);
	if (fixes & FIX_ACKS)
		fix_acks(&packet, latest);
	if (fixes & FIX_SEAL)
		reseal(&packet);
	host_link_add(host, packet);
	distrust();
}

static void
disturb(struct host *host, enum step step, unsigned index, unsigned a, unsigned b)
{
	static uint8_t bytes[HOST_DATAGRAM_MAX];
	struct link_datagram *packet = &host->inbox[index];
	struct link_datagram copy = *packet;

	copy.data = memcpy(memset(bytes, 0, sizeof(bytes)), packet->data, packet->length);
	if (step == MARK) {
		packet->marks |= LINK_MARK_CONGESTED;
	} else if (step == READDRESS) {
		packet->peer.port += a & 1;
		packet->peer.ip[sizeof(packet->peer.ip) - 1] += a & 2;
		packet->local_id = b % 3;
	} else if (step == ALTER && packet->length) {
		packet->data[a % packet->length] += b;
		reseal(packet);
		distrust();
	} else if (step == REPORT) {
		/* ICMP quotes it to its sender. */
		copy.marks = a % 4 == 3 ? LINK_MARK_REFUSED : LINK_MARK_PORT_CLOSED << a % 4;
		copy.error = a;
		copy.length = MIN(copy.length, b);
		copy.peer = host->address;
		copy.peer.port = packet->local_port;
		copy.local_port = packet->peer.port;
		host_link_add(host->other, copy);
	} else if (step == RESIZE) {
		copy.length = (a | b << 8) % (host->queue.datagram_bytes + 1);
		reseal(&copy);
		distrust();
	}
	if (step == DROP || step == DELAY || step == RESIZE)
		free(host_link_remove(host, index).data);
	if (step == DUPLICATE || step == DELAY || step == RESIZE)
		host_link_add(host, copy);
}

static void
call(struct host *host, struct handle *handle, enum step step, unsigned a, unsigned b)
{
	if (step == SEND)
		host_send(host, handle, scaled(a) + (b >> 4), b & 0xf);
	for (unsigned i = 0; step == SEND_MANY && i < a; i++)
		host_send(host, handle, b >> 4, b & 0xf);
	if (step == PAUSE)
		weft_pause(handle->endpoint, a & 1);
	else if (step == RESUME)
		weft_resume(handle->endpoint, a & 1);
	else if (step == RELEASE)
		host_release(handle);
	else if (step == CLOSE)
		weft_close(handle->endpoint);
	else if (step == CONFIRM)
		weft_confirm(handle->endpoint);
	else if (step == RESET)
		weft_reset(handle->endpoint, a & 1 ? "a reason" : NULL);
	else if (step == FREE)
		host_free(handle);
}

/* With `leaps`, time goes on to the next timer whenever the network is empty. */
static void
run(unsigned rounds, bool leaps)
{
	while (rounds--) {
		host_poll(&hosts[0], UINT_MAX);
		host_poll(&hosts[1], UINT_MAX);

		uint64_t due_ns = MIN(worker_deadline_ns(hosts[0].worker),
				      worker_deadline_ns(hosts[1].worker));

		virtual_now_ns += ROUND_NS;
		if (leaps && due_ns != NEVER && !hosts[0].inbox_count && !hosts[1].inbox_count)
			virtual_now_ns = MAX(virtual_now_ns, due_ns);
	}
}

static void
run_step(struct script *script)
{
	enum step step = take8(script) % STEPS;
	unsigned whom = take8(script), a = take8(script), b = take8(script);
	struct host *host = &hosts[whom & 1];
	struct handle *handle = &host->handles[(whom >> 1) % HOST_ENDPOINTS];

	if (step == RUN) {
		run(a % 32, b & 1);
	} else if (step == WAIT) {
		virtual_now_ns += scaled(a) * (b & 1 ? 100 * US_NS : US_NS);
	} else if (step == POLL) {
		host_poll(host, a);
	} else if (step == PROGRESS) {
		weft_progress(host->worker);
	} else if (step == LISTEN) {
		host_listen(host, a);
	} else if (step == HABITS) {
		host->habits = a;
	} else if (step == STARVE) {
		host->memory.failing = a & 1;
	} else if (step == RESTART) {
		host_stop(host, a & 1);
		host_start(host);
	} else if (step == NARROW_PATH) {
		host->path_bytes = a & 1 ? LINK_DATAGRAM_MIN : host->queue.datagram_bytes;
	} else if (step == FORGE) {
		forge(host, script, b, a, scaled(whom >> 1) * 8);
	} else if (step < CONNECT) {
		if (host->inbox_count)
			disturb(host, step, (whom >> 1) % host->inbox_count, a, b);
	} else if (handle->endpoint) {
		call(host, handle, step, a, b);
	} else if (step == CONNECT) {
		host_connect(host, handle, a);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = { data, size };
	unsigned setup = take8(&script);
	struct keyring keyring = { aead_ipsec_mb() ? aead_ipsec_mb() : &aead_openssl, 5, 1 };

	virtual_now_ns = SECOND_NS;
	for (unsigned i = 0; i < 2; i++) {
		hosts[i] = (struct host){ .other = &hosts[!i],
					  .address.port = HOST_PORT,
					  .overhear = overhear,
					  .random_state = i + 1,
					  .trusts_peer = true };
		link_address_set_ipv4(&hosts[i].address, htobe32(0xc6120001 + i));
		host_link_init(&hosts[i], setup & 1 ? HOST_DATAGRAM_MAX : 1472);
		hosts[i].link.keyring = setup & SETUP_KEYS ? &keyring : NULL;
		host_start(&hosts[i]);
	}
	for (unsigned i = 0; i < 2; i++)
		overheard[i] =
			(struct overheard){ .route = { NULL, hosts[!i].address, HOST_PORT } };
	for (unsigned i = 0; script.left && i < STEPS_MAX; i++)
		run_step(&script);
	run(4, false);
	for (unsigned i = 0; i < 2; i++)
		host_stop(&hosts[i], setup & 2 << i);
	for (unsigned i = 0; i < 2; i++)
		while (hosts[i].inbox_count)
			free(host_link_remove(&hosts[i], 0).data);
	return 0;
}

/* Seeds */

#define ROUNDS(count) RUN, 0, count, 1
#define EVERY_FIX (FIX_SEAL | FIX_RECEIVER | FIX_COUNTERS | FIX_ACKS)

static void
put_forgery(FILE *seed, enum wire_type type)
{
	const struct wire_hello hello = { 1,
					  2,
					  .message_limit_bytes = 4096,
					  .timeout_ms = 1000,
					  .credit_bytes = WIRE_CREDIT_MIN,
					  .packet_bytes = 1472 };
	bool is_handshake = type >= WIRE_CONNECT;
	const struct wire_header header = { type, is_handshake ? 0 : WIRE_FLAG_ACK(WEFT_LOW),
					    .detail = WIRE_VERSION, /* or as many messages */
					    .number = 1, .sequence = 1 };
	uint8_t bytes[WIRE_HEADER_BYTES + WIRE_HELLO_BYTES + WIRE_COOKIE_BYTES +
		      WIRE_TRAILER_BYTES] = { 0 };
	uint8_t *body = wire_write_header(bytes, &header);

	if (is_handshake)
		wire_write_hello(body, &hello);
	else if (type == WIRE_FIRST)
		store32(body + WIRE_ACK_BYTES, 5000);
	else
		store16(body + WIRE_ACK_BYTES, bytes + sizeof(bytes) - body - WIRE_ACK_BYTES -
						       WIRE_LENGTH_BYTES - WIRE_TRAILER_BYTES);
	/* A connect needs the cookie that its first try earns. */
	for (unsigned i = 0; i < 2; i++) {
		seed_put(seed, FORGE, 1, sizeof(bytes),
			 type == WIRE_CONNECT ? FIX_SEAL | FIX_COOKIE : EVERY_FIX);
		fwrite(bytes, sizeof(bytes), 1, seed);
		seed_put(seed, ROUNDS(2));
	}
}

static void
write_seed(unsigned variant, unsigned setup)
{
	static const uint8_t types[] = { WIRE_WHOLE,   WIRE_FIRST,  WIRE_MORE,	  WIRE_PART,
					 WIRE_STATUS,  WIRE_RESET,  WIRE_CONNECT, WIRE_COOKIE,
					 WIRE_ACCEPT,  WIRE_REFUSE, WIRE_UNKNOWN, WIRE_CHALLENGE,
					 WIRE_RESPONSE };
	unsigned mode = variant % 3 * WEFT_BUFFERED;
	FILE *seed = seed_open(setup ? "keys" : "packets", variant);

	if (!seed)
		return;
	seed_put(seed, (variant & 1) | setup, HABITS, 1, variant % 7, 0, CONNECT, 0, variant & 2,
		 0);
	if (variant & 2)
		seed_put(seed, CONNECT, 1, 3, 0);
	seed_put(seed, SEND, 0, 0x25, mode, POLL, 0, 8, 0, ALTER, 1, 30, 0, ROUNDS(8));
	seed_put(seed, SEND, 1, 0x25, 0, SEND_MANY, 0, 20, 0x31, ROUNDS(4));
	/* A packet from a new port, and the response to the challenge that it draws. */
	seed_put(seed, SEND, 0, 1, 0, POLL, 0, 8, 0, READDRESS, 1, 1, 0, POLL, 1, 8, 0, POLL, 0, 8,
		 0, READDRESS, 1, 1, 0, ROUNDS(4));
	if (variant < RTE_DIM(types))
		put_forgery(seed, types[variant]);
	seed_put(seed, SEND, 0, 0xb9, mode, POLL, 0, 8, 0, DROP, 3, 0, 0, DELAY, 1, 0, 0, ALTER, 1,
		 20, 0, POLL, 1, 8, 0, ALTER, 0, 20, 0, ROUNDS(12));
	if (variant >= RTE_DIM(types))
		seed_put(seed, NARROW_PATH, 1, 1, 0, SEND, 0, 0xbf, mode, ROUNDS(31), ROUNDS(20),
			 POLL, 0, 8, 0, ALTER, 1, 22, 0, ROUNDS(31), ROUNDS(31));
	seed_put(seed, RELEASE, 1, 0, 0, CLOSE, 0, 0, 0, CLOSE, 1, 0, 0, ROUNDS(8));
	fclose(seed);
}

/* More long messages than the budget has room for, at a reader that keeps or ignores them. */
static void
write_crowded_seed(unsigned variant)
{
	FILE *seed = seed_open("crowded", variant);

	if (!seed)
		return;
	seed_put(seed, 1, HABITS, 1, HABIT_RETAIN, 0);
	for (unsigned whom = 0; whom < 6; whom += 2)
		seed_put(seed, CONNECT, whom, 0, 0, SEND, whom, 0xdc, WEFT_DIRECT, SEND, whom, 0xa9,
			 WEFT_BUFFERED | WEFT_HIGH);
	seed_put(seed, ROUNDS(6), variant & 1 ? PAUSE : RESET, 3, 0, 0, ROUNDS(10));
	seed_put(seed, SEND, 0, 0xb9, WEFT_HIGH, POLL, 0, 8, 0, REPORT, 1, variant, 64, ROUNDS(10));
	seed_put(seed, RELEASE, 1, 0, 0, RESUME, 3, 0, 0, ROUNDS(31), RELEASE, 3, 0, 0, ROUNDS(31));
	fclose(seed);
}

int
LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	for (unsigned variant = 0; variant < 16; variant++) {
		write_seed(variant, 0);
		write_seed(variant, SETUP_KEYS);
	}
	for (unsigned variant = 0; variant < 3; variant++)
		write_crowded_seed(variant);
	return 0;
}
