/*
 * Weft: reliable, ordered messages over UDP, on DPDK ports or kernel sockets, and in shared memory.
 *
 * A link attaches to a network. A worker polls links and owns endpoints. An endpoint is this side
 * of one connection, with a low and a high priority flow in each direction.
 *
 * Errors are negative errno values. Nothing happens between calls: a worker moves packets only
 * inside weft_poll() and weft_progress(), and must be given one of them well within the timeout.
 * One thread at a time may use a worker and its endpoints; a lock of the caller's can pass it on.
 *
 * A struct that starts with `size` may grow. Set `size` to the size of the struct and leave the
 * members you do not need zero, which selects their defaults. NULL selects every default.
 */
#ifndef WEFT_H
#define WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct weft_link;
struct weft_worker;
struct weft_endpoint;

/*
 * The cause, in words, of this thread's last failure in a call that starts, checks, opens, creates
 * or listens. Valid until the thread's next such call.
 */
const char *weft_last_error(void);

/* The monotonic clock that workers use. Any thread. */
uint64_t weft_now_ns(void);

/* The most bytes in the name of a link or a worker, which is UTF-8. */
#define WEFT_NAME_MAX 120

/* Links */

/* Faults applied to what a link sends: each is a probability per packet, from 0 to 1. */
struct weft_impairment {
	size_t size;
	double loss;
	double reorder;
	double duplicate;
	double corrupt;
	uint64_t seed;
};

struct weft_link_options {
	size_t size;
	const char *driver; /* "ethdev", "ring", "shared", "shm" or "socket" */
	const char *address; /* "198.18.0.1/24" or IPv6. Default: a socket's any, otherwise none */
	/*
	 * ethdev: a known port, a device string, or an mlx5 interface. shared: the server's socket.
	 * shm: a folder to meet in; by default there is none.
	 */
	const char *device;
	const char *name; /* for weft-ctl; on a ring, this end */
	const char *peer; /* ring: the other end */
	const char *gateway; /* ethdev, ring: the router to other subnets */
	const char *tuning; /* mlx5: "latency" or "throughput"; default the device's own settings */
	const struct weft_impairment *impairment;
	const char *key_file; /* only peers with its key get in, and traffic is encrypted */
	const char *spare_key_file; /* peers with this key get in too, but connects never use it */
	uint32_t mtu; /* default 1500; on mlx5, the interface's */
	uint32_t workers; /* how many may use it at once: up to 128, default 1 */
	uint16_t vlan; /* ethdev, ring: 1 to 4094 */
	uint8_t dscp[2]; /* by priority: 1 to 63 or WEFT_DSCP_ZERO; default 0 and 46 */
	bool no_offloads; /* leave checksums, and on a socket segmentation, to software */
	bool no_isolation; /* mlx5: take all of the interface's traffic from the kernel */
	const char *serve; /* ethdev, ring: a socket for "shared" links; see weft_serve() */
	const char
		*serve_mode; /* of that socket, like "660"; default "600", or "660" with a group */
	const char *serve_group; /* of that socket: a name or a number */
};

#define WEFT_DSCP_ZERO 64

/*
 * Starts the EAL if this link needs one and none runs; see weft_eal.h to start it with arguments.
 * The options are not used after the call. Open and close links from one thread at a time.
 */
int weft_link_open(const struct weft_link_options *options, struct weft_link **link);

/* Changes the faults of a link that was opened with an impairment. Any one thread at a time. */
int weft_link_impair(struct weft_link *link, const struct weft_impairment *impairment);

/*
 * 0 if the link is up, -EINPROGRESS while a NIC that was just started may yet come up, and
 * otherwise -ENETDOWN. Any thread. A connect waits for the link by itself, but a tap does not.
 */
int weft_link_status(const struct weft_link *link);

#define WEFT_ADDRESS_TEXT_BYTES 56

/*
 * The IP address at which peers reach the link; on a shared link, the server's when it was opened.
 * -EADDRNOTAVAIL if it has none, or takes any.
 */
