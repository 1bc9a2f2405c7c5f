#include <errno.h>
#include <netinet/udp.h>

#include <weft.h>

#include "drivers/socket/queue.h"
#include "support/util.h"

/* Datagrams that one message carries: to one peer, and of one size but for a shorter last one. */
struct run {
	unsigned first;
	unsigned end;
	unsigned datagrams;
	struct sockaddr_in6 name;
	_Alignas(struct cmsghdr) uint8_t control[SOCKET_CONTROL_BYTES];
};

/* Returns how many spans it has filled. Full datagrams lie back to back, and make one. */
static size_t
gather(const struct socket_queue *queue, struct run *run, struct iovec *spans)
{
	const struct link_datagram *first = &queue->slots[run->first];
	const struct link_datagram *last = first;
	unsigned bytes = first->length;
	struct iovec *span = spans;

	*span = (struct iovec){ first->data, first->length };
	run->datagrams = 1;
	for (run->end = run->first + 1; queue->segments && run->end < queue->unsent_end;
	     run->end++) {
		const struct link_datagram *slot = &queue->slots[run->end];

		if (!slot->length)
			continue;
		if (last->length != first->length || slot->length > first->length ||
		    bytes + slot->length > SOCKET_SEGMENTED_BYTES_MAX ||
		    run->datagrams == SOCKET_SEGMENTS_MAX || !socket_same_way(first, slot))
			break;
		if (slot->data != last->data + last->length)
			*++span = (struct iovec){ slot->data, 0 };
		span->iov_len += slot->length;
		bytes += slot->length;
		run->datagrams++;
		last = slot;
	}
	return span + 1 - spans;
}

static void
add_control(struct msghdr *message, int level, int type, const void *value, size_t bytes)
{
	struct cmsghdr *item = (void *)((uint8_t *)message->msg_control + message->msg_controllen);

	memset(item, 0, CMSG_SPACE(bytes));
	*item = (struct cmsghdr){ CMSG_LEN(bytes), level, type };
	memcpy(CMSG_DATA(item), value, bytes);
	message->msg_controllen += CMSG_SPACE(bytes);
}

static void
add_source(const struct link_address *source, struct msghdr *message)
{
	if (link_address_is_ipv4(source)) {
		struct in_pktinfo from = { .ipi_spec_dst.s_addr = link_address_ipv4(source) };

		add_control(message, IPPROTO_IP, IP_PKTINFO, &from, sizeof(from));
	} else {
		struct sockaddr_in6 name;

		link_address_to_sockaddr(source, AF_INET6, &name);

		struct in6_pktinfo from = { name.sin6_addr, name.sin6_scope_id };

		add_control(message, IPPROTO_IPV6, IPV6_PKTINFO, &from, sizeof(from));
	}
}

static void
describe(struct socket_queue *queue, struct run *run, struct iovec *spans, struct msghdr *message)
{
	const struct udp_settings *settings = queue->settings;
	const struct link_datagram *first = &queue->slots[run->first];
	bool ipv4 = link_address_is_ipv4(&first->peer);

	*message = (struct msghdr){
		.msg_name = &run->name,
		.msg_namelen = link_address_to_sockaddr(&first->peer, settings->family, &run->name),
		.msg_iov = spans,
		.msg_iovlen = gather(queue, run, spans),
		.msg_control = run->control,
	};
	if (run->datagrams > 1)
		add_control(message, IPPROTO_UDP, UDP_SEGMENT, &first->length,
			    sizeof(first->length));
	if (first->marks & LINK_MARK_HIGH_PRIORITY)
		add_control(message, ipv4 ? IPPROTO_IP : IPPROTO_IPV6, ipv4 ? IP_TOS : IPV6_TCLASS,
			    &settings->traffic_class[WEFT_HIGH], sizeof(int));
	if (first->local_id)
		add_source(&queue->local_addresses->by_id[first->local_id], message);
}

