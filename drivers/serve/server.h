/*
 * The parts of a server. acceptor.c admits clients and gives each to a queue, clients.c does what
 * they ask, relay.c is the data path, and serve.c wraps the link.
 */
#ifndef DRIVERS_SERVE_SERVER_H
#define DRIVERS_SERVE_SERVER_H

#include "drivers/channels/channel_set.h"
#include "drivers/serve/owners.h"
#include "drivers/serve/serve.h"
#include "drivers/unix_socket.h"

/* It takes 64 clients to use up the neighbours that lib/net can ask for at once. */
#define CLIENT_CALLS_MAX 16

struct served_client {
	struct channel_member member;
	struct client_info info;
	uint8_t queue_id; /* in the client's own link */
	uint64_t requests_paid_ns; /* when its requests so far are within their rate */
	/* Neighbours that it has sent to, and that nothing has come from. */
	struct silent_host {
		uint64_t since_ns;
		uint32_t key;
		uint16_t place;
	} silent_hosts[CLIENT_CALLS_MAX];
	LIST_ENTRY(served_client) in_server;
	STAILQ_ENTRY(served_client) arrival;
};

/* Only the queues of one client's link share a port. */
struct binding {
	struct served_client *client;
	struct binding *next;
};

struct served_queue {
	struct link_queue queue; /* what the worker uses; its descriptor is an epoll */
	struct link_queue *inner;
	struct server *server;
	link_steer *steer;
	uint64_t had_slots_ns;
	uint16_t port_cursor;
	struct channel_set channels;
	struct channel_watch arrival_event; /* counts `arrivals` */

	/* Under the server's lock. */
	bool takes_clients;
	unsigned client_count;
	STAILQ_HEAD(, served_client) arrivals;

	struct binding *bindings[UINT16_MAX + 1];
	uint32_t heard_hosts[UINT16_MAX + 1]; /* the key of the last sender with these low bits */
};

struct server {
	struct driver_link base;
	struct driver_link *inner;
	struct subnet subnet;
	struct unix_address address;
	uint16_t port_seed;
	int listener;
	int stop_event;
	pthread_t acceptor;

	/* Never taken on the data path. */
	pthread_mutex_t lock;
	struct owners owners;
	LIST_HEAD(, served_client) clients;
	unsigned queue_count;
	struct served_queue *queues[LINK_QUEUES_MAX]; /* by id, while they are claimed */
};

/* options.c. Sets the last error if it fails. */
int serve_read_access(const struct weft_link_options *options, struct unix_access *access);

/* acceptor.c. Sets the last error if it fails. */
int acceptor_start(struct server *server);
void acceptor_stop(struct server *server);

/* clients.c */

/* The `on_ready` of a queue's `arrival_event`. */
void clients_adopt(struct channel_set *set, struct channel_watch *arrival_event);

void client_on_request(struct served_queue *self, struct served_client *client,
		       const struct channel_record *record, uint64_t now_ns);

/* Frees a client that has gone, and its ports. */
void client_remove(struct served_queue *self, struct served_client *client);

/* Hangs up on every client of the queue. Their ports are kept for their return. */
void clients_dismiss(struct served_queue *self);

static inline bool
client_has_port(const struct served_queue *self, const struct served_client *client, uint16_t port)
{
	const struct binding *binding = self->bindings[port];

	while (binding && binding->client != client)
		binding = binding->next;
	return binding;
}

/* relay.c */

unsigned relay_receive(struct link_queue *queue, enum link_bank bank,
		       struct link_datagram *datagrams, uint64_t now_ns);
void relay_transmit(struct link_queue *queue, unsigned count, uint64_t now_ns);
uint64_t relay_prepare_sleep(struct link_queue *queue, uint64_t now_ns);

#endif
