/* Sending a queue's slots in as few system calls and messages as they allow. */
#include <errno.h>
#include <netinet/udp.h>

#include "drivers/socket/queue.h"

/* What an IPv4 packet has room for; the kernel holds a whole message to that. */
#define MESSAGE_BYTES_MAX 65507

void
socket_output_init(struct socket_queue *queue, uint8_t *memory)
{
	struct output *output = &queue->output;
	size_t datagram_bytes = queue->queue.datagram_bytes;
	unsigned full_batch = MESSAGE_BYTES_MAX / datagram_bytes;

	/* Back to back, so that full slots make one span. */
	for (unsigned i = 0; i < LINK_BURST; i++)
		output->slots[i].data = memory + i * datagram_bytes;
	output->batch_limit = queue->link->settings.offloads ? LINK_BURST : 1;
	queue->queue.slots = output->slots;
	/* A message costs much the same whatever it holds, so a stream should send no runts. */
	queue->queue.slot_capacity = LINK_BURST / full_batch * full_batch;
	queue->queue.slot_count = queue->queue.slot_capacity;
}

static inline void
add_control(struct msghdr *header, int level, int type, const void *value, size_t bytes)
{
	struct cmsghdr *control = RTE_PTR_ADD(header->msg_control, header->msg_controllen);

	*control = (struct cmsghdr){ .cmsg_len = CMSG_LEN(bytes), .cmsg_level = level, .cmsg_type = type };
	memcpy(CMSG_DATA(control), value, bytes);
	header->msg_controllen += CMSG_SPACE(bytes);
}

