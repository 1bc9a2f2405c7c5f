#include "tap/taps.h"

#include <errno.h>
#include <stdlib.h>

#include "net/frame.h"
#include "net/groups.h"
#include "support/error.h"
#include "support/util.h"
#include "tap/membership.h"
#include "tap/reassembly.h"

/* When a tap stops, a datagram that began to arrive so lately is not lost but too late. */
#define STILL_ARRIVING_NS (10 * MS_NS)

int
net_tap_check(const struct subnet *subnet, const struct link_tap_config *config,
	      const char **member)
{
	const struct link_address *to = &config->destination;
	char text[WEFT_ADDRESS_TEXT_BYTES];

	if (config->frames)
		return 0;
	*member = "link";
	if (subnet_require_address(subnet) < 0 ||
	    link_tap_check_family(config, link_address_family(&subnet->address), member) < 0)
		return -EINVAL;
	if (!link_address_is_unicast(to) || subnet_is_broadcast(subnet, to))
		return 0;
	*member = "to";
	link_address_format(to, text, sizeof(text));
	return subnet_check_peer(subnet, text);
}

static bool
has_group(const struct net_tap *tap)
{
	return !link_address_is_any(&tap->base.config.group);
}

static int
admit(struct net_taps *taps, const struct net_tap *tap)
{
	const struct net_tap *other;
	unsigned group_count = 0;

	if (tap->base.config.frames)
		return 0;
	LIST_FOREACH(other, &taps->list, entry) {
		group_count += has_group(other);
		if (other->port == tap->port && !has_group(other) && !has_group(tap))
			return error_set(-EADDRINUSE, "port %u is already in use on this link",
					 tap->port);
	}
	if (has_group(tap) && group_count == NET_TAP_GROUPS_MAX)
		return error_set(-ENOBUFS, "a link can join at most %u groups", NET_TAP_GROUPS_MAX);
	if (!taps->reassembly)
		taps->reassembly = calloc(1, sizeof(*taps->reassembly));
	return taps->reassembly ? 0 : error_set(-ENOMEM, "out of memory");
}

int
net_tap_open(struct net *net, struct net_tap *tap)
{
	struct net_taps *taps = net_taps_of(net);
	int status = tap->base.config.frames ? 0 : net_reserve(net, tap->base.config.port);

	if (status < 0)
		return status;
	link_address_set_scope(&tap->base.config.destination, 0);
	tap->port = status;
	tap->report_ns = NEVER;
	tap->base.lock = taps->lock;
	if (!tap->base.config.receives)
		return 0;

	/* Even with one queue, since the device's supervisor reads the list. */
	pthread_mutex_lock(&taps->mutex);
	status = admit(taps, tap);
	if (status == 0) {
		LIST_INSERT_HEAD(&taps->list, tap, entry);
		atomic_fetch_add(&taps->hooks.count, 1);
	}
	pthread_mutex_unlock(&taps->mutex);
	if (status < 0)
		net_tap_close(net, tap);
	return status;
}

void
net_tap_join(struct net *net, struct net_tap *tap, uint64_t now_ns)
{
	link_tap_lock(net_taps_of(net)->lock);
	membership_join(net, tap, now_ns);
	link_tap_unlock(net_taps_of(net)->lock);
}

void
net_tap_close(struct net *net, struct net_tap *tap)
{
	if (tap->port)
		net_unreserve(net, tap->port);
}

unsigned
net_taps_filter(struct net_taps *taps, struct rte_ether_addr *groups, bool *everything)
{
	const struct net_tap *tap;
	unsigned count = 0;

	*everything = false;
	pthread_mutex_lock(&taps->mutex);
	LIST_FOREACH(tap, &taps->list, entry) {
		*everything |= tap->base.config.frames;
		if (has_group(tap))
			groups[count++] = group_mac(&tap->base.config.group);
	}
	pthread_mutex_unlock(&taps->mutex);
	return count;
}

void
net_taps_capture(struct net *net, const struct weft_packet *frames, unsigned count)
{
	struct net_taps *taps = net_taps_of(net);
	struct net_tap *tap;

	link_tap_lock(taps->lock);
	LIST_FOREACH(tap, &taps->list, entry) {
		for (unsigned i = 0; tap->base.config.frames && i < count; i++) {
			/* A device that cuts frames short does so only beyond this. */
			if (!frames[i].data || frames[i].length > net_frame_bytes_max(net))
				tap->base.buffer->losses.oversize++;
			else
				link_tap_buffer_add(tap->base.buffer, &frames[i]);
		}
	}
	link_tap_unlock(taps->lock);
}

static bool
listens_to(const struct net *net, const struct net_tap *tap, const struct link_address *destination)
{
	const struct subnet *subnet = &net->config.subnet;

	if (has_group(tap))
		return link_address_same_host(destination, &tap->base.config.group);
	return !tap->base.config.frames && (link_address_same_host(destination, &subnet->address) ||
					    subnet_is_broadcast(subnet, destination));
}

