#include "net/resolution.h"

#include "net/arp.h"
#include "net/discovery.h"
#include "net/frame.h"
#include "support/util.h"

/* The wait doubles up to the longest, so a neighbour has about a second to answer. */
#define FIRST_WAIT_NS (10 * MS_NS)
#define LONGEST_WAIT_NS (160 * MS_NS)
#define TIMES_TO_ASK 10

/* An entry that is older is still used, while its station is asked: at first directly, then all. */
#define FRESH_NS (30 * SECOND_NS)
#define TIMES_TO_ASK_DIRECTLY 3

/* Refreshes can wait, so they leave questions for neighbours that are not known at all. */
#define REFRESHES_MAX (NET_QUESTIONS_MAX / 2)

/* net->waiting is a row of these, in order of arrival. */
struct waiter {
	struct link_datagram datagram;
	struct link_address next_hop;
	uint8_t headers[NET_HEADER_BYTES_MAX];
	uint8_t data[];
};

/* Where the fate of datagrams that found no neighbour is told. */
struct reports {
	struct link_datagram *datagrams;
	uint8_t (*quotes)[NET_QUOTE_BYTES];
	unsigned count;
};

static unsigned
waiter_bytes(const struct link_datagram *datagram)
{
	return RTE_ALIGN_CEIL(sizeof(struct waiter) + datagram->length, _Alignof(struct waiter));
}

static struct net_question *
find_question(struct net *net, const struct link_address *neighbour)
{
	for (unsigned i = 0; i < net->question_count; i++)
		if (link_address_same_host(&net->questions[i].neighbour, neighbour))
			return &net->questions[i];
	return NULL;
}

static void
update_deadline(struct net *net)
{
	net->deadline_ns = MIN(net->announcement_ns, MIN(net->membership_ns, net->tap_reports_ns));
	for (unsigned i = 0; i < net->question_count; i++)
		net->deadline_ns = MIN(net->deadline_ns, net->questions[i].deadline_ns);
}

static void
ask(struct net *net, struct net_question *question, uint64_t now_ns)
{
	const struct link_address *address = &question->neighbour;
	const struct neighbour *known = neighbours_find(&net->neighbours, address);
	bool directly = known && question->times_asked < TIMES_TO_ASK_DIRECTLY;

	question->deadline_ns =
		now_ns + MIN(FIRST_WAIT_NS << question->times_asked, LONGEST_WAIT_NS);
	question->times_asked++;
	update_deadline(net);
	if (kernel_speaks_for(net))
		net->config.find_neighbour(net->config.context, address);
	else
		(net->is_ipv4 ? arp_ask : discovery_ask)(net, address,
							 directly ? &known->mac : NULL);
}

/* The open question, or a new one if there are fewer than `most`, or NULL. */
static struct net_question *
question_for(struct net *net, const struct link_address *neighbour, unsigned most, uint64_t now_ns)
{
	struct net_question *question = find_question(net, neighbour);

	if (question || net->question_count >= most)
		return question;
	question = &net->questions[net->question_count++];
	*question = (struct net_question){ .neighbour = *neighbour };
	question->neighbour.port = 0;
	ask(net, question, now_ns);
	return question;
}

static void
report_unreachable(struct reports *reports, const struct link_datagram *datagram)
{
	if (!reports || reports->count == NET_REPORTS_MAX)
		return;

	struct link_datagram *report = &reports->datagrams[reports->count];

	*report = *datagram;
	report->marks = LINK_MARK_UNREACHABLE;
	report->length = MIN(datagram->length, NET_QUOTE_BYTES);
	report->data = memcpy(reports->quotes[reports->count++], datagram->data, report->length);
}

/* Sends what waited if the neighbour is now known. The last question takes this one's place. */
static void
settle(struct net *net, struct net_question *question, struct reports *reports, uint64_t now_ns)
{
	bool known = neighbours_find(&net->neighbours, &question->neighbour);
	unsigned kept_bytes = 0;

	for (unsigned offset = 0, bytes; offset < net->waiting_bytes; offset += bytes) {
		struct waiter *waiter = (struct waiter *)(net->waiting + offset);
		struct link_datagram *datagram = &waiter->datagram;
		struct net_template *template = net_template_for(net, datagram);

		bytes = waiter_bytes(datagram);
		datagram->data = waiter->data;
		if (!link_address_same_host(&waiter->next_hop, &question->neighbour)) {
			memmove(net->waiting + kept_bytes, waiter, bytes);
			kept_bytes += bytes;
		} else if (known && net_aim_template(net, template, datagram, now_ns)) {
			net_write_headers(net, template, datagram, false);
			net->config.send(net->config.context, datagram->data - net->header_bytes,
					 net->header_bytes + datagram->length);
		} else {
			count(net, LINK_DROP_UNRESOLVED);
			report_unreachable(reports, datagram);
		}
	}
	net->waiting_bytes = kept_bytes;
	*question = net->questions[--net->question_count];
	update_deadline(net);
}

