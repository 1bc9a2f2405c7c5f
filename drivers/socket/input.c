/* Reading datagrams and error reports from a queue's sockets. */
#include <errno.h>
#include <time.h> /* for the next one */

#include <linux/errqueue.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/epoll.h>

#include "drivers/socket/queue.h"

/* The rest of a batch is for datagrams, however many reports there are. */
#define REPORTS_MAX (INPUT_MESSAGES / 2)

static inline void
reset_header(struct msghdr *header)
{
	header->msg_namelen = RTE_SIZEOF_FIELD(struct envelope, name);
	header->msg_controllen = RTE_SIZEOF_FIELD(struct envelope, control);
}

void
socket_input_init(struct socket_queue *queue, uint8_t *memory)
{
	queue->input.appetite = 1;
	for (unsigned bank = 0; bank < LINK_BANKS; bank++) {
		struct input_batch *batch = &queue->input.batches[bank];

		for (unsigned i = 0; i < INPUT_MESSAGES; i++, memory += INPUT_BUFFER_BYTES) {
			batch->buffers[i] = (struct iovec){ memory, INPUT_BUFFER_BYTES };
			batch->headers[i].msg_hdr = (struct msghdr){
				.msg_name = &batch->envelopes[i].name,
				.msg_iov = &batch->buffers[i],
				.msg_iovlen = 1,
				.msg_control = batch->envelopes[i].control,
			};
			reset_header(&batch->headers[i].msg_hdr);
		}
	}
}

static inline bool
is_control(const struct cmsghdr *control, int level, int type)
{
	return control->cmsg_level == level && control->cmsg_type == type;
}

static inline uint32_t
control_word(const struct cmsghdr *control)
{
	uint32_t word;

	memcpy(&word, CMSG_DATA(control), sizeof(word));
	return word;
}

static inline uint8_t
congestion_mark(unsigned traffic_class)
{
	return IPTOS_ECN(traffic_class) == IPTOS_ECN_CE ? LINK_MARK_CONGESTED : 0;
}

static void
note_destination(struct socket_queue *queue, const struct link_datagram *datagram,
		 const struct cmsghdr *control)
{
	struct source source = { 0 };

	if (control->cmsg_level == SOL_IP) {
		const struct in_pktinfo *info = (const void *)CMSG_DATA(control);
		struct link_address address;

		link_address_set_ipv4(&address, info->ipi_spec_dst.s_addr);
		memcpy(source.ip, address.ip, sizeof(source.ip));
	} else {
		const struct in6_pktinfo *info = (const void *)CMSG_DATA(control);

		memcpy(source.ip, &info->ipi6_addr, sizeof(source.ip));
		if (IN6_IS_ADDR_LINKLOCAL(&info->ipi6_addr))
			source.interface = info->ipi6_ifindex;
	}
	sources_note(queue->link->sources, datagram, &source);
}

/* Adds the message that has been read into the batch's next place. */
static inline struct input_message *
add_message(struct input *input, const struct udp_socket *udp, uint32_t bytes)
{
	struct input_message *message = &input->messages[input->message_count];
	const struct msghdr *header = &input->current->headers[input->message_count++].msg_hdr;

	message->bytes_left = bytes;
	message->next.data = header->msg_iov->iov_base;
	message->next.local_port = udp->port;
	message->next.length = MIN(bytes, UINT16_MAX);
	message->next.marks = 0;
	link_address_from_sockaddr(&message->next.peer, header->msg_name);
	return message;
}

