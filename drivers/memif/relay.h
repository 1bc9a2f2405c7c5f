/*
 * A thread that stands in memif's control channel, between the device and its peer.
 *
 * When that channel ends, DPDK's interrupt thread unmaps the shared rings at once. A worker that is
 * inside a burst then crashes, and frames that the peer had written are lost. So the device is
 * given a private socket, and the relay has the one that the user named. It passes the handshake
 * through, but tells the device that the peer has gone only when the worker has read the last frame
 * and left the port. Frames never pass through it, and it sleeps while the peer is there.
 */
#ifndef DRIVERS_MEMIF_RELAY_H
#define DRIVERS_MEMIF_RELAY_H

#include <pthread.h>

#include "drivers/ethdev/port.h"
#include "drivers/unix_socket.h"

struct memif_relay {
	struct ethdev_port port;
	bool server;
	bool refuses_strangers; /* peers of other users than this one and root */
	struct unix_address peer_address;
	struct unix_address device_address; /* a name for `device_socket_file` */
	int device_socket_file;
	int listener; /* a server's for its peers, a client's for its device */
	int drained_event;
	int stop_event;
	pthread_t thread;
};

/*
 * The thread runs while the port is started. The caller sets the port's `id` and `closed`.
 * These three set the last error if they fail.
 */
int memif_relay_create(const struct unix_address *peer_address, bool server,
		       struct memif_relay **created);
/* A client's device is to connect to `device_address`. The caller may then remove the path. */
int memif_relay_listen_for_device(struct memif_relay *relay, const char *path);
/* A server's device listens on the path, which the caller may then remove. */
int memif_relay_hold_device_socket(struct memif_relay *relay, const char *path);

void memif_relay_destroy(struct memif_relay *relay);

#endif
