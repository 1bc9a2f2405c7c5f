/* How each state sets the next round's cwnd. This header is private to the controller. */
#ifndef TRANSPORT_PATH_CWND_H
#define TRANSPORT_PATH_CWND_H

#include "transport/path/congestion.h"

#define INITIAL_PACKETS 16
#define FEW_PACKETS 4

/* What a round has shown. */
struct reading {
	struct queue_reading queue;
	double target_ns;
	double length_ns;
	double host_wait_ns;
	double rate; /* delivered bytes a nanosecond */
	double packet_bytes;
	uint64_t now_ns;
	uint32_t next_number;
};

/* Each returns the next cwnd in bytes, and may change the state. */
double cwnd_while_starting(struct congestion *congestion, const struct reading *reading);
double cwnd_while_steady(struct congestion *congestion, const struct reading *reading);
double cwnd_while_competing(struct congestion *congestion, const struct reading *reading);

void cwnd_enter_steady(struct congestion *congestion, const struct reading *reading);

/* Takes the present RTT as the base, and begins to probe. */
void cwnd_enter_competing(struct congestion *congestion, const struct reading *reading);

/* Takes in the round's loss and returns the cwnd's factor. `tolerance` is as in loss_round. */
double cwnd_answer_loss(struct congestion *congestion, const struct reading *reading,
			double tolerance);

/* A queue that shrinks well when Weft's senders dip together is mostly theirs. */
bool cwnd_dip_has_drained(const struct congestion *congestion, const struct reading *reading);

#endif
