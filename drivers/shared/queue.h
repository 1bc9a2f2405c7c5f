/*
 * One worker's struct link_queue on a shared link. shared.c makes it, attach.c finds its server and
 * finds it again after a restart, ports.c keeps its ports bound there, and bursts.c is the data
 * path.
 */
#ifndef DRIVERS_SHARED_QUEUE_H
#define DRIVERS_SHARED_QUEUE_H

#include "drivers/channels/channel_set.h"
#include "drivers/clock.h"
#include "drivers/queue_table.h"
#include "drivers/reports.h"
#include "drivers/shared/protocol.h"
#include "drivers/unix_socket.h"

#define SHARED_SLOTS 32

/* How long a call that needs the server's answer waits for it. */
#define SHARED_WAIT_NS (2 * SECOND_NS)

struct shared_link {
	struct driver_link base;
	struct unix_address server_address;
	uid_t server_user; /* a server of another user's does not pass for a restart */
	uint64_t id;
	uint16_t port_seed;
	uint16_t datagram_bytes;
	pthread_mutex_t lock; /* over `subnet`, which a restart may change */
	struct subnet subnet;
	struct queue_table queues;
};

struct shared_port {
	uint16_t number;
	enum __attribute__((packed)) {
		PORT_TO_BIND,
		PORT_ASKED,
		PORT_BOUND,
		PORT_REFUSED,
		PORT_TO_UNBIND,
	} state;
	bool is_wanted; /* false once the worker has let go of it */
	uint8_t error; /* of a refusal */
};

struct shared_queue {
	struct link_queue base;
	struct shared_link *link;
	struct channel_member *server; /* NULL while the queue is not attached */
	uint64_t upkeep_ns; /* when attaching or the ports next need a step, or NEVER */
	unsigned unsent_first, unsent_end; /* the slots for which the ring had no room */
	struct link_datagram slots[SHARED_SLOTS];
	struct channel_set channels;
	struct reports reports;
	struct channel_watch call; /* a socket that awaits its welcome, or -1 */
	int error; /* why the last call failed */
	uint64_t rebind_ns; /* when ports that were refused are asked for again */
	uint16_t port_cursor;
	unsigned port_count;
	struct shared_port ports[SHARED_PORTS_MAX];
	uint8_t slot_bytes[];
};

/* attach.c */

/* Asks a server about its link, and leaves again. May block. Sets the last error if it fails. */
int shared_probe(const char *path, struct shared_welcome *welcome, uid_t *user);

/* Takes the next step towards a server that has all the ports, and sets `upkeep_ns`. */
void shared_upkeep(struct shared_queue *queue, uint64_t now_ns);

/* Closes the channel, or the socket that awaits one. */
void shared_detach(struct shared_queue *queue);

/* Sets the last error for a negative errno from the server at `path`, and returns it. */
int shared_explain(const char *path, int error);

/* ports.c */

int shared_bind(struct link_queue *base, uint16_t number, bool may_wait);
void shared_unbind(struct link_queue *base, uint16_t number);

/* Writes the requests that are due. Returns when to call it again, or NEVER. */
uint64_t shared_send_requests(struct shared_queue *queue, uint64_t now_ns);

/* The `on_message` of the queue's channels. */
void shared_on_answer(struct channel_set *set, struct channel_member *member, const void *bytes,
		      size_t length);

/* The next server knows none of the ports. */
void shared_reset_ports(struct shared_queue *queue);

/* bursts.c */

unsigned shared_receive(struct link_queue *base, enum link_bank bank,
			struct link_datagram *datagrams, uint64_t now_ns);
/* Writes the slots that found the ring full, or with no server drops them. */
void shared_retry_unsent(struct shared_queue *queue);
void shared_transmit(struct link_queue *base, unsigned count, uint64_t now_ns);
uint64_t shared_prepare_sleep(struct link_queue *base, uint64_t now_ns);

#endif
