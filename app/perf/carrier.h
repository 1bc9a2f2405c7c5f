/* A way of getting the traffic across: Weft, or the bare link. */
#ifndef PERF_CARRIER_H
#define PERF_CARRIER_H

#include "traffic.h"

struct carrier;

struct carrier_ops {
	/* Before a slice, while neither end sends. */
	void (*prepare)(struct carrier *carrier);
	/* The client starts its lanes. */
	void (*start)(struct carrier *carrier, uint64_t now_ns);
	/* Receives and sends one burst, without blocking. */
	void (*turn)(struct carrier *carrier);
	/* Whether it has nothing left to send or repeat, and may be left unpolled. */
	bool (*settled)(struct carrier *carrier);
	void (*destroy)(struct carrier *carrier);
};

struct carrier {
	const struct carrier_ops *ops;
};

/* What a carrier is made from. It outlives the carrier, which reports failures to `control`. */
struct station {
	const struct settings *settings;
	enum role role;
	struct control *control;
	struct weft_link *link;
	struct weft_link *plain_link; /* with --encrypt: a second one of the same kind */
	const char *server_address; /* without a port */
	const char *device_name; /* of the link's DPDK port */
	int raw_socket; /* on a socket link, in place of that port */
};

/* Each returns NULL after a failure. */
struct carrier *raw_port_create(const struct station *station, struct traffic *traffic);
struct carrier *raw_socket_create(const struct station *station, struct traffic *traffic);
/* The server sets `port` to a free one, on which it listens. The client connects to it. */
struct carrier *weft_carrier_create(const struct station *station, struct traffic *traffic,
				    uint16_t *port);

/* Two sockets on loopback, connected to each other. False, with errno set, after a failure. */
bool raw_socket_pair(int sockets[ROLES]);

/* The rest is for Weft's carrier only. It connects and closes in its turns. */
bool weft_carrier_connected(struct carrier *carrier);
void weft_carrier_close(struct carrier *carrier);
bool weft_carrier_closed(struct carrier *carrier);
void weft_carrier_set_loss(struct carrier *carrier, double loss);
uint64_t weft_carrier_retransmissions(struct carrier *carrier);

#endif
