/* A served queue's data path: from clients to the link, and from the link to its ports' owners. */
#include "drivers/hash.h"
#include "drivers/serve/server.h"
#include "drivers/steering/steering.h"
#include "drivers/wrapper.h"

#define RELAY_BURST 32

/* A device that takes nothing for this long must not hold up requests and local traffic too. */
#define STUCK_AFTER_NS (10 * MS_NS)

/* About as long as lib/net asks for a neighbour. */
#define SILENT_HOST_NS SECOND_NS

static void
drop(struct served_queue *self, struct served_client *client, enum client_counter reason)
{
	client->info.counters[reason]++;
	link_count(self->queue.counters, LINK_DROP_FOR_CLIENTS, 1);
}

static inline struct silent_host
host_of(const struct link_address *address)
{
	return (struct silent_host){ .key = (uint32_t)hash_ip(address->ip, 0) | 1,
				     .place = address->ip[14] << 8 | address->ip[15] };
}

static inline bool
was_heard(const struct served_queue *self, const struct silent_host *host)
{
	return self->heard_hosts[host->place] == host->key;
}

/*
 * The link can ask for only so many neighbours' MAC addresses at once. A client that sweeps the
 * subnet would keep all the others from reaching a new host, so each may call only some silent
 * ones.
 */
static __rte_noinline bool
may_call(const struct served_queue *self, struct served_client *client,
	 const struct link_address *peer, uint64_t now_ns)
{
	struct silent_host host = host_of(peer), *vacant = NULL;

	if (!subnet_is_neighbour(&self->server->subnet, peer))
		return true;
	for (struct silent_host *other = client->silent_hosts;
	     other < client->silent_hosts + CLIENT_CALLS_MAX; other++) {
		if (!other->key || now_ns - other->since_ns > SILENT_HOST_NS ||
		    was_heard(self, other))
			vacant = other;
		else if (other->key == host.key)
			return true;
	}
	host.since_ns = now_ns;
	if (vacant)
		*vacant = host;
	return vacant;
}

static inline bool
is_local(const struct served_queue *self, const struct link_datagram *datagram)
{
	return link_address_same_host(&datagram->peer, &self->server->subnet.address);
}

/* What a burst from the clients has led to so far. */
struct outgoing {
	unsigned slot_count;
	unsigned local_count;
	struct link_datagram local[RELAY_BURST];
};

/* Returns CLIENT_PACKETS_SENT, or the reason to drop it. */
static inline enum client_counter
route(struct served_queue *self, struct served_client *client, const struct link_datagram *datagram,
      struct outgoing *outgoing, uint64_t now_ns)
{
	const struct silent_host host = host_of(&datagram->peer);

	if (unlikely(!client_has_port(self, client, datagram->local_port)))
		return CLIENT_DROP_FOREIGN_PORT;
	if (is_local(self, datagram)) {
		outgoing->local[outgoing->local_count++] = *datagram;
		return CLIENT_PACKETS_SENT;
	}
	if (unlikely(outgoing->slot_count == self->inner->slot_count))
		return CLIENT_DROP_UNSENT;
	if (unlikely(!was_heard(self, &host)) && !may_call(self, client, &datagram->peer, now_ns))
		return CLIENT_DROP_SILENT_HOSTS;

	struct link_datagram *slot = &self->inner->slots[outgoing->slot_count++];
	uint8_t *data = memcpy(slot->data, datagram->data, datagram->length);

	*slot = *datagram;
	slot->data = data;
	slot->marks &= LINK_MARK_HIGH_PRIORITY;
	return CLIENT_PACKETS_SENT;
}

static __rte_noinline void
send_burst(struct served_queue *self, const struct channel_burst *burst, uint64_t now_ns)
{
	struct outgoing outgoing;

	outgoing.slot_count = outgoing.local_count = 0;
	for (const struct channel_input *input = burst->inputs;
	     input < burst->inputs + burst->count; input++) {
		struct served_client *client = (struct served_client *)input->member;
		struct link_datagram datagram;

		if (unlikely(!input->record.data)) {
			client_remove(self, client);
		} else if (unlikely(input->record.label != SHARED_DATAGRAM)) {
			client_on_request(self, client, &input->record, now_ns);
		} else if (unlikely(!shared_read_datagram(&input->record,
							  self->queue.datagram_bytes, &datagram))) {
			drop(self, client, CLIENT_DROP_MALFORMED);
		} else {
			enum client_counter fate =
				route(self, client, &datagram, &outgoing, now_ns);

			if (unlikely(fate != CLIENT_PACKETS_SENT)) {
				drop(self, client, fate);
				continue;
			}
			client->info.counters[CLIENT_PACKETS_SENT]++;
			client->info.counters[CLIENT_SENT_BYTES] += datagram.length;
		}
	}
	if (outgoing.slot_count)
		self->inner->ops->transmit(self->inner, outgoing.slot_count, now_ns);
	if (outgoing.local_count)
		steering_loop_back(self->inner, outgoing.local, outgoing.local_count);
	link_count(self->queue.counters, LINK_PACKETS_RELAYED,
		   outgoing.slot_count + outgoing.local_count);
}

