/* One of two hosts: a real worker on a link in memory and a virtual clock, with an application. */
#ifndef TEST_FUZZ_HOST_H
#define TEST_FUZZ_HOST_H

#include "engine/environment.h"
#include "link/link.h"
#include "support/util.h"
#include "test/fuzz/fuzz.h"
#include "test/support/counting_allocator.h"

#define HOST_PORT 7400
#define HOST_ENDPOINTS 4
#define HOST_RETAINED_MAX 64
#define HOST_SLOTS 16
#define HOST_INBOX_MAX 128
#define HOST_DATAGRAM_MAX 8972

/* How the application receives. */
enum {
	HABIT_INTO = 1,
	HABIT_PIECES = 2,
	HABIT_RETAIN = 4,
	HABIT_NO_CONFIRM = 8
};

struct handle {
	struct weft_endpoint *endpoint;
	bool has_ended;
	uint64_t delivered[2];
	void *buffers[2]; /* for weft_receive_into() */
	unsigned retained_count;
	const void *retained[HOST_RETAINED_MAX];
};

struct host {
	struct host *other;
	struct link_address address;

	struct weft_link link;
	struct link_queue queue;
	bool is_claimed;
	uint16_t ports_picked;
	link_steer *steer;
	uint16_t path_bytes; /* longer packets vanish on their way here */
	uint64_t counters[LINK_COUNTER_COUNT];
	struct link_datagram slots[HOST_SLOTS];
	/* Each packet's memory is exactly its length, so that a sanitizer sees any overrun. */
	unsigned inbox_count;
	struct link_datagram inbox[HOST_INBOX_MAX];
	void *banks[LINK_BANKS][HOST_SLOTS];
	void (*overhear)(struct host *receiver, const struct link_datagram *datagram);

	struct environment environment;
	struct counting_allocator memory;
	uint64_t random_state;
	struct weft_worker *worker;
	void *arena;
	uint64_t sent_bytes;
	unsigned habits;
	bool trusts_peer; /* nothing has been forged, so messages must be as they were sent */
	struct handle handles[HOST_ENDPOINTS];
};

extern uint64_t virtual_now_ns;

/* host_link.c */

void host_link_init(struct host *host, uint16_t datagram_bytes);
/* Queues a copy, unless the inbox is full. */
void host_link_add(struct host *host, struct link_datagram datagram);
/* Its memory becomes the caller's. */
struct link_datagram host_link_remove(struct host *host, unsigned index);

/* host.c */

void host_start(struct host *host);
/* Checks that all memory has come back. */
void host_stop(struct host *host, bool crashes);
void host_listen(struct host *host, unsigned choices);
void host_connect(struct host *host, struct handle *handle, unsigned choices);
void host_send(struct host *host, struct handle *handle, size_t length, unsigned flags);
void host_poll(struct host *host, unsigned capacity);
void host_release(struct handle *handle);
void host_free(struct handle *handle);

#endif
