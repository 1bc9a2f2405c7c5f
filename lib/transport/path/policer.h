/*
 * Telling a policer, which drops without queueing, from random loss. Both look the same until the
 * sender slows down: only a policer's loss then stops. So heavy loss starts an experiment, in which
 * the rate is held under what was being delivered.
 */
#ifndef TRANSPORT_PATH_POLICER_H
#define TRANSPORT_PATH_POLICER_H

#include "support/util.h"

struct policer_watch {
	float byte_ns; /* the pace that is held, or 0 */
	uint32_t epoch_start; /* the clock's low bits, in POLICER_TICK_NS */
	uint32_t acked_bytes;
	uint32_t lost_bytes;
	uint8_t rounds;
	uint8_t noise; /* the loss that slowing down does not cure, in 256ths */
	int8_t streak; /* of epochs without loss, or if negative of cuts */
};

void policer_on_round(struct policer_watch *watch, uint32_t acked_bytes, uint32_t lost_bytes,
		      uint32_t packet_bytes, uint64_t now_ns);

/* The flow was held back by something else, so this epoch says nothing. */
void policer_restart(struct policer_watch *watch, uint64_t now_ns);

/* A queue speaks against a policer. `window_byte_ns` is the pace that the window alone allows. */
void policer_on_queue(struct policer_watch *watch, double window_byte_ns);

#endif