int weft_link_address(const struct weft_link *link, char address[WEFT_ADDRESS_TEXT_BYTES]);

/* -EBUSY until the workers that used the link have been destroyed. */
int weft_link_close(struct weft_link *link);

/* Workers */

#define WEFT_MESSAGE_LIMIT_DEFAULT (64u << 20)
#define WEFT_MESSAGE_LIMIT_MAX (1u << 30)
#define WEFT_BUDGET_DEFAULT (256u << 20)

struct weft_worker_options {
	size_t size;
	/*
	 * Bounds received data that the worker holds. It must be at least twice the message
	 * limit, as room for one longest message is set aside. Default: 256 MiB, or that if more.
	 */
	uint64_t budget_bytes;
	uint32_t message_limit_bytes; /* a connection takes the lower of its two sides' limits */
	uint32_t endpoint_limit; /* default 131072 */
	const char *name; /* for weft-ctl */
};

int weft_worker_create(const struct weft_worker_options *options, struct weft_worker **worker);

/*
 * Frees every endpoint as weft_endpoint_free() does, then drives the links until peers have heard
 * the last confirmation or reset: a round trip as a rule, and if one is gone a tenth of the
 * timeout, up to 0.5 s or eight probe times. It sleeps meanwhile.
 */
void weft_worker_destroy(struct weft_worker *worker);

/*
 * Gives the worker a share of the clients of a link that was opened with `serve`. It relays their
 * datagrams in its polls, until it is destroyed. -EBUSY if the link has all its workers.
 */
int weft_serve(struct weft_worker *worker, struct weft_link *link);

/* Endpoints */

enum weft_priority {
	WEFT_LOW,
	WEFT_HIGH,
};

#define WEFT_ALLOW_MAX 1024

struct weft_endpoint_options {
	size_t size;
	void *context; /* comes back in events */
	/* Silence that fails it: 10 ms to 1 h, default 5 s. The lower of the two sides' applies. */
	uint64_t timeout_ns;
	uint64_t arena_share_bytes; /* the most that it may hold of the arena; default all */
	/*
	 * The most that a flow has under way, and that a receiving one holds or retains, where an
	 * eighth of the budget limits it too. 64 KiB to 1 GiB, default 32 MiB.
	 */
	uint32_t window_bytes;
	uint32_t queue_bytes; /* unsent data at which a flow says -EAGAIN; default 256 KiB */
	uint64_t tag; /* the application's own; the peer's `peer_tag`. No key keeps it secret */
	/*
	 * For weft_listen() only: the peers that may connect, as addresses or prefixes
	 * like "198.18.0.0/24", and then NULL. Default: all.
	 */
	const char *const *allow;

	/* The rest is for weft_endpoint_create() only. */
	uint32_t channel; /* connects that cross become one connection if this is equal and not 0 */
	uint16_t local_port; /* default: one that the worker picks */
	bool connect_now; /* do not wait for the first send */
	/*
	 * The time allowed for the connect, and later for a silent peer whose host keeps reporting
	 * its port closed: 10 ms to 1 h. Default: the same as `timeout_ns`.
	 */
	uint64_t connect_timeout_ns;
	/*
	 * For a peer that may be stopped, as in a debugger: `connect_timeout_ns` applies only while
	 * a host reports an error, and `timeout_ns` otherwise. With this, weft_listen() takes both.
	 */
	bool awaits_stopped_peer;
};

/*
 * Accepts connections on a port, each announced by WEFT_EVENT_ACCEPTED and made with these
 * options. Port 0 picks a free one. Returns the port. -EBUSY if the link has all its workers.
 * Workers that listen on one port of a link share its connections out among them.
 */
int weft_listen(struct weft_worker *worker, struct weft_link *link, uint16_t port,
		const struct weft_endpoint_options *options);

/* Refuses connects from now on. Endpoints that were announced stay. */
int weft_unlisten(struct weft_worker *worker, struct weft_link *link, uint16_t port);

