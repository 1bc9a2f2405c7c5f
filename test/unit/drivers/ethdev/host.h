/* A worker that sends numbered messages on its endpoint, or checks those that come to it. */
#ifndef TEST_UNIT_DRIVERS_ETHDEV_HOST_H
#define TEST_UNIT_DRIVERS_ETHDEV_HOST_H

#include <weft_counters.h>

#include "link/counters.h"
#include "test/support/last_error.h"
#include "test/unit/drivers/ethdev/mock_nic.h"

#define HOST_PORT 7400
#define HOST_MESSAGE_BYTES_MAX 30000
#define HOST_TIMEOUT_NS UINT64_C(60000000000)

struct host {
	struct weft_worker *worker;
	struct weft_endpoint *endpoint;
	uint64_t sent;
	uint64_t quota; /* it sends until `sent` is this */
	_Atomic uint64_t received;
	_Atomic int failure; /* an endpoint's, or -EBADMSG for a wrong message */
};

static const struct weft_endpoint_options long_timeout = { sizeof(long_timeout),
							   .timeout_ns = HOST_TIMEOUT_NS };

/* The two sides are 0 and 1. */
static inline struct weft_link *
open_side(struct weft_link_options options, unsigned side)
{
	struct weft_link *link;

	options.size = sizeof(options);
	options.driver = "ethdev";
	if (!options.device)
		options.device = mock_nics[side].name;
	if (!options.address)
		options.address = side ? "198.18.0.2/24" : "198.18.0.1/24";
	if (weft_link_open(&options, &link) < 0)
		fail_msg("%s", weft_last_error());
	return link;
}

static inline uint64_t
counter(const struct weft_link *link, enum link_counter which)
{
	struct weft_counter counters[LINK_COUNTER_COUNT];

	weft_link_counters(link, counters, LINK_COUNTER_COUNT);
	return counters[which].value;
}

static inline void
host_listen(struct host *host, struct weft_link *link, uint16_t port)
{
	*host = (struct host){ 0 };
	assert_int_equal(weft_worker_create(NULL, &host->worker), 0);
	assert_int_equal(weft_listen(host->worker, link, port, &long_timeout), port);
}

static inline void
host_connect(struct host *host, struct weft_link *link, const char *peer,
	     const struct weft_endpoint_options *options)
{
	*host = (struct host){ 0 };
	assert_int_equal(weft_worker_create(NULL, &host->worker), 0);
	assert_int_equal(weft_endpoint_create(host->worker, link, peer, options, &host->endpoint),
			 0);
}

/* Most are so short that their frames are padded. */
static inline size_t
host_message(uint64_t number, uint8_t bytes[HOST_MESSAGE_BYTES_MAX])
{
	size_t length = number % 16 == 15 ? HOST_MESSAGE_BYTES_MAX - number % 1000 : number % 7;

	for (size_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)(number + i + i / 256);
	return length;
}

/* Any one thread: it asserts nothing. */
static inline void
host_step(struct host *host)
{
	uint8_t bytes[HOST_MESSAGE_BYTES_MAX];
	struct weft_event events[64];

	if (host->sent < host->quota &&
	    weft_send(host->endpoint, bytes, host_message(host->sent, bytes), WEFT_COPY) == 0)
		host->sent++;
	for (int i = 0, count = weft_poll(host->worker, events, RTE_DIM(events)); i < count; i++) {
		const struct weft_event *event = &events[i];

		if (event->type == WEFT_EVENT_FAILED)
			host->failure = event->status;
		if (event->type != WEFT_EVENT_MESSAGE)
			continue;
		if (event->length != host_message(event->number, bytes) ||
		    (event->length > 0 && memcmp(event->data, bytes, event->length) != 0))
			host->failure = -EBADMSG;
		host->received++;
	}
}

/* Repeats `step` until the condition holds. */
#define repeat_until(condition, step) \
	for (uint64_t end_ns = weft_now_ns() + HOST_TIMEOUT_NS; !(condition); (step)) \
		if (weft_now_ns() > end_ns) \
	fail_msg("gave up waiting for %s", #condition)

#endif
