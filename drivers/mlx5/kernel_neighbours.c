#include "drivers/mlx5/kernel_neighbours.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <libmnl/libmnl.h>

#include "drivers/thread.h"
#include "support/error.h"

#define MESSAGE_BYTES 8192
#define DOUBTS_MAX 64

#define HAS_ADDRESS (NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE)

struct kernel_neighbours {
	unsigned interface_index;
	kernel_neighbours_callback *on_update;
	void *context;
	struct mnl_socket *requests;
	struct mnl_socket *notifications;
	int questions[2]; /* a pipe of struct link_address */
	atomic_bool stopping;
	pthread_t thread;
	/* The last stale entries that the kernel was told to confirm. */
	struct link_address doubts[DOUBTS_MAX];
	unsigned doubt_count;
};

struct entry {
	struct link_address address;
	struct rte_ether_addr mac;
	uint16_t state;
	bool has_mac;
};

/* False unless the message is an IP neighbour's entry on our interface. */
static bool
read_entry(const struct kernel_neighbours *table, const struct nlmsghdr *message,
	   struct entry *entry)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attribute;
	bool has_ip = false;

	if (message->nlmsg_type != RTM_NEWNEIGH ||
	    mnl_nlmsg_get_payload_len(message) < sizeof(*header) ||
	    header->ndm_ifindex != (int)table->interface_index ||
	    (header->ndm_family != AF_INET && header->ndm_family != AF_INET6))
		return false;

	size_t ip_offset = header->ndm_family == AF_INET ? LINK_IPV4_OFFSET : 0;

	*entry = (struct entry){ .state = header->ndm_state };
	link_address_set_ipv4(&entry->address, 0);
	mnl_attr_for_each(attribute, message, sizeof(*header))
	{
		uint16_t type = mnl_attr_get_type(attribute);
		size_t bytes = mnl_attr_get_payload_len(attribute);

		if (type == NDA_DST && bytes == sizeof(entry->address.ip) - ip_offset) {
			memcpy(entry->address.ip + ip_offset, mnl_attr_get_payload(attribute),
			       bytes);
			has_ip = true;
		} else if (type == NDA_LLADDR && bytes == sizeof(entry->mac)) {
			memcpy(&entry->mac, mnl_attr_get_payload(attribute), bytes);
			entry->has_mac = entry->state & HAS_ADDRESS;
		}
	}
	return has_ip;
}

static struct nlmsghdr *
start_request(const struct kernel_neighbours *table, void *buffer, uint16_t type,
	      const struct link_address *neighbour)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
	struct ndmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	size_t ip_offset = link_address_is_ipv4(neighbour) ? LINK_IPV4_OFFSET : 0;

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST;
	header->ndm_family = link_address_family(neighbour);
	header->ndm_ifindex = table->interface_index;
	mnl_attr_put(message, NDA_DST, sizeof(neighbour->ip) - ip_offset,
		     neighbour->ip + ip_offset);
	return message;
}

/* The one reply replaces the request. The kernel has queued it by the time that sending returns. */
static int
exchange(const struct kernel_neighbours *table, struct nlmsghdr *message)
{
	if (mnl_socket_sendto(table->requests, message, message->nlmsg_len) < 0 ||
	    mnl_socket_recvfrom(table->requests, message, MESSAGE_BYTES) < 0)
		return -errno;
	if (message->nlmsg_type == NLMSG_ERROR)
		return ((const struct nlmsgerr *)mnl_nlmsg_get_payload(message))->error;
	return 0;
}

/* Makes the kernel act as if it had a packet for the neighbour. */
static void
prompt(const struct kernel_neighbours *table, const struct link_address *neighbour)
{
	_Alignas(struct nlmsghdr) char buffer[MESSAGE_BYTES] = { 0 };
	struct nlmsghdr *message = start_request(table, buffer, RTM_NEWNEIGH, neighbour);

	message->nlmsg_flags |= NLM_F_CREATE | NLM_F_ACK;
	((struct ndmsg *)mnl_nlmsg_get_payload(message))->ndm_flags = NTF_USE;
	exchange(table, message);
}

/*
 * It looks first, because a prompt would turn an administrator's permanent entry into a plain one.
 */
static void
answer(struct kernel_neighbours *table, const struct link_address *neighbour)
{
	_Alignas(struct nlmsghdr) char buffer[MESSAGE_BYTES] = { 0 };
	struct nlmsghdr *message = start_request(table, buffer, RTM_GETNEIGH, neighbour);
	struct entry entry = { .state = NUD_NONE };
	int status = exchange(table, message);

	if (status != -ENOENT && (status < 0 || !read_entry(table, message, &entry)))
		return;
	if (entry.state == NUD_STALE)
		table->doubts[table->doubt_count++ % DOUBTS_MAX] = entry.address;
	if (entry.state == NUD_NONE || entry.state == NUD_STALE || entry.state == NUD_FAILED)
		prompt(table, neighbour);
	if (entry.has_mac)
		table->on_update(table->context, &entry.address, &entry.mac);
}

