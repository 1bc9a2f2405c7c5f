#include "drivers/socket/tap.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>

#include "support/error.h"
#include "support/util.h"

#define BURST 32
/* More than the socket can hold, should it go on filling. */
#define LAST_BURSTS_MAX 4096

struct arrival {
	struct iovec part;
	struct sockaddr_in6 sender;
	_Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(struct timespec))];
};

struct socket_tap {
	struct link_tap base;
	int descriptor;
	struct link_address local;
	struct sockaddr_in6 destination;
	socklen_t destination_bytes;
	/* While the kernel looks for the next hop it keeps little, so the first datagram goes
	 * alone. */
	enum {
		PATH_UNTRIED,
		PATH_TRYING,
		PATH_KNOWN
	} path;
	int failure; /* an errno that ICMP has brought and the sender has yet to hear */
	uint32_t drops; /* the kernel's count, when it was last read */
	struct mmsghdr messages[BURST];
	struct arrival arrivals[BURST];
	uint8_t bytes[][UINT16_MAX + 1]; /* BURST of them if it receives: no datagram is longer */
};

/* Returns whether there were any. Only those that say that a datagram did not arrive matter. */
static bool
read_errors(struct socket_tap *tap)
{
	for (bool any = false;; any = true) {
		_Alignas(struct cmsghdr) uint8_t control[256];
		struct msghdr message = { .msg_control = control,
					  .msg_controllen = sizeof(control) };

		if (recvmsg(tap->descriptor, &message, MSG_ERRQUEUE) < 0)
			return any;
		for (struct cmsghdr *at = CMSG_FIRSTHDR(&message); at;
		     at = CMSG_NXTHDR(&message, at)) {
			const struct sock_extended_err *error = (const void *)CMSG_DATA(at);

			if (at->cmsg_level != SOL_SOCKET && error->ee_errno != ECONNREFUSED &&
			    error->ee_errno != EMSGSIZE)
				tap->failure = (int)error->ee_errno;
		}
	}
}

static void
expect(struct socket_tap *tap, unsigned index)
{
	struct arrival *arrival = &tap->arrivals[index];

	arrival->part = (struct iovec){ tap->bytes[index], sizeof(tap->bytes[index]) };
	tap->messages[index].msg_hdr = (struct msghdr){
		.msg_name = &arrival->sender,
		.msg_namelen = sizeof(arrival->sender),
		.msg_iov = &arrival->part,
		.msg_iovlen = 1,
		.msg_control = arrival->control,
		.msg_controllen = sizeof(arrival->control),
	};
}

static void
take(struct socket_tap *tap, unsigned index)
{
	const struct mmsghdr *message = &tap->messages[index];
	const struct cmsghdr *stamp = CMSG_FIRSTHDR(&message->msg_hdr);
	struct weft_packet packet = { .data = tap->bytes[index], .length = message->msg_len };
	struct link_address sender;
	struct timespec time = { 0 };

	if (stamp)
		memcpy(&time, CMSG_DATA(stamp), sizeof(time));
	link_address_from_sockaddr(&sender, &tap->arrivals[index].sender);
	link_address_set_scope(&sender, 0);
	packet.time_ns = time.tv_sec * SECOND_NS + time.tv_nsec;
	packet.port = sender.port;
	memcpy(packet.address, sender.ip, sizeof(packet.address));
	link_tap_buffer_add(tap->base.buffer, &packet);
}

/* Returns whether more may be waiting. */
static bool
read_burst(struct socket_tap *tap)
{
	int count = recvmmsg(tap->descriptor, tap->messages, BURST, 0, NULL);

	/* An unread error would keep the descriptor ready for ever. */
	if (count < 0)
		return (errno != EAGAIN || tap->base.config.sends) && read_errors(tap);
	for (int i = 0; i < count; i++) {
		take(tap, i);
		expect(tap, i);
	}
	return count == BURST;
}

static void
fill(struct link_tap *base)
{
	read_burst((struct socket_tap *)base);
}

static void
count_losses(struct link_tap *base, uint64_t now_ns __rte_unused)
{
	struct socket_tap *tap = (struct socket_tap *)base;
	uint32_t figures[SK_MEMINFO_VARS];
	socklen_t bytes = sizeof(figures);

	/* Unlike SO_RXQ_OVFL, this needs no later datagram to bring the news. */
	if (getsockopt(tap->descriptor, SOL_SOCKET, SO_MEMINFO, figures, &bytes) < 0)
		return;
	base->buffer->losses.socket_overflow += figures[SK_MEMINFO_DROPS] - tap->drops;
	tap->drops = figures[SK_MEMINFO_DROPS];
}

