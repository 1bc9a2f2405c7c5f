#include "test/fuzz/host.h"

#define FIRST_PICKED_PORT 50000

void
host_link_add(struct host *host, struct link_datagram datagram)
{
	if (host->inbox_count == HOST_INBOX_MAX)
		return;

	uint8_t *copy = malloc(MAX(datagram.length, 1));

	require(copy);
	datagram.data = memcpy(copy, datagram.data, datagram.length);
	host->inbox[host->inbox_count++] = datagram;
}

struct link_datagram
host_link_remove(struct host *host, unsigned index)
{
	struct link_datagram datagram = host->inbox[index];

	memmove(&host->inbox[index], &host->inbox[index + 1],
		(--host->inbox_count - index) * sizeof(datagram));
	return datagram;
}

static void
take_back(struct host *host, enum link_bank bank)
{
	for (void **data = host->banks[bank]; data < host->banks[bank] + HOST_SLOTS && *data;
	     data++) {
		free(*data);
		*data = NULL;
	}
}

static unsigned
receive(struct link_queue *queue, enum link_bank bank, struct link_datagram *datagrams,
	uint64_t now_ns __rte_unused)
{
	struct host *host = container_of(queue, struct host, queue);
	unsigned count = MIN(host->inbox_count, HOST_SLOTS);

	take_back(host, bank);
	for (unsigned i = 0; i < count; i++) {
		datagrams[i] = host_link_remove(host, 0);
		host->banks[bank][i] = datagrams[i].data;
		require(host->steer(&datagrams[i]).to <= LINK_TO_ALL);
	}
	queue->more_input = host->inbox_count > 0;
	return count;
}

static void
transmit(struct link_queue *queue, unsigned count, uint64_t now_ns __rte_unused)
{
	struct host *host = container_of(queue, struct host, queue);

	require(count <= HOST_SLOTS);
	for (const struct link_datagram *slot = host->slots; slot < host->slots + count; slot++) {
		struct link_datagram datagram = { slot->data, host->address, slot->peer.port,
						  slot->length };

		require(slot->length <= queue->datagram_bytes);
		if (!slot->length || slot->length > host->other->path_bytes)
			continue;
		datagram.peer.port = slot->local_port;
		host->overhear(host->other, &datagram);
		host_link_add(host->other, datagram);
	}
}

static int
bind_port(struct link_queue *queue, uint16_t port, bool may_wait __rte_unused)
{
	return port ? port
		    : FIRST_PICKED_PORT + container_of(queue, struct host, queue)->ports_picked++;
}

static void
unbind_port(struct link_queue *queue __rte_unused, uint16_t port __rte_unused)
{
}

static int
claim(struct weft_link *link, link_steer *steer, struct link_queue **queue)
{
	struct host *host = container_of(link, struct host, link);

	require(!host->is_claimed);
	host->is_claimed = true;
	host->steer = steer;
	host->ports_picked = 0;
	for (unsigned i = 0; i < HOST_SLOTS; i++)
		host->slots[i].data = malloc(host->queue.datagram_bytes);
	*queue = &host->queue;
	return 0;
}

static void
release(struct weft_link *link, struct link_queue *queue __rte_unused)
{
	struct host *host = container_of(link, struct host, link);

	for (unsigned bank = 0; bank < LINK_BANKS; bank++)
		take_back(host, bank);
	for (unsigned i = 0; i < HOST_SLOTS; i++)
		free(host->slots[i].data);
	host->is_claimed = false;
}

/* Packets for the alias arrive too, and READDRESS can make the answers come from it. */
static int
resolve(struct weft_link *link, const char *text, struct link_address *peer)
{
	*peer = container_of(link, struct host, link)->other->address;
	if (strcmp(text, "alias:1") == 0)
		peer->ip[sizeof(peer->ip) - 1] += 2;
	return 1;
}

void
host_link_init(struct host *host, uint16_t datagram_bytes)
{
	static const struct link_ops link_ops = { claim, release, resolve };
	static const struct link_queue_ops queue_ops = { receive, transmit, bind_port,
							 unbind_port };

	host->link.ops = &link_ops;
	host->path_bytes = datagram_bytes;
	host->queue = (struct link_queue){
		.ops = &queue_ops,
		.slots = host->slots,
		.slot_count = HOST_SLOTS,
		.slot_capacity = HOST_SLOTS,
		.descriptor = -1,
		.datagram_bytes = datagram_bytes,
		.counters = host->counters,
	};
}
