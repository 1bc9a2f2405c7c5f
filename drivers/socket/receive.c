#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/epoll.h>

#include "drivers/socket/queue.h"
#include "support/util.h"

/* Up to so many sockets are simply tried in turn. */
#define TRIED_SOCKETS_MAX 2
#define READY_MAX 16

/* Beside a shortcut, quiet sockets are read only this often. */
#define OTHERS_EVERY_NS (20 * US_NS)

/* More merged messages than this at a time would not stay in the cache. */
#define MERGED_MESSAGES 2

static void
rearm(struct socket_batch *batch, unsigned i)
{
	batch->messages[i].msg_hdr.msg_namelen = sizeof(batch->names[i]);
	batch->messages[i].msg_hdr.msg_controllen = sizeof(batch->controls[i]);
}

void
socket_receive_init(struct socket_queue *queue)
{
	for (struct socket_batch *batch = queue->batches; batch < queue->batches + LINK_BANKS;
	     batch++) {
		for (unsigned i = 0; i < SOCKET_BATCH_MESSAGES; i++) {
			batch->spans[i] = (struct iovec){ batch->buffers[i], SOCKET_MESSAGE_BYTES };
			batch->messages[i].msg_hdr = (struct msghdr){
				.msg_name = &batch->names[i],
				.msg_iov = &batch->spans[i],
				.msg_iovlen = 1,
				.msg_control = batch->controls[i],
			};
			rearm(batch, i);
		}
	}
	queue->current = queue->batches;
	queue->messages_wanted = 1;
}

static uint8_t
local_id_of(struct socket_queue *queue, const struct cmsghdr *item)
{
	struct link_address address = { 0 };

	if (item->cmsg_level == IPPROTO_IP) {
		const struct in_pktinfo *info = (const void *)CMSG_DATA(item);

		link_address_set_ipv4(&address, info->ipi_spec_dst.s_addr);
	} else {
		const struct in6_pktinfo *info = (const void *)CMSG_DATA(item);

		memcpy(address.ip, &info->ipi6_addr, sizeof(address.ip));
		link_address_set_scope(&address, info->ipi6_ifindex);
	}
	return link_address_is_unicast(&address)
		       ? local_addresses_id(queue->local_addresses, &address)
		       : 0;
}

#define KIND(level, type) ((level) << 16 | (type))

static void
describe(struct socket_queue *queue, struct udp_socket *udp, struct mmsghdr *received,
	 struct link_datagram *model)
{
	struct msghdr *message = &received->msg_hdr;

	if (message->msg_name)
		link_address_from_sockaddr(&model->peer, message->msg_name);
	else
		model->peer = udp->way->peer;
	model->local_port = udp->port;
	model->length = received->msg_len;
	model->marks = 0;
	model->local_id = udp->way ? udp->way->local_id : 0;
	for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item;
	     item = CMSG_NXTHDR(message, item)) {
		const uint32_t *value = (const void *)CMSG_DATA(item);

		switch (KIND(item->cmsg_level, item->cmsg_type)) {
		case KIND(IPPROTO_UDP, UDP_GRO):
			model->length = *value;
			break;
		case KIND(IPPROTO_IP, IP_TOS):
			model->marks = IPTOS_ECN(*CMSG_DATA(item)) == IPTOS_ECN_CE
					       ? LINK_MARK_CONGESTED
					       : 0;
			break;
		case KIND(IPPROTO_IPV6, IPV6_TCLASS):
			model->marks = IPTOS_ECN(*value) == IPTOS_ECN_CE ? LINK_MARK_CONGESTED : 0;
			break;
		case KIND(IPPROTO_IP, IP_PKTINFO):
		case KIND(IPPROTO_IPV6, IPV6_PKTINFO):
			model->local_id = local_id_of(queue, item);
			break;
		case KIND(SOL_SOCKET, SO_RXQ_OVFL):
			link_count(queue->base.counters, LINK_DROP_RECEIVE_OVERFLOW,
				   *value - udp->overflows);
			udp->overflows = *value;
			break;
		default:
			break;
		}
	}
}

/*
 * After a quiet spell it asks for one message: a batched call would look for a second before
 * returning, and that would be in every round trip.
 */
static bool
read_socket(struct socket_queue *queue, struct udp_socket *udp, struct socket_batch *batch)
{
	int count;

	batch->messages[0].msg_hdr.msg_name = udp->has_one_sender ? NULL : &batch->names[0];
	if (queue->messages_wanted == 1) {
		ssize_t length = recvmsg(udp->descriptor, &batch->messages[0].msg_hdr, 0);

		batch->messages[0].msg_len = length;
		count = length < 0 ? -1 : 1;
	} else {
		count = recvmmsg(udp->descriptor, batch->messages, queue->messages_wanted, 0, NULL);
	}
	if (count < 0) {
		if (errno == EAGAIN)
			udp->has_one_sender = udp->way;
		else
			socket_collect_reports(queue, udp);
		return false;
	}
	for (int i = 0; i < count; i++) {
		describe(queue, udp, &batch->messages[i], &batch->models[i]);
		rearm(batch, i);
	}
	batch->count = count;
	batch->next = 0;
	batch->offset = 0;
	return true;
}

static bool
watch(struct socket_queue *queue, struct udp_socket *udp)
{
	struct epoll_event readable = { .events = EPOLLIN, .data.ptr = udp };

	if (!udp->watched)
		udp->watched = !epoll_ctl(queue->base.descriptor, EPOLL_CTL_ADD, udp->descriptor,
					  &readable);
	return udp->watched;
}

