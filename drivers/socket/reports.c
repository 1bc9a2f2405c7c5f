/* Errors about sent datagrams, from ICMP or from the sending call, as reports for the worker. */
#include <errno.h>
#include <time.h>

#include <linux/errqueue.h>

#include "drivers/socket/queue.h"

static uint8_t
marks_of_icmp(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return LINK_MARK_PORT_CLOSED;
	case EMSGSIZE:
		return LINK_MARK_TOO_BIG;
	case EHOSTUNREACH:
	case ENETUNREACH:
	case EACCES:
		return LINK_MARK_UNREACHABLE;
	default:
		return 0;
	}
}

void
socket_report_send_error(struct socket_queue *queue, const struct link_datagram *sent, int error)
{
	/* A full queue in this host is loss like any other. */
	if (error == ENOBUFS || error == ENOMEM)
		return;
	reports_add(&queue->reports, sent,
		    error == EMSGSIZE || error == ECONNREFUSED ? marks_of_icmp(error)
							       : LINK_MARK_REFUSED,
		    error);
}

/* 0 if it did not come from the network. */
static int
icmp_error_in(struct msghdr *message)
{
	for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item;
	     item = CMSG_NXTHDR(message, item)) {
		const struct sock_extended_err *error = (const void *)CMSG_DATA(item);

		if (((item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_RECVERR) ||
		     (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_RECVERR)) &&
		    (error->ee_origin == SO_EE_ORIGIN_ICMP ||
		     error->ee_origin == SO_EE_ORIGIN_ICMP6))
			return (int)error->ee_errno;
	}
	return 0;
}

bool
socket_collect_reports(struct socket_queue *queue, const struct udp_socket *udp)
{
	for (bool found = false;;) {
		_Alignas(struct cmsghdr) uint8_t control[2 * SOCKET_CONTROL_BYTES];
		uint8_t quote[REPORT_QUOTE_BYTES];
		struct iovec span = { quote, sizeof(quote) };
		struct sockaddr_in6 name;
		struct msghdr message = { &name, sizeof(name), &span, 1, control, sizeof(control) };
		ssize_t length = recvmsg(udp->descriptor, &message, MSG_ERRQUEUE);

		if (length < 0)
			return found;

		struct link_datagram sent = { .data = quote,
					      .local_port = udp->port,
					      .length = length };
		int error = icmp_error_in(&message);

		if (!error)
			continue;
		found = true;
		link_count(queue->base.counters, LINK_ICMP_ERRORS_RECEIVED, 1);
		link_address_from_sockaddr(&sent.peer, &name);
		if (marks_of_icmp(error))
			reports_add(&queue->reports, &sent, marks_of_icmp(error), error);
	}
}