/* Returns how many were sent, or -1 for an error about the first. */
static int
send_messages(int descriptor, struct mmsghdr *messages, unsigned count)
{
	const struct msghdr *only = &messages->msg_hdr;

	if (count > 1 || only->msg_controllen)
		return sendmmsg(descriptor, messages, count, 0);
	return sendto(descriptor, only->msg_iov->iov_base, only->msg_iov->iov_len, 0,
		      (const struct sockaddr *)only->msg_name, only->msg_namelen) < 0
		       ? -1
		       : 1;
}

/* These are the kernel's ways to say that the source address is no longer the host's. */
static bool
blames_source(int error)
{
	return error == ENETUNREACH || error == EINVAL || error == EADDRNOTAVAIL || error == ENODEV;
}

/* False if the socket is full. */
static bool
recover(struct socket_queue *queue, const struct udp_socket *udp, const struct run *run, int error)
{
	if (error == EAGAIN) {
		link_count(queue->base.counters, LINK_DEVICE_FULL, run->datagrams);
		return false;
	}
	/*
	 * A socket hands an ICMP error to whichever call comes next, which is then worth repeating.
	 */
	if (socket_collect_reports(queue, udp))
		return true;
	/* The device cannot compute the segments' checksums. */
	if (error == EIO && run->datagrams > 1) {
		queue->segments = false;
		return true;
	}
	/* The peer may follow to the address that the kernel chooses instead. */
	if (queue->slots[run->first].local_id && blames_source(error)) {
		for (unsigned slot = run->first; slot < run->end; slot++)
			queue->slots[slot].local_id = 0;
		return true;
	}
	/* EINVAL is how older kernels say that a segment is too big for the route. */
	socket_report_send_error(queue, &queue->slots[run->first],
				 error == EINVAL && run->datagrams > 1 ? EMSGSIZE : error);
	link_count(queue->base.counters, LINK_DROP_UNSENT, run->datagrams);
	queue->unsent_first = run->end;
	return true;
}

/* Sends from the first unsent slot, as far as they are for its socket. False if that is full. */
static bool
send_some(struct socket_queue *queue)
{
	uint16_t port = queue->slots[queue->unsent_first].local_port;
	const struct udp_socket *udp = queue->by_port[port];
	struct mmsghdr messages[LINK_SLOTS_MAX];
	struct iovec spans[LINK_SLOTS_MAX];
	struct run runs[LINK_SLOTS_MAX];
	unsigned count = 0;
	unsigned span_count = 0;

	if (!queue->slots[queue->unsent_first].length || !udp) {
		link_count(queue->base.counters, LINK_DROP_UNSENT,
			   queue->slots[queue->unsent_first++].length > 0);
		return true;
	}
	for (unsigned slot = queue->unsent_first;
	     count == 0 || (slot < queue->unsent_end && queue->slots[slot].length &&
			    queue->slots[slot].local_port == port);
	     slot = runs[count++].end) {
		runs[count].first = slot;
		describe(queue, &runs[count], spans + span_count, &messages[count].msg_hdr);
		span_count += messages[count].msg_hdr.msg_iovlen;
	}

	int sent = send_messages(udp->descriptor, messages, count);

	if (unlikely(sent < 0))
		return recover(queue, udp, runs, errno);
	for (unsigned i = 0; i < MIN((unsigned)sent, count); i++) {
		link_count(queue->base.counters, LINK_PACKETS_SENT, runs[i].datagrams);
		queue->unsent_first = runs[i].end;
	}
	/* A batched call keeps quiet about the error that stopped it. */
	if (unlikely((unsigned)sent < count))
		socket_collect_reports(queue, udp);
	return true;
}

void
socket_transmit(struct link_queue *base, unsigned count, uint64_t now_ns)
{
	struct socket_queue *queue = (struct socket_queue *)base;

	if (count == 1 && socket_send_by_shortcut(queue, queue->slots, now_ns))
		return;
	if (base->slot_count) {
		queue->unsent_first = 0;
		queue->unsent_end = count;
	}
	while (queue->unsent_first < queue->unsent_end && send_some(queue))
		continue;
	base->slot_count = queue->unsent_first < queue->unsent_end ? 0 : base->slot_capacity;
}