void
resolution_hold(struct net *net, const struct link_address *next_hop,
		const struct link_datagram *datagram, uint64_t now_ns)
{
	struct net_question *question = question_for(net, next_hop, NET_QUESTIONS_MAX, now_ns);
	unsigned bytes = waiter_bytes(datagram);

	if (!question || question->waiting_packets == NET_WAITING_PACKETS_EACH ||
	    question->waiting_bytes + bytes > NET_WAITING_BYTES_EACH ||
	    net->waiting_bytes + bytes > NET_WAITING_BYTES) {
		count(net, LINK_DROP_UNRESOLVED);
		return;
	}

	struct waiter *waiter = (struct waiter *)(net->waiting + net->waiting_bytes);

	waiter->datagram = *datagram;
	waiter->next_hop = *next_hop;
	memcpy(waiter->data, datagram->data, datagram->length);
	net->waiting_bytes += bytes;
	question->waiting_bytes += bytes;
	question->waiting_packets++;
}

bool
resolution_seek(struct net *net, const struct link_address *neighbour, uint64_t now_ns)
{
	return !find_question(net, neighbour) &&
	       question_for(net, neighbour, NET_QUESTIONS_MAX, now_ns);
}

uint64_t
resolution_use(struct net *net, const struct link_address *address,
	       const struct neighbour *neighbour, uint64_t now_ns)
{
	if (now_ns < neighbour->learnt_ns + FRESH_NS)
		return neighbour->learnt_ns + FRESH_NS;
	question_for(net, address, REFRESHES_MAX, now_ns);
	return now_ns + FIRST_WAIT_NS;
}

bool
resolution_cares_about(struct net *net, const struct link_address *neighbour)
{
	return neighbours_find(&net->neighbours, neighbour) || find_question(net, neighbour);
}

void
net_learn(struct net *net, const struct neighbour_update *update, uint64_t now_ns)
{
	struct net_question *question = find_question(net, &update->neighbour);

	if (!rte_is_valid_assigned_ether_addr(&update->mac) ||
	    (update->overheard && !resolution_cares_about(net, &update->neighbour)))
		return;

	const struct neighbour *known = neighbours_find(&net->neighbours, &update->neighbour);

	if (!known || !rte_is_same_ether_addr(&known->mac, &update->mac))
		net->generation++;
	neighbours_learn(&net->neighbours, &update->neighbour, &update->mac, now_ns);
	if (question)
		settle(net, question, NULL, now_ns);
}

void
resolution_hear(struct net *net, const struct neighbour_update *update, uint64_t now_ns)
{
	net_learn(net, update, now_ns);
	if (net->config.share)
		net->config.share(net->config.context, update);
}

unsigned
resolution_run_timers(struct net *net, uint64_t now_ns, uint8_t quotes[][NET_QUOTE_BYTES],
		      struct link_datagram *datagrams)
{
	struct reports reports = { datagrams, quotes };

	/* Backwards, because settling moves the last question. */
	for (unsigned i = net->question_count; i-- > 0;) {
		struct net_question *question = &net->questions[i];

		if (question->deadline_ns > now_ns)
			continue;
		if (question->times_asked < TIMES_TO_ASK) {
			ask(net, question, now_ns);
		} else if (reports.count < NET_REPORTS_MAX) {
			neighbours_forget(&net->neighbours, &question->neighbour);
			net->generation++;
			settle(net, question, &reports, now_ns);
		}
	}
	update_deadline(net);
	return reports.count;
}

void
net_forget_neighbours(struct net *net)
{
	memset(&net->neighbours, 0, sizeof(net->neighbours));
	net->generation++;
	while (net->question_count > 0)
		settle(net, net->questions, NULL, 0);
}
