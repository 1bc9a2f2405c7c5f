#include "drivers/socket/socket.h"

#include <errno.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "drivers/socket/queue.h"

#define IPV6_MTU_MIN 1280
#define CANDIDATES_MAX 16

static struct in6_addr
ipv6_of(const struct link_address *address)
{
	struct in6_addr ip;

	memcpy(&ip, address->ip, sizeof(ip));
	return ip;
}

/* These mean nothing without an interface, for which an address has no room. */
static bool
is_link_local(const struct link_address *address)
{
	struct in6_addr ip = ipv6_of(address);

	return IN6_IS_ADDR_LINKLOCAL(&ip);
}

static int
read_settings(const struct driver_config *config, struct udp_settings *settings,
	      const char **member)
{
	const struct weft_link_options *options = &config->options;

	*settings = (struct udp_settings){
		.both_families = !options->address,
		.offloads = !options->no_offloads,
		.hint = config->queue_hint,
	};
	*member = "address";
	if (options->address && link_address_parse_local(options->address, &settings->address) < 0)
		return -EINVAL;
	settings->family = link_address_family(&settings->address);
	settings->any_address = link_address_is_any(&settings->address);
	if (!settings->any_address &&
	    (!link_address_is_unicast(&settings->address) || is_link_local(&settings->address)))
		return error_set(-EINVAL,
				 "expected a host's address, but \"%s\" is a broadcast, multicast "
				 "or link-local address",
				 options->address);

	bool ipv6 = settings->family == AF_INET6;

	*member = "mtu";
	if (ipv6 && options->mtu < IPV6_MTU_MIN)
		return error_set(-EINVAL, "expected an MTU of at least %u for IPv6%s, not %u",
				 IPV6_MTU_MIN, options->address ? "" : ", or an IPv4 address",
				 options->mtu);
	settings->datagram_bytes = options->mtu - sizeof(struct udphdr) -
				   (ipv6 ? sizeof(struct ip6_hdr) : sizeof(struct iphdr));
	for (size_t priority = 0; priority < RTE_DIM(config->dscp); priority++)
		settings->traffic_class[priority] = config->dscp[priority] << 2 | IPTOS_ECN_ECT0;
	return 0;
}

static int
check(const struct driver_config *config, const char **member)
{
	struct udp_settings settings;

	return read_settings(config, &settings, member);
}

static int
check_reach(const struct udp_settings *settings, const struct link_address *peer, const char *text)
{
	if (!link_address_is_unicast(peer) || is_link_local(peer))
		return error_set(-EINVAL,
				 "expected a host's address, but \"%s\" is a wildcard, broadcast, "
				 "multicast or link-local address",
				 text);
	if (!settings->both_families && link_address_family(peer) != settings->family)
		return error_set(-EINVAL, "expected an %s address, like the link's, not \"%s\"",
				 settings->family == AF_INET ? "IPv4" : "IPv6", text);
	return 0;
}

int
socket_check_peer(const struct driver_config *config, const char *text)
{
	struct udp_settings settings;
	struct link_address peer;
	const char *member;
	int status = link_address_check(text, &peer);

	if (status != 0)
		return MIN(status, 0);
	status = read_settings(config, &settings, &member);
	return status < 0 ? status : check_reach(&settings, &peer, text);
}

static int
resolve(struct weft_link *base, const char *text, struct link_address *peer)
{
	const struct udp_settings *settings = &((struct socket_link *)base)->settings;
	struct link_address candidates[CANDIDATES_MAX];
	int count =
		link_address_resolve(text, settings->both_families ? AF_UNSPEC : settings->family,
				     candidates, CANDIDATES_MAX);
	int status = count;

	for (int i = 0; i < count && status != 0; i++) {
		struct in6_addr ip = ipv6_of(&candidates[i]);

		/* Only one is tried, and more listeners on "localhost" hear 127.0.0.1 than ::1. */
		if (settings->both_families && IN6_IS_ADDR_LOOPBACK(&ip) && i + 1 < count)
			continue;
		*peer = candidates[i];
		status = check_reach(settings, peer, text);
	}
	return status;
}