/* Returns how many datagrams it holds. */
static inline unsigned
add_datagrams(struct socket_queue *queue, struct udp_socket *udp, struct mmsghdr *read)
{
	struct msghdr *header = &read->msg_hdr;
	struct link_datagram *first = &add_message(&queue->input, udp, read->msg_len)->next;
	unsigned count = 1;

	for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control;
	     control = CMSG_NXTHDR(header, control)) {
		if (is_control(control, SOL_IP, IP_TOS)) {
			first->marks = congestion_mark(*CMSG_DATA(control));
		} else if (is_control(control, SOL_IPV6, IPV6_TCLASS)) {
			first->marks = congestion_mark(control_word(control));
		} else if (is_control(control, SOL_UDP, UDP_GRO)) {
			first->length = control_word(control);
			count = howmany(read->msg_len, first->length);
		} else if (is_control(control, SOL_SOCKET, SO_RXQ_OVFL)) {
			link_count(queue->queue.counters, LINK_DROP_RECEIVE_OVERFLOW,
				   control_word(control) - udp->overflows);
			udp->overflows = control_word(control);
		} else if (is_control(control, SOL_IP, IP_PKTINFO) ||
			   is_control(control, SOL_IPV6, IPV6_PKTINFO)) {
			note_destination(queue, first, control);
		}
	}
	reset_header(header);
	link_count(queue->queue.counters, LINK_PACKETS_RECEIVED, count);
	return count;
}

/* Reads at most `wanted` messages, and returns how many datagrams they hold. */
static inline unsigned
read_datagrams(struct socket_queue *queue, struct udp_socket *udp, unsigned wanted)
{
	struct input *input = &queue->input;
	struct mmsghdr *headers = &input->current->headers[input->message_count];
	unsigned datagram_count = 0;
	int count;

	if (wanted == 1) {
		ssize_t bytes = recvmsg(udp->descriptor, &headers->msg_hdr, 0);

		headers->msg_len = bytes;
		count = bytes < 0 ? -1 : 1;
	} else {
		count = recvmmsg(udp->descriptor, headers, wanted, 0, NULL);
	}
	if (count < 0) {
		/* Any other error announces a report, and there may be datagrams behind it. */
		if (unlikely(errno != EAGAIN))
			input->errors_suspected = input->unfinished = true;
		return 0;
	}
	input->unfinished |= (unsigned)count == wanted;
	for (int i = 0; i < count; i++)
		datagram_count += add_datagrams(queue, udp, &headers[i]);
	return datagram_count;
}

/* 0 for a failed send, which has been reported already and is not quoted here. */
static uint8_t
report_mark(struct msghdr *header)
{
	for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control;
	     control = CMSG_NXTHDR(header, control)) {
		const struct sock_extended_err *error = (const void *)CMSG_DATA(control);

		if ((!is_control(control, SOL_IP, IP_RECVERR) &&
		     !is_control(control, SOL_IPV6, IPV6_RECVERR)) ||
		    error->ee_origin == SO_EE_ORIGIN_LOCAL)
			continue;
		if (error->ee_errno == ECONNREFUSED)
			return LINK_MARK_PORT_CLOSED;
		return error->ee_errno == EMSGSIZE ? LINK_MARK_TOO_BIG : LINK_MARK_UNREACHABLE;
	}
	return 0;
}

/* False if there may be more. */
static __rte_noinline bool
read_errors(struct input *input, const struct udp_socket *udp)
{
	for (unsigned i = input->message_count; i < REPORTS_MAX; i++) {
		struct msghdr *header = &input->current->headers[input->message_count].msg_hdr;
		ssize_t bytes = recvmsg(udp->descriptor, header, MSG_ERRQUEUE);

		if (bytes < 0)
			return true;

		uint8_t mark = report_mark(header);

		if (mark)
			add_message(input, udp, MIN(bytes, REPORT_QUOTE_BYTES))->next.marks = mark;
		reset_header(header);
	}
	input->unfinished = true;
	return false;
}

void
socket_input_report(struct socket_queue *queue, const struct link_datagram *unsent, uint8_t mark)
{
	struct input *input = &queue->input;

	if (input->report_count == RTE_DIM(input->reports))
		return;

	struct local_report *report = &input->reports[input->report_count++];

	report->datagram = *unsent;
	report->datagram.length = MIN(unsent->length, REPORT_QUOTE_BYTES);
	report->datagram.marks = mark;
	memcpy(report->quote, unsent->data, report->datagram.length);
}