/*
 * Makes an endpoint for the peer at "address:port", "[IPv6 address]:port" or "name:port"; looking
 * up a name may block. It connects on its first send or close.
 * `peer` may list up to 8 addresses of one peer, separated by commas. They and all of a name's are
 * tried in turn. One that does not resolve, or that the link cannot reach, is an error only if no
 * other remains. A link-local address takes its interface: "[fe80::1%eth0]:7400".
 * -EEXIST if the application already holds a live endpoint for that peer, local port and channel.
 * Also if a listener has just accepted that connection, and told the peer a `tag`, `timeout_ns` or
 * `window_bytes` that contradicts these: the error names it, and WEFT_EVENT_ACCEPTED follows.
 */
int weft_endpoint_create(struct weft_worker *worker, struct weft_link *link, const char *peer,
			 const struct weft_endpoint_options *options,
			 struct weft_endpoint **endpoint);

void weft_endpoint_set_context(struct weft_endpoint *endpoint, void *context);

/*
 * Lowers this side's timeout, as a program does that wants to exit soon, and counts the silence
 * from now. Before the endpoint has connected it lowers `connect_timeout_ns` instead. A timeout
 * that is already as low stays as it is. -EINVAL unless it is from 10 ms to 1 h.
 */
int weft_endpoint_limit_timeout(struct weft_endpoint *endpoint, uint64_t timeout_ns);

/* Changes `queue_bytes`, which must not be 0. Not while a flow awaits WEFT_EVENT_WRITABLE. */
void weft_endpoint_set_queue(struct weft_endpoint *endpoint, uint32_t queue_bytes);

enum weft_state {
	WEFT_STATE_CLOSED, /* not yet connecting, or closed cleanly in both directions */
	WEFT_STATE_CONNECTING,
	WEFT_STATE_CONNECT_ACK,
	WEFT_STATE_CONNECTED,
	WEFT_STATE_CLOSING, /* at least one direction has ended */
	WEFT_STATE_FAILED,
};

struct weft_endpoint_info {
	size_t size;
	enum weft_state state;
	int error; /* 0, or the status of WEFT_EVENT_FAILED */
	const char *reason; /* the error in words, or ""; lives as long as the endpoint */
	const char *peer_reason; /* from the peer's weft_reset(), if that is the cause; or NULL */
	char peer[WEFT_ADDRESS_TEXT_BYTES];
	uint32_t channel;
	uint64_t peer_tag; /* once it has connected */

	/* The lower of the two sides' values, once it has connected. */
	uint32_t message_limit_bytes;
	uint64_t timeout_ns;
	uint32_t packet_bytes; /* the UDP payload that the path is known to carry */
	/*
	 * Of messages from this side, by priority. After a failure the rest may have arrived too.
	 */
	uint64_t accepted[2];
	uint64_t received[2];
	uint64_t consumed[2];
	uint64_t round_trip_ns[2];

	/* While it is connected: since the peer was last heard, and since a keepalive was due. */
	uint64_t silent_ns;
	uint64_t unanswered_ns;
};

/* Set info->size first. */
int weft_endpoint_info(const struct weft_endpoint *endpoint, struct weft_endpoint_info *info);

/* Sending */

/* A send's flags: a priority, at most one mode, and WEFT_NOTIFY. */
#define WEFT_COPY 0u /* the caller's memory is free on return */
#define WEFT_BUFFERED 2u /* likewise, but held in the arena, and never refused with -EAGAIN */
#define WEFT_DIRECT 4u /* the caller's memory is read until WEFT_EVENT_SENT */
#define WEFT_NOTIFY 8u /* a copy or buffered send gets a WEFT_EVENT_SENT too */

#define WEFT_PARTS_MAX 32

struct weft_message {
	const struct iovec *parts; /* the array itself is free on return in every mode */
	uint32_t part_count;
	uint32_t flags;
	void *context; /* comes back in WEFT_EVENT_SENT */
};

