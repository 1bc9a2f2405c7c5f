/* A link as one worker uses it: its queue, its ports, and who waits to transmit on it. */
#ifndef ENGINE_ATTACHMENT_H
#define ENGINE_ATTACHMENT_H

#include <sys/queue.h>

#include <weft.h>

#include "engine/spare_ports.h"
#include "link/link.h"
#include "link/prefix.h"
#include "transport/transport.h"

/* An endpoint can wait in each of these transmit queues. The first two are the priorities. */
enum tx_queue {
	TX_QUEUE_LOW = WEFT_LOW,
	TX_QUEUE_HIGH = WEFT_HIGH,
	TX_QUEUE_CONTROL,
	TX_QUEUES,
};

TAILQ_HEAD(endpoint_list, weft_endpoint);

struct bound_port {
	LIST_ENTRY(bound_port) link;
	uint32_t users; /* endpoints and the listener */
	uint16_t number;
	bool listening;
	bool spare; /* see spare_ports.h */
	struct weft_endpoint_options options; /* the listener's */
	struct link_prefix *allowed; /* from the pool, or NULL for all */
	unsigned allowed_count;
};

struct attachment {
	struct attachment *next;
	struct weft_link *link;
	struct link_queue *queue;
	unsigned filled_slots;
	unsigned high_run; /* packets of high flows sent while a low one waited */
	bool has_key;
	bool control_overdue;
	bool watched; /* its descriptor wakes the worker */
	bool naps; /* in the last sleep, input might not have woken the worker */
	uint64_t control_sent_ns;
	uint64_t packets; /* in and out */
	uint64_t relayed; /* for the link's clients, as of the last poll */
	struct endpoint_list tx_queues[TX_QUEUES];
	LIST_HEAD(, bound_port) ports;
	struct bound_port *default_port; /* for endpoints that name none */
	struct arrival arrival; /* of the latest burst */
	bool backlogged; /* more input was waiting behind that burst */
	/* The burst that the application's events may point into. */
	unsigned burst_next;
	unsigned burst_count;
	struct link_datagram burst[LINK_BURST];
	struct spare_port spare_ports[SPARE_PORTS];
};

/* The next two functions set the last error when they fail. */

/* Finds the worker's attachment to a link, or makes it. */
int attachment_get(struct weft_worker *worker, struct weft_link *link,
		   struct attachment **attachment);

/* Binds the port if need be, and counts one more user. 0 picks a free one. */
int port_get(struct weft_worker *worker, struct attachment *attachment, uint16_t number,
	     bool may_wait, struct bound_port **port);

struct attachment *attachment_find(const struct weft_worker *worker, const struct weft_link *link);
void attachment_destroy(struct weft_worker *worker, struct attachment *attachment);

struct bound_port *port_find(const struct attachment *attachment, uint16_t number);
bool port_allows(const struct bound_port *port, const struct link_address *peer);
void port_forget_allowed(struct weft_worker *worker, struct bound_port *port);
void port_listen(struct attachment *attachment, struct bound_port *port, bool listening);
void port_put(struct weft_worker *worker, struct attachment *attachment, struct bound_port *port);

static inline bool
attachment_has_input(const struct attachment *attachment)
{
	return attachment->burst_next != attachment->burst_count;
}

static inline unsigned
attachment_free_slots(const struct attachment *attachment)
{
	return attachment->queue->slot_count - attachment->filled_slots;
}

static inline struct link_datagram *
attachment_next_slot(const struct attachment *attachment)
{
	return &attachment->queue->slots[attachment->filled_slots];
}

static inline void
attachment_flush(struct attachment *attachment, uint64_t now_ns)
{
	attachment->queue->ops->transmit(attachment->queue, attachment->filled_slots, now_ns);
	attachment->packets += attachment->filled_slots;
	attachment->filled_slots = 0;
}

#endif
