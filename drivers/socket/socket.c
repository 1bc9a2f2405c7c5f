#include "drivers/socket/socket.h"

#include <errno.h>
#include <netinet/ip.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <rte_ip.h>
#include <rte_udp.h>

#include "drivers/queue_table.h"
#include "drivers/socket/queue.h"
#include "drivers/socket/tap.h"
#include "support/error.h"
#include "support/util.h"

struct socket_link {
	struct driver_link base;
	struct udp_settings settings;
	struct local_addresses local_addresses;
	uint16_t datagram_bytes;
	struct queue_table queues;
};

#define UNSCOPED "\"%s\" is link-local; expected it with its interface, as in "

/* The kernel would guess the interface, and replies would come from what looks like a stranger. */
static int
require_scope(const struct link_address *address, const char *text)
{
	char ip[INET6_ADDRSTRLEN];

	if (!link_address_is_link_local(address) || link_address_scope(address))
		return 0;
	link_address_format_ip(address, ip, sizeof(ip));
	/* A peer has a port, and the link's own address has none. */
	if (address->port)
		return error_set(-EINVAL, UNSCOPED "[%s%%eth0]:%u", text, ip, address->port);
	return error_set(-EINVAL, UNSCOPED "%s%%eth0", text, ip);
}

/* Without an address, it takes any of both families. */
static int
read_settings(const struct driver_config *config, struct udp_settings *settings)
{
	const struct weft_link_options *options = &config->options;

	*settings = (struct udp_settings){
		.offloads = !options->no_offloads,
		.shared = options->workers > 1,
	};
	if (options->address && link_address_parse_local(options->address, &settings->address) < 0)
		return -EINVAL;
	settings->family = link_address_family(&settings->address);
	settings->any_address = link_address_is_any(&settings->address);
	if (!settings->any_address && !link_address_is_unicast(&settings->address))
		return error_set(-EINVAL, "expected a host's address, not \"%s\"",
				 options->address);
	for (unsigned priority = 0; priority < RTE_DIM(config->dscp); priority++)
		settings->traffic_class[priority] = config->dscp[priority] << 2 | IPTOS_ECN_ECT0;
	return require_scope(&settings->address, options->address);
}

/* The family of the peers that it can reach. */
static int
peer_family(const struct udp_settings *settings)
{
	return settings->family == AF_INET6 && settings->any_address ? AF_UNSPEC : settings->family;
}

static int
check_reach(const struct udp_settings *settings, const struct link_address *peer, const char *text)
{
	int family = peer_family(settings);
	uint32_t own_scope = link_address_scope(&settings->address);
	uint32_t scope = link_address_scope(peer);

	if (!link_address_is_unicast(peer))
		return error_set(-EINVAL, "expected a host's address, not \"%s\"", text);
	if (family != AF_UNSPEC && family != link_address_family(peer))
		return error_set(-EINVAL, "expected an %s address like the link's, not \"%s\"",
				 family == AF_INET ? "IPv4" : "IPv6", text);
	if (own_scope && scope && own_scope != scope)
		return error_set(-EINVAL, "expected the interface of the link's address in \"%s\"",
				 text);
	return require_scope(peer, text);
}

static int
check_peer(const struct driver_config *config, const char *text)
{
	struct udp_settings settings;
	struct link_address peer;
	int status = link_address_check(text, &peer);

	if (status != 0)
		return MIN(status, 0);
	read_settings(config, &settings);
	return check_reach(&settings, &peer, text);
}

static int
check_tap(const struct driver_config *config, const struct link_tap_config *tap,
	  const char **member)
{
	struct udp_settings settings;

	read_settings(config, &settings);
	return socket_check_tap_on(&settings.address, tap, member);
}

static int
open_tap(struct driver_link *base, unsigned queue_id __rte_unused, const struct link_tap *wanted,
	 uint64_t now_ns __rte_unused, struct link_tap **tap)
{
	const struct udp_settings *settings = &((struct socket_link *)base)->settings;

	return socket_open_tap(&settings->address, settings->traffic_class[WEFT_LOW] >> 2, wanted,
			       tap);
}