/* Clients' datagrams wait in their own rings while the device is full, which slows each client. */
static inline void
send_for_clients(struct served_queue *self, uint64_t now_ns)
{
	unsigned room = MIN(self->inner->slot_count, RELAY_BURST);
	bool has_more;

	if (likely(room))
		self->had_slots_ns = now_ns;
	else if (now_ns - self->had_slots_ns > STUCK_AFTER_NS)
		room = RELAY_BURST;

	const struct channel_burst *burst =
		channel_set_receive(&self->channels, LINK_BANK_POLL, room, now_ns, &has_more);

	if (burst->count)
		send_burst(self, burst, now_ns);
}

/* Among the queues of one client's link, the datagram's own saves the client from passing it on. */
static __rte_noinline struct served_client *
choose_sibling(const struct served_queue *self, const struct binding *first,
	       const struct link_datagram *datagram)
{
	const struct link_steering steering = self->steer(datagram);

	for (const struct binding *binding = first; binding; binding = binding->next)
		if (steering.to == LINK_TO_QUEUE && binding->client->queue_id == steering.value)
			return binding->client;
	return first->client;
}

/* Gives the clients their datagrams, and returns how many are left for the worker. */
static __rte_noinline unsigned
deliver_burst(struct served_queue *self, struct link_datagram *datagrams, unsigned count)
{
	struct served_client *written[LINK_BURST];
	unsigned kept = 0, relayed = 0, client_count = 0;

	for (const struct link_datagram *datagram = datagrams; datagram < datagrams + count;
	     datagram++) {
		const struct binding *binding = self->bindings[datagram->local_port];

		if (!binding) {
			datagrams[kept++] = *datagram;
			continue;
		}

		struct served_client *client = unlikely(binding->next)
						       ? choose_sibling(self, binding, datagram)
						       : binding->client;
		const struct silent_host host = host_of(&datagram->peer);

		if (likely(!(datagram->marks & (LINK_MARK_UNREACHABLE | LINK_MARK_TOO_BIG))))
			self->heard_hosts[host.place] = host.key;
		else if (datagram->marks & LINK_MARK_UNREACHABLE)
			self->heard_hosts[host.place] = 0;
		if (unlikely(!shared_write_datagram(&client->member.channel, datagram))) {
			drop(self, client, CLIENT_DROP_BEHIND);
			continue;
		}
		relayed++;
		client->info.counters[CLIENT_PACKETS_RECEIVED]++;
		client->info.counters[CLIENT_RECEIVED_BYTES] += datagram->length;
		if (!client_count || written[client_count - 1] != client)
			written[client_count++] = client;
	}
	for (unsigned i = 0; i < client_count; i++)
		channel_set_flush(&self->channels, &written[i]->member);
	link_count(self->queue.counters, LINK_PACKETS_RELAYED, relayed);
	return kept;
}

unsigned
relay_receive(struct link_queue *queue, enum link_bank bank, struct link_datagram *datagrams,
	      uint64_t now_ns)
{
	struct served_queue *self = (struct served_queue *)queue;

	send_for_clients(self, now_ns);

	unsigned count = self->inner->ops->receive(self->inner, bank, datagrams, now_ns);

	wrapper_mirror(queue, self->inner);
	queue->more_input = self->inner->more_input;
	return count ? deliver_burst(self, datagrams, count) : 0;
}

void
relay_transmit(struct link_queue *queue, unsigned count, uint64_t now_ns)
{
	struct served_queue *self = (struct served_queue *)queue;

	for (struct link_datagram *slot = queue->slots; slot < queue->slots + count; slot++) {
		if (likely(!slot->length || !is_local(self, slot)))
			continue;
		steering_loop_back(self->inner, slot, 1);
		slot->length = 0;
	}
	self->inner->ops->transmit(self->inner, count, now_ns);
	wrapper_mirror(queue, self->inner);
}

uint64_t
relay_prepare_sleep(struct link_queue *queue, uint64_t now_ns)
{
	struct served_queue *self = (struct served_queue *)queue;
	uint64_t deadline_ns = wrapper_prepare_sleep(self->inner, now_ns);

	wrapper_mirror(queue, self->inner);
	return deadline_ns ? RTE_MIN(deadline_ns, channel_set_prepare_sleep(&self->channels)) : 0;
}
