#include "drivers/memif/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "drivers/ethdev/port_link.h"
#include "drivers/thread.h"
#include "support/error.h"

/* The type, in a message's first two bytes, with which a server ends the handshake. */
#define MESSAGE_CONNECTED 7
#define MESSAGE_BYTES 128

#define FOREVER (-1)
#define RETRY_MS 10
#define RETRY_AFTER_REFUSAL_MS 100
/* A client that falls silent in mid-handshake keeps others waiting for this long. */
#define HANDSHAKE_SILENCE_MS 2000
#define DEVICE_HANG_UP_RETRIES 200

enum wakening {
	WOKEN_BY_FIRST,
	WOKEN_BY_SECOND,
	WOKEN_BY_STOP,
	WOKEN_BY_TIME,
};

/* Waits for input on two descriptors, which may be -1. The stop event stays set once it is. */
static enum wakening
await(const struct memif_relay *relay, int first, int second, int timeout_ms)
{
	struct pollfd waits[] = {
		[WOKEN_BY_FIRST] = { .fd = first, .events = POLLIN },
		[WOKEN_BY_SECOND] = { .fd = second, .events = POLLIN },
		[WOKEN_BY_STOP] = { .fd = relay->stop_event, .events = POLLIN },
	};
	int ready;

	do
		ready = poll(waits, RTE_DIM(waits), timeout_ms);
	while (ready < 0);
	if (ready == 0)
		return WOKEN_BY_TIME;
	if (waits[WOKEN_BY_STOP].revents)
		return WOKEN_BY_STOP;
	return waits[WOKEN_BY_FIRST].revents ? WOKEN_BY_FIRST : WOKEN_BY_SECOND;
}

/* Accepts on the listener, or connects to the address, until that works. -1 on being stopped. */
static int
meet(const struct memif_relay *relay, bool accepting, const struct unix_address *address)
{
	for (;;) {
		if (accepting && await(relay, relay->listener, -1, FOREVER) == WOKEN_BY_STOP)
			return -1;

		int connection = accepting ? unix_accept(relay->listener) : unix_connect(address);

		if (connection >= 0 || await(relay, -1, -1, RETRY_MS) == WOKEN_BY_STOP)
			return connection;
	}
}

/* Returns the message's type, or -1 if either socket has failed. */
static int
pass_message(int from, int to)
{
	uint16_t message[MESSAGE_BYTES / sizeof(uint16_t)];
	int descriptor;
	bool passed = unix_receive(from, message, MESSAGE_BYTES, &descriptor) == MESSAGE_BYTES &&
		      unix_send(to, message, MESSAGE_BYTES, descriptor) == 0;

	if (descriptor >= 0)
		close(descriptor);
	return passed ? message[0] : -1;
}

/* Passes messages both ways. True once the device has its rings, or is about to. */
static bool
shake_hands(const struct memif_relay *relay, int peer, int device)
{
	for (;;) {
		enum wakening wakening =
			await(relay, device, peer, relay->server ? HANDSHAKE_SILENCE_MS : FOREVER);
		bool from_device = wakening == WOKEN_BY_FIRST;

		if (wakening > WOKEN_BY_SECOND)
			return false;

		int type = from_device ? pass_message(device, peer) : pass_message(peer, device);

		if (type < 0)
			return false;
		if (type == MESSAGE_CONNECTED && from_device == relay->server)
			return true;
	}
}

/* After the handshake a peer has nothing left to say but goodbye. */
static void
lend_port_to_workers(struct memif_relay *relay, int peer)
{
	eventfd_t count;

	port_resume(&relay->port);
	if (await(relay, peer, -1, FOREVER) == WOKEN_BY_STOP)
		return;
	port_drain(&relay->port);
	if (await(relay, relay->drained_event, -1, FOREVER) != WOKEN_BY_STOP)
		eventfd_read(relay->drained_event, &count);
	port_quiesce(&relay->port);
}

/*
 * The device closes its end once it has let go of the rings. That never shows if a child process
 * has inherited its descriptor, so the wait has a limit.
 */
static void
hang_up(int device)
{
	struct pollfd wait = { .fd = device };

	shutdown(device, SHUT_WR);
	for (unsigned i = 0; i < DEVICE_HANG_UP_RETRIES; i++)
		if (poll(&wait, 1, RETRY_MS) > 0)
			break;
	close(device);
}

/* A client's device connects, to the relay, only as it starts. */
static void
restart_device(const struct memif_relay *relay)
{
	rte_eth_dev_stop(relay->port.id);
	while (rte_eth_dev_start(relay->port.id) < 0)
		if (await(relay, -1, -1, RETRY_AFTER_REFUSAL_MS) == WOKEN_BY_STOP)
			return;
}

