/*
 * What a connection has to send besides segments: acks, and its state's control packet. Other files
 * may read `due`, but only the functions here write it.
 */
#ifndef TRANSPORT_TX_CONTROL_H
#define TRANSPORT_TX_CONTROL_H

#include "support/util.h"
#include "transport/wire/wire.h"

/* The first three are also the wire's flags. */
#define DUE_ACK(priority) WIRE_FLAG_ACK(priority)
#define DUE_ACKS (DUE_ACK(0) | DUE_ACK(1))
#define DUE_ASK WIRE_FLAG_ASK
#define DUE_PACKET 0x80 /* whichever the state calls for: CONNECT, ACCEPT, STATUS or RESET */

struct control {
	uint8_t due;
	uint8_t asks; /* repeats without the answer that was wanted; they lengthen the next wait */
	bool awaited_turn; /* a repeat has waited once for other connections' repeats */
};

static inline void
control_owe_ack(struct control *control, unsigned priority)
{
	control->due |= DUE_ACK(priority);
}

static inline void
control_owe_acks(struct control *control)
{
	control->due |= DUE_ACKS;
}

static inline void
control_owe_packet(struct control *control)
{
	control->due |= DUE_PACKET;
}

/* As control_owe_packet(), and the peer is asked to answer. */
static inline void
control_ask(struct control *control)
{
	control->due |= DUE_PACKET | DUE_ASK;
}

/* Asks now, and has the timers repeat the question from their shortest wait. */
static inline void
control_start_asking(struct control *control)
{
	control_ask(control);
	control->asks = 0;
}

/* A packet with these header flags has been written. */
static inline void
control_on_acks_sent(struct control *control, uint8_t flags)
{
	control->due &= ~(flags & DUE_ACKS);
}

/* All that was due has been sent, or never will be. */
static inline void
control_clear(struct control *control)
{
	control->due = 0;
}

#endif
