#include "drivers/ethdev/tap.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "drivers/socket/tap.h"
#include "support/error.h"
#include "support/util.h"

/* Frames for the device at a time. The backlog has room for them and for a burst of Weft's. */
#define BATCH_FRAMES 64

_Static_assert(NET_FRAGMENTS_MAX <= BATCH_FRAMES, "a datagram is accepted whole");
_Static_assert(BATCH_FRAMES + QUEUE_BURST < QUEUE_BACKLOG_MAX, "what is accepted is not dropped");
_Static_assert(NET_HEADER_BYTES_MAX <= RTE_PKTMBUF_HEADROOM, "headers go in the headroom");

struct port_tap {
	struct net_tap net;
	struct queue *queue;
	struct misses_count misses; /* the link's, when they were last counted */
	uint32_t kernel_mtu; /* the device kind's `interface_mtu`, or 0 */
	bool in_backlog; /* some of its frames may be */
	uint64_t unsent; /* the queue's count of that, when they went there */
};

void
port_tap_burst(struct queue *queue, struct queue_bank *bank)
{
	struct weft_packet frames[QUEUE_BURST];
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	queue->net.wall_ns = now.tv_sec * SECOND_NS + now.tv_nsec;
	for (unsigned i = 0; i < bank->count; i++) {
		struct rte_mbuf **mbuf = &bank->mbufs[i];
		bool whole = rte_pktmbuf_linearize(*mbuf) == 0;

		if (whole && (*mbuf)->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED)
			whole = rte_vlan_insert(mbuf) == 0;
		frames[i] = (struct weft_packet){
			.data = whole ? rte_pktmbuf_mtod(*mbuf, void *) : NULL,
			.time_ns = queue->net.wall_ns,
			.length = (*mbuf)->pkt_len,
		};
	}
	net_taps_capture(&queue->net, frames, bank->count);
}

static int
flush(struct link_tap *base)
{
	struct port_tap *tap = (struct port_tap *)base;

	if (!queue_send_frames(tap->queue, NULL, 0))
		return -EAGAIN;

	bool dropped = tap->in_backlog && tap->queue->counters[LINK_DROP_UNSENT] != tap->unsent;

	tap->in_backlog = false;
	return dropped ? error_set(-EIO, "the link went away with frames still to be sent") : 0;
}

/* Only VLAN tags may exceed the MTU, and for the kernel only one of 802.1Q. */
static unsigned
longest_frame(const struct port_tap *tap, const struct weft_packet *frame)
{
	const struct net *net = &tap->queue->net;
	const uint8_t *type =
		(const uint8_t *)frame->data + offsetof(struct rte_ether_hdr, ether_type);
	unsigned ether_type = type[0] << 8 | type[1];
	unsigned tag_bytes = ether_type == RTE_ETHER_TYPE_VLAN ? RTE_VLAN_HLEN : 0;
	unsigned longest = tag_bytes || ether_type == RTE_ETHER_TYPE_QINQ
				   ? net_frame_bytes_max(net)
				   : (unsigned)net->config.mtu + RTE_ETHER_HDR_LEN;

	return tap->kernel_mtu ? MIN(longest, tap->kernel_mtu + RTE_ETHER_HDR_LEN + tag_bytes)
			       : longest;
}

/* Returns how many frames the packet makes, or -EMSGSIZE. */
static int
count_frames(const struct port_tap *tap, const struct weft_packet *packet)
{
	const struct net *net = &tap->queue->net;

	if (!tap->net.base.config.frames)
		return (int)net_tap_frame_count(net, packet->length);
	if (packet->length < RTE_ETHER_HDR_LEN)
		return error_set(-EMSGSIZE, "%u bytes are too few for an Ethernet frame",
				 packet->length);
	if (packet->length > longest_frame(tap, packet))
		return error_set(-EMSGSIZE,
				 "a frame of %u bytes is too long for the link's MTU of %u",
				 packet->length, net->config.mtu);
	return 1;
}

static void
write_packet(struct port_tap *tap, const struct envelope *envelope,
	     const struct weft_packet *packet, struct rte_mbuf **mbufs, unsigned count)
{
	struct iovec buffers[NET_FRAGMENTS_MAX];

	for (unsigned i = 0; i < count; i++)
		buffers[i] = (struct iovec){ rte_pktmbuf_mtod(mbufs[i], void *), packet->length };
	if (tap->net.base.config.frames)
		memcpy(rte_pktmbuf_mtod(mbufs[0], void *), packet->data, packet->length);
	else
		net_tap_write(&tap->queue->net, &tap->net, *envelope, packet, buffers);
	for (unsigned i = 0; i < count; i++) {
		mbufs[i]->data_off = (uint8_t *)buffers[i].iov_base - (uint8_t *)mbufs[i]->buf_addr;
		mbufs[i]->pkt_len = mbufs[i]->data_len = buffers[i].iov_len;
	}
}

