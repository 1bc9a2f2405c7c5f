/* The public calls that make, describe and end endpoints. */
#include <errno.h>

#include "engine/admission.h"
#include "link/peer.h"
#include "support/error.h"
#include "support/sized.h"
#include "transport/connect/closing.h"

#define TIMEOUT_DEFAULT_NS (5 * SECOND_NS)
#define WINDOW_DEFAULT_BYTES (32 * MIB)
#define QUEUE_DEFAULT_BYTES (256 * KIB)

static bool
is_timeout(uint64_t timeout_ns)
{
	return timeout_ns >= WIRE_TIMEOUT_MIN_MS * MS_NS &&
	       timeout_ns <= WIRE_TIMEOUT_MAX_MS * MS_NS;
}

static int
read_options(struct weft_endpoint_options *ours, const struct weft_endpoint_options *theirs)
{
	int error = options_read(ours, sizeof(*ours), theirs);

	if (error)
		return error;
	if (!ours->timeout_ns)
		ours->timeout_ns = TIMEOUT_DEFAULT_NS;
	if (!ours->arena_share_bytes)
		ours->arena_share_bytes = UINT64_MAX;
	if (!ours->window_bytes)
		ours->window_bytes = WINDOW_DEFAULT_BYTES;
	if (!ours->queue_bytes)
		ours->queue_bytes = QUEUE_DEFAULT_BYTES;
	if (!is_timeout(ours->timeout_ns))
		return error_set(-EINVAL, "timeout_ns must be from 10 ms to 1 h");
	if (ours->connect_timeout_ns && !is_timeout(ours->connect_timeout_ns))
		return error_set(-EINVAL, "connect_timeout_ns must be from 10 ms to 1 h");
	if (ours->window_bytes < WIRE_CREDIT_MIN || ours->window_bytes > WIRE_CREDIT_MAX)
		return error_set(-EINVAL, "window_bytes must be from 64 KiB to 1 GiB");
	return 0;
}

int
weft_listen(struct weft_worker *worker, struct weft_link *link, uint16_t port,
	    const struct weft_endpoint_options *options)
{
	struct weft_endpoint_options ours;
	int error = read_options(&ours, options);

	return error ? error : admission_listen(worker, link, port, &ours);
}

int
weft_unlisten(struct weft_worker *worker, struct weft_link *link, uint16_t port)
{
	worker_read_clock(worker);
	return admission_unlisten(worker, link, port);
}

int
weft_endpoint_create(struct weft_worker *worker, struct weft_link *link, const char *peer,
		     const struct weft_endpoint_options *options, struct weft_endpoint **endpoint)
{
	struct weft_endpoint_options ours;
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX];
	int error = read_options(&ours, options);

	if (error)
		return error;

	int count = link_peer_resolve(link, peer, addresses);

	if (count < 0)
		return count;
	worker_read_clock(worker);
	return admission_open(worker, link, addresses, count, &ours, endpoint);
}

void
weft_endpoint_set_context(struct weft_endpoint *endpoint, void *context)
{
	connection_set_context(&endpoint->connection, context);
}

int
weft_endpoint_info(const struct weft_endpoint *endpoint, struct weft_endpoint_info *info)
{
	struct weft_endpoint_info ours;

	connection_describe(&endpoint->connection, &ours);
	return options_write(info, &ours, sizeof(ours));
}

/* Reads the clock for calls that start a timer, since the last poll may be long past. */
static struct connection *
wake(struct weft_endpoint *endpoint)
{
	worker_read_clock(endpoint_worker(endpoint));
	endpoint_touch(endpoint);
	return &endpoint->connection;
}

int
weft_close(struct weft_endpoint *endpoint)
{
	return closing_close(wake(endpoint));
}

int
weft_confirm(struct weft_endpoint *endpoint)
{
	return closing_confirm(wake(endpoint));
}

int
weft_endpoint_limit_timeout(struct weft_endpoint *endpoint, uint64_t timeout_ns)
{
	if (!is_timeout(timeout_ns))
		return -EINVAL;
	timers_limit_silence(wake(endpoint), timeout_ns / MS_NS);
	return 0;
}

void
weft_endpoint_set_queue(struct weft_endpoint *endpoint, uint32_t queue_bytes)
{
	endpoint->connection.send_options.queue_bytes = queue_bytes;
}

void
weft_reset(struct weft_endpoint *endpoint, const char *reason)
{
	connection_reset(wake(endpoint), WIRE_REASON_APPLICATION, reason);
}

void
weft_endpoint_free(struct weft_endpoint *endpoint)
{
	if (endpoint)
		connection_abandon(wake(endpoint));
}
