#include "app/perf/options/settings.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define PORT_DEFAULT 7420
#define RPC_WINDOW_DEFAULT 32
#define BUFFER_BYTES_MAX (2 * GIB)

const char *const link_names[] = { "ring", "memif", "socket", "shm", NULL };
const char *const mode_names[] = { "pingpong", "rpc", "stream", NULL };
const char *const send_names[] = { "copy", "buffered", "direct", NULL };
const char *const direction_names[] = { "to_server", "to_client", "both", NULL };
const char *const priority_names[] = { "low", "high", NULL };

void
settings_init(struct settings *settings)
{
	*settings = (struct settings){
		.listener.port = PORT_DEFAULT,
		.lcores = 1,
		.send = SEND_DIRECT,
		.size_bytes = 64,
		.sweep = { 1, { 64 } },
		.endpoints = 1,
		.burst = BURST_MAX,
		.time_ns = 3 * SECOND_NS,
	};
}

/* Values */

/* A count is kept as a uint32_t, a duration as a uint64_t and a fraction as a double. */
static const struct number {
	const char *name;
	size_t offset;
	enum quantity quantity;
	double min;
	double max;
	const char *expected;
} numbers[] = {
	{ "window", offsetof(struct settings, window), QUANTITY_COUNT, 1, IN_FLIGHT_MAX,
	  "a whole number from 1 to 4194304" },
	{ "endpoints", offsetof(struct settings, endpoints), QUANTITY_COUNT, 1, 131072,
	  "a whole number from 1 to 131072" },
	{ "workers", offsetof(struct settings, workers), QUANTITY_COUNT, 1, WORKERS_MAX,
	  "a whole number from 1 to 16" },
	{ "burst", offsetof(struct settings, burst), QUANTITY_COUNT, 1, BURST_MAX,
	  "a whole number from 1 to 128" },
	{ "mtu", offsetof(struct settings, mtu), QUANTITY_COUNT, 1, UINT16_MAX,
	  "a number of bytes, such as 9000" },
	{ "vlan", offsetof(struct settings, vlan), QUANTITY_COUNT, 1, 4094,
	  "a whole number from 1 to 4094" },
	{ "loss", offsetof(struct settings, loss), QUANTITY_FRACTION, 0, LOSS_MAX,
	  "a fraction from 0 to 0.99, such as 0.01 or 1%" },
	{ "time", offsetof(struct settings, time_ns), QUANTITY_DURATION, MS_NS, TIME_MAX_NS,
	  "seconds from 0.001 to 86400" },
	{ "stats-period", offsetof(struct settings, stats_period_ns), QUANTITY_DURATION, 0,
	  TIME_MAX_NS, "seconds up to 86400, or 0 for none" },
	{ 0 },
};

static const struct choice {
	const char *name;
	size_t offset; /* of an enum or unsigned */
	const char *const *names;
	const char *expected;
} choices[] = {
	{ "link", offsetof(struct settings, link), link_names, "ring, memif, socket or shm" },
	{ "mode", offsetof(struct settings, mode), mode_names, "pingpong, rpc or stream" },
	{ "send", offsetof(struct settings, send), send_names, "copy, buffered or direct" },
	{ "priority", offsetof(struct settings, priority), priority_names, "low or high" },
	{ 0 },
};

static bool
set_number(void *member, const struct number *number, const char *text, struct error_text *error)
{
	long double precise = 0;
	bool parsed = quantity_parse(number->quantity, text, &precise);
	double value = (double)precise;

	if (!parsed || value < number->min || value > number->max ||
	    (number->quantity == QUANTITY_COUNT && value != floor(value)))
		return reject(error, "expected %s, not '%s'", number->expected, text);
	if (number->quantity == QUANTITY_COUNT)
		*(uint32_t *)member = (uint32_t)value;
	else if (number->quantity == QUANTITY_DURATION)
		*(uint64_t *)member = (uint64_t)value;
	else
		*(double *)member = value;
	return true;
}

static bool
set_choice(void *member, const struct choice *choice, const char *text, struct error_text *error)
{
	for (unsigned i = 0; choice->names[i]; i++) {
		if (strcmp(text, choice->names[i]) == 0) {
			*(unsigned *)member = i;
			return true;
		}
	}
	return reject(error, "expected %s, not '%s'", choice->expected, text);
}

static bool
set_rate(struct settings *settings, const char *text, struct error_text *error)
{
	long double value = 0;
	bool in_messages = quantity_parse(QUANTITY_COUNT, text, &value);
	int digits = (int)strspn(text, "0123456789.");
	const char *prefix = text + digits;

	if (digits > 0 && strlen(prefix) == 1 && strchr("kKmMgG", *prefix))
		return reject(error,
			      "'%s' could be bits or messages: write %.*s%cbit, or messages a "
			      "second in digits alone",
			      text, digits, text, tolower(*prefix) == 'k' ? 'k' : toupper(*prefix));
	if ((!in_messages && !quantity_parse(QUANTITY_RATE, text, &value)) || value < 0)
		return reject(error,
			      "expected messages a second such as 50000, or a rate such as "
			      "100Mbit, not '%s'",
			      text);
	settings->rate = in_messages ? (double)value : 0;
	settings->rate_bits = in_messages ? 0 : (double)value;
	return true;
}