static int
resolve_with(const struct udp_settings *settings, const char *text,
	     struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	int found = link_address_resolve(text, peer_family(settings), addresses,
					 LINK_PEER_ADDRESSES_MAX);
	int status = found;
	int count = 0;

	for (int i = 0; i < found; i++) {
		status = check_reach(settings, &addresses[i], text);
		if (status == 0)
			addresses[count++] = addresses[i];
	}
	return count > 0 ? count : status;
}

static int
resolve(struct weft_link *base, const char *text,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	return resolve_with(&((struct socket_link *)base)->settings, text, addresses);
}

static int
resolve_peer(const struct driver_config *config, const char *text,
	     struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	struct udp_settings settings;

	read_settings(config, &settings);
	return resolve_with(&settings, text, addresses);
}

/* Where there are several queues, drivers/steering lets only one at a time in here. */
static int
bind_port(struct link_queue *base, uint16_t port, bool may_wait __rte_unused)
{
	struct socket_queue *queue = (struct socket_queue *)base;
	const struct socket_link *link =
		container_of(queue->settings, const struct socket_link, settings);
	struct udp_socket *udp = calloc(1, sizeof(*udp));
	bool joins = false;

	if (!udp)
		return -ENOMEM;
	for (unsigned id = 0; id < link->queues.count; id++) {
		const struct socket_queue *other = (const void *)link->queues.places[id].queue;

		joins |= other && other != queue && other->by_port[port];
	}

	int descriptor = udp_open(queue->settings, &port, joins);

	if (descriptor < 0) {
		free(udp);
		return descriptor;
	}
	udp->descriptor = descriptor;
	udp->port = port;
	LIST_INSERT_HEAD(&queue->sockets, udp, link);
	queue->socket_count++;
	queue->by_port[port] = udp;
	return port;
}

static void
unbind_port(struct link_queue *base, uint16_t port)
{
	struct socket_queue *queue = (struct socket_queue *)base;
	struct udp_socket *udp = queue->by_port[port];

	if (queue->shortcut.udp.port == port)
		socket_close_shortcut(queue);
	/* A forked child may keep the socket open, and closing would then leave it in the set. */
	if (udp->watched)
		epoll_ctl(base->descriptor, EPOLL_CTL_DEL, udp->descriptor, NULL);
	close(udp->descriptor);
	LIST_REMOVE(udp, link);
	queue->socket_count--;
	queue->by_port[port] = NULL;
	free(udp);
}

static const struct link_queue_ops queue_ops = {
	.receive = socket_receive,
	.transmit = socket_transmit,
	.bind = bind_port,
	.unbind = unbind_port,
	.prepare_sleep = socket_prepare_sleep,
};

/* From calloc(), since most of it is never touched, and leak checkers look into no mapping. */
static int
claim(struct weft_link *base, link_steer *steer __rte_unused, struct link_queue **claimed)
{
	struct socket_link *link = (struct socket_link *)base;
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	void *block =
		epoll < 0 ? NULL
			  : calloc(1, sizeof(struct socket_queue) + _Alignof(struct socket_queue));

	if (!block) {
		int error = errno;

		if (epoll >= 0)
			close(epoll);
		return error_set(-error, "cannot make a socket link's queue: %s", strerror(error));
	}

	struct socket_queue *queue =
		RTE_PTR_ADD(block, -(uintptr_t)block % _Alignof(struct socket_queue));
	unsigned slot_count = MIN(MAX(SOCKET_BURST_BYTES / link->datagram_bytes, SOCKET_SLOTS_MIN),
				  LINK_SLOTS_MAX);

	queue->block = block;
	queue->base = (struct link_queue){
		.ops = &queue_ops,
		.slots = queue->slots,
		.slot_count = slot_count,
		.slot_capacity = slot_count,
		.batch_count = link->settings.offloads
				       ? MIN(SOCKET_SEGMENTED_BYTES_MAX / link->datagram_bytes,
					     SOCKET_SEGMENTS_MAX)
				       : 0,
		.descriptor = epoll,
		.datagram_bytes = link->datagram_bytes,
	};
	queue->settings = &link->settings;
	queue->local_addresses = &link->local_addresses;
	queue->segments = link->settings.offloads;
	for (unsigned i = 0; i < slot_count; i++)
		queue->slots[i].data = queue->slot_bytes + i * link->datagram_bytes;
	socket_receive_init(queue);

	int status = queue_table_claim(&link->queues, &queue->base);

	if (status < 0) {
		close(epoll);
		free(block);
		return status;
	}
	*claimed = &queue->base;
	return 0;
}

