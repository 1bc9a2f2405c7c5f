#include "app/perf/control/request.h"

#include <inttypes.h>
#include <math.h>

#include <weft.h>

#include "app/perf/carriers/payload.h"

#define MILLION 1000000
#define BILLION 1000000000

static const struct {
	const char *name;
	uint64_t min;
	uint64_t max;
} ranges[REQUEST_MIX] = {
	[REQUEST_MODE] = { "mode", 0, MODE_STREAM },
	[REQUEST_SEND] = { "send mode", 0, SEND_DIRECT },
	[REQUEST_DIRECTION] = { "direction", 0, BOTH_WAYS },
	[REQUEST_PRIORITY] = { "priority", 0, WEFT_HIGH },
	[REQUEST_SIZE_BYTES] = { "size", 0, LISTENER_SIZE_MAX },
	[REQUEST_WINDOW] = { "window", 0, IN_FLIGHT_MAX },
	[REQUEST_ENDPOINTS] = { "number of endpoints", 1, LISTENER_ENDPOINTS_MAX },
	[REQUEST_BURST] = { "burst", 1, BURST_MAX },
	[REQUEST_LCORES] = { "number of lcores", 1, WORKERS_MAX },
	[REQUEST_RATE_MILLIONTHS] = { "rate", 0, (uint64_t)RATE_MAX *MILLION },
	[REQUEST_LOSS_BILLIONTHS] = { "loss", 0, (uint64_t)(LOSS_MAX *BILLION + 0.5) },
	[REQUEST_TIME_NS] = { "time", MS_NS, TIME_MAX_NS },
	[REQUEST_LOSSY] = { "flag", 0, 1 },
	[REQUEST_RAW] = { "flag", 0, 1 },
	[REQUEST_MORE_FOLLOW] = { "flag", 0, 1 },
};

size_t
request_encode(const struct settings *step, uint64_t words[REQUEST_WORDS_MAX])
{
	size_t count = REQUEST_MIX;

	words[REQUEST_MODE] = step->mode;
	words[REQUEST_SEND] = step->send;
	words[REQUEST_DIRECTION] = step->direction;
	words[REQUEST_PRIORITY] = step->priority;
	words[REQUEST_SIZE_BYTES] = step->size_bytes;
	words[REQUEST_WINDOW] = step->window;
	words[REQUEST_ENDPOINTS] = step->endpoints;
	words[REQUEST_BURST] = step->burst;
	words[REQUEST_LCORES] = step->lcores;
	words[REQUEST_RATE_MILLIONTHS] = llround(step->rate * MILLION);
	words[REQUEST_LOSS_BILLIONTHS] = llround(step->loss * BILLION);
	words[REQUEST_TIME_NS] = step->time_ns;
	words[REQUEST_LOSSY] = step->lossy;
	words[REQUEST_RAW] = step->raw;
	words[REQUEST_MORE_FOLLOW] = step->more_follow;
	for (unsigned i = 0; i < step->mix.count; i++) {
		words[count++] = step->mix.entries[i].size_bytes;
		words[count++] = step->mix.entries[i].share;
	}
	return count;
}

static bool
decode_mix(struct mix *mix, const uint64_t *words, size_t entries)
{
	uint64_t shares = 0;

	for (mix->count = 0; mix->count < entries; mix->count++, words += 2) {
		if (words[0] > LISTENER_SIZE_MAX || words[1] > PAYLOAD_POSITIONS)
			return false;
		mix->entries[mix->count].size_bytes = words[0];
		mix->entries[mix->count].share = words[1];
		shares += words[1];
	}
	return entries == 0 || shares == PAYLOAD_POSITIONS;
}

bool
request_decode(struct settings *step, const uint64_t *words, size_t count, struct error_text *error)
{
	if (count < REQUEST_MIX || count > REQUEST_WORDS_MAX || (count - REQUEST_MIX) % 2)
		return reject(error, "the request has the wrong length");
	for (enum request_word word = 0; word < REQUEST_MIX; word++)
		if (words[word] < ranges[word].min || words[word] > ranges[word].max)
			return reject(
				error,
				"the request's %s is %" PRIu64 ", outside %" PRIu64 " to %" PRIu64,
				ranges[word].name, words[word], ranges[word].min, ranges[word].max);
	*step = (struct settings){
		.part = PART_LISTEN,
		.remote = true,
		.mode = words[REQUEST_MODE],
		.send = words[REQUEST_SEND],
		.direction = words[REQUEST_DIRECTION],
		.priority = words[REQUEST_PRIORITY],
		.sweep = { 1, { words[REQUEST_SIZE_BYTES] } },
		.window = words[REQUEST_WINDOW],
		.endpoints = words[REQUEST_ENDPOINTS],
		.burst = words[REQUEST_BURST],
		.lcores = words[REQUEST_LCORES],
		.rate = (double)words[REQUEST_RATE_MILLIONTHS] / MILLION,
		.loss = (double)words[REQUEST_LOSS_BILLIONTHS] / BILLION,
		.time_ns = words[REQUEST_TIME_NS],
		.lossy = words[REQUEST_LOSSY],
		.raw = words[REQUEST_RAW],
		.more_follow = words[REQUEST_MORE_FOLLOW],
	};
	if (!decode_mix(&step->mix, words + REQUEST_MIX, (count - REQUEST_MIX) / 2))
		return reject(error, "the request's mix of sizes is not a possible one");
	return settings_complete(step, error);
}
