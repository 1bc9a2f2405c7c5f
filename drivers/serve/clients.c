/* A queue's clients: their coming and going, and the ports that they ask for. */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "drivers/serve/server.h"

/* A request takes system calls, so a client must wait after a burst of one for each port. */
#define REQUEST_EVERY_NS MS_NS
#define REQUEST_BURST_NS (SHARED_PORTS_MAX * REQUEST_EVERY_NS)

static void
forget(struct served_queue *self, struct served_client *client)
{
	pthread_mutex_lock(&self->server->lock);
	LIST_REMOVE(client, in_server);
	self->client_count--;
	pthread_mutex_unlock(&self->server->lock);
}

static struct served_client *
take_arrival(struct served_queue *self)
{
	pthread_mutex_lock(&self->server->lock);

	struct served_client *client = STAILQ_FIRST(&self->arrivals);

	if (client)
		STAILQ_REMOVE_HEAD(&self->arrivals, arrival);
	pthread_mutex_unlock(&self->server->lock);
	return client;
}

static void
turn_away(struct served_queue *self, struct served_client *client)
{
	forget(self, client);
	unix_hang_up(client->member.socket.descriptor);
	channel_destroy(&client->member.channel);
	free(client);
}

void
clients_adopt(struct channel_set *set, struct channel_watch *arrival_event)
{
	struct served_queue *self = container_of(set, struct served_queue, channels);
	eventfd_t one;
	struct served_client *client =
		eventfd_read(arrival_event->descriptor, &one) == 0 ? take_arrival(self) : NULL;

	if (client && channel_set_add(set, &client->member, client->member.socket.descriptor) < 0)
		turn_away(self, client);
}

static void
give_back(struct served_queue *self, uint16_t port, bool keeps)
{
	pthread_mutex_lock(&self->server->lock);
	owners_give_back(&self->server->owners, port, keeps);
	pthread_mutex_unlock(&self->server->lock);
}

static int
take_port(struct served_queue *self, const struct client_info *info,
	  const struct shared_request *request)
{
	const struct owner owner = { request->link_id, info->process, info->user };

	if (!request->port || !request->link_id)
		return -EINVAL;
	if (request->port < IPPORT_RESERVED && info->user != 0 && info->user != geteuid())
		return -EACCES;
	if (info->port_count == SHARED_PORTS_MAX)
		return -EMFILE;
	pthread_mutex_lock(&self->server->lock);

	bool taken = owners_take(&self->server->owners, request->port, &owner, false);

	pthread_mutex_unlock(&self->server->lock);
	return taken ? 0 : -EADDRINUSE;
}

static int
bind_port(struct served_queue *self, struct served_client *client,
	  const struct shared_request *request)
{
	uint16_t port = request->port;

	if (client_has_port(self, client, port))
		return 0;

	int status = take_port(self, &client->info, request);

	if (status < 0)
		return status;

	struct binding *binding = malloc(sizeof(*binding));

	if (!binding)
		status = -ENOMEM;
	else if (!self->bindings[port])
		status = self->inner->ops->bind(self->inner, port, false);
	if (!binding || status < 0) {
		free(binding);
		give_back(self, port, false);
		return status;
	}
	*binding = (struct binding){ client, self->bindings[port] };
	self->bindings[port] = binding;
	client->info.ports[client->info.port_count++] = port;
	client->queue_id = request->queue_id;
	return 0;
}

static void
unbind_port(struct served_queue *self, struct served_client *client, unsigned index, bool keeps)
{
	struct client_info *info = &client->info;
	uint16_t port = info->ports[index];
	struct binding **place = &self->bindings[port];

	while ((*place)->client != client)
		place = &(*place)->next;

	struct binding *binding = *place;

	*place = binding->next;
	free(binding);
	if (!self->bindings[port])
		self->inner->ops->unbind(self->inner, port);
	give_back(self, port, keeps);
	info->ports[index] = info->ports[--info->port_count];
}

static void
answer_bind(struct served_queue *self, struct served_client *client,
	    const struct shared_request *request)
{
	const struct shared_answer answer = { request->port, -bind_port(self, client, request) };
	int status = unix_send(client->member.socket.descriptor, &answer, sizeof(answer), -1);

	client->info.counters[CLIENT_BINDS_REFUSED] += answer.error != 0;
	/* It would wait for this answer for ever. One that has hung up is read to its end. */
	if (status < 0 && status != -EPIPE)
		channel_set_break(&self->channels, &client->member);
}

void
client_on_request(struct served_queue *self, struct served_client *client,
		  const struct channel_record *record, uint64_t now_ns)
{
	struct shared_request request;

	client->requests_paid_ns = MAX(client->requests_paid_ns, now_ns) + REQUEST_EVERY_NS;
	if (client->requests_paid_ns > now_ns + REQUEST_BURST_NS)
		client->member.paused_until_ns = client->requests_paid_ns - REQUEST_BURST_NS;
	if (record->length != sizeof(request) || record->label > SHARED_UNBIND) {
		client->info.counters[CLIENT_DROP_MALFORMED]++;
		link_count(self->queue.counters, LINK_DROP_FOR_CLIENTS, 1);
		return;
	}
	memcpy(&request, record->data, sizeof(request));
	/* The compiler must not read it again, after the checks. */
	atomic_signal_fence(memory_order_seq_cst);
	if (record->label == SHARED_BIND) {
		answer_bind(self, client, &request);
		return;
	}
	for (unsigned i = 0; i < client->info.port_count; i++)
		if (client->info.ports[i] == request.port)
			unbind_port(self, client, i, false);
}

static void
drop_client(struct served_queue *self, struct served_client *client, bool keeps_ports)
{
	while (client->info.port_count)
		unbind_port(self, client, 0, keeps_ports);
	forget(self, client);
	channel_set_remove(&self->channels, &client->member);
}

void
client_remove(struct served_queue *self, struct served_client *client)
{
	if (client->member.channel.is_broken)
		link_count(self->queue.counters, LINK_CLIENTS_CUT_OFF, 1);
	drop_client(self, client, false);
}

void
clients_dismiss(struct served_queue *self)
{
	for (struct served_client *client; (client = take_arrival(self));)
		turn_away(self, client);
	while (!TAILQ_EMPTY(&self->channels.members))
		drop_client(self, (struct served_client *)TAILQ_FIRST(&self->channels.members),
			    true);
}

/* Members are in the order of their arrival, and so of their ids. */
const struct client_info *
serve_client_from(const struct server *server, unsigned queue_id, uint32_t id)
{
	const struct channel_member *member;

	TAILQ_FOREACH(member, &server->queues[queue_id]->channels.members, in_set)
		if (((const struct served_client *)member)->info.id >= id)
			return &((const struct served_client *)member)->info;
	return NULL;
}
