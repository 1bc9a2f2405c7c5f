/*
 * Carries packets from hop to hop: the sender's device, the test's rules, the faults and delay of
 * the sender's path, the receiver's bottleneck, and its inbox. Each hop is a function that ends by
 * setting the packet's timer for the next, so another kind of hop fits between any two.
 */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "test/sim/world/packet.h"

#define MBIT UINT64_C(1000000)
#define GBIT (1000 * MBIT)

/* What happens to the packets that one host sends. The faults are probabilities. */
struct network_path {
	uint64_t delay_ns;
	uint64_t jitter_ns; /* each packet is delayed by up to this much more */
	bool jitter_reorders; /* if not, a packet also waits for those before it */
	uint64_t bunch_ns; /* packets are let through only at multiples of this time */
	double loss;
	uint64_t loss_burst_ns; /* losses come in spells of this mean length; 0 for one by one */
	double reorder;
	double duplicate;
	double corrupt;
	uint16_t datagram_bytes; /* longer ones vanish; 0 for no limit */
	uint64_t detour_ns; /* every other packet or so takes a path that is this much longer */
	uint64_t lateness_ns; /* the most that a reordered packet or a duplicate is late by */

	uint64_t last_arrival_ns;
	uint64_t spell_start_ns; /* of the present or next spell of loss */
	uint64_t spell_end_ns;
};

/* Sends one packet at a time. */
struct line {
	uint64_t bits_per_second; /* 0 for no limit */
	uint64_t queue_bytes; /* a bottleneck drops what does not fit; 0 for no limit */
	uint64_t marking_bytes; /* and marks what finds more than this waiting; 0 for never */
	uint64_t burst_ns; /* a shaper saves up this much idle time, to pass packets at once */
	uint64_t free_at_ns;
	uint64_t longest_wait_ns;
	uint64_t total_wait_ns;
	uint64_t packets;
	uint64_t marks;
};

/* A token bucket, which drops and never queues. */
struct policer {
	uint64_t bits_per_second; /* 0 for none */
	uint64_t burst_bytes;
	uint64_t full_at_ns;
	uint64_t drops;
};

uint64_t line_time_ns(const struct line *line, size_t datagram_bytes);

/* Whether a bottleneck's queue has room for the datagram now. */
bool line_has_room(const struct line *line, size_t datagram_bytes);

/* Queues a datagram, and returns when its last bit has left. */
uint64_t line_pass(struct line *line, size_t datagram_bytes);

enum action {
	WATCH,
	DROP,
	HOLD, /* moves the packet to `kept` */
	RECORD, /* puts a copy there */
};

#define TYPE(wire_type) (1u << (wire_type))
#define SEGMENTS (TYPE(WIRE_WHOLE) | TYPE(WIRE_FIRST) | TYPE(WIRE_MORE))
#define HANDSHAKE (TYPE(WIRE_CONNECT) | TYPE(WIRE_COOKIE) | TYPE(WIRE_ACCEPT))

/* Picks packets as they leave a worker. Members left zero match anything. Change it at any time. */
struct rule {
	enum action action;
	struct host *from;
	struct host *to;
	uint32_t types;
	bool (*when)(struct packet *packet, void *state); /* may also change it */
	void *state;
	uint64_t skip; /* matches to let by first */
	uint64_t limit; /* the most to act on */
	uint64_t count; /* acted on so far */
	struct packet_list kept;
};

/* The rule lasts as long as the world. Rules apply in the order they were added. */
struct rule *network_rule(struct rule rule);

/* Sends on what a rule has kept, and leaves it only watching. */
void network_release(struct rule *rule);

/* Takes a packet from a host's device. */
void network_send(struct packet *packet);

/* Takes a packet to its receiver past every rule and fault. */
void network_inject(struct packet *packet, uint64_t delay_ns);

struct network_counts {
	uint64_t segments_lost;
	uint64_t segments_duplicated;
};

extern struct network_counts network_counts;

void network_begin(void);

#endif