/*
 * Queues messages; the next poll transmits them, sharing packets where they fit. Returns how many
 * were accepted. The rest are still the caller's. If the first is refused, returns why:
 *
 *   -EAGAIN    the flow's queue is full; WEFT_EVENT_WRITABLE follows
 *   -ENOBUFS   a buffered send found no room; poll and try again
 *   -EMSGSIZE  longer than the message limit
 *   -EPIPE     after weft_close()
 *   -ENOTCONN  the endpoint has failed
 *   -EINVAL, -ENOMEM
 *
 * A message accepted before the peer's lower limit was known fails the endpoint with -EMSGSIZE.
 */
int weft_send_burst(struct weft_endpoint *endpoint, const struct weft_message *messages,
		    unsigned count);

/* One message of one part, with `data` as its context. Returns 0 or an error as above. */
int weft_send(struct weft_endpoint *endpoint, const void *data, size_t length, unsigned flags);

/*
 * The most that a buffered message takes beyond its length. An empty one takes nothing, but a flow
 * queues only one for each 64 bytes of its share of the arena and of `queue_bytes`.
 */
#define WEFT_ARENA_OVERHEAD 64

/*
 * Lends the worker a region, of any alignment, for buffered sends.
 * -EBUSY if it has one; -EINVAL if the region could not hold a message of one byte.
 */
int weft_arena_attach(struct weft_worker *worker, void *region, size_t bytes);

/*
 * Drives weft_progress(), asleep in between, until the arena is empty, then gives it back.
 * -ETIMEDOUT leaves it attached; -ENOENT if there is none.
 */
int weft_arena_detach(struct weft_worker *worker, uint64_t timeout_ns, void **region,
		      size_t *bytes);

/* Events */

enum weft_event_type {
	/* A whole message. It counts as consumed at the next poll, unless it is retained. */
	WEFT_EVENT_MESSAGE,
	/*
	 * A message of `total` bytes, longer than a packet, is next in its flow; `data` shows how
	 * it starts. Call weft_receive_into() or weft_receive_pieces(), or do nothing and have it
	 * delivered whole from the worker's memory.
	 */
	WEFT_EVENT_INCOMING,
	/*
	 * The bytes at `offset` of such a message. Pieces come in order, from offset 0 to `total`.
	 */
	WEFT_EVENT_PIECE,
	/* The peer has the message, or `status` says why it may not. In order within a flow. */
	WEFT_EVENT_SENT,
	/* A flow that said -EAGAIN has room again. */
	WEFT_EVENT_WRITABLE,
	/*
	 * A new endpoint from a listener, with the listener's context. Its other events come in
	 * later polls, so they carry a context that is set now. The application frees it.
	 */
	WEFT_EVENT_ACCEPTED,
	/* An endpoint from weft_endpoint_create() has connected. */
	WEFT_EVENT_CONNECTED,
	/*
	 * The peer has closed and all its messages are delivered. Confirm, or refuse with a reset.
	 */
	WEFT_EVENT_END,
	/* The peer's application has consumed every message and confirmed this side's close. */
	WEFT_EVENT_CONFIRMED,
	/* Both directions are closed and confirmed. The endpoint's last event. */
	WEFT_EVENT_CLOSED,
	/*
	 * The endpoint's last event, after every WEFT_EVENT_SENT and after what had arrived in
	 * flows that are not paused. All buffers are the caller's again. `data` is the reason as a
	 * string, and `status` is -ETIMEDOUT (silence), -ECONNREFUSED, -EACCES (a key, or `allow`),
	 * -EHOSTUNREACH, -ECONNRESET (the peer reset or restarted), -ECONNABORTED (weft_reset),
	 * -EMSGSIZE, -EPROTO or -ENOMEM.
	 */
	WEFT_EVENT_FAILED,
};

struct weft_event {
	struct weft_endpoint *endpoint;
	void *context; /* the message's for WEFT_EVENT_SENT, otherwise the endpoint's */
	const void *data; /* of any alignment; valid until the next weft_poll() unless retained */
	uint64_t number; /* the message's place in its flow, from 0 */
	uint32_t length; /* of `data` */
	uint32_t offset; /* of `data` in the message */
	uint32_t total; /* the message's length */
	uint8_t type; /* enum weft_event_type; ignore types that you do not know */
	uint8_t priority;
	int16_t status;
	uint64_t reserved; /* 0 */
};

