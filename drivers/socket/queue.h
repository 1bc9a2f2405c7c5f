/* One worker's sockets and buffers. */
#ifndef DRIVERS_SOCKET_QUEUE_H
#define DRIVERS_SOCKET_QUEUE_H

#include <netinet/in.h>
#include <sys/queue.h>

#include "drivers/reports.h"
#include "drivers/socket/local_addresses.h"
#include "drivers/socket/udp.h"
#include "link/link.h"

/*
 * A burst is three segmented sends of 44 datagrams at an MTU of 1500, which spreads the cost of a
 * poll. Larger datagrams get fewer slots, so that a burst stays in the cache.
 */
#define SOCKET_SLOTS_MIN 44
#define SOCKET_BURST_BYTES (3 * SOCKET_SEGMENTED_BYTES_MAX)
#define SOCKET_SEGMENTED_BYTES_MAX 65000
#define SOCKET_SEGMENTS_MAX 64 /* older kernels refuse a message of more */

#define SOCKET_BATCH_MESSAGES 16
/* Room for a merged message, and a little more so that buffers start in different cache sets. */
#define SOCKET_MESSAGE_BYTES (65536 + 1536)
#define SOCKET_CONTROL_BYTES 128

struct udp_socket {
	LIST_ENTRY(udp_socket) link;
	const struct link_datagram *way; /* if it is connected */
	int descriptor;
	uint32_t overflows; /* the kernel's count, as last seen */
	uint16_t port;
	bool watched; /* by the queue's epoll, which costs every arrival a little */
	bool has_one_sender; /* what others sent before it was connected has been read */
};

/* What one system call received. */
struct socket_batch {
	struct mmsghdr messages[SOCKET_BATCH_MESSAGES];
	struct iovec spans[SOCKET_BATCH_MESSAGES];
	struct sockaddr_in6 names[SOCKET_BATCH_MESSAGES];
	_Alignas(struct cmsghdr) uint8_t controls[SOCKET_BATCH_MESSAGES][SOCKET_CONTROL_BYTES];
	struct link_datagram models[SOCKET_BATCH_MESSAGES]; /* each message's first datagram */
	unsigned count;
	unsigned next;
	unsigned offset; /* in that message */
	_Alignas(64) uint8_t buffers[SOCKET_BATCH_MESSAGES][SOCKET_MESSAGE_BYTES];
};

struct socket_shortcut {
	struct udp_socket udp; /* its port is 0 while there is none */
	struct link_datagram way;
	/* By priority, so that acknowledgements between its datagrams do not break a streak. */
	struct link_datagram candidates[2];
	unsigned streaks[2];
	bool read_last;
	uint64_t heard_ns; /* when it was opened, or last received */
	uint64_t others_due_ns; /* when the other sockets are next read */
};

struct socket_queue {
	struct link_queue base;
	void *block; /* that it lies in */
	const struct udp_settings *settings;
	struct local_addresses *local_addresses;
	LIST_HEAD(, udp_socket) sockets;
	unsigned socket_count;
	struct socket_shortcut shortcut;
	struct udp_socket *by_port[UINT16_MAX + 1];

	struct link_datagram slots[LINK_SLOTS_MAX];
	unsigned unsent_first; /* the slots that a full socket has yet to take */
	unsigned unsent_end;
	bool segments; /* UDP_SEGMENT works */

	unsigned messages_wanted;
	unsigned turn; /* among sockets that are ready */
	struct socket_batch *current;
	struct socket_batch *lent[LINK_BANKS];
	bool reported_last; /* the last burst was of reports */
	struct reports reports;

	struct socket_batch batches[LINK_BANKS];
	_Alignas(64) uint8_t slot_bytes[SOCKET_SLOTS_MIN * LINK_DATAGRAM_MAX];
};

static inline bool
socket_same_way(const struct link_datagram *a, const struct link_datagram *b)
{
	return a->local_port == b->local_port && a->marks == b->marks &&
	       a->local_id == b->local_id && link_address_equal(&a->peer, &b->peer);
}

/* shortcut.c. False if the datagram has yet to be sent. */
bool socket_send_by_shortcut(struct socket_queue *queue, const struct link_datagram *datagram,
			     uint64_t now_ns);
void socket_close_shortcut(struct socket_queue *queue);

/* receive.c */
void socket_receive_init(struct socket_queue *queue);
unsigned socket_receive(struct link_queue *base, enum link_bank bank,
			struct link_datagram *datagrams, uint64_t now_ns);
uint64_t socket_prepare_sleep(struct link_queue *base, uint64_t now_ns);

/* transmit.c */
void socket_transmit(struct link_queue *base, unsigned count, uint64_t now_ns);

/* reports.c */
void socket_report_send_error(struct socket_queue *queue, const struct link_datagram *sent,
			      int error);
/* Reads the socket's ICMP errors, and says whether there were any. */
bool socket_collect_reports(struct socket_queue *queue, const struct udp_socket *udp);

#endif
