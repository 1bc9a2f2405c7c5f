#include "net/resolution.h"

#include "net/arp.h"
#include "net/frame.h"

/* The wait doubles up to the longest, so a neighbour has about a second to answer. */
#define FIRST_WAIT_NS UINT64_C(10000000)
#define LONGEST_WAIT_NS UINT64_C(160000000)
#define TIMES_TO_ASK 10

/* net->waiting is a row of these, in order of arrival. */
struct waiter {
	struct link_datagram datagram;
	uint8_t frame[];
};

static unsigned
waiter_bytes(const struct link_datagram *datagram)
{
	return RTE_ALIGN_CEIL(sizeof(struct waiter) + NET_HEADER_BYTES + datagram->length,
			      _Alignof(struct waiter));
}

static bool
same_host(const struct link_address *a, const struct link_address *b)
{
	return memcmp(a->ip, b->ip, sizeof(a->ip)) == 0;
}

static struct net_question *
find_question(struct net *net, const struct link_address *neighbour)
{
	for (unsigned i = 0; i < net->question_count; i++)
		if (same_host(&net->questions[i].neighbour, neighbour))
			return &net->questions[i];
	return NULL;
}

static void
update_deadline(struct net *net)
{
	net->deadline_ns = UINT64_MAX;
	for (unsigned i = 0; i < net->question_count; i++)
		net->deadline_ns = RTE_MIN(net->deadline_ns, net->questions[i].deadline_ns);
}

static void
ask(struct net *net, struct net_question *question, uint64_t now_ns)
{
	question->deadline_ns =
		now_ns + RTE_MIN(FIRST_WAIT_NS << question->times_asked, LONGEST_WAIT_NS);
	question->times_asked++;
	update_deadline(net);
	arp_ask(net, &question->neighbour);
}

/* Sends or drops what waited. The last question takes this one's place. */
static void
settle(struct net *net, struct net_question *question, bool answered)
{
	unsigned kept_bytes = 0;

	for (unsigned offset = 0, bytes; offset < net->waiting_bytes; offset += bytes) {
		struct waiter *waiter = (struct waiter *)(net->waiting + offset);
		struct link_datagram *datagram = &waiter->datagram;

		bytes = waiter_bytes(datagram);
		datagram->data = waiter->frame + NET_HEADER_BYTES;
		if (!same_host(&datagram->peer, &question->neighbour)) {
			memmove(net->waiting + kept_bytes, waiter, bytes);
			kept_bytes += bytes;
		} else if (answered && net_frame(net, datagram, 0)) {
			net->config.send(net->config.context, waiter->frame,
					 NET_HEADER_BYTES + datagram->length);
		} else {
			net->config.counters[LINK_DROP_UNRESOLVED]++;
		}
	}
	net->waiting_bytes = kept_bytes;
	*question = net->questions[--net->question_count];
	update_deadline(net);
}

void
resolution_hold(struct net *net, const struct link_datagram *datagram, uint64_t now_ns)
{
	struct net_question *question = find_question(net, &datagram->peer);
	unsigned bytes = waiter_bytes(datagram);

	if (!question && net->question_count < NET_QUESTIONS_MAX) {
		question = &net->questions[net->question_count++];
		*question = (struct net_question){ .neighbour = datagram->peer };
		ask(net, question, now_ns);
	}
	if (!question || question->waiting_packets == NET_WAITING_PACKETS_EACH ||
	    question->waiting_bytes + bytes > NET_WAITING_BYTES_EACH ||
	    net->waiting_bytes + bytes > NET_WAITING_BYTES) {
		net->config.counters[LINK_DROP_UNRESOLVED]++;
		return;
	}

	struct waiter *waiter = (struct waiter *)(net->waiting + net->waiting_bytes);

	waiter->datagram = *datagram;
	memcpy(waiter->frame + NET_HEADER_BYTES, datagram->data, datagram->length);
	net->waiting_bytes += bytes;
	question->waiting_bytes += bytes;
	question->waiting_packets++;
}

bool
resolution_cares_about(struct net *net, const struct link_address *neighbour)
{
	return neighbours_find(&net->neighbours, neighbour) || find_question(net, neighbour);
}

void
resolution_learn(struct net *net, const struct link_address *neighbour,
		 const struct rte_ether_addr *mac)
{
	struct net_question *question = find_question(net, neighbour);

	neighbours_learn(&net->neighbours, neighbour, mac);
	net->template.valid = false;
	if (question)
		settle(net, question, true);
}

void
net_run_timers(struct net *net, uint64_t now_ns)
{
	/* Backwards, because settling moves the last question. */
	for (unsigned i = net->question_count; i-- > 0;) {
		struct net_question *question = &net->questions[i];

		if (question->deadline_ns > now_ns)
			continue;
		if (question->times_asked < TIMES_TO_ASK)
			ask(net, question, now_ns);
		else
			settle(net, question, false);
	}
}

void
net_forget_neighbours(struct net *net)
{
	while (net->question_count > 0)
		settle(net, net->questions, false);
	memset(&net->neighbours, 0, sizeof(net->neighbours));
	net->template.valid = false;
}
