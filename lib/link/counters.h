#ifndef LINK_COUNTERS_H
#define LINK_COUNTERS_H

/* X(identifier, public name) */
#define LINK_COUNTERS(X) \
	X(LINK_PACKETS_RECEIVED, "packets_received") \
	X(LINK_PACKETS_SENT, "packets_sent") \
	X(LINK_IMPAIR_LOST, "impair_lost") \
	X(LINK_IMPAIR_REORDERED, "impair_reordered") \
	X(LINK_IMPAIR_DUPLICATED, "impair_duplicated") \
	X(LINK_IMPAIR_CORRUPTED, "impair_corrupted")

enum link_counter {
#define X(identifier, name) identifier,
	LINK_COUNTERS(X)
#undef X
	LINK_COUNTER_COUNT
};

#endif
