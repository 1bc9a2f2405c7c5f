#include "test/sim/world/device.h"

#include <errno.h>
#include <stdlib.h>

#include "support/error.h"
#include "test/sim/world/host.h"

#define RING_PACKETS 128

static struct device *
device_of(struct link_queue *queue)
{
	return container_of(queue, struct device, queue);
}

static uint64_t
full_packet_ns(const struct device *device)
{
	return MAX(1, line_time_ns(&device->line, device->queue.datagram_bytes));
}

uint64_t
device_ready_ns(const struct device *device)
{
	uint64_t backlog_ns = (RING_PACKETS - 1) * full_packet_ns(device);

	return device->line.free_at_ns - MIN(device->line.free_at_ns, backlog_ns);
}

static void
offer_slots(struct device *device)
{
	uint64_t ready_ns = device_ready_ns(device);
	uint64_t room = 0;

	if (ready_ns == 0)
		room = DEVICE_BURST;
	else if (ready_ns <= world.now_ns)
		room = 1 + (world.now_ns - ready_ns) / full_packet_ns(device);

	uint64_t most = chance(device->stinginess) ? between(0, 3) : DEVICE_BURST;

	device->queue.slot_count = MIN(room, most);
}

/* A new buffer each time, with nonsense in the members that the worker must set. */
static void
renew_slot(struct device *device, struct link_datagram *slot)
{
	free(slot->data);
	memset(slot, 0xee, sizeof(*slot));
	slot->data = malloc(device->queue.datagram_bytes);
	require(slot->data, "out of memory");
}

static uint16_t *
find_port(struct device *device, uint16_t port)
{
	for (unsigned i = 0; i < device->port_count; i++)
		if (device->ports[i] == port)
			return &device->ports[i];
	return NULL;
}

static unsigned
device_receive(struct link_queue *queue, enum link_bank bank, struct link_datagram *datagrams,
	       uint64_t now_ns __rte_unused)
{
	struct device *device = device_of(queue);
	unsigned most = chance(device->stinginess) ? between(1, 3) : DEVICE_BURST;
	unsigned count = 0;

	for (struct packet *packet; (packet = packet_take(&device->banks[bank]));) {
		device->corrupted_reads += packet->corrupted;
		packet_free(packet);
	}
	for (struct packet *packet; count < most && (packet = packet_take(&device->inbox));) {
		bool oversize = packet->length > queue->datagram_bytes;

		if (oversize || !find_port(device, packet->to_port)) {
			device->counters[oversize ? LINK_DROP_OVERSIZE : LINK_DROP_CLOSED_PORT]++;
			packet_free(packet);
			continue;
		}
		TAILQ_INSERT_TAIL(&device->banks[bank], packet, in_list);
		datagrams[count++] = (struct link_datagram){
			.data = packet->data,
			.peer = host_alias_address(packet->from, packet->from_alias,
						   packet->from_port),
			.local_port = packet->to_port,
			.length = packet->length,
			.marks = packet->marks &
				 (LINK_MARK_CONGESTED | LINK_MARK_REPORT | LINK_MARK_LOSSLESS),
			.local_id = packet->marks & LINK_MARK_REFUSED ? packet->error
								      : packet->to_alias + 1,
		};
	}
	device->counters[LINK_PACKETS_RECEIVED] += count;
	queue->more_input = count == DEVICE_BURST;
	offer_slots(device);
	return count;
}

static void
send_slot(struct device *device, const struct link_datagram *slot)
{
	struct packet model = {
		.from = container_of(device, struct host, device),
		.to = host_at(&slot->peer),
		.from_port = slot->local_port,
		.to_port = slot->peer.port,
		.from_alias = slot->local_id ? slot->local_id - 1 : 0,
		.to_alias = host_alias_at(&slot->peer),
		.marks = slot->marks,
	};

	require(model.to, "a packet for an address that nobody named");
	require(find_port(device, slot->local_port), "port %u is not bound", slot->local_port);
	expect_that(slot->local_id, <=, HOST_ALIASES);
	expect_that(slot->length, <=, device->queue.datagram_bytes);
	expect_that(slot->length, <=, model.to->device.queue.datagram_bytes);
	expect_that(slot->marks & ~LINK_MARK_HIGH_PRIORITY &
			    ~(device->queue.is_lossless ? LINK_MARK_LOSSLESS : 0),
		    ==, 0);

	struct packet *packet = packet_new(&model, slot->data, slot->length);

	packet_check(packet);
	if (device->send_error) {
		network_inject(packet_report(packet, LINK_MARK_REFUSED, device->send_error), 0);
		packet_free(packet);
		return;
	}
	device->counters[LINK_PACKETS_SENT]++;
	nat_outbound(&model.from->nat, packet);
	network_send(packet);
}

