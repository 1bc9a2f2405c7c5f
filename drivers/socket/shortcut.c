/*
 * A second, connected socket on the port of a peer that gets datagram after datagram. It spares the
 * kernel a route look-up for each, which is a tenth of a round trip on loopback. The kernel then
 * also gives it what that peer sends, and need not say who sent it or to which address.
 */
#include <sys/epoll.h>
#include <unistd.h>

#include <weft.h>

#include "drivers/socket/queue.h"
#include "support/util.h"

/* Lone datagrams in a row that earn one. */
#define STREAK 256

/*
 * A connected IPv6 socket goes on sending from an address that the host has lost, with no error. So
 * a shortcut that has heard nothing for this long is passed by, until a new streak replaces it.
 */
#define SILENCE_MAX_NS (100 * MS_NS)

void
socket_close_shortcut(struct socket_queue *queue)
{
	struct udp_socket *udp = &queue->shortcut.udp;

	if (!udp->port)
		return;
	if (udp->watched)
		epoll_ctl(queue->base.descriptor, EPOLL_CTL_DEL, udp->descriptor, NULL);
	close(udp->descriptor);
	*udp = (struct udp_socket){ 0 };
}

static void
open_shortcut(struct socket_queue *queue, const struct link_datagram *way, uint64_t now_ns)
{
	struct udp_settings settings = *queue->settings;

	socket_close_shortcut(queue);
	settings.traffic_class[WEFT_LOW] =
		settings.traffic_class[way->marks & LINK_MARK_HIGH_PRIORITY];
	if (way->local_id)
		settings.address = queue->local_addresses->by_id[way->local_id];
	else if (settings.any_address && link_address_is_ipv4(&way->peer))
		link_address_set_ipv4(&settings.address, INADDR_ANY);
	settings.family = link_address_is_ipv4(&way->peer) ? AF_INET : AF_INET6;
	settings.any_address = false;

	int descriptor = udp_open_beside(&settings, queue->by_port[way->local_port]->descriptor,
					 way->local_port, &way->peer);

	if (descriptor < 0)
		return;
	queue->shortcut.udp = (struct udp_socket){ .way = &queue->shortcut.way,
						   .descriptor = descriptor,
						   .port = way->local_port };
	queue->shortcut.way = *way;
	queue->shortcut.heard_ns = now_ns;
}

bool
socket_send_by_shortcut(struct socket_queue *queue, const struct link_datagram *datagram,
			uint64_t now_ns)
{
	struct socket_shortcut *shortcut = &queue->shortcut;
	unsigned priority = datagram->marks & LINK_MARK_HIGH_PRIORITY;

	if (!datagram->length)
		return false;
	if (shortcut->udp.port && socket_same_way(&shortcut->way, datagram) &&
	    now_ns < shortcut->heard_ns + SILENCE_MAX_NS) {
		shortcut->streaks[WEFT_LOW] = shortcut->streaks[WEFT_HIGH] = 0;
		if (send(shortcut->udp.descriptor, datagram->data, datagram->length, 0) >= 0) {
			link_count(queue->base.counters, LINK_PACKETS_SENT, 1);
			return true;
		}
		/* The ordinary way deals with errors, and with a route that has changed. */
		socket_collect_reports(queue, &shortcut->udp);
		socket_close_shortcut(queue);
	} else if (!socket_same_way(&shortcut->candidates[priority], datagram)) {
		shortcut->candidates[priority] = *datagram;
		shortcut->streaks[priority] = 0;
	} else if (++shortcut->streaks[priority] == STREAK && !queue->settings->shared &&
		   queue->by_port[datagram->local_port]) {
		open_shortcut(queue, datagram, now_ns);
	}
	return false;
}