/* Sees one peer come and go. False on being stopped. */
static bool
serve_peer(struct memif_relay *relay)
{
	int peer = meet(relay, relay->server, &relay->peer_address);

	if (peer < 0)
		return false;

	uid_t user = unix_peer(peer).uid;

	if (relay->refuses_strangers && user != geteuid() && user != 0) {
		/* A plain port has no supervisor thread, so this one may write those counters. */
		link_count(relay->port.link->supervisor.counters, LINK_STRANGERS_REFUSED, 1);
		close(peer);
		return await(relay, -1, -1, relay->server ? 0 : RETRY_AFTER_REFUSAL_MS) !=
		       WOKEN_BY_STOP;
	}

	int device = meet(relay, !relay->server, &relay->device_address);
	bool connected = device >= 0 && shake_hands(relay, peer, device);

	if (connected)
		lend_port_to_workers(relay, peer);
	close(peer);
	if (device >= 0)
		hang_up(device);
	if (await(relay, -1, -1, connected || relay->server ? 0 : RETRY_AFTER_REFUSAL_MS) ==
	    WOKEN_BY_STOP)
		return false;
	if (!relay->server)
		restart_device(relay);
	return true;
}

static void *
run(void *relay)
{
	while (serve_peer(relay))
		continue;
	return NULL;
}

static int
start_thread(struct ethdev_port *port)
{
	struct memif_relay *relay = (struct memif_relay *)port;

	return thread_start(&relay->thread, "weft-memif", run, relay);
}

static void
stop_thread(struct ethdev_port *port)
{
	struct memif_relay *relay = (struct memif_relay *)port;

	eventfd_write(relay->stop_event, 1);
	pthread_join(relay->thread, NULL);
}

static void
announce_drained(struct ethdev_port *port)
{
	eventfd_write(((struct memif_relay *)port)->drained_event, 1);
}

static int
listen_at(const struct unix_address *address)
{
	const char *name = address->name.sun_path;
	int listener = unix_listen(address, NULL);

	if (listener >= 0)
		return listener;
	return error_set(listener, "cannot listen on the memif socket %.*s: %s",
			 UNIX_NAME_LENGTH_MAX, name + !name[0],
			 listener == -EADDRINUSE ? "another server or file has that name"
						 : strerror(-listener));
}

int
memif_relay_create(const struct unix_address *peer_address, bool server,
		   struct memif_relay **created)
{
	struct memif_relay *relay = malloc(sizeof(*relay));
	int status = 0;

	if (!relay)
		return error_set(-ENOMEM, "out of memory");
	*relay = (struct memif_relay){
		.port.state = PORT_DOWN,
		.port.plain = true,
		.port.drained = announce_drained,
		.port.started = start_thread,
		.port.stopping = stop_thread,
		.server = server,
		.peer_address = *peer_address,
		.device_socket_file = -1,
		.listener = -1,
		.drained_event = eventfd(0, EFD_CLOEXEC),
		.stop_event = eventfd(0, EFD_CLOEXEC),
	};
	if (relay->drained_event < 0 || relay->stop_event < 0)
		status = error_set(-errno, "cannot make a descriptor for memif: %s",
				   strerror(errno));
	else if (server)
		status = relay->listener = listen_at(peer_address);
	if (status < 0) {
		memif_relay_destroy(relay);
		return status;
	}
	*created = relay;
	return 0;
}

int
memif_relay_listen_for_device(struct memif_relay *relay, const char *path)
{
	struct unix_address address;

	unix_address_set(&address, path, false);
	relay->listener = listen_at(&address);
	return relay->listener < 0 ? relay->listener : memif_relay_hold_device_socket(relay, path);
}

int
memif_relay_hold_device_socket(struct memif_relay *relay, const char *path)
{
	char name[UNIX_NAME_LENGTH_MAX];

	relay->device_socket_file = open(path, O_PATH | O_CLOEXEC);
	if (relay->device_socket_file < 0)
		return error_set(-errno, "cannot open %s: %s", path, strerror(errno));
	snprintf(name, sizeof(name), "/proc/self/fd/%d", relay->device_socket_file);
	if (access(name, F_OK) < 0)
		return error_set(-errno, "memif needs /proc: %s", strerror(errno));
	unix_address_set(&relay->device_address, name, false);
	return 0;
}

static void
close_if_open(int descriptor)
{
	if (descriptor >= 0)
		close(descriptor);
}

void
memif_relay_destroy(struct memif_relay *relay)
{
	if (relay->server && relay->listener >= 0)
		unix_unlisten(relay->listener, &relay->peer_address);
	else
		close_if_open(relay->listener);
	close_if_open(relay->device_socket_file);
	close_if_open(relay->drained_event);
	close_if_open(relay->stop_event);
	free(relay);
}