static void
add_source(struct msghdr *header, int family, const struct source *source)
{
	if (family == AF_INET) {
		struct in_pktinfo info = { 0 };

		memcpy(&info.ipi_spec_dst, (const uint8_t *)source->ip + LINK_IPV4_OFFSET,
		       sizeof(info.ipi_spec_dst));
		add_control(header, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	} else {
		struct in6_pktinfo info = { .ipi6_ifindex = source->interface };

		memcpy(&info.ipi6_addr, source->ip, sizeof(info.ipi6_addr));
		add_control(header, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	}
}

/* Control messages say only what differs from the socket's own settings. */
static inline void
address_message(struct socket_link *link, struct msghdr *header, struct envelope *envelope,
		const struct link_datagram *first)
{
	const struct udp_settings *settings = &link->settings;
	int traffic_class = settings->traffic_class[first->marks & LINK_MARK_HIGH_PRIORITY ? WEFT_HIGH : WEFT_LOW];
	struct source source;

	header->msg_name = &envelope->name;
	header->msg_namelen = link_address_to_sockaddr(&first->peer, settings->family, &envelope->name);
	header->msg_control = envelope->control;
	header->msg_controllen = 0;
	if (traffic_class != settings->traffic_class[WEFT_LOW]) {
		bool ipv4 = link_address_is_ipv4(&first->peer);

		add_control(header, ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TOS : IPV6_TCLASS,
			    &traffic_class, sizeof(traffic_class));
	}
	if (link->sources && sources_find(link->sources, first, &source))
		add_source(header, settings->family, &source);
}

static inline bool
can_follow(const struct link_datagram *first, const struct link_datagram *slot, unsigned bytes)
{
	return slot->length <= first->length && bytes + slot->length <= MESSAGE_BYTES_MAX &&
	       slot->local_port == first->local_port && slot->marks == first->marks &&
	       link_address_equal(&slot->peer, &first->peer);
}

/* Makes a message of the slot at `start` and those that the kernel can cut apart again. */
static inline void
compose(struct socket_queue *queue, unsigned index, unsigned start, unsigned limit)
{
	struct output *output = &queue->output;
	struct msghdr *header = &output->headers[index].msg_hdr;
	const struct link_datagram *first = &output->slots[start];
	struct iovec *span = &output->spans[start];
	unsigned bytes = first->length;
	unsigned count = 1;
	unsigned end = start + 1;

	*span = (struct iovec){ first->data, first->length };
	/* Only the last may be shorter. */
	for (; end < output->end && count < limit && bytes == count * first->length; end++) {
		const struct link_datagram *slot = &output->slots[end];

		if (slot->length == 0)
			continue;
		if (!can_follow(first, slot, bytes))
			break;
		if (slot->data == RTE_PTR_ADD(span->iov_base, span->iov_len))
			span->iov_len += slot->length;
		else
			*++span = (struct iovec){ slot->data, slot->length };
		bytes += slot->length;
		count++;
	}
	header->msg_iov = &output->spans[start];
	header->msg_iovlen = span + 1 - header->msg_iov;
	address_message(queue->link, header, &output->envelopes[index], first);
	if (count > 1)
		add_control(header, SOL_UDP, UDP_SEGMENT, &first->length, sizeof(first->length));
	output->messages[index].end = end;
	output->messages[index].datagram_count = count;
}

/* Takes the next slots, as far as they are for one socket. Those before `singly_end` go alone. */
static inline unsigned
compose_run(struct socket_queue *queue, unsigned singly_end)
{
	struct output *output = &queue->output;
	uint16_t port = output->slots[output->next].local_port;
	unsigned count = 0;

	for (unsigned at = output->next; at < output->end;) {
		if (output->slots[at].length == 0) {
			at++;
			continue;
		}
		if (output->slots[at].local_port != port)
			break;
		compose(queue, count, at, at < singly_end ? 1 : output->batch_limit);
		at = output->messages[count++].end;
	}
	return count;
}

/* Returns how many messages went, or -1. The simpler the call, the less the kernel has to copy. */
static inline int
send_messages(int descriptor, struct mmsghdr *headers, unsigned count)
{
	const struct msghdr *only = &headers->msg_hdr;
	ssize_t bytes;

	if (count > 1)
		return sendmmsg(descriptor, headers, count, 0);
	if (only->msg_controllen > 0)
		bytes = sendmsg(descriptor, only, 0);
	else
		bytes = sendto(descriptor, only->msg_iov->iov_base, only->msg_iov->iov_len, 0,
			       (const struct sockaddr *)only->msg_name, only->msg_namelen);
	return bytes < 0 ? -1 : 1;
}

static inline void
finish_message(struct socket_queue *queue, unsigned index, enum link_counter outcome)
{
	link_count(queue->queue.counters, outcome, queue->output.messages[index].datagram_count);
	queue->output.next = queue->output.messages[index].end;
}

static __rte_noinline void
drop_first_message(struct socket_queue *queue, int cause)
{
	const struct link_datagram *slot = &queue->output.slots[queue->output.next];

	switch (cause) {
	case EMSGSIZE:
		socket_input_report(queue, slot, LINK_MARK_TOO_BIG);
		finish_message(queue, 0, LINK_DROP_OVERSIZE);
		break;
	case EACCES:
	case EADDRNOTAVAIL:
	case EHOSTUNREACH:
	case EINVAL:
	case ENETDOWN:
	case ENETUNREACH:
	case ENODEV:
		/* The host may have lost the address that the peer used. */
		if (queue->link->sources)
			sources_forget(queue->link->sources, slot);
		socket_input_report(queue, slot, LINK_MARK_UNREACHABLE);
		finish_message(queue, 0, LINK_DROP_NO_ROUTE);
		break;
	default:
		finish_message(queue, 0, LINK_DROP_UNSENT);
	}
}

/* False if a socket is full. */
static inline bool
send_slots(struct socket_queue *queue)
{
	struct output *output = &queue->output;
	unsigned failed_before = LINK_BURST;
	unsigned singly_end = 0;

	while (output->next < output->end) {
		const struct link_datagram *slot = &output->slots[output->next];
		const struct udp_socket *udp = slot->length ? queue->sockets[slot->local_port] : NULL;

		if (!udp) {
			link_count(queue->queue.counters, LINK_DROP_UNSENT, slot->length > 0);
			output->next++;
			continue;
		}

		unsigned count = compose_run(queue, singly_end);
		int sent = send_messages(udp->descriptor, output->headers, count);

		for (int i = 0; i < sent; i++)
			finish_message(queue, i, LINK_PACKETS_SENT);
		if (likely(sent == (int)count))
			continue;
		/* A send also fails, once, to announce a report on some earlier datagram. */
		queue->input.errors_suspected = true;
		if (sent > 0)
			continue;
		if (errno == EAGAIN)
			return false;
		/* The device's queue dropped it. Waiting would hold up peers behind other devices. */
		if (errno == ENOBUFS) {
			finish_message(queue, 0, LINK_DROP_UNSENT);
		} else if (failed_before != output->next) {
			failed_before = output->next;
		} else if (output->messages[0].datagram_count == 1) {
			drop_first_message(queue, errno);
		} else {
			/* Each gets a verdict of its own. EIO says that the device cannot segment. */
			singly_end = output->messages[0].end;
			if (errno == EIO)
				output->batch_limit = 1;
		}
	}
	return true;
}

void
socket_output_flush(struct socket_queue *queue)
{
	bool was_full = queue->queue.slot_count == 0;

	if (likely(send_slots(queue))) {
		queue->queue.slot_count = queue->queue.slot_capacity;
		return;
	}
	queue->queue.slot_count = 0;
	if (!was_full)
		link_count(queue->queue.counters, LINK_DEVICE_FULL, queue->output.end - queue->output.next);
}

void
socket_output_abandon(struct socket_queue *queue)
{
	struct output *output = &queue->output;

	for (; output->next < output->end; output->next++)
		link_count(queue->queue.counters, LINK_DROP_UNSENT, output->slots[output->next].length > 0);
}