static int
claim_free_queue(struct socket_link *link, struct link_queue **queue)
{
	unsigned id = 0;

	while (id < link->queue_count && link->queues[id].claimed)
		id++;
	if (id == link->queue_count)
		return error_set(-EBUSY, "the link has all the workers that it was opened for (%u)",
				 link->queue_count);

	int status = socket_queue_create(link, id, &link->queues[id].claimed);

	if (status < 0)
		return error_set(status, "cannot make a socket queue: %s", strerror(-status));
	*queue = &link->queues[id].claimed->queue;
	return 0;
}

static int
claim(struct weft_link *base, link_steer *steer, struct link_queue **queue)
{
	struct socket_link *link = (struct socket_link *)base;

	(void)steer;
	pthread_mutex_lock(&link->lock);

	int status = claim_free_queue(link, queue);

	pthread_mutex_unlock(&link->lock);
	return status;
}

static void
release(struct weft_link *base, struct link_queue *queue)
{
	struct socket_link *link = (struct socket_link *)base;

	pthread_mutex_lock(&link->lock);
	link->queues[queue->id].claimed = NULL;
	socket_queue_destroy((struct socket_queue *)queue);
	pthread_mutex_unlock(&link->lock);
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static int
close_link(struct driver_link *base)
{
	struct socket_link *link = (struct socket_link *)base;
	bool in_use = false;

	pthread_mutex_lock(&link->lock);
	for (unsigned id = 0; id < link->queue_count; id++)
		in_use |= link->queues[id].claimed != NULL;
	pthread_mutex_unlock(&link->lock);
	if (in_use)
		return error_set(-EBUSY, "a worker still uses the link");
	free(link->sources);
	free(link);
	return 0;
}

/* So that a wrong address shows now, and not at some worker's first connect. */
static int
try_settings(struct udp_settings *settings, const char *address)
{
	struct udp_socket trial = { 0 };
	int status = udp_open(&trial, settings, NULL);

	if (status == -EAFNOSUPPORT && settings->both_families) {
		settings->both_families = false;
		settings->family = AF_INET;
		link_address_set_ipv4(&settings->address, INADDR_ANY);
		status = udp_open(&trial, settings, NULL);
	}
	if (status == -EADDRNOTAVAIL && address)
		return error_set(status, "\"%s\" is not one of this host's addresses", address);
	if (status < 0)
		return error_set(status, "cannot open a UDP socket: %s", strerror(-status));
	close(trial.descriptor);
	return 0;
}

static int
open_link(const struct driver_config *config, struct driver_link **opened)
{
	unsigned queue_count = config->options.workers;
	struct udp_settings settings;
	const char *member;
	int status = read_settings(config, &settings, &member);

	if (status == 0)
		status = try_settings(&settings, config->options.address);
	if (status < 0)
		return status;

	struct sources *sources = settings.any_address ? calloc(1, sizeof(*sources)) : NULL;
	struct socket_link *link = aligned_alloc(
		_Alignof(struct socket_link), sizeof(*link) + queue_count * sizeof(*link->queues));

	if (!link || (settings.any_address && !sources)) {
		free(sources);
		free(link);
		return error_set(-ENOMEM, "out of memory");
	}
	*link = (struct socket_link){
		.base = { .link.ops = &link_ops, .close = close_link, .node = -1 },
		.settings = settings,
		.sources = sources,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.queue_count = queue_count,
	};
	memset(link->queues, 0, queue_count * sizeof(*link->queues));
	for (unsigned id = 0; id < queue_count; id++)
		link->base.counters[id] = link->queues[id].counters;
	*opened = &link->base;
	return 0;
}

const struct driver socket_driver = { .name = "socket", .check = check, .open = open_link };