static int
send_packets(struct link_tap *base, const struct weft_packet *packets, unsigned count,
	     uint64_t now_ns)
{
	struct port_tap *tap = (struct port_tap *)base;
	struct queue *queue = tap->queue;
	struct rte_mbuf *mbufs[BATCH_FRAMES];
	struct envelope envelope;
	unsigned accepted = 0, frame_count = 0;
	int status =
		base->config.frames ? 0 : net_tap_aim(&queue->net, &tap->net, &envelope, now_ns);

	if (status == 0)
		status = flush(base);
	if (status < 0)
		return status;
	for (; accepted < count; accepted++) {
		status = count_frames(tap, &packets[accepted]);
		if (status < 0 || frame_count + status > BATCH_FRAMES ||
		    !queue_take_mbufs(queue, mbufs + frame_count, status))
			break;
		write_packet(tap, &envelope, &packets[accepted], mbufs + frame_count, status);
		frame_count += status;
	}
	if (accepted == 0)
		return status < 0 ? status : -EAGAIN;
	tap->unsent = queue->counters[LINK_DROP_UNSENT];
	tap->in_backlog = !queue_send_frames(queue, mbufs, frame_count);
	return (int)accepted;
}

static void
count_losses(struct link_tap *base, uint64_t now_ns)
{
	struct port_tap *tap = (struct port_tap *)base;
	struct misses_count misses = misses_read(tap->queue->link);

	if (!base->config.frames)
		net_tap_expire(&tap->queue->net, now_ns);
	link_tap_lock(base->lock);
	base->buffer->losses.missed += misses.missed - tap->misses.missed;
	base->buffer->losses.damaged += misses.damaged - tap->misses.damaged;
	if (base->config.frames || tap->queue->net.is_ipv4)
		base->buffer->losses.incomplete += misses.incomplete - tap->misses.incomplete;
	link_tap_unlock(base->lock);
	tap->misses = misses;
}

static void
stop(struct link_tap *base, uint64_t now_ns)
{
	struct port_tap *tap = (struct port_tap *)base;

	count_losses(base, now_ns);
	net_tap_stop(&tap->queue->net, &tap->net, now_ns);
	setup_refilter(tap->queue->link);
}

static void
close_tap(struct link_tap *base)
{
	struct port_tap *tap = (struct port_tap *)base;

	net_tap_close(&tap->queue->net, &tap->net);
	free(tap);
}

static const struct link_tap_ops tap_ops = {
	.send = send_packets,
	.flush = flush,
	.count_losses = count_losses,
	.stop = stop,
	.close = close_tap,
};

static int
start_receiving(struct port_tap *tap, uint64_t now_ns)
{
	struct queue *queue = tap->queue;
	int status = setup_refilter(queue->link);

	if (status < 0) {
		net_tap_stop(&queue->net, &tap->net, now_ns);
		net_tap_close(&queue->net, &tap->net);
		return error_set(status, "the device will not let the tap's frames in: %s",
				 strerror(-status));
	}
	tap->misses = misses_read(queue->link);
	net_tap_join(&queue->net, &tap->net, now_ns);
	/* An empty send makes the queue note when the group report is to be repeated. */
	queue_send_frames(queue, NULL, 0);
	return 0;
}

int
port_open_tap(struct driver_link *base, unsigned queue_id, const struct link_tap *wanted,
	      uint64_t now_ns, struct link_tap **opened)
{
	struct port_link *link = (struct port_link *)base;
	const struct link_tap_config *config = &wanted->config;
	bool isolated = link->port->ask_neighbour != NULL;
	const char *member;

	if (net_tap_check(&link->config.subnet, config, &member) < 0)
		return -EINVAL;
	/* The kernel has the address, so it is the one to join groups and to get fragments. */
	if (isolated && !config->frames)
		return socket_open_tap(&link->config.subnet.address, link->config.dscp[WEFT_LOW],
				       wanted, opened);
	if (isolated && config->receives)
		return error_set(-EINVAL, "to capture on this device, turn its isolation off");

	uint32_t kernel_mtu = config->sends && link->kind->interface_mtu
				      ? link->kind->interface_mtu(link->port->id)
				      : 0;

	if (kernel_mtu && kernel_mtu < link->setup.mtu)
		return error_set(
			-EINVAL,
			"the link's MTU is %u, but its interface would discard what exceeds %u",
			link->setup.mtu, kernel_mtu);

	struct port_tap *tap = calloc(1, sizeof(*tap));

	if (!tap)
		return error_set(-ENOMEM, "out of memory");
	tap->net.base = *wanted;
	tap->net.base.ops = &tap_ops;
	tap->kernel_mtu = kernel_mtu;
	tap->queue = link->queues[queue_id];

	int status = net_tap_open(&tap->queue->net, &tap->net);

	if (status == 0 && config->receives)
		status = start_receiving(tap, now_ns);
	if (status < 0)
		free(tap);
	else
		*opened = &tap->net.base;
	return status;
}