/* False if one of them could not be added. */
static bool
watch_sockets(struct socket_queue *queue)
{
	bool all = !queue->shortcut.udp.port || watch(queue, &queue->shortcut.udp);
	struct udp_socket *udp;

	LIST_FOREACH(udp, &queue->sockets, link) {
		/* New ones are at the front. */
		if (udp->watched && !queue->base.must_poll)
			break;
		all &= watch(queue, udp);
	}
	queue->base.must_poll = !all;
	return all;
}

static bool
read_ready_socket(struct socket_queue *queue, struct socket_batch *batch)
{
	struct epoll_event ready[READY_MAX];
	int count = epoll_wait(queue->base.descriptor, ready, READY_MAX, 0);

	if (count <= 0)
		return false;

	const struct epoll_event *chosen = &ready[queue->turn++ % count];

	if (chosen->events & EPOLLERR)
		socket_collect_reports(queue, chosen->data.ptr);
	return read_socket(queue, chosen->data.ptr, batch);
}

static bool
read_any_socket(struct socket_queue *queue, struct socket_batch *batch)
{
	struct udp_socket *udp;

	if (queue->socket_count > TRIED_SOCKETS_MAX && watch_sockets(queue))
		return read_ready_socket(queue, batch);

	/* Each is first in its turn, so that a busy one cannot shut out the others. */
	unsigned first = queue->socket_count > 1 ? queue->turn++ % queue->socket_count : 0;

	for (unsigned round = 0; round <= (first > 0); round++) {
		unsigned place = 0;

		LIST_FOREACH(udp, &queue->sockets, link)
			if ((place++ >= first) == !round && read_socket(queue, udp, batch))
				return true;
	}
	return false;
}

static bool
read_shortcut(struct socket_queue *queue, struct socket_batch *batch, uint64_t now_ns)
{
	if (!read_socket(queue, &queue->shortcut.udp, batch))
		return false;
	queue->shortcut.heard_ns = now_ns;
	return true;
}

static bool
read_batch(struct socket_queue *queue, struct socket_batch *batch, uint64_t now_ns)
{
	struct socket_shortcut *shortcut = &queue->shortcut;

	if (!shortcut->udp.port)
		return read_any_socket(queue, batch);
	/* Both sides get their turn, however busy the other is. */
	if (now_ns < shortcut->others_due_ns)
		return read_shortcut(queue, batch, now_ns);
	if (shortcut->read_last) {
		shortcut->read_last = false;
		if (read_any_socket(queue, batch))
			return true;
		shortcut->others_due_ns = now_ns + OTHERS_EVERY_NS;
	}
	shortcut->read_last = true;
	return read_shortcut(queue, batch, now_ns);
}

/* Cuts merged messages up again, in place. */
static unsigned
hand_out(struct socket_queue *queue, struct socket_batch *batch, struct link_datagram *datagrams)
{
	unsigned count = 0;

	while (count < LINK_BURST && batch->next < batch->count) {
		const struct link_datagram *model = &batch->models[batch->next];
		unsigned left = batch->messages[batch->next].msg_len - batch->offset;
		unsigned length = MIN(model->length, left);

		if (unlikely(length > queue->base.datagram_bytes)) {
			link_count(queue->base.counters, LINK_DROP_OVERSIZE, 1);
		} else {
			datagrams[count] = *model;
			datagrams[count].data = batch->buffers[batch->next] + batch->offset;
			datagrams[count++].length = length;
		}
		batch->offset += length;
		if (length == left || !length) {
			batch->next++;
			batch->offset = 0;
		}
	}
	link_count(queue->base.counters, LINK_PACKETS_RECEIVED, count);
	return count;
}

unsigned
socket_receive(struct link_queue *base, enum link_bank bank, struct link_datagram *datagrams,
	       uint64_t now_ns)
{
	struct socket_queue *queue = (struct socket_queue *)base;
	struct socket_batch *batch = queue->current;

	queue->lent[bank] = NULL;
	if (batch->next == batch->count) {
		/* The other bank may still be reading the rest of one batch. */
		batch = &queue->batches[queue->lent[!bank] == queue->batches];
		/* Reports and input take turns, or a run of refused sends would shut input out. */
		base->more_input = (!queue->reports.pending.count || queue->reported_last) &&
				   read_batch(queue, batch, now_ns);
		queue->reported_last = !base->more_input && queue->reports.pending.count;
		if (!base->more_input) {
			queue->messages_wanted = 1;
			base->more_input = queue->reported_last;
			return base->more_input ? reports_lend(&queue->reports, bank, datagrams)
						: 0;
		}

		bool merged = batch->models[0].length < batch->messages[0].msg_len;

		queue->messages_wanted = merged ? MERGED_MESSAGES : SOCKET_BATCH_MESSAGES;
		queue->current = batch;
	}
	queue->lent[bank] = batch;
	return hand_out(queue, batch, datagrams);
}

uint64_t
socket_prepare_sleep(struct link_queue *base, uint64_t now_ns __rte_unused)
{
	struct socket_queue *queue = (struct socket_queue *)base;

	watch_sockets(queue);
	queue->shortcut.others_due_ns = 0;
	queue->shortcut.read_last = true;
	return queue->reports.pending.count || queue->current->next < queue->current->count ? 0
											    : NEVER;
}