/* The kernel counts what the seal keeps out as dropped, so counting comes first. */
static void
stop(struct link_tap *base, uint64_t now_ns)
{
	struct socket_tap *tap = (struct socket_tap *)base;

	count_losses(base, now_ns);
	tap_socket_seal(tap->descriptor);
	for (unsigned i = 0; i < LAST_BURSTS_MAX && read_burst(tap); i++)
		continue;
	tap_socket_leave(tap->descriptor, &tap->local, &base->config);
}

static int
tell_failure(struct socket_tap *tap)
{
	int cause = tap->failure;
	char text[WEFT_ADDRESS_TEXT_BYTES];

	tap->failure = 0;
	tap->path = PATH_UNTRIED;
	link_address_format(&tap->base.config.destination, text, sizeof(text));
	return error_set(-cause, "cannot send to %s: %s", text, strerror(cause));
}

static int
flush(struct link_tap *base)
{
	struct socket_tap *tap = (struct socket_tap *)base;
	int queued_bytes = 0;

	ioctl(tap->descriptor, SIOCOUTQ, &queued_bytes);
	read_errors(tap);
	if (tap->failure)
		return tell_failure(tap);
	return queued_bytes > 0 ? -EAGAIN : 0;
}

static int
send_packets(struct link_tap *base, const struct weft_packet *packets, unsigned count,
	     uint64_t now_ns __rte_unused)
{
	struct socket_tap *tap = (struct socket_tap *)base;
	struct mmsghdr messages[BURST];
	struct iovec parts[BURST];

	if (tap->path == PATH_TRYING || tap->failure) {
		int status = flush(base);

		if (status < 0)
			return status;
		tap->path = PATH_KNOWN;
	}
	count = MIN(count, tap->path == PATH_KNOWN ? BURST : 1u);
	for (unsigned i = 0; i < count; i++) {
		parts[i] = (struct iovec){ (void *)packets[i].data, packets[i].length };
		messages[i].msg_hdr =
			(struct msghdr){ &tap->destination, tap->destination_bytes, &parts[i], 1 };
	}

	int sent = sendmmsg(tap->descriptor, messages, count, 0);
	int cause = errno;

	if (sent > 0 && tap->path == PATH_UNTRIED)
		tap->path = PATH_TRYING;
	if (sent > 0)
		return sent;
	/* The error may be about an earlier datagram. */
	if (cause != EAGAIN && cause != ENOBUFS && !read_errors(tap) && cause != ECONNREFUSED)
		tap->failure = cause;
	return tap->failure ? tell_failure(tap) : -EAGAIN;
}

static void
close_tap(struct link_tap *base)
{
	close(((struct socket_tap *)base)->descriptor);
	free(base);
}

static const struct link_tap_ops tap_ops = {
	.fill = fill,
	.send = send_packets,
	.flush = flush,
	.count_losses = count_losses,
	.stop = stop,
	.close = close_tap,
};

int
socket_check_tap_on(const struct link_address *local, const struct link_tap_config *config,
		    const char **member)
{
	*member = "link";
	if (config->frames)
		return error_set(-EINVAL, "a socket link carries no frames; use an ethdev link");
	if (link_address_is_any(local) && !link_address_is_ipv4(local))
		return 0;
	return link_tap_check_family(config, link_address_family(local), member);
}

int
socket_open_tap(const struct link_address *local, uint8_t dscp, const struct link_tap *wanted,
		struct link_tap **opened)
{
	const struct link_tap_config *config = &wanted->config;
	unsigned burst = config->receives ? BURST : 0;
	const char *member;
	int family;

	if (socket_check_tap_on(local, config, &member) < 0)
		return -EINVAL;

	int descriptor = tap_socket_open(local, dscp, config, &family);

	if (descriptor < 0)
		return descriptor;

	struct socket_tap *tap = calloc(1, sizeof(*tap) + burst * sizeof(*tap->bytes));

	if (!tap) {
		close(descriptor);
		return error_set(-ENOMEM, "out of memory");
	}
	tap->base = *wanted;
	tap->base.ops = &tap_ops;
	tap->base.descriptor = config->receives ? descriptor : -1;
	tap->descriptor = descriptor;
	tap->local = *local;
	if (!link_address_is_any(&config->group))
		if_indextoname(tap_socket_group_interface(local, &config->group),
			       tap->base.interface);
	tap->destination_bytes =
		link_address_to_sockaddr(&config->destination, family, &tap->destination);
	for (unsigned i = 0; i < burst; i++)
		expect(tap, i);
	if (!config->receives)
		tap_socket_seal(descriptor);
	*opened = &tap->base;
	return 0;
}