/*
 * Transmits, receives and runs timers, without blocking. Returns the number of events. It returns 0
 * only once the links' input is drained, or after 128 bursts; with a tap that receives, after one.
 * If input has waited for over 1 ms, it reads as much beyond its events, and holds that for later.
 * Small messages are fastest with room for 64 events or more.
 */
int weft_poll(struct weft_worker *worker, struct weft_event *events, unsigned capacity);

/*
 * Transmits, acknowledges, repairs and keeps alive, but delivers nothing. Data from the last poll
 * stays valid and unconsumed, and what arrives is held for the next one. It reads as much as a poll
 * that returns 0.
 */
void weft_progress(struct weft_worker *worker);

/*
 * Returns 0 once a poll may have work, or -ETIMEDOUT, or -EINTR for a signal. Soon after traffic it
 * returns at once, so that the caller keeps polling; later it sleeps. On a link that cannot wake
 * it, it naps, for longer the longer it has been idle. UINT64_MAX waits without limit.
 */
int weft_wait(struct weft_worker *worker, uint64_t timeout_ns);

/* Ends the worker's current or next wait. Any thread, and signal handlers. */
void weft_wake(struct weft_worker *worker);

/*
 * For the caller's own event loop: a descriptor, which stays the worker's. Each time before
 * sleeping on it call weft_prepare_wait(), and poll again instead if that says -EAGAIN. It becomes
 * readable when a poll may have work, timers included.
 */
int weft_wait_descriptor(const struct weft_worker *worker);
int weft_prepare_wait(struct weft_worker *worker);

/* Receiving */

/*
 * Answers to WEFT_EVENT_INCOMING, good until a poll finds the flow not paused; -EINVAL otherwise.
 * `buffer` must hold `total` bytes. It is the worker's until the message's WEFT_EVENT_MESSAGE,
 * the endpoint's last event, or weft_endpoint_free().
 */
int weft_receive_into(struct weft_endpoint *endpoint, enum weft_priority priority, void *buffer);
int weft_receive_pieces(struct weft_endpoint *endpoint, enum weft_priority priority);

/*
 * Keeps a message or piece from the last poll, once, and updates event->data to where it now is.
 * Until it is released it is unconsumed, and counts with 64 bytes more against its flow's window:
 * a flow that retains all of that stops. -ENOMEM changes nothing. -EINVAL for a buffer that the
 * caller supplied; -ENOTCONN for an endpoint that has been freed.
 */
int weft_retain(struct weft_event *event);
void weft_release(struct weft_endpoint *endpoint, const void *data);

/* A paused flow delivers nothing in later polls. Its sender stops once its credit is spent. */
void weft_pause(struct weft_endpoint *endpoint, enum weft_priority priority);
void weft_resume(struct weft_endpoint *endpoint, enum weft_priority priority);

/* Ending */

/* Ends this side's direction after what is queued. WEFT_EVENT_CONFIRMED or FAILED follows. */
int weft_close(struct weft_endpoint *endpoint);

/*
 * Tells the peer that everything it sent has been consumed. -EINVAL before WEFT_EVENT_END,
 * -EBUSY while messages are retained, -ENOTCONN after a failure.
 */
int weft_confirm(struct weft_endpoint *endpoint);

#define WEFT_REASON_MAX 400

/*
 * Fails both sides at once, and gives the peer the first WEFT_REASON_MAX bytes of the reason.
 * This is also how a close is refused. WEFT_EVENT_FAILED follows, unless it has already ended.
 */
void weft_reset(struct weft_endpoint *endpoint, const char *reason);

/*
 * Gives up the handle and what it retains, resetting a connection that has not ended; a
 * confirmation already given still reaches the peer. The caller's buffers are free on return, and
 * later polls have no events for it. Events from the last poll may still name it: until the next
 * poll their data stays valid and calls on it do nothing.
 */
void weft_endpoint_free(struct weft_endpoint *endpoint);

#ifdef __cplusplus
}
#endif

#endif
