#include "drivers/socket/udp.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <unistd.h>

#include "base/util.h"

#define RECEIVE_BUFFER_BYTES (8 << 20)
#define SEND_BUFFER_BYTES (4 << 20)

static int
set_option(int descriptor, int level, int name, int value)
{
	return setsockopt(descriptor, level, name, &value, sizeof(value));
}

/* The first takes privilege; the second is cut down to the system's limit. */
static void
enlarge_buffer(int descriptor, int forcing_name, int name, int bytes)
{
	if (set_option(descriptor, SOL_SOCKET, forcing_name, bytes) < 0)
		set_option(descriptor, SOL_SOCKET, name, bytes);
}

static int
set_options(int descriptor, const struct udp_settings *settings)
{
	bool ipv6 = settings->family == AF_INET6;
	bool ipv4 = !ipv6 || settings->both_families;
	const struct {
		bool applies;
		int level, name, value;
	} options[] = {
		{ true, SOL_SOCKET, SO_RXQ_OVFL, 1 },
		/* Never fragment, and leave the path's size to the transport. */
		{ ipv4, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE },
		{ ipv6, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE },
		{ ipv6, SOL_IPV6, IPV6_DONTFRAG, 1 },
		{ ipv4, SOL_IP, IP_RECVERR, 1 },
		{ ipv6, SOL_IPV6, IPV6_RECVERR, 1 },
		{ ipv4, SOL_IP, IP_RECVTOS, 1 },
		{ ipv6, SOL_IPV6, IPV6_RECVTCLASS, 1 },
		{ ipv4, SOL_IP, IP_TOS, settings->traffic_class[WEFT_LOW] },
		{ ipv6, SOL_IPV6, IPV6_TCLASS, settings->traffic_class[WEFT_LOW] },
		{ ipv6, SOL_IPV6, IPV6_V6ONLY, !settings->both_families },
		{ settings->any_address && !ipv6, SOL_IP, IP_PKTINFO, 1 },
		{ settings->any_address && ipv6, SOL_IPV6, IPV6_RECVPKTINFO, 1 },
		{ settings->offloads, SOL_UDP, UDP_GRO, 1 },
	};

	for (size_t i = 0; i < RTE_DIM(options); i++)
		if (options[i].applies &&
		    set_option(descriptor, options[i].level, options[i].name, options[i].value) < 0)
			return -1;
	enlarge_buffer(descriptor, SO_RCVBUFFORCE, SO_RCVBUF, RECEIVE_BUFFER_BYTES);
	enlarge_buffer(descriptor, SO_SNDBUFFORCE, SO_SNDBUF, SEND_BUFFER_BYTES);
	return 0;
}

/* A port's first socket binds without SO_REUSEPORT, so it never joins another process's. */
static int
allow_sharing(int descriptor, const struct udp_socket *partner)
{
	if (set_option(partner->descriptor, SOL_SOCKET, SO_REUSEPORT, 1) < 0)
		return -1;
	return set_option(descriptor, SOL_SOCKET, SO_REUSEPORT, 1);
}

static int
bind_port(struct udp_socket *udp, const struct udp_settings *settings)
{
	struct link_address address = settings->address;
	struct sockaddr_in6 name;

	address.port = udp->port;

	socklen_t length = link_address_to_sockaddr(&address, settings->family, &name);

	if (bind(udp->descriptor, (struct sockaddr *)&name, length) < 0 ||
	    getsockname(udp->descriptor, (struct sockaddr *)&name, &length) < 0)
		return -1;
	link_address_from_sockaddr(&address, &name);
	udp->port = address.port;
	return 0;
}

int
udp_open(struct udp_socket *udp, const struct udp_settings *settings,
	 const struct udp_socket *partner)
{
	udp->descriptor = socket(settings->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (udp->descriptor < 0)
		return -errno;
	if (set_options(udp->descriptor, settings) == 0 &&
	    (!partner || allow_sharing(udp->descriptor, partner) == 0) &&
	    bind_port(udp, settings) == 0)
		return 0;

	int cause = errno;

	close(udp->descriptor);
	return -cause;
}

/*
 * Otherwise the kernel picks by a hash, and a connection's every datagram might have to pass
 * through another worker, and wait whenever that one is busy. Datagrams that name no queue are
 * scattered, so that a repeated connect gets past a stuck worker. Should the kernel refuse the
 * program, drivers/steering still brings everything to its place.
 */
void
udp_direct_group(struct udp_socket *const *group, unsigned count,
		 const struct driver_queue_hint *hint)
{
	const struct sock_filter start[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, hint->validity_offset),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RANDOM),
		BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, count),
		BPF_STMT(BPF_RET | BPF_A, 0),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, hint->id_offset),
	};
	struct sock_filter code[RTE_DIM(start) + 2 * (size_t)LINK_QUEUES_MAX + 1];
	struct sock_filter *next = mempcpy(code, start, sizeof(start));

	for (unsigned i = 0; i < count; i++) {
		*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
						       group[i]->queue_id, 0, 1);
		*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, group[i]->place);
	}
	*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, UINT32_MAX); /* by the hash */

	struct sock_fprog program = { .len = next - code, .filter = code };

	setsockopt(group[0]->descriptor, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program,
		   sizeof(program));
}