static void
gather_slot(struct link_datagram *slot)
{
	struct link_gather *gather = (struct link_gather *)slot->data;

	expect(slot->marks & LINK_MARK_LOSSLESS);
	slot->marks &= ~LINK_MARK_GATHER;
	slot->data = calloc(1, slot->length);
	require(slot->data, "out of memory");
	memcpy(mempcpy(slot->data, gather->head, gather->head_bytes), gather->body,
	       gather->body_bytes);
	free(gather);
}

static void
device_transmit(struct link_queue *queue, unsigned count, uint64_t now_ns __rte_unused)
{
	struct device *device = device_of(queue);

	expect_that(count, <=, queue->slot_count);
	for (struct link_datagram *slot = device->slots; slot < device->slots + count; slot++) {
		if (slot->length && slot->marks & LINK_MARK_GATHER)
			gather_slot(slot);
		if (slot->length)
			send_slot(device, slot);
		renew_slot(device, slot);
	}
	offer_slots(device);
}

static int
device_bind(struct link_queue *queue, uint16_t port, bool may_wait __rte_unused)
{
	struct device *device = device_of(queue);

	if (port == 0)
		do
			port = DEVICE_FIRST_FREE_PORT + device->ports_picked++ % DEVICE_FREE_PORTS;
		while (find_port(device, port));
	if (find_port(device, port))
		return error_set(-EADDRINUSE, "port %u is in use", port);
	expect_that(device->port_count, <, DEVICE_PORTS_MAX);
	device->ports[device->port_count++] = port;
	return port;
}

/* A lossless link tells every port that it may have talked to, behind all that it has sent. */
static void
hang_up(struct device *device, uint16_t port)
{
	struct packet report = { .from = container_of(device, struct host, device),
				 .from_port = port,
				 .marks = LINK_MARK_HANGUP };
	uint64_t sent_ns = line_pass(&device->line, 0);

	for (unsigned number = 1; (report.to = host_numbered(number)); number++)
		for (unsigned i = 0; i < report.to->device.port_count; i++) {
			report.to_port = report.to->device.ports[i];
			network_inject(packet_new(&report, "", 0),
				       sent_ns - world.now_ns + report.from->path.delay_ns);
		}
}

static void
device_unbind(struct link_queue *queue, uint16_t port)
{
	struct device *device = device_of(queue);
	uint16_t *bound = find_port(device, port);

	require(bound, "port %u was not bound", port);
	*bound = device->ports[--device->port_count];
	if (queue->is_lossless)
		hang_up(device, port);
}

static int
device_claim(struct weft_link *link, link_steer *steer __rte_unused, struct link_queue **queue)
{
	struct device *device = container_of(link, struct device, link);

	if (device->claimed)
		return error_set(-EBUSY, "another worker uses the link");
	device->claimed = true;
	for (unsigned i = 0; i < DEVICE_BURST; i++)
		renew_slot(device, &device->slots[i]);
	offer_slots(device);
	*queue = &device->queue;
	return 0;
}

static void
device_release(struct weft_link *link, struct link_queue *queue)
{
	struct device *device = container_of(link, struct device, link);

	expect(device->claimed && queue == &device->queue);
	for (unsigned bank = 0; bank < LINK_BANKS; bank++)
		packet_list_free(&device->banks[bank]);
	for (unsigned i = 0; i < DEVICE_BURST; i++) {
		free(device->slots[i].data);
		device->slots[i].data = NULL;
	}
	device->claimed = false;
	device->port_count = 0;
	device->ports_picked = 0;
	device->corrupted_reads = 0;
}

static int
device_resolve(struct weft_link *link __rte_unused, const char *text, struct link_address *peer)
{
	int status = link_address_parse(text, peer);

	if (status == 0 && !host_at(peer))
		return error_set(-ENETUNREACH, "no route to %s", text);
	return status < 0 ? status : 1;
}

void
device_init(struct device *device, uint16_t datagram_bytes)
{
	static const struct link_ops link_ops = { device_claim, device_release, device_resolve };
	static const struct link_queue_ops queue_ops = { device_receive, device_transmit,
							 device_bind, device_unbind };

	*device = (struct device){
		.link = { &link_ops },
		.queue = { .ops = &queue_ops,
			   .slots = device->slots,
			   .slot_capacity = DEVICE_BURST,
			   .descriptor = -1,
			   .datagram_bytes = datagram_bytes,
			   .counters = device->counters },
	};
	TAILQ_INIT(&device->inbox);
	for (unsigned bank = 0; bank < LINK_BANKS; bank++)
		TAILQ_INIT(&device->banks[bank]);
}
