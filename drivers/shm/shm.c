#include "drivers/shm/shm.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "drivers/queue_table.h"
#include "drivers/shm/queue.h"
#include "net/net.h"
#include "support/error.h"

/* The queues that have bound a port watch one listener, and whichever is first takes a caller. */
struct listener {
	LIST_ENTRY(listener) entry;
	int descriptor;
	unsigned users;
	uint16_t port;
};

/* Where there are several queues, drivers/steering lets only one at a time bind or unbind. */
struct shm_link {
	struct driver_link base;
	struct shm_names names;
	LIST_HEAD(, listener) listeners;
	uint16_t datagram_bytes;
	uint16_t port_cursor;
	struct queue_table queues;
};

static struct shm_link *
link_of(const struct shm_queue *queue)
{
	return container_of(queue->names, struct shm_link, names);
}

static struct listener *
find_listener(const struct shm_link *link, uint16_t port)
{
	struct listener *listener;

	LIST_FOREACH(listener, &link->listeners, entry)
		if (listener->port == port)
			break;
	return listener;
}

static int
open_listener(struct shm_link *link, uint16_t port)
{
	struct listener *listener = malloc(sizeof(*listener));
	int descriptor = listener ? shm_names_listen(&link->names, port) : -ENOMEM;

	if (descriptor < 0) {
		free(listener);
		return descriptor;
	}
	*listener = (struct listener){ .descriptor = descriptor, .port = port };
	LIST_INSERT_HEAD(&link->listeners, listener, entry);
	return 0;
}

static void
unbind_port(struct link_queue *base, uint16_t port)
{
	struct shm_queue *queue = (struct shm_queue *)base;
	struct listener *listener = find_listener(link_of(queue), port);

	shm_peers_close(queue, port);
	if (--listener->users)
		return;
	shm_names_unlisten(queue->names, port, listener->descriptor);
	LIST_REMOVE(listener, entry);
	free(listener);
}

static int
bind_port(struct link_queue *base, uint16_t wanted, bool may_wait __rte_unused)
{
	struct shm_queue *queue = (struct shm_queue *)base;
	struct shm_link *link = link_of(queue);
	uint16_t port = wanted;
	int status = -EADDRINUSE;

	if (wanted)
		status = find_listener(link, port) ? 0 : open_listener(link, port);
	for (unsigned i = 0; !wanted && i < LINK_DYNAMIC_PORTS && status == -EADDRINUSE; i++) {
		port = link_next_dynamic_port(&link->port_cursor);
		status = open_listener(link, port);
	}
	if (status < 0)
		return status;

	struct listener *listener = find_listener(link, port);

	listener->users++;
	status = shm_peers_accept(queue, port, listener->descriptor);
	if (status == 0)
		return port;
	unbind_port(base, port);
	return status;
}

static const struct link_queue_ops queue_ops = {
	.receive = shm_receive,
	.transmit = shm_transmit,
	.bind = bind_port,
	.unbind = unbind_port,
	.prepare_sleep = shm_prepare_sleep,
};

static int
claim(struct weft_link *base, link_steer *steer __rte_unused, struct link_queue **claimed)
{
	struct shm_link *link = (struct shm_link *)base;
	/* From calloc(), since most of it is never touched. */
	struct shm_queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return error_set(-ENOMEM, "out of memory");

	int status = queue_table_claim(&link->queues, &queue->base);

	if (status == 0 && (status = channel_set_init(&queue->channels)) < 0)
		queue_table_release(&link->queues, &queue->base);
	if (status < 0) {
		free(queue);
		return status;
	}
	queue->base.ops = &queue_ops;
	queue->base.slots = queue->slots;
	queue->base.slot_count = queue->base.slot_capacity = SHM_SLOTS;
	queue->base.is_lossless = true;
	queue->base.descriptor = queue->channels.epoll;
	queue->base.datagram_bytes = link->datagram_bytes;
	queue->names = &link->names;
	queue->spare_descriptor = eventfd(0, EFD_CLOEXEC);
	for (unsigned i = 0; i < SHM_SLOTS; i++)
		queue->slots[i].data = queue->slot_bytes[i];
	*claimed = &queue->base;
	return 0;
}

