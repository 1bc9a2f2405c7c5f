/* The thread that admits clients, so that callers, however many, cost the lcores little. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "drivers/serve/server.h"
#include "drivers/thread.h"
#include "support/error.h"

#define PAUSE_MS 5

/* For the server's own devices, files and sockets. */
#define DESCRIPTORS_KEPT 64

/* Linux 6.16 */
#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

/* For all of the process's servers, so that a worker's clients have one order. */
static _Atomic uint32_t next_client_id = 1;

/* The functions that take the server below are called under its lock. */

static struct served_queue *
least_busy_queue(const struct server *server)
{
	struct served_queue *best = NULL;

	for (unsigned id = 0; id < server->queue_count; id++) {
		struct served_queue *queue = server->queues[id];

		if (queue && queue->takes_clients &&
		    (!best || queue->client_count < best->client_count))
			best = queue;
	}
	return best;
}

/* A user may have no more descriptors than remain, so some are always left for the next. */
static bool
has_room_for(const struct server *server, uid_t user)
{
	const struct served_client *client;
	rlim_t wanted = DESCRIPTORS_KEPT;
	struct rlimit limit;

	LIST_FOREACH(client, &server->clients, in_server)
		wanted += 1 + (client->info.user == user);
	return getrlimit(RLIMIT_NOFILE, &limit) == 0 && wanted < limit.rlim_cur;
}

static void
read_program(struct client_info *info)
{
	char path[sizeof("/proc/2147483647/comm")];

	snprintf(path, sizeof(path), "/proc/%d/comm", info->process);

	int file = open(path, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return;

	ssize_t length = read(file, info->program, sizeof(info->program));

	close(file);
	info->program[MAX(length, 1) - 1] = '\0';
	for (char *at = info->program; *at; at++)
		if (!isascii(*at) || !isprint(*at))
			*at = '?';
}

/* Returns 0 once a queue has the client, or a negative errno. */
static int
hand_over(struct server *server, struct served_client *client, int memfd)
{
	struct served_queue *queue = least_busy_queue(server);

	if (!queue)
		return -ECONNRESET;
	if (!has_room_for(server, client->info.user))
		return -EUSERS;

	const struct shared_welcome welcome = { CHANNEL_VERSION, 0, queue->queue.datagram_bytes,
						server->subnet };
	int status = unix_send(client->member.socket.descriptor, &welcome, sizeof(welcome), memfd);

	if (status < 0)
		return status;
	client->info.id = atomic_fetch_add(&next_client_id, 1);
	LIST_INSERT_HEAD(&server->clients, client, in_server);
	STAILQ_INSERT_TAIL(&queue->arrivals, client, arrival);
	queue->client_count++;
	eventfd_write(queue->arrival_event.descriptor, 1);
	return 0;
}

static int
admit(struct server *server, int socket)
{
	const struct ucred peer = unix_peer(socket);
	struct served_client *client = calloc(1, sizeof(*client));
	int memfd = client ? channel_create(&client->member.channel) : -ENOMEM;

	if (memfd < 0) {
		free(client);
		return memfd;
	}
	client->member.socket.descriptor = socket;
	client->info.process = peer.pid;
	client->info.user = peer.uid;
	read_program(&client->info);
	pthread_mutex_lock(&server->lock);

	int status = hand_over(server, client, memfd);

	pthread_mutex_unlock(&server->lock);
	close(memfd);
	if (status < 0) {
		channel_destroy(&client->member.channel);
		free(client);
	}
	return status;
}

static void
refuse(int socket, int error)
{
	const struct shared_welcome refusal = { CHANNEL_VERSION, -error };

	unix_send(socket, &refusal, sizeof(refusal), -1);
	close(socket);
}

/* Callers wait while no worker serves, or no descriptor is left. */
static int
take_caller(struct server *server)
{
	pthread_mutex_lock(&server->lock);

	bool serves = least_busy_queue(server);

	pthread_mutex_unlock(&server->lock);
	return serves ? unix_accept(server->listener) : -EAGAIN;
}

static void *
run(void *argument)
{
	struct server *server = argument;
	struct pollfd waits[] = { { server->stop_event, POLLIN }, { server->listener, POLLIN } };

	while (poll(waits, RTE_DIM(waits), -1) < 0 || !waits[0].revents) {
		int socket = take_caller(server);
		int status = socket < 0 ? 0 : admit(server, socket);

		if (socket < 0)
			poll(waits, 1, PAUSE_MS);
		else if (status < 0)
			refuse(socket, status);
	}
	return NULL;
}

int
acceptor_start(struct server *server)
{
	const int no = 0;

	/* Closing a descriptor that a client has sent could block an lcore. */
	setsockopt(server->listener, SOL_SOCKET, SO_PASSRIGHTS, &no, sizeof(no));
	server->stop_event = eventfd(0, EFD_CLOEXEC);
	if (server->stop_event < 0)
		return error_set(-errno, "cannot make a descriptor: %s", strerror(errno));

	int status = thread_start(&server->acceptor, "weft-acceptor", run, server);

	if (status < 0)
		close(server->stop_event);
	return status;
}

void
acceptor_stop(struct server *server)
{
	eventfd_write(server->stop_event, 1);
	pthread_join(server->acceptor, NULL);
	close(server->stop_event);
}
