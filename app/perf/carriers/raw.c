#include "app/perf/carriers/raw.h"

#include <stdlib.h>

#include "app/perf/control/control_channel.h"

#define IPV6_EXTRA_BYTES 20u

void *
raw_allocate(size_t bytes, const struct carrier_ops *ops, const struct test_context *test,
	     struct traffic *traffic)
{
	const struct settings *settings = test->settings;
	bool stream = settings->mode == MODE_STREAM;
	union udp_address peer = { 0 };

	if (test->channel && !udp_address_parse(&peer, test->channel->peer)) {
		control_fail(test->control, STATUS_FAILED, "raw: cannot send to %s",
			     test->channel->peer);
		return NULL;
	}

	struct raw *raw = calloc(1, bytes);

	if (!raw) {
		control_fail(test->control, STATUS_FAILED, "raw: out of memory");
		return NULL;
	}
	*raw = (struct raw){
		.carrier = { ops },
		.test = test,
		.traffic = traffic,
		.receives = !stream || traffic_initiates(settings, !test->role),
		.inbox_count = settings->endpoints,
		.peer = peer,
	};
	/* Nothing acknowledges a raw stream, so only the link holds it back. */
	sequence_init(&raw->sequence, traffic, 0,
		      stream ? 0 : settings->window * settings->endpoints);
	return raw;
}

void
raw_start(struct carrier *carrier, uint64_t now_ns)
{
	sequence_start(&((struct raw *)carrier)->sequence, now_ns);
}

bool
raw_settled(struct carrier *carrier)
{
	const struct raw *raw = (struct raw *)carrier;

	return raw->unsent_bytes == 0 && raw->taken == raw->filled;
}

void
raw_free(struct carrier *carrier)
{
	free(carrier);
}

uint32_t
raw_remote_datagram_bytes(const struct raw *raw)
{
	return RAW_DATAGRAM_BYTES - (raw->peer.any.sa_family == AF_INET6 ? IPV6_EXTRA_BYTES : 0);
}

void
raw_forget_losses(struct raw *raw)
{
	raw->arrived_bytes = 0;
	raw->sequence.due = 0;
}
