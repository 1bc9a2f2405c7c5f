/* A peer that a test works by hand, so that it can send what the library never would. */
#ifndef SIM_PUPPET_H
#define SIM_PUPPET_H

#include "test/sim/scenario.h"

struct puppet {
	struct host *host;
	struct host *target;
	uint16_t port;
	uint16_t target_port;
	struct wire_hello hello;
	struct wire_hello their_hello;
	uint32_t next_number;
	struct party *party; /* the target's side, once connected */
};

/* A packet to make. The puppet fills in the index, token and number of types below 16. */
struct forgery {
	struct wire_header header;
	const struct wire_ack *acks[2];
	const void *body;
	size_t body_bytes;
};

#define FORGERY(...) ((struct forgery){ __VA_ARGS__ })

/* On a new host, with a good hello, facing the target's PORT. */
struct puppet puppet_make(struct app *target);

/* Makes one and has the app connect to it, with `party` as the app's side. */
struct puppet puppet_called_by(struct app *app, struct weft_endpoint_options options);

/* Connects it to the target's listener. `party` has a peer only in the model's books. */
void puppet_connect(struct puppet *puppet);

/* Makes one and connects it. */
struct puppet puppet_connected_to(struct app *app);

#define IMPOSTORS 5

/* Copies that differ in one thing each: index, token, host, port, and the target's port. */
void puppet_make_impostors(const struct puppet *puppet, struct puppet impostors[IMPOSTORS]);

/* Sealed, and not yet sent. */
struct packet *puppet_forge(struct puppet *puppet, struct forgery forgery);

/* Each waits for the answers, which replace what was in the puppet's inbox. */
void puppet_send_packet(struct puppet *puppet, struct packet *packet);
void puppet_send(struct puppet *puppet, struct forgery forgery);

/* A CONNECT with the puppet's hello. NULL is a cookie of zeros. */
struct packet *puppet_forge_connect(struct puppet *puppet, const uint8_t *cookie);

/* Gets a cookie and returns it in a second CONNECT. */
void puppet_prove_address(struct puppet *puppet);

/* The last packet of that type in its inbox, or NULL. */
const struct packet *puppet_heard(const struct puppet *puppet, enum wire_type type);

/* Enters a message in the model's books, and returns its bytes, valid until the next call. */
const uint8_t *puppet_compose(struct puppet *puppet, uint32_t length);

/* A low segment; `place` counts from the flow's first. */
struct forgery segment(enum wire_type type, uint32_t place, const void *body, size_t body_bytes);

/* Of a flow that has received nothing. */
struct wire_ack first_ack(void);

#endif