static void
release(struct weft_link *base, struct link_queue *released)
{
	struct shm_queue *queue = (struct shm_queue *)released;

	while (!LIST_EMPTY(&queue->listeners))
		unbind_port(released, LIST_FIRST(&queue->listeners)->port);
	channel_set_destroy(&queue->channels);
	if (queue->spare_descriptor >= 0)
		close(queue->spare_descriptor);
	queue_table_release(&((struct shm_link *)base)->queues, released);
	free(queue);
}

/* Every peer is at 127.0.0.1. No name is looked up, since no other host could be reached. */
static int
read_peer(const char *text, struct link_address *address)
{
	int status = link_address_check(text, address);

	if (status < 0)
		return status;
	if (!link_address_names_loopback(text))
		return error_set(
			-EINVAL,
			"a shm link reaches only this host; expected localhost:%u, not \"%s\"",
			address->port, text);
	link_address_set_ipv4(address, htonl(INADDR_LOOPBACK));
	return 1;
}

static int
resolve(struct weft_link *base __rte_unused, const char *text,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	return read_peer(text, addresses);
}

static int
resolve_peer(const struct driver_config *config __rte_unused, const char *text,
	     struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	return read_peer(text, addresses);
}

static int
check_peer(const struct driver_config *config __rte_unused, const char *text)
{
	struct link_address address;

	return read_peer(text, &address) < 0 ? -EINVAL : 0;
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static int
close_link(struct driver_link *base)
{
	int status = queue_table_destroy(&((struct shm_link *)base)->queues);

	if (status == 0)
		free(base);
	return status;
}

static int
check_tap(const struct driver_config *config __rte_unused,
	  const struct link_tap_config *tap __rte_unused, const char **member)
{
	*member = "link";
	return error_set(-EINVAL, "a shm link carries no plain UDP or frames; use a socket link");
}

static int
open_tap(struct driver_link *link __rte_unused, unsigned queue_id __rte_unused,
	 const struct link_tap *wanted, uint64_t now_ns __rte_unused,
	 struct link_tap **tap __rte_unused)
{
	const char *member;

	return check_tap(NULL, &wanted->config, &member);
}

/* It takes the addresses that mean this host, so that one file can serve both it and a socket. */
static int
check(struct driver_config *config, const char **member)
{
	const struct weft_link_options *options = &config->options;
	struct link_address address;

	*member = "address";
	if (options->address && link_address_parse_local(options->address, &address) < 0)
		return -EINVAL;
	if (options->address && !link_address_is_any(&address) &&
	    !link_address_is_loopback(&address))
		return error_set(-EINVAL,
				 "a shm link is at 127.0.0.1; expected no address, not \"%s\"",
				 options->address);
	*member = "dscp";
	if (options->dscp[WEFT_LOW] || options->dscp[WEFT_HIGH])
		return error_set(-EINVAL, "a shm link has no DSCP");
	return 0;
}

static int
open_link(const struct driver_config *config, struct driver_link **opened)
{
	struct shm_link *link = malloc(sizeof(*link));

	if (!link)
		return error_set(-ENOMEM, "out of memory");
	*link = (struct shm_link){
		.base = { .link.ops = &link_ops,
			  .close = close_link,
			  .open_tap = open_tap,
			  .device = &link->base,
			  .node = -1 },
		.datagram_bytes = config->mtu_is_default
					  ? LINK_DATAGRAM_MAX
					  : config->options.mtu - NET_MTU_OVERHEAD_BYTES,
		.port_cursor = config->port_seed,
	};
	link_address_set_ipv4(&link->base.address, htonl(INADDR_LOOPBACK));

	int status = shm_names_init(&link->names, config->options.device);

	if (status == 0)
		status = queue_table_init(&link->queues, &link->base, config->options.workers);
	if (status < 0)
		free(link);
	else
		*opened = &link->base;
	return status;
}

static const struct driver_option *const shm_options[] = { &driver_device_option, NULL };

const struct driver shm_driver = {
	.name = "shm",
	.options = shm_options,
	.check = check,
	.check_peer = check_peer,
	.resolve_peer = resolve_peer,
	.check_tap = check_tap,
	.open = open_link,
};