static void
release(struct weft_link *base, struct link_queue *queue_base)
{
	struct socket_link *link = (struct socket_link *)base;
	struct socket_queue *queue = (struct socket_queue *)queue_base;

	for (unsigned port = 0; queue->socket_count; port++)
		if (queue->by_port[port])
			unbind_port(queue_base, port);
	close(queue_base->descriptor);
	queue_table_release(&link->queues, queue_base);
	free(queue->block);
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static int
close_link(struct driver_link *base)
{
	int status = queue_table_destroy(&((struct socket_link *)base)->queues);

	if (status == 0)
		free(base);
	return status;
}

static int
check(struct driver_config *config, const char **member)
{
	struct udp_settings settings;

	*member = "address";
	if (read_settings(config, &settings) < 0)
		return -EINVAL;
	*member = "mtu";
	if (peer_family(&settings) == AF_INET6 && config->options.mtu < RTE_IPV6_MIN_MTU)
		return error_set(-EINVAL, "expected an MTU of at least %u for IPv6, not %u",
				 RTE_IPV6_MIN_MTU, config->options.mtu);
	return 0;
}

/* Binds a trial socket, so that opening refuses an address which the host lacks. */
static int
try_address(struct udp_settings *settings, const char *text)
{
	uint16_t port = 0;
	int descriptor = udp_open(settings, &port, false);

	if (descriptor == -EAFNOSUPPORT && !text) {
		link_address_set_ipv4(&settings->address, INADDR_ANY);
		settings->family = AF_INET;
		descriptor = udp_open(settings, &port, false);
	}
	if (descriptor < 0)
		return error_set(descriptor, "cannot bind a socket to %s: %s",
				 text ? text : "any address", strerror(-descriptor));
	close(descriptor);
	return 0;
}

static int
open_link(const struct driver_config *config, struct driver_link **opened)
{
	struct udp_settings settings;

	read_settings(config, &settings);

	int status = try_address(&settings, config->options.address);

	if (status < 0)
		return status;

	size_t ip_bytes = peer_family(&settings) == AF_INET6 ? sizeof(struct rte_ipv6_hdr)
							     : sizeof(struct rte_ipv4_hdr);
	struct socket_link *link = malloc(sizeof(*link));

	if (!link)
		return error_set(-ENOMEM, "out of memory");
	*link = (struct socket_link){
		.base = { .link.ops = &link_ops,
			  .close = close_link,
			  .open_tap = open_tap,
			  .device = &link->base,
			  .node = -1 },
		.settings = settings,
		.local_addresses.lock = PTHREAD_MUTEX_INITIALIZER,
		.datagram_bytes = config->options.mtu - ip_bytes - sizeof(struct rte_udp_hdr),
	};
	status = queue_table_init(&link->queues, &link->base, config->options.workers);
	if (status < 0)
		free(link);
	else
		*opened = &link->base;
	return status;
}

const struct driver socket_driver = {
	.name = "socket",
	.check = check,
	.check_peer = check_peer,
	.resolve_peer = resolve_peer,
	.check_tap = check_tap,
	.open = open_link,
};
