/*
 * A served link on a mock device, with clients that are bare channels, so that a test can make
 * them do what no library would. Define require() first. One thread drives them all.
 */
#ifndef TEST_SUPPORT_SERVED_LINK_H
#define TEST_SUPPORT_SERVED_LINK_H

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "drivers/serve/serve.h"
#include "drivers/steering/steering.h"
#include "drivers/unix_socket.h"
#include "engine/steering.h"

#define DEVICE_SLOTS 32
#define DEVICE_DATAGRAM_BYTES 1472

static struct {
	struct driver_link device;
	struct link_queue device_queue;
	struct link_datagram slots[DEVICE_SLOTS];
	uint64_t counters[LINK_COUNTER_COUNT];
	struct link_datagram input; /* for the next poll, unless its length is 0 */
	void (*on_transmit)(const struct link_datagram *datagram);

	char folder[32], path[64];
	struct driver_link *link;
	struct link_queue *queue;
	uint64_t now_ns;
} served;

static unsigned
device_receive(struct link_queue *queue __rte_unused, enum link_bank bank __rte_unused,
	       struct link_datagram *datagrams, uint64_t now_ns __rte_unused)
{
	*datagrams = served.input;
	served.input.length = 0;
	return datagrams->length > 0;
}

static void
device_transmit(struct link_queue *queue, unsigned count, uint64_t now_ns __rte_unused)
{
	require(count <= queue->slot_count);
	for (unsigned i = 0; i < count; i++)
		served.on_transmit(&queue->slots[i]);
}

static int
device_bind(struct link_queue *queue __rte_unused, uint16_t port, bool may_wait __rte_unused)
{
	return port;
}

static void
device_unbind(struct link_queue *queue __rte_unused, uint16_t port __rte_unused)
{
}

static int
device_claim(struct weft_link *link __rte_unused, link_steer *steer __rte_unused,
	     struct link_queue **queue)
{
	*queue = &served.device_queue;
	return 0;
}

static void
device_release(struct weft_link *link __rte_unused, struct link_queue *queue __rte_unused)
{
}

static int
device_close(struct driver_link *link __rte_unused)
{
	return 0;
}

static inline void
served_open(void (*on_transmit)(const struct link_datagram *))
{
	static const struct link_ops link_ops = { device_claim, device_release };
	static const struct link_queue_ops queue_ops = { device_receive, device_transmit,
							 device_bind, device_unbind };
	struct driver_config config = { .options = { .workers = 1, .serve = served.path } };

	memset(&served, 0, sizeof(served));
	served.device = (struct driver_link){ { &link_ops }, device_close };
	served.device_queue = (struct link_queue){ &queue_ops,
						   served.slots,
						   DEVICE_SLOTS,
						   DEVICE_SLOTS,
						   .descriptor = -1,
						   .datagram_bytes = DEVICE_DATAGRAM_BYTES,
						   .counters = served.counters };
	for (unsigned i = 0; i < DEVICE_SLOTS; i++)
		served.slots[i].data = malloc(DEVICE_DATAGRAM_BYTES);
	served.on_transmit = on_transmit;
	served.link = &served.device;
	snprintf(served.folder, sizeof(served.folder), "/tmp/weft-test-XXXXXX");
	require(mkdtemp(served.folder));
	snprintf(served.path, sizeof(served.path), "%s/nic", served.folder);
	require(subnet_parse("198.18.0.1/16", &config.subnet) == 0);
	require(steering_wrap(&served.link, 1, 0) == 0 && serve_wrap(&served.link, &config) == 0);
	require(served.link->link.ops->claim(&served.link->link, steering_rule, &served.queue) ==
		0);
	serve_start(served.link->server, 0);
}

static inline void
served_close(void)
{
	char ports[sizeof(served.path) + sizeof(".ports")];

	served.link->link.ops->release(&served.link->link, served.queue);
	require(served.link->close(served.link) == 0);
	for (unsigned i = 0; i < DEVICE_SLOTS; i++)
		free(served.slots[i].data);
	snprintf(ports, sizeof(ports), "%s.ports", served.path);
	require(unlink(ports) == 0 && rmdir(served.folder) == 0);
}