static __rte_noinline void
add_local_reports(struct input *input)
{
	for (unsigned i = 0; i < input->report_count; i++) {
		const struct local_report *report = &input->reports[i];

		input->messages[i] = (struct input_message){ report->datagram, report->datagram.length };
		input->messages[i].next.data =
			memcpy(input->current->buffers[i].iov_base, report->quote, REPORT_QUOTE_BYTES);
	}
	input->message_count = input->report_count;
	input->report_count = 0;
}

/* The epoll offers ready sockets in turn, and each gets a share of the batch. */
static __rte_noinline unsigned
read_ready_sockets(struct socket_queue *queue)
{
	struct input *input = &queue->input;
	struct epoll_event events[INPUT_MESSAGES - REPORTS_MAX];
	int count = epoll_wait(queue->queue.descriptor, events, RTE_DIM(events), 0);
	unsigned datagram_count = 0;

	input->unfinished |= count == RTE_DIM(events);
	for (int i = 0; i < count; i++)
		if (events[i].events & EPOLLERR)
			read_errors(input, events[i].data.ptr);
	for (int i = 0; i < count; i++) {
		unsigned share = (INPUT_MESSAGES - input->message_count) / (count - i);

		datagram_count += read_datagrams(queue, events[i].data.ptr, MIN(share, input->appetite));
	}
	return datagram_count;
}

static inline void
read_batch(struct socket_queue *queue)
{
	struct input *input = &queue->input;
	unsigned datagram_count;

	input->next_message = input->message_count = 0;
	input->unfinished = false;
	if (unlikely(input->report_count > 0))
		add_local_reports(input);
	if (likely(queue->lone)) {
		if (unlikely(input->errors_suspected))
			input->errors_suspected = !read_errors(input, queue->lone);
		datagram_count = read_datagrams(
			queue, queue->lone, MIN(input->appetite, INPUT_MESSAGES - input->message_count));
	} else {
		datagram_count = read_ready_sockets(queue);
	}
	/*
	 * After silence ask for one message, so that it does not wait while the kernel looks for a
	 * second. Then for about a burst's worth, which is used while it is still in the cache.
	 */
	input->appetite =
		datagram_count ? MAX(LINK_BURST * input->message_count / datagram_count, 1) : 1;
}

static inline unsigned
hand_over(struct socket_queue *queue, struct link_datagram *datagrams)
{
	struct input *input = &queue->input;
	unsigned count = 0;

	while (count < LINK_BURST && input->next_message < input->message_count) {
		struct input_message *message = &input->messages[input->next_message];
		struct link_datagram *datagram = &datagrams[count];

		*datagram = message->next;
		datagram->length = MIN(datagram->length, message->bytes_left);
		message->next.data += datagram->length;
		message->bytes_left -= datagram->length;
		input->next_message += message->bytes_left == 0;
		if (unlikely(datagram->length > queue->queue.datagram_bytes))
			link_count(queue->queue.counters, LINK_DROP_OVERSIZE, 1);
		else if (unlikely(!queue->sockets[datagram->local_port]))
			link_count(queue->queue.counters, LINK_DROP_CLOSED_PORT, 1);
		else
			count++;
	}
	return count;
}

unsigned
socket_input_read(struct socket_queue *queue, enum link_bank bank, struct link_datagram *datagrams)
{
	struct input *input = &queue->input;

	if (input->next_message == input->message_count) {
		input->current = &input->batches[input->lent[!bank] == &input->batches[0]];
		read_batch(queue);
	}

	unsigned count = hand_over(queue, datagrams);

	input->lent[bank] = count ? input->current : NULL;
	queue->queue.more_input = input->unfinished || input->next_message < input->message_count;
	return count;
}
