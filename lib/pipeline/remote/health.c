#include "pipeline/remote/health.h"

#define REVIEW_EVERY_NS (250 * MS_NS)

/* A crowd is reviewed less often, so that reviews take a small part of the lcore's time. */
#define REVIEW_NS_PER_CONNECTION (200 * US_NS)

/* The wait for a keepalive's answer that counts as an outage. */
#define OUTAGE_NS SECOND_NS

static void
review(struct remote_connection *connection)
{
	struct weft_endpoint_info info = connection_info(connection);
	struct stage *stage = connection->set->stage;
	uint64_t now_ns = stage_now_ns(stage);

	if (!connection->has_connected || connection->gone || connection_has_failed(connection))
		return;
	if (info.unanswered_ns >= OUTAGE_NS && !connection->outage_ns) {
		connection->outage_ns = now_ns - info.silent_ns;
		stage_event(stage, EVENT_TROUBLE, "%s does not answer; waiting for up to %s",
			    connection->peer,
			    quantity_format(QUANTITY_DURATION, info.timeout_ns).text);
	} else if (info.unanswered_ns == 0 && connection->outage_ns) {
		stage_event(stage, EVENT_TROUBLE, "%s answers again, after %.0f s of silence",
			    connection->peer, (double)(now_ns - connection->outage_ns) / SECOND_NS);
		connection->outage_ns = 0;
	}
	if (strcmp(info.peer, connection->peer) != 0) {
		stage_event(stage, EVENT_TROUBLE, "%s has moved to %s", connection->peer,
			    info.peer);
		memcpy(connection->peer, info.peer, sizeof(connection->peer));
	}
}

void
health_review(struct connection_set *set)
{
	struct remote_connection *connection;

	if (LIST_EMPTY(&set->all) || !stage_time_has_come(set->stage, set->review_ns))
		return;
	LIST_FOREACH(connection, &set->all, all_entry)
		review(connection);
	set->review_ns = stage_now_ns(set->stage) +
			 MAX(REVIEW_EVERY_NS, set->count * REVIEW_NS_PER_CONNECTION);
	stage_time_has_come(set->stage, set->review_ns);
}
