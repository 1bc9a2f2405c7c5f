/* Ethernet frames, sends and time steps into one queue's net, with taps and groups open. */
#include "tap/reassembly.h"
#include "tap/taps.h"
#include "test/fuzz/fuzz.h"
#include "test/unit/net/net_fixture.h"

#define STEPS_MAX 256
#define TAP_PORT 5000
#define TAP_BUFFER_BYTES (128 * KIB)
#define LEAST_MTU 1280

/* The first byte of an input. */
enum {
	IPV6 = 1,
	TAGGED = 2,
	KERNEL_SPEAKS = 4,
	HAS_GATEWAY = 8,
	UNTAPPED = 16
};

enum step {
	FRAME,
	ELAPSE,
	SEND,
	TAP_SEND,
	TAP_TOGGLE,
	TAP_DRAIN,
	LEARN,
	RELINK,
	STEPS
};

/* What is done to a frame before it arrives. */
enum {
	MEND = 1,
	TAG = 2,
	CHECKSUM_GOOD = 4,
	TAG_STRIPPED = 8
};

enum {
	TAP_HOST,
	TAP_GROUP,
	TAP_SOURCE,
	TAP_FRAMES,
	TAPS
};

static struct net_taps taps;
static struct reassembly reassembly; /* too large to allocate for every input */
static struct tap {
	struct net_tap net;
	struct link_tap_buffer buffer;
	bool is_open;
} tap_table[TAPS];
static void *tap_memory[TAPS];

static void
check_sent(void *context, const void *frame, unsigned length)
{
	require(length >= RTE_ETHER_HDR_LEN && length <= net_frame_bytes_max(&net));
	record(context, frame, length);
}

static void
ask_kernel(void *context __rte_unused, const struct link_address *neighbour)
{
	require(link_address_is_ipv4(neighbour) == net.is_ipv4);
}

/* Below 128 on the subnet, and otherwise beyond the gateway. */
static struct link_address
host_address(unsigned host, uint16_t port)
{
	struct link_address address = net.config.subnet.address;

	address.ip[15] = host;
	if (host >= 128)
		address.ip[net.is_ipv4 ? 13 : 7]++;
	address.port = port;
	return address;
}

static struct link_address
group_address(uint16_t port)
{
	struct link_address group = address_of(net.is_ipv4 ? "239.1.2.3:1" : "[ff15::123]:1");

	group.port = port;
	return group;
}

static void
toggle_tap(unsigned kind)
{
	struct tap *tap = &tap_table[kind];
	struct link_tap_config config = {
		.frames = kind == TAP_FRAMES,
		.receives = true,
		.ttl = 1,
		.port = TAP_PORT,
		.destination = kind == TAP_HOST ? host_address(PEER_HOST, TAP_PORT)
						: group_address(TAP_PORT),
	};

	if (tap->is_open) {
		net_tap_stop(&net, &tap->net, clock_ns);
		net_tap_close(&net, &tap->net);
		tap->is_open = false;
		return;
	}
	if (kind == TAP_GROUP || kind == TAP_SOURCE)
		config.group = group_address(0);
	if (kind == TAP_SOURCE)
		config.source = host_address(PEER_HOST, 0);
	*tap = (struct tap){ .net.base = { .config = config, .buffer = &tap->buffer },
			     .buffer = { tap_memory[kind], TAP_BUFFER_BYTES },
			     .is_open = true };
	require(net_tap_open(&net, &tap->net) == 0);
	if (!link_address_is_any(&config.group))
		net_tap_join(&net, &tap->net, clock_ns);
}

static void
start(unsigned setup, bool as_peer)
{
	struct net_config config = config_at(setup & IPV6 ? OUR_SUBNET6 : OUR_SUBNET);

	if (as_peer)
		config.mac.addr_bytes[5] = config.subnet.address.ip[15] = PEER_HOST;
	if (setup & HAS_GATEWAY)
		require(!subnet_set_gateway(&config.subnet,
					    setup & IPV6 ? "2001:db8::3" : "198.18.0.3"));
	config.mtu = LEAST_MTU;
	config.vlan = setup & TAGGED ? 7 : 0;
	config.find_neighbour = setup & KERNEL_SPEAKS ? ask_kernel : NULL;
	config.send = check_sent;
	config.taps = &taps.hooks;
	net_taps_init(&taps, 1);
	memset(reassembly.partials, 0, sizeof(reassembly.partials));
	taps.reassembly = &reassembly;
	start_with(config);
	net_announce(&net, clock_ns);
	for (unsigned kind = 0; kind < TAPS; kind++) {
		tap_table[kind].is_open = false;
		if (!(setup & UNTAPPED))
			toggle_tap(kind);
	}
}

