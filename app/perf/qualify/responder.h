/* A listener's side of --qualify: it answers requests, on any number of connections. */
#ifndef PERF_QUALIFY_RESPONDER_H
#define PERF_QUALIFY_RESPONDER_H

#include "app/perf/qualify/message.h"

#define RESPONDER_ENDPOINTS_MAX 256
#define RESPONDER_ANSWERS_MAX 256

/* The owner sets the first two members, and zeroes the rest. */
struct responder {
	struct weft_link *link;
	struct weft_worker *worker;
	uint64_t run_tag; /* the counters cover the whole link, so it serves one run at a time */
	bool heard_last;
	unsigned endpoint_count;
	struct weft_endpoint *endpoints[RESPONDER_ENDPOINTS_MAX];
	unsigned answer_count;
	struct answer {
		struct weft_endpoint *endpoint;
		struct message_header request;
		uint64_t asked_ns;
	} answers[RESPONDER_ANSWERS_MAX];
};

/* Takes over an accepted endpoint, unless it is not of the run or there are too many. */
bool responder_adopt(struct responder *responder, struct weft_endpoint *endpoint);

/* Returns false if the event is not the responder's. */
bool responder_handle(struct responder *responder, const struct weft_event *event);

/* Sends the answers that are due. Call it after each poll. */
void responder_answer(struct responder *responder);

/* Frees its endpoints. */
void responder_clear(struct responder *responder);

#endif