/* Returns how many datagrams the server's own worker gets. */
static inline unsigned
served_poll(uint64_t after_ns)
{
	struct link_datagram datagrams[LINK_BURST];

	served.now_ns += after_ns;
	return served.queue->ops->receive(served.queue, LINK_BANK_POLL, datagrams, served.now_ns);
}

/* The wrappers learn of it from a call. */
static inline void
served_offer_slots(unsigned count)
{
	served.device_queue.slot_count = count;
	served.queue->ops->transmit(served.queue, 0, served.now_ns);
}

/* The server looks at its sockets before it sleeps, so this need not wait for the watcher. */
static inline void
served_sleep_and_poll(void)
{
	served.queue->ops->prepare_sleep(served.queue, served.now_ns);
	served_poll(MS_NS);
}

/* A host of the subnet. Number 1 is the server's. */
static inline struct link_address
served_host(uint16_t number, uint16_t port)
{
	struct link_address address = { .port = port };

	link_address_set_ipv4(&address, htobe32(0xc6120000 | number));
	return address;
}

static inline void
served_arrives(uint16_t host, uint16_t port, const void *data, uint16_t length)
{
	served.input =
		(struct link_datagram){ (uint8_t *)data, served_host(host, 9), port, length };
	require(served_poll(US_NS) == 0);
}

struct bare_client {
	struct channel channel;
	int socket;
	uint64_t link_id;
	uint32_t id; /* the server's for it */
};

/* NULL once the server has let it go. */
static inline const struct client_info *
client_info(const struct bare_client *client)
{
	const struct client_info *info = serve_client_from(served.link->server, 0, client->id);

	return info && info->id == client->id ? info : NULL;
}

static inline struct bare_client
client_attach(void)
{
	static uint32_t last_id;
	uint32_t id = ++last_id;
	struct bare_client client = { .link_id = id, .id = id };
	struct shared_welcome welcome;
	struct unix_address address;
	int memfd;

	unix_address_set(&address, served.path, false);
	client.socket = unix_connect(&address);
	require(poll(&(struct pollfd){ client.socket, POLLIN }, 1, -1) == 1);
	require(unix_receive(client.socket, &welcome, sizeof(welcome), &memfd) == sizeof(welcome));
	require(welcome.error == 0 && channel_attach(&client.channel, memfd) == 0);
	close(memfd);
	while (!client_info(&client))
		served_sleep_and_poll();
	return client;
}

static inline void
client_leave(struct bare_client *client)
{
	unix_hang_up(client->socket);
	channel_destroy(&client->channel);
	while (client_info(client))
		served_sleep_and_poll();
}

/* Returns false if the ring is full. */
static inline bool
client_write(struct bare_client *client, uint8_t label, const void *bytes, uint32_t length)
{
	uint8_t *at = channel_reserve(&client->channel, length);

	if (!at)
		return false;
	memcpy(at, bytes, length);
	channel_commit(&client->channel, length, label);
	return true;
}

/* Returns the server's errno, or 0. */
static inline int
client_bind(struct bare_client *client, uint16_t port)
{
	const struct shared_request request = { client->link_id, port };
	struct shared_answer answer;

	require(client_write(client, SHARED_BIND, &request, sizeof(request)));
	while (unix_receive(client->socket, &answer, sizeof(answer), NULL) != sizeof(answer))
		served_poll(MS_NS);
	require(answer.port == port);
	return answer.error;
}

static inline bool
client_send(struct bare_client *client, uint16_t port, struct link_address to, const char *text)
{
	return shared_write_datagram(
		&client->channel,
		&(struct link_datagram){ (uint8_t *)text, to, port, strlen(text) + 1 });
}

/* The datagram lasts until the next call. */
static inline bool
client_receive(struct bare_client *client, struct link_datagram *datagram)
{
	struct channel_record record;

	channel_release(&client->channel, 0);
	return channel_read(&client->channel, &record) &&
	       shared_read_datagram(&record, DEVICE_DATAGRAM_BYTES, datagram);
}

#endif