/* The fixture's mend() knows neither IPv4's options, nor IGMP, nor fragments. */
static void
mend_any(struct frame *frame)
{
	unsigned start = IP + (frame->bytes[IP] & 0xfu) * 4;
	unsigned type = get16(frame, ETHER_TYPE);
	bool is_fragment = get16(frame, IP_FRAGMENT) & rte_be_to_cpu_16(NET_FRAGMENT_BITS);

	if (type == RTE_ETHER_TYPE_IPV6 && frame->bytes[IP6_PROTOCOL] == IPPROTO_FRAGMENT) {
		put16(frame, IP6_LENGTH, frame->length - PAYLOAD6);
	} else if (type == RTE_ETHER_TYPE_IPV4 && (is_fragment || start != PAYLOAD ||
						   frame->bytes[IP4_PROTOCOL] == IPPROTO_IGMP)) {
		put16(frame, IP_LENGTH, frame->length - IP);
		mend_ip_checksum(frame);
		if (!is_fragment && frame->bytes[IP4_PROTOCOL] != IPPROTO_UDP) {
			put16(frame, start + 2, 0);
			put16(frame, start + 2, ~add_words(frame, start, frame->length, 0));
		}
	} else if (type == RTE_ETHER_TYPE_IPV4 || type == RTE_ETHER_TYPE_IPV6) {
		mend(frame);
	}
}

static void
receive_frame(struct script *script)
{
	static struct frame frame;
	unsigned treatment = take8(script);

	frame.length = take16(script) % 2048;
	memset(frame.bytes, 0, 128);
	take_bytes(script, frame.bytes, frame.length);
	if (treatment & MEND)
		mend_any(&frame);
	if (treatment & TAG && frame.length >= ETHER_TYPE) {
		memmove(frame.bytes + ETHER_TYPE + RTE_VLAN_HLEN, frame.bytes + ETHER_TYPE,
			frame.length - ETHER_TYPE);
		put16(&frame, ETHER_TYPE, RTE_ETHER_TYPE_VLAN);
		put16(&frame, ETHER_TYPE + 2, net.config.vlan);
		frame.length += RTE_VLAN_HLEN;
	}
	net_taps_capture(&net, &(struct weft_packet){ frame.bytes, .length = frame.length }, 1);
	if (!arrives_with(&frame, (treatment & CHECKSUM_GOOD ? NET_UDP_CHECKSUM_GOOD : 0) |
					  (treatment & TAG_STRIPPED ? net.config.vlan : 0)))
		return;
	require(received.local_port == OUR_PORT);
	if (received.marks & LINK_MARK_REPORT)
		return;
	require(received.length <= net.datagram_bytes);
	/* A worker answers whatever address a datagram claims. */
	frame_to(received.peer, received.data, received.length, 0);
}

static void
wait_for(uint64_t duration_ns)
{
	clock_ns += duration_ns;
	if (clock_ns >= net.deadline_ns) {
		unsigned count = run_timers(clock_ns);

		/* A timer stays due only if its reports found no room. */
		require(count <= NET_REPORTS_MAX);
		require(net.deadline_ns > clock_ns || count == NET_REPORTS_MAX);
	}
	net_tap_expire(&net, clock_ns);
}

static const uint8_t zeroes[WEFT_DATAGRAM_MAX];

static void
send_from_tap(struct tap *tap, uint32_t length)
{
	static _Alignas(8) uint8_t memory[NET_FRAGMENTS_MAX][NET_HEADER_BYTES_MAX + LEAST_MTU];
	struct iovec buffers[NET_FRAGMENTS_MAX];
	unsigned frames = net_tap_frame_count(&net, length);
	struct envelope envelope;

	require(frames <= NET_FRAGMENTS_MAX);
	if (!tap->is_open || net_tap_aim(&net, &tap->net, &envelope, clock_ns))
		return;
	for (unsigned i = 0; i < NET_FRAGMENTS_MAX; i++)
		buffers[i].iov_base = memory[i] + NET_HEADER_BYTES_MAX;
	net_tap_write(&net, &tap->net, envelope, &(struct weft_packet){ zeroes, .length = length },
		      buffers);
	for (unsigned i = 0; i < frames; i++)
		check_sent(NULL, buffers[i].iov_base, buffers[i].iov_len);
}

