/* The check of every queue: each worker sends on its own, and answers land where the card likes. */
#include <rte_bus.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include "app/perf/qualify/checks.h"
#include "app/perf/qualify/facts.h"

/* Connections keep to a port that they name, and so to one receive queue. */
#define FIRST_PORT 20000
#define QUEUES_MAX 128

struct queue_count {
	const struct rte_eth_rxtx_callback *callback;
	uint64_t frames;
};

static uint16_t
count_frames(uint16_t port __rte_unused, uint16_t queue __rte_unused,
	     struct rte_mbuf **frames __rte_unused, uint16_t count, uint16_t room __rte_unused,
	     void *context)
{
	((struct queue_count *)context)->frames += count;
	return count;
}

/* Connection n is made by worker n modulo their number. */
static void
connect_from_every_worker(struct client *client)
{
	client_echo(client, client_connect(client, 0, 0), 0);
	while (client->connection_count < CLIENT_CONNECTIONS_MAX)
		client_ask(client,
			   client_connect(client, client->connection_count % client->worker_count,
					  FIRST_PORT + client->connection_count),
			   0, (struct message_header){ 0 });
	client_settle(client, false);
}

static bool
has_answer(const struct client *client, unsigned worker)
{
	for (unsigned i = worker; i < client->connection_count; i += client->worker_count)
		if (!client->connections[i].has_failed)
			return true;
	return false;
}

static void
judge(const struct client *client, const struct queue_count *counts, unsigned queue_count,
      struct finding *finding)
{
	struct error_text silent = { "" }, unanswered = { "" };
	unsigned failed = 0;

	for (unsigned i = 0; i < client->connection_count; i++)
		failed += client->connections[i].has_failed;
	error_text_set(&finding->figures, "%u of %u connections worked; frames by queue:",
		       client->connection_count - failed, client->connection_count);
	for (unsigned queue = 0; queue < queue_count; queue++) {
		error_text_append(&finding->figures, " %llu",
				  (unsigned long long)counts[queue].frames);
		if (!counts[queue].frames)
			error_text_append(&silent, " %u", queue);
		if (queue < client->worker_count && !has_answer(client, queue))
			error_text_append(&unanswered, " %u", queue);
	}
	if (finding_other_cause(client))
		finding_blame(finding, VERDICT_FAIL, "%s", finding_other_cause(client));
	else if (failed && *silent.text)
		finding_blame(finding, VERDICT_FAIL, "these queues %s:%s; use fewer workers",
			      *unanswered.text ? "receive or send nothing" : "receive nothing",
			      silent.text);
	else if (*unanswered.text)
		finding_blame(finding, VERDICT_FAIL,
			      "these queues send nothing:%s; use fewer workers", unanswered.text);
	else if (failed)
		finding_blame(
			finding, VERDICT_FAIL,
			"some source ports do not get through, as with a bad link in a bond: %s",
			client->failure.text);
	else if (*silent.text)
		finding_blame(finding, VERDICT_WARN,
			      "the card does not spread frames by RSS or flow rules, so one worker "
			      "passes them on to the others");
}

/* Virtual devices offer queues that Weft does not want. */
static bool
offers_queues(const struct rte_eth_dev_info *info)
{
	return RTE_MIN(info->max_rx_queues, info->max_tx_queues) > 1 &&
	       strcmp(rte_bus_name(rte_dev_bus(info->device)), "vdev") != 0;
}

void
check_queues(struct client *client, struct finding *finding)
{
	struct queue_count counts[QUEUES_MAX] = { 0 };
	struct rte_eth_dev_info info = { 0 };
	uint16_t port;

	if (!facts_inspect_port(client, &port, &info) || info.nb_rx_queues < 2) {
		finding->verdict = VERDICT_SKIP;
		error_text_set(&finding->figures, "the link has only one");
		if (info.device && client->worker_count > 1 && offers_queues(&info))
			finding_blame(finding, VERDICT_WARN,
				      "the card offers several, but does not start with them");
		return;
	}

	unsigned queue_count = RTE_MIN(info.nb_rx_queues, QUEUES_MAX);

	for (unsigned queue = 0; queue < queue_count; queue++)
		counts[queue].callback =
			rte_eth_add_rx_callback(port, queue, count_frames, &counts[queue]);
	connect_from_every_worker(client);
	for (unsigned queue = 0; queue < queue_count; queue++)
		if (rte_eth_remove_rx_callback(port, queue, counts[queue].callback) == 0)
			rte_free((void *)counts[queue].callback);
	judge(client, counts, queue_count, finding);
}