static bool
take_doubt(struct kernel_neighbours *table, const struct link_address *neighbour)
{
	bool found = false;

	for (unsigned i = 0; i < DOUBTS_MAX; i++)
		if (link_address_equal(&table->doubts[i], neighbour)) {
			table->doubts[i] = (struct link_address){ 0 };
			found = true;
		}
	return found;
}

static int
hear(const struct nlmsghdr *message, void *argument)
{
	struct kernel_neighbours *table = argument;
	struct entry entry;

	if (!read_entry(table, message, &entry))
		return MNL_CB_OK;
	if (entry.has_mac)
		table->on_update(table->context, &entry.address, &entry.mac);
	/* The kernel confirms by unicast, which misses a neighbour that has a new MAC address. */
	else if (entry.state == NUD_FAILED && take_doubt(table, &entry.address))
		answer(table, &entry.address);
	return MNL_CB_OK;
}

/* A notification that overflows the socket is lost, but a worker then asks again. */
static void
read_notifications(struct kernel_neighbours *table)
{
	_Alignas(struct nlmsghdr) char buffer[MESSAGE_BYTES];
	ssize_t bytes = mnl_socket_recvfrom(table->notifications, buffer, sizeof(buffer));

	if (bytes > 0)
		mnl_cb_run(buffer, bytes, 0, 0, hear, table);
}

static void *
run(void *argument)
{
	struct kernel_neighbours *table = argument;
	struct pollfd inputs[] = {
		{ .fd = table->questions[0], .events = POLLIN },
		{ .fd = mnl_socket_get_fd(table->notifications), .events = POLLIN },
	};
	struct link_address neighbour;

	while (!atomic_load(&table->stopping)) {
		if (poll(inputs, RTE_DIM(inputs), -1) < 0)
			continue;
		if (inputs[1].revents)
			read_notifications(table);
		if (read(table->questions[0], &neighbour, sizeof(neighbour)) == sizeof(neighbour) &&
		    !atomic_load(&table->stopping))
			answer(table, &neighbour);
	}
	return NULL;
}

static struct mnl_socket *
open_netlink(unsigned groups)
{
	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (netlink && mnl_socket_bind(netlink, groups, MNL_SOCKET_AUTOPID) < 0) {
		mnl_socket_close(netlink);
		return NULL;
	}
	return netlink;
}

/* The kernel checks the privilege before it finds that this request names no neighbour. */
static bool
may_prompt(const struct kernel_neighbours *table)
{
	_Alignas(struct nlmsghdr) char buffer[MESSAGE_BYTES] = { 0 };
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);

	message->nlmsg_type = RTM_NEWNEIGH;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	mnl_nlmsg_put_extra_header(message, sizeof(struct ndmsg));
	return exchange(table, message) != -EPERM;
}

static int
start(struct kernel_neighbours *table)
{
	table->requests = open_netlink(0);
	table->notifications = table->requests ? open_netlink(RTMGRP_NEIGH) : NULL;
	if (!table->notifications || pipe2(table->questions, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_set(-errno, "cannot read the kernel's neighbours: %s",
				 strerror(errno));
	if (!may_prompt(table))
		return error_set(-EPERM,
				 "having the kernel resolve neighbours needs CAP_NET_ADMIN");
	return thread_start(&table->thread, "weft-neighbours", run, table);
}

static void
destroy(struct kernel_neighbours *table)
{
	if (table->requests)
		mnl_socket_close(table->requests);
	if (table->notifications)
		mnl_socket_close(table->notifications);
	if (table->questions[0] >= 0) {
		close(table->questions[0]);
		close(table->questions[1]);
	}
	free(table);
}

int
kernel_neighbours_start(unsigned interface_index, kernel_neighbours_callback *on_update,
			void *context, struct kernel_neighbours **started)
{
	struct kernel_neighbours *table = malloc(sizeof(*table));

	if (!table)
		return error_set(-ENOMEM, "out of memory");
	*table = (struct kernel_neighbours){
		.interface_index = interface_index,
		.on_update = on_update,
		.context = context,
		.questions = { -1, -1 },
	};

	int status = start(table);

	if (status < 0)
		destroy(table);
	else
		*started = table;
	return status;
}

void
kernel_neighbours_ask(struct kernel_neighbours *table, const struct link_address *neighbour)
{
	/* A pipe takes so short a write whole or not at all. */
	ssize_t written = write(table->questions[1], neighbour, sizeof(*neighbour));

	RTE_SET_USED(written);
}

void
kernel_neighbours_stop(struct kernel_neighbours *table)
{
	atomic_store(&table->stopping, true);
	/* Any question wakes the thread, and with a full pipe it is awake already. */
	kernel_neighbours_ask(table, &(struct link_address){ 0 });
	pthread_join(table->thread, NULL);
	destroy(table);
}