static void
drain_tap(struct tap *tap)
{
	struct weft_packet packets[8];
	unsigned count = tap->is_open ? link_tap_buffer_peek(&tap->buffer, packets, 8) : 0;

	for (unsigned i = 0; i < count; i++) {
		size_t offset = (const uint8_t *)packets[i].data - tap->buffer.bytes;

		require(packets[i].length <= UINT16_MAX);
		require(offset <= TAP_BUFFER_BYTES - packets[i].length);
	}
	if (count)
		link_tap_buffer_consume(&tap->buffer, count);
}

static void
run_step(struct script *script)
{
	enum step step = take8(script) % STEPS;
	unsigned value = step == FRAME ? 0 : take8(script);

	if (step == FRAME) {
		receive_frame(script);
	} else if (step == ELAPSE) {
		wait_for(scaled(value) * MS_NS);
	} else if (step == SEND) {
		frame_to(host_address(value, PEER_PORT), zeroes,
			 take16(script) % (net.datagram_bytes + 1), value & 1);
	} else if (step == TAP_SEND) {
		send_from_tap(&tap_table[value % TAP_FRAMES],
			      take16(script) % (WEFT_DATAGRAM_MAX + 1));
	} else if (step == TAP_TOGGLE) {
		toggle_tap(value % TAPS);
	} else if (step == TAP_DRAIN) {
		drain_tap(&tap_table[value % TAPS]);
	} else if (step == LEARN) {
		net_learn(&net,
			  &(struct neighbour_update){ host_address(value, 0), { { PEER_MAC } } },
			  clock_ns);
	} else {
		net_forget_neighbours(&net);
		net_announce(&net, clock_ns);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = { data, size };

	start(take8(&script), false);
	for (unsigned i = 0; script.left && i < STEPS_MAX; i++) {
		run_step(&script);
		require(net.waiting_bytes <= NET_WAITING_BYTES);
		require(net.question_count <= NET_QUESTIONS_MAX);
	}
	/* Left alone, it falls silent and holds nothing. */
	for (unsigned i = 0; net.deadline_ns != NEVER; i++) {
		require(i < 1000);
		run_timers(MAX(clock_ns, net.deadline_ns));
	}
	require(net.waiting_bytes == 0 && net.question_count == 0);
	return 0;
}

/* Seeds */

#define IGMP_QUERY \
	"01005e0000010200 000000020800" \
	"4600002400000000 01020000c6120002 e000000194040000" \
	"1164000000000000 027d0000"

static void
write_seed(unsigned setup, const struct frame *frames, unsigned count)
{
	static unsigned written;
	FILE *seed = seed_open("frames", written++);

	if (!seed)
		return;
	seed_put(seed, setup, SEND, PEER_HOST, 100, 0);
	for (const struct frame *frame = frames; frame < frames + count; frame++) {
		seed_put(seed, FRAME, MEND, frame->length & 0xff, frame->length >> 8);
		fwrite(frame->bytes, frame->length, 1, seed);
	}
	seed_put(seed, TAP_DRAIN, TAP_GROUP, ELAPSE, 0xa3, TAP_SEND, TAP_HOST, 0, 8, TAP_TOGGLE, 1);
	fclose(seed);
}

/* What a second net sends: its announcements, a datagram in fragments, and a complaint. */
static void
write_peer_seeds(unsigned setup)
{
	start(setup, true);
	write_seed(setup, sent, sent_count);
	sent_count = 0;
	send_from_tap(&tap_table[TAP_GROUP], 20);
	send_from_tap(&tap_table[TAP_GROUP], LEAST_MTU);
	write_seed(setup, sent, sent_count);

	start(setup | UNTAPPED, false);
	net_learn(&net, &(struct neighbour_update){ host_address(PEER_HOST, 0), { { PEER_MAC } } },
		  0);

	struct frame hello = hello_to(setup & IPV6 ? PEER6 : PEER, 0);

	start(setup | UNTAPPED, true);
	sent_count = 0;
	arrives(&hello);
	write_seed(setup, sent, sent_count);
}

int
LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	static const char *const known[] = { HELLO4_IN,	      PING4, IGMP_QUERY,       HELLO6_IN,
					     SOLICITATION_IN, PING6, ADVERTISEMENT_IN, QUERY };

	for (unsigned kind = 0; kind < TAPS; kind++)
		tap_memory[kind] = malloc(TAP_BUFFER_BYTES);
	for (unsigned i = 0; i < RTE_DIM(known); i++) {
		struct frame frame = frame_of(known[i]);

		write_seed(get16(&frame, ETHER_TYPE) == RTE_ETHER_TYPE_IPV6 ? IPV6 : 0, &frame, 1);
	}
	write_seed(0, (struct frame[]){ arp_from(PEER_HOST, 2), arp_from(3, 1) }, 2);
	write_peer_seeds(0);
	write_peer_seeds(IPV6);
	return 0;
}
