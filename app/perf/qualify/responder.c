#include "app/perf/qualify/responder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "app/perf/run/counters.h"
#include "support/units.h"

bool
responder_adopt(struct responder *responder, struct weft_endpoint *endpoint)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(endpoint, &info);
	if (responder->endpoint_count == 0 && is_qualify_tag(info.peer_tag))
		responder->run_tag = info.peer_tag;
	if (!responder->run_tag || info.peer_tag != responder->run_tag ||
	    responder->endpoint_count == RESPONDER_ENDPOINTS_MAX)
		return false;
	weft_endpoint_set_context(endpoint, responder);
	responder->endpoints[responder->endpoint_count++] = endpoint;
	return true;
}

static void
let_go(struct responder *responder, struct weft_endpoint *endpoint)
{
	for (unsigned i = responder->answer_count; i-- > 0;)
		if (responder->answers[i].endpoint == endpoint)
			responder->answers[i] = responder->answers[--responder->answer_count];
	for (unsigned i = responder->endpoint_count; i-- > 0;)
		if (responder->endpoints[i] == endpoint)
			responder->endpoints[i] = responder->endpoints[--responder->endpoint_count];
	weft_endpoint_free(endpoint);
}

static void
take_request(struct responder *responder, const struct weft_event *event)
{
	struct message_header request;

	if (!message_read(event, &request))
		request.flags |= MESSAGE_DAMAGED;
	if (request.answer_bytes > MESSAGE_MAX_BYTES || request.delay_us > MESSAGE_DELAY_MAX_US ||
	    responder->answer_count == RESPONDER_ANSWERS_MAX) {
		weft_reset(event->endpoint, "the request is beyond the listener's limits");
		return;
	}
	responder->heard_last |= (request.flags & MESSAGE_LAST) != 0;
	responder->answers[responder->answer_count++] =
		(struct answer){ event->endpoint, request, weft_now_ns() };
}

bool
responder_handle(struct responder *responder, const struct weft_event *event)
{
	if (event->type == WEFT_EVENT_ACCEPTED)
		return responder_adopt(responder, event->endpoint);
	if (event->context != responder)
		return false;
	if (event->type == WEFT_EVENT_MESSAGE)
		take_request(responder, event);
	else if (event->type == WEFT_EVENT_FAILED)
		let_go(responder, event->endpoint);
	else if (event->type == WEFT_EVENT_END ||
		 (event->type == WEFT_EVENT_INCOMING && event->total > MESSAGE_MAX_BYTES))
		weft_reset(event->endpoint, "it takes only short requests");
	return true;
}

static int
send_counters(const struct responder *responder, const struct answer *answer)
{
	struct counters counters;
	char *text = NULL;
	size_t bytes;
	FILE *stream = open_memstream(&text, &bytes);

	if (!stream)
		return -ENOMEM;
	counters_of_both(&counters, responder->link, responder->worker);
	for (unsigned i = 0; i < counters.count; i++)
		if (counters.list[i].value)
			fprintf(stream, "%s %" PRIu64 "\n", counters.list[i].name,
				counters.list[i].value);

	int status =
		fclose(stream) ? -ENOMEM : message_send(answer->endpoint, answer->request, 0, text);

	free(text);
	return status;
}

/* Returns false if the answer has to wait. */
static bool
send_answer(const struct responder *responder, const struct answer *answer, uint64_t now_ns)
{
	struct message_header header = answer->request;

	header.delay_us = (now_ns - answer->asked_ns) / US_NS;
	if (header.delay_us < answer->request.delay_us)
		return false;
	return (header.flags & MESSAGE_COUNTERS
			? send_counters(responder, answer)
			: message_send(answer->endpoint, header, header.answer_bytes, NULL)) !=
	       -EAGAIN;
}

void
responder_answer(struct responder *responder)
{
	uint64_t now_ns = weft_now_ns();
	unsigned kept = 0;

	for (unsigned i = 0; i < responder->answer_count; i++)
		if (!send_answer(responder, &responder->answers[i], now_ns))
			responder->answers[kept++] = responder->answers[i];
	responder->answer_count = kept;
}

void
responder_clear(struct responder *responder)
{
	while (responder->endpoint_count)
		let_go(responder, responder->endpoints[0]);
}