/* A destination port of 0 is one that is not known. */
static bool
wants(const struct net *net, const struct net_tap *tap, const struct link_address *source,
      const struct link_address *destination)
{
	const struct link_address *only = &tap->base.config.source;

	return (destination->port == tap->port || destination->port == 0) &&
	       listens_to(net, tap, destination) &&
	       (link_address_is_any(only) || link_address_same_host(only, source));
}

static bool
any_listens_to(struct net *net, const struct link_address *destination)
{
	struct net_taps *taps = net_taps_of(net);
	const struct net_tap *tap;

	link_tap_lock(taps->lock);
	LIST_FOREACH(tap, &taps->list, entry)
		if (listens_to(net, tap, destination))
			break;
	link_tap_unlock(taps->lock);
	return tap != NULL;
}

static void
count_incomplete(void *context, const struct link_address *source,
		 const struct link_address *destination)
{
	struct net *net = context;
	struct net_tap *tap;

	count(net, LINK_DROP_FRAGMENT);
	LIST_FOREACH(tap, &net_taps_of(net)->list, entry)
		tap->base.buffer->losses.incomplete += wants(net, tap, source, destination);
}

static struct reassembly_callback
loss_callback(struct net *net)
{
	return (struct reassembly_callback){ count_incomplete, net };
}

void
net_tap_expire(struct net *net, uint64_t now_ns)
{
	struct net_taps *taps = net_taps_of(net);

	link_tap_lock(taps->lock);
	if (taps->reassembly)
		reassembly_expire(taps->reassembly, loss_callback(net), now_ns);
	link_tap_unlock(taps->lock);
}

void
net_tap_stop(struct net *net, struct net_tap *tap, uint64_t now_ns)
{
	struct net_taps *taps = net_taps_of(net);

	pthread_mutex_lock(&taps->mutex);
	for (unsigned i = 0; taps->reassembly && i < REASSEMBLY_DATAGRAMS; i++) {
		const struct partial *partial = &taps->reassembly->partials[i];

		if (partial->in_use && partial->started_ns + STILL_ARRIVING_NS < now_ns &&
		    wants(net, tap, &partial->source, &partial->destination))
			tap->base.buffer->losses.incomplete++;
	}
	LIST_REMOVE(tap, entry);
	atomic_fetch_sub(&taps->hooks.count, 1);
	membership_leave(net, tap, now_ns);
	pthread_mutex_unlock(&taps->mutex);
}

static bool
deliver(struct net *net, const struct packet *packet, unsigned offloads)
{
	const struct rte_udp_hdr *udp = (const struct rte_udp_hdr *)packet->payload;
	struct link_address destination = packet->destination;
	struct net_tap *tap;
	bool taken = false;

	if (packet->payload_bytes < sizeof(*udp) || udp->dst_port == 0)
		return false;
	destination.port = rte_be_to_cpu_16(udp->dst_port);

	struct weft_packet datagram = {
		.data = udp + 1,
		.time_ns = net->wall_ns,
		.length = rte_be_to_cpu_16(udp->dgram_len) - sizeof(*udp),
		.port = rte_be_to_cpu_16(udp->src_port),
	};

	memcpy(datagram.address, packet->source.ip, sizeof(datagram.address));
	LIST_FOREACH(tap, &net_taps_of(net)->list, entry) {
		struct link_tap_buffer *buffer = tap->base.buffer;

		if (!wants(net, tap, &packet->source, &destination))
			continue;
		taken = true;
		if (packet->cut_short)
			buffer->losses.oversize++;
		else if (packet_udp_fault(net, packet, offloads) != LINK_COUNTER_COUNT)
			buffer->losses.damaged++;
		else
			link_tap_buffer_add(buffer, &datagram);
	}
	return taken;
}

static bool
take_fragment(struct net *net, const struct packet *fragment)
{
	struct reassembly *reassembly = net_taps_of(net)->reassembly;
	struct packet whole;

	if (!reassembly)
		return false;
	/* What the device said of a fragment's checksum does not hold for the datagram. */
	if (reassembly_add(reassembly, loss_callback(net), fragment, &whole))
		return deliver(net, &whole, 0);
	return true;
}

static bool
receive_udp(struct net *net, const struct packet *packet, unsigned offloads)
{
	/* Only the first fragment says whose the datagram is. */
	if (packet->cut_short && packet->fragment.offset > 0)
		return false;
	link_tap_lock(net_taps_of(net)->lock);

	bool taken = packet_is_fragment(packet) && !packet->cut_short
			     ? take_fragment(net, packet)
			     : deliver(net, packet, offloads);

	link_tap_unlock(net_taps_of(net)->lock);
	return taken;
}

void
net_taps_init(struct net_taps *taps, unsigned queue_count)
{
	*taps = (struct net_taps){
		.hooks = { .listen_to = any_listens_to,
			   .receive_udp = receive_udp,
			   .receive_igmp = membership_receive_igmp,
			   .hear_query = membership_hear_query,
			   .rejoin = membership_rejoin,
			   .run_timers = membership_run_timers },
		.lock = queue_count > 1 ? &taps->mutex : NULL,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};
}

void
net_taps_destroy(struct net_taps *taps)
{
	free(taps->reassembly);
}
