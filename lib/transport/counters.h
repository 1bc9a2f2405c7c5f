#ifndef TRANSPORT_COUNTERS_H
#define TRANSPORT_COUNTERS_H

/* X(identifier, public name). doc/monitoring.md says what each one counts. */
#define WORKER_COUNTERS(X) \
	X(COUNT_SEGMENTS_SENT, "segments_sent") \
	X(COUNT_SEGMENTS_RECEIVED, "segments_received") \
	X(COUNT_SEGMENTS_EARLY, "segments_early") \
	X(COUNT_RETRANSMISSIONS, "retransmissions") \
	X(COUNT_TAIL_PROBES, "tail_probes") \
	X(COUNT_CREDIT_PROBES, "credit_probes") \
	X(COUNT_SIZE_PROBES, "size_probes") \
	X(COUNT_PACKET_SIZE_DROPS, "packet_size_drops") \
	X(COUNT_ICMP_REPORTS, "icmp_reports") \
	X(COUNT_LOCAL_REFUSALS, "local_refusals") \
	X(COUNT_KEEPALIVES, "keepalives") \
	X(COUNT_HANDSHAKE_RETRIES, "handshake_retries") \
	X(COUNT_CLOSE_RETRIES, "close_retries") \
	X(COUNT_PATH_CHALLENGES, "path_challenges") \
	X(COUNT_PATH_RESPONSES, "path_responses") \
	X(COUNT_PATH_CHANGES, "path_changes") \
	X(COUNT_ENDPOINTS_CONNECTED, "endpoints_connected") \
	X(COUNT_ENDPOINTS_FAILED, "endpoints_failed") \
	X(COUNT_CONNECTS_MERGED, "connects_merged") \
	X(COUNT_CONNECTS_REFUSED, "connects_refused") \
	X(COUNT_CONNECTS_EVICTED, "connects_evicted") \
	X(COUNT_CONNECTS_WRONG_KEY, "connects_wrong_key") \
	X(DROP_NOT_AUTHENTIC, "drop_not_authentic") \
	X(DROP_REPLAYED, "drop_replayed") \
	X(DROP_TRUNCATED, "drop_truncated") \
	X(DROP_CORRUPT, "drop_corrupt") \
	X(DROP_MALFORMED, "drop_malformed") \
	X(DROP_UNKNOWN_ENDPOINT, "drop_unknown_endpoint") \
	X(DROP_UNEXPECTED, "drop_unexpected") \
	X(DROP_NOT_ALLOWED, "drop_not_allowed") \
	X(DROP_STALE_RESPONSE, "drop_stale_response") \
	X(DROP_BAD_ACK, "drop_bad_ack") \
	X(DROP_DUPLICATE, "drop_duplicate") \
	X(DROP_OUTSIDE_WINDOW, "drop_outside_window") \
	X(DROP_NO_CREDIT, "drop_no_credit") \
	X(DROP_NO_BUDGET, "drop_no_budget") \
	X(DROP_NO_MEMORY, "drop_no_memory") \
	X(DROP_REPLY, "drop_reply")

enum worker_counter {
#define X(identifier, name) identifier,
	WORKER_COUNTERS(X)
#undef X
	WORKER_COUNTER_COUNT
};

#endif
