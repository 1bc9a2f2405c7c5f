/* The public calls on a tap. */
#include "weft/tap.h"

#include <errno.h>
#include <stdlib.h>

#include "drivers/driver.h"
#include "support/error.h"
#include "support/sized.h"
#include "weft/link_options.h"
#include "weft/world.h"

/* More bursts than a device can hold, should it go on filling. */
#define LAST_BURSTS_MAX 2048

static void
stop_receiving(struct weft_tap *tap)
{
	if (!tap->receiving)
		return;
	tap->receiving = false;
	tap->worker->receiving_taps--;
	if (tap->driven->descriptor >= 0)
		sleeper_unwatch(&real_world_of(tap->worker)->sleeper, tap->driven->descriptor);
	tap->driven->ops->stop(tap->driven, worker_read_clock(tap->worker));
}

static void
destroy(struct weft_tap *tap)
{
	stop_receiving(tap);
	if (tap->driven)
		tap->driven->ops->close(tap->driven);
	free(tap->buffer.bytes);
	free(tap);
}

static int
start(struct weft_tap *tap, struct weft_link *link, const struct tap_options *options)
{
	struct driver_link *device = ((struct driver_link *)link)->device;
	const struct link_tap wanted = { .config = options->config,
					 .buffer = &tap->buffer,
					 .descriptor = -1 };

	if (wanted.config.receives) {
		tap->buffer.capacity = options->buffer_bytes;
		tap->buffer.bytes = malloc(options->buffer_bytes);
		if (!tap->buffer.bytes)
			return error_set(-ENOMEM, "out of memory for a tap's buffer");
	}

	int status = attachment_get(tap->worker, link, &tap->attachment);

	if (status == 0)
		status = device->open_tap(device, tap->attachment->queue->id, &wanted,
					  worker_read_clock(tap->worker), &tap->driven);
	if (status < 0)
		return status;
	tap->receiving = wanted.config.receives;
	tap->worker->receiving_taps += tap->receiving;
	if (tap->driven->descriptor >= 0)
		status = sleeper_watch(&real_world_of(tap->worker)->sleeper,
				       tap->driven->descriptor);
	return status < 0 ? error_set(status, "cannot watch a socket: %s", strerror(-status)) : 0;
}

int
weft_tap_open(struct weft_worker *worker, struct weft_link *link,
	      const struct weft_tap_options *options, struct weft_tap **tap)
{
	struct tap_options ours;
	const char *member;
	int status = tap_options_read(&ours, options, &member);

	if (status == 0 && ours.name) {
		struct link_address found[LINK_PEER_ADDRESSES_MAX];

		status = link->ops->resolve(link, ours.name, found);
		if (status > 0)
			ours.config.destination = found[0];
	}
	if (status < 0)
		return status;

	struct weft_tap *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return error_set(-ENOMEM, "out of memory");
	fresh->worker = worker;
	status = start(fresh, link, &ours);
	if (status < 0) {
		destroy(fresh);
		return status;
	}
	LIST_INSERT_HEAD(&real_world_of(worker)->taps, fresh, entry);
	*tap = fresh;
	return 0;
}

const char *
weft_tap_interface(const struct weft_tap *tap)
{
	return tap->driven->interface[0] ? tap->driven->interface : NULL;
}

unsigned
weft_tap_receive(struct weft_tap *tap, struct weft_packet *packets, unsigned capacity)
{
	struct link_tap *driven = tap->driven;

	if (tap->receiving && driven->ops->fill)
		driven->ops->fill(driven);
	if (capacity == 0 || link_tap_buffer_count(&tap->buffer) == 0)
		return 0;
	link_tap_lock(driven->lock);

	unsigned count = link_tap_buffer_peek(&tap->buffer, packets, capacity);

	link_tap_unlock(driven->lock);
	return count;
}

void
weft_tap_consume(struct weft_tap *tap, unsigned count)
{
	link_tap_lock(tap->driven->lock);
	link_tap_buffer_consume(&tap->buffer, count);
	link_tap_unlock(tap->driven->lock);
}

void
weft_tap_stop(struct weft_tap *tap)
{
	for (unsigned i = 0; tap->receiving && !tap->driven->ops->fill && i < LAST_BURSTS_MAX;
	     i++) {
		worker_progress(tap->worker);
		if (!tap->attachment->backlogged)
			break;
	}
	stop_receiving(tap);
}

int
weft_tap_losses(struct weft_tap *tap, struct weft_tap_losses *losses)
{
	if (tap->receiving)
		tap->driven->ops->count_losses(tap->driven, worker_read_clock(tap->worker));
	link_tap_lock(tap->driven->lock);

	int status = options_write(losses, &tap->buffer.losses, sizeof(tap->buffer.losses));

	link_tap_unlock(tap->driven->lock);
	return status;
}

int
weft_tap_send(struct weft_tap *tap, const struct weft_packet *packets, unsigned count)
{
	const struct link_tap_config *config = &tap->driven->config;
	unsigned fitting = 0;

	if (!config->sends)
		return error_set(-EINVAL, "the tap was not opened for sending");
	if (count == 0)
		return 0;
	while (fitting < count && (config->frames || packets[fitting].length <= WEFT_DATAGRAM_MAX))
		fitting++;
	if (fitting == 0)
		return error_set(-EMSGSIZE, "%u bytes are too many for a datagram, which holds %u",
				 packets->length, WEFT_DATAGRAM_MAX);

	int status = tap->driven->ops->send(tap->driven, packets, fitting,
					    worker_read_clock(tap->worker));

	tap->refused = status == -EAGAIN;
	tap->sent += MAX(status, 0);
	return status;
}

int
weft_tap_flush(struct weft_tap *tap)
{
	int status = tap->driven->config.sends ? tap->driven->ops->flush(tap->driven) : 0;

	tap->refused = status == -EAGAIN;
	return status;
}

void
weft_tap_close(struct weft_tap *tap)
{
	if (!tap)
		return;
	LIST_REMOVE(tap, entry);
	destroy(tap);
}

int
weft_tap_check(const struct weft_link_options *link, const struct weft_tap_options *options,
	       const char **member)
{
	struct link_options checked;
	struct tap_options ours;
	const char *culprit = "link";
	int status = link_options_read(&checked, link, NULL);

	if (status == 0)
		status = tap_options_read(&ours, options, &culprit);
	if (status == 0)
		status = checked.driver->check_tap(&checked.config, &ours.config, &culprit);
	if (status != 0 && member)
		*member = culprit;
	return status;
}
