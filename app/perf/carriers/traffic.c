#include "app/perf/carriers/traffic.h"

#include <stdlib.h>

#define CACHE_LINE_BYTES 64

/* A message of this size fits a packet on every link. */
#define ONE_PACKET_BYTES KIB

bool
traffic_initiates(const struct settings *settings, enum role role)
{
	return settings->direction != (role == ROLE_CLIENT ? TO_CLIENT : TO_SERVER);
}

bool
traffic_init(struct traffic *traffic, const struct settings *settings, enum role role)
{
	size_t lines = settings->size_bytes / CACHE_LINE_BYTES + 1;
	size_t bytes = lines * CACHE_LINE_BYTES;

	*traffic = (struct traffic){ .sending = !traffic_initiates(settings, role) };
	if (settings->mode != MODE_STREAM)
		traffic->reaction = traffic_initiates(settings, role) ? REACT_REQUEST : REACT_REPLY;
	if (traffic->reaction == REACT_REQUEST) {
		traffic->asked_ns =
			calloc((size_t)settings->endpoints * settings->window, sizeof(uint64_t));
		if (!traffic->asked_ns)
			return false;
	}
	if (settings->mix.count) {
		traffic->sizes_bytes = mix_sizes(&settings->mix);
		if (!traffic->sizes_bytes)
			return false;
	}
	if (settings->size_bytes > ONE_PACKET_BYTES) {
		traffic->inbox_stride_bytes = bytes;
		bytes *= settings->endpoints;
	}
	traffic->inboxes = aligned_alloc(CACHE_LINE_BYTES, bytes);
	return traffic->inboxes && payload_init(&traffic->payload, settings->size_bytes);
}

void
traffic_free(struct traffic *traffic)
{
	payload_free(&traffic->payload);
	free(traffic->inboxes);
	free(traffic->asked_ns);
	free(traffic->sizes_bytes);
}

struct tally
traffic_tally(const struct traffic *traffic)
{
	struct tally tally = traffic->tally;

	if (!traffic->sizes_bytes) {
		tally.sent_bytes = tally.sent * traffic->payload.size_bytes;
		tally.received_bytes = tally.received * traffic->payload.size_bytes;
	}
	return tally;
}

void
sequence_init(struct message_sequence *sequence, struct traffic *traffic, uint32_t index,
	      uint32_t window)
{
	*sequence = (struct message_sequence){
		.asked_ns = traffic->asked_ns ? traffic->asked_ns + (size_t)index * window : NULL,
		.window = window,
		.send_position = index % PAYLOAD_POSITIONS,
		.receive_position = index % PAYLOAD_POSITIONS,
	};
}

void
sequence_start(struct message_sequence *sequence, uint64_t now_ns)
{
	sequence->due = sequence->window ? sequence->window : SEQUENCE_UNLIMITED;
	sequence->oldest = 0;
	for (uint32_t i = 0; sequence->asked_ns && i < sequence->window; i++)
		sequence->asked_ns[i] = now_ns;
}
