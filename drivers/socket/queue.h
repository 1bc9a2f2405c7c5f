/* A socket link and its queues, as the driver's files share them. */
#ifndef DRIVERS_SOCKET_QUEUE_H
#define DRIVERS_SOCKET_QUEUE_H

#include <netinet/in.h>
#include <pthread.h>
#include <sys/queue.h>

#include "base/util.h"
#include "drivers/socket/sources.h"
#include "drivers/socket/udp.h"

/* A message is what one system call would move: a datagram, or several of one size back to back. */
#define INPUT_MESSAGES 32
/* The odd cache line keeps the starts of the buffers out of one cache set. */
#define INPUT_BUFFER_BYTES (64 * KIB + RTE_CACHE_LINE_SIZE)

#define REPORT_QUOTE_BYTES 64

struct envelope {
	struct sockaddr_in6 name;
	_Alignas(struct cmsghdr) char control[192];
};

struct input_message {
	struct link_datagram next; /* `length` is that of all but the last datagram */
	uint32_t bytes_left;
};

struct input_batch {
	struct mmsghdr headers[INPUT_MESSAGES];
	struct iovec buffers[INPUT_MESSAGES];
	struct envelope envelopes[INPUT_MESSAGES];
};

/* On a datagram that the kernel refused to send. */
struct local_report {
	struct link_datagram datagram;
	uint8_t quote[REPORT_QUOTE_BYTES];
};

struct input {
	/* A batch may last for several bursts. A new one is read where the other bank is not. */
	struct input_batch *current;
	struct input_batch *lent[LINK_BANKS];
	unsigned next_message;
	unsigned message_count;
	unsigned appetite; /* messages to ask for next */
	bool unfinished; /* the last read did not find the end */
	bool errors_suspected; /* on the lone socket */
	unsigned report_count;
	struct input_message messages[INPUT_MESSAGES];
	struct input_batch batches[LINK_BANKS];
	struct local_report reports[INPUT_MESSAGES / 2];
};

struct output {
	/* The slots from `next` up to `end` wait for room in their socket. */
	unsigned next;
	unsigned end;
	unsigned batch_limit; /* datagrams in a message */
	struct link_datagram slots[LINK_BURST];
	struct mmsghdr headers[LINK_BURST];
	struct iovec spans[LINK_BURST];
	struct envelope envelopes[LINK_BURST];
	struct {
		uint8_t end; /* the slot after its last */
		uint8_t datagram_count;
	} messages[LINK_BURST];
};

struct bound_socket {
	struct udp_socket udp;
	LIST_ENTRY(bound_socket) entry;
};

struct socket_queue {
	struct link_queue queue; /* its descriptor is an epoll */
	struct socket_link *link;
	/*
	 * The only socket, if there is just one. It is read without asking the epoll, and is in
	 * that only around sleeps, since being there slows every datagram down.
	 */
	struct udp_socket *lone;
	unsigned lone_watch_polls; /* until it leaves the epoll; 0 if it is not there */
	struct input input;
	struct output output;
	LIST_HEAD(, bound_socket) bound;
	struct udp_socket *sockets[UINT16_MAX + 1]; /* by port; changed under the link's lock */
	uint8_t memory[]; /* the slots and the input buffers */
};

struct socket_link {
	struct driver_link base;
	struct udp_settings settings;
	struct sources *sources; /* NULL if the link has one address */
	pthread_mutex_t lock; /* over claims and ports; never on the data path */
	unsigned queue_count;
	struct {
		_Alignas(RTE_CACHE_LINE_SIZE) uint64_t counters[LINK_COUNTER_COUNT];
		struct socket_queue *claimed;
	} queues[];
};

/* queue.c. Both are called under the link's lock. Creating returns 0 or a negative errno. */
int socket_queue_create(struct socket_link *link, unsigned id, struct socket_queue **queue);
void socket_queue_destroy(struct socket_queue *queue);

/* input.c */
#define INPUT_MEMORY_BYTES (INPUT_BUFFER_BYTES * INPUT_MESSAGES * LINK_BANKS)

void socket_input_init(struct socket_queue *queue, uint8_t *memory);
unsigned socket_input_read(struct socket_queue *queue, enum link_bank bank,
			   struct link_datagram *datagrams);
/* Has a later burst report on a datagram that could not be sent. */
void socket_input_report(struct socket_queue *queue, const struct link_datagram *unsent,
			 uint8_t mark);

/* output.c. Flushing sends the waiting slots, as far as there is room. */
void socket_output_init(struct socket_queue *queue, uint8_t *memory);
void socket_output_flush(struct socket_queue *queue);
void socket_output_abandon(struct socket_queue *queue);

#endif