bool
settings_set(struct settings *settings, const char *name, const char *text,
	     struct error_text *error)
{
	for (const struct number *number = numbers; number->name; number++)
		if (strcmp(name, number->name) == 0)
			return set_number((char *)settings + number->offset, number, text, error);
	for (const struct choice *choice = choices; choice->name; choice++)
		if (strcmp(name, choice->name) == 0)
			return set_choice((char *)settings + choice->offset, choice, text, error);
	if (strcmp(name, "rate") == 0)
		return set_rate(settings, text, error);
	if (strcmp(name, "size-file") == 0) {
		settings->sweep.count = 1;
		return mix_read(&settings->mix, text, error);
	}
	if (strcmp(name, "size") == 0) {
		settings->mix.count = 0;
		return sweep_parse(&settings->sweep, text, error);
	}
	return reject(error, "there is no such setting");
}

/* How the settings go together */

static double
rate_at(const struct settings *settings, double size_bytes)
{
	if (settings->rate_bits == 0)
		return settings->rate;
	return size_bytes > 0 ? settings->rate_bits / 8 / size_bytes : INFINITY;
}

static double
mean_size_at(const struct settings *settings, unsigned index)
{
	return settings->mix.count ? mix_mean_bytes(&settings->mix)
				   : settings->sweep.sizes_bytes[index];
}

static const char *
fault_in_sizes(const struct settings *settings)
{
	uint64_t buffer_bytes = (uint64_t)settings->size_bytes * settings->endpoints;

	if ((uint64_t)settings->window * settings->endpoints > IN_FLIGHT_MAX)
		return "--window times --endpoints must be at most 4194304";
	if (settings->remote && settings->size_bytes > LISTENER_SIZE_MAX)
		return "a listener takes a --size of at most 64MiB";
	if (settings->remote && settings->endpoints > LISTENER_ENDPOINTS_MAX)
		return "a listener takes at most 16384 --endpoints on each lcore";
	if (settings->remote && buffer_bytes > LISTENER_BUFFER_BYTES_MAX)
		return "for a listener --size times --endpoints must be at most 256MiB";
	if (buffer_bytes > BUFFER_BYTES_MAX)
		return "--size times --endpoints must be at most 2GiB";
	if (buffer_bytes * settings->workers > BUFFER_BYTES_MAX)
		return "--size times --endpoints times --workers must be at most 2GiB";
	return NULL;
}

static const char *
fault_in_test(const struct settings *settings)
{
	bool paced = settings->rate > 0 || settings->rate_bits > 0;

	if (settings->mode == MODE_PINGPONG && settings->window > 1)
		return "--window: pingpong has one request in flight; use --mode rpc";
	if (settings->direction == BOTH_WAYS && settings->mode != MODE_STREAM)
		return "--bidir needs --mode stream";
	if (settings->raw && (paced || settings->mix.count))
		return "--raw sends one size as fast as it can, so not with --rate or --size-file";
	if (settings->lcores > 1 && (settings->raw || settings->lossy))
		return "--raw and --loss compare on one lcore, so not with more --workers";
	if (settings->workers &&
	    (settings->link != LINK_RING || settings->raw || settings->lossy || settings->encrypt))
		return "--workers needs --link ring, without --raw, --loss or --encrypt; or two "
		       "hosts";
	if (settings->workers &&
	    (paced || settings->direction != TO_SERVER || settings->stats_period_ns))
		return "--workers on a ring takes no --rate, --reverse, --bidir or --stats-period";
	for (unsigned i = 0; paced && i < settings->sweep.count; i++) {
		double rate = rate_at(settings, mean_size_at(settings, i));

		if (rate < settings->lcores || rate > RATE_MAX)
			return "--rate must come to between one message a second on each lcore and "
			       "1e9 in all";
	}
	return NULL;
}

bool
settings_complete(struct settings *settings, struct error_text *error)
{
	if (settings->mode != MODE_STREAM && settings->window == 0)
		settings->window = settings->mode == MODE_RPC ? RPC_WINDOW_DEFAULT : 1;
	if (settings->mix.count)
		settings->sweep = (struct sweep){ 1, { mix_largest_bytes(&settings->mix) } };
	settings->size_bytes = 0;
	for (unsigned i = 0; i < settings->sweep.count; i++)
		settings->size_bytes = MAX(settings->size_bytes, settings->sweep.sizes_bytes[i]);

	const char *fault = fault_in_test(settings);

	if (!fault)
		fault = fault_in_sizes(settings);
	return !fault || reject(error, "%s", fault);
}

void
settings_step(const struct settings *settings, unsigned index, struct settings *step)
{
	*step = *settings;
	step->size_bytes = settings->sweep.sizes_bytes[index];
	step->rate = rate_at(settings, mean_size_at(settings, index));
	step->rate_bits = 0;
	step->more_follow = index + 1 < settings->sweep.count;
}

double
settings_mean_size_bytes(const struct settings *settings)
{
	return settings->mix.count ? mix_mean_bytes(&settings->mix) : settings->size_bytes;
}

const char *
settings_link_name(const struct settings *settings)
{
	if (settings->shared)
		return "shared";
	return settings->device ? "ethdev" : link_names[settings->link];
}

uint64_t
settings_timeout_ns(const struct settings *settings)
{
	/* No worker is polled in a raw slice, which lasts until its last messages are through. */
	const uint64_t allowance_ns_per_byte = 20;

	return 5 * SECOND_NS +
	       allowance_ns_per_byte * settings->size_bytes * (uint64_t)settings->endpoints;
}
