/* A way of getting the traffic across: Weft, or the bare link. */
#ifndef PERF_CARRIER_H
#define PERF_CARRIER_H

#include "app/perf/carriers/traffic.h"

struct carrier;

struct carrier_ops {
	/* Called before a slice, while neither end sends. */
	void (*prepare)(struct carrier *carrier);
	/* Begins a slice at the end that sends the stream or the requests. */
	void (*start)(struct carrier *carrier, uint64_t now_ns);
	/* Receives and sends one burst, without blocking. */
	void (*turn)(struct carrier *carrier);
	/* Whether the carrier has nothing left to send or retransmit, and may be left unpolled. */
	bool (*settled)(struct carrier *carrier);
	void (*destroy)(struct carrier *carrier);

	/* The rest is for raw between two hosts. Only `set_peer_port` is required there. */
	void (*set_peer_port)(struct carrier *carrier, uint16_t peer_port);
	/* Called between a poll of Weft's worker and the next turn. */
	void (*after_poll)(struct carrier *carrier);
	/* After a slice. */
	void (*after_slice)(struct carrier *carrier);
};

struct carrier {
	const struct carrier_ops *ops;
};

/* Shared by the lcores of one remote end, so that they start and stop together. */
struct stop_flags {
	atomic_bool stopped; /* by the user, or because an lcore has failed */
	atomic_uint connected; /* how many of a client's lcores have connected */
};

/*
 * What one end needs to run a test. It outlives the carriers, which report failures to `control`.
 */
struct test_context {
	const struct settings *settings;
	enum role role;
	struct control *control;
	struct weft_link *link;
	bool on_device; /* the link has a DPDK port */
	bool sets_loss; /* this lcore sets the link's loss, for all of them */
	const char *device_name; /* of the link's DPDK port, if the process has several */
	struct meter *meter;

	/* With both ends on one host */
	struct weft_link *plain_link; /* with --encrypt: a second link, without the key */
	const char *server_address; /* without a port */
	int raw_socket; /* raw's own socket, with --link socket */
	struct channel *raw_channel; /* raw's own channel, with --link shm; otherwise NULL */

	/* For a remote end, which reaches the other only over the link */
	struct control_channel *channel;
	struct stop_flags *stop_flags;
};

/* Each of these constructors returns NULL after a failure. */
struct carrier *raw_port_create(const struct test_context *test, struct traffic *traffic);
struct carrier *raw_channel_create(const struct test_context *test, struct traffic *traffic);
struct carrier *raw_socket_create(const struct test_context *test, struct traffic *traffic);
/* These two are for a remote end, and set `port` to the UDP port that they receive on. */
struct carrier *raw_routed_create(const struct test_context *test, struct traffic *traffic,
				  uint16_t *port);
struct carrier *raw_socket_create_remote(const struct test_context *test, struct traffic *traffic,
					 uint16_t *port);
/*
 * The server sets `port` to a free one, on which it listens. The client connects to it. A remote
 * end uses its control channel's worker and port.
 */
struct carrier *weft_carrier_create(const struct test_context *test, struct traffic *traffic,
				    uint16_t *port);

/* The rest is for Weft's carrier only. It connects and closes in its turns. */
bool weft_carrier_connected(struct carrier *carrier);
void weft_carrier_close(struct carrier *carrier);
bool weft_carrier_closed(struct carrier *carrier);
void weft_carrier_set_loss(struct carrier *carrier, double loss);
uint64_t weft_carrier_retransmissions(struct carrier *carrier);

/* A remote end's turn that sends nothing new, to keep its control channel going. */
void weft_carrier_poll(struct carrier *carrier);

/* Returns NULL past the last endpoint, and for one that has not been accepted yet. */
const struct weft_endpoint *weft_carrier_endpoint(struct carrier *carrier, uint32_t index);

#endif
