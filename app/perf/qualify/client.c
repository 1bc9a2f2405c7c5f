#include "app/perf/qualify/client.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "app/perf/run/counters.h"
#include "app/perf/run/signals.h"

#define EVENTS 64

/* The transport fails a silent path sooner. This is for one that carries only short packets. */
#define ANSWER_LIMIT_NS (15 * SECOND_NS)

void
client_init(struct client *client, const struct settings *settings, unsigned workers)
{
	static const struct weft_impairment no_faults_yet = { .size = sizeof(no_faults_yet) };

	*client = (struct client){ .settings = settings, .tag = QUALIFY_TAG | arc4random() };
	link_plan_remote(&client->link, settings);
	client->link.options.key_file = settings->key_file;
	client->link.options.impairment = &no_faults_yet;
	client->link.options.workers = workers;
}

static bool
fail(struct client *client, int error, const char *reason)
{
	if (!client->error) {
		client->error = error;
		error_text_set(&client->failure, "%s", reason);
	}
	return false;
}

bool
client_open(struct client *client, unsigned workers, bool offloads)
{
	if (client->worker_count == workers && client->link.options.no_offloads != offloads)
		return true;
	client_close(client);
	client->link.options.workers = workers;
	client->link.options.no_offloads = !offloads;

	int status = link_open(&client->link);

	while (status >= 0 && client->worker_count < workers) {
		status = weft_worker_create(NULL, &client->workers[client->worker_count]);
		client->worker_count += status >= 0;
	}
	return status >= 0 || fail(client, status, weft_last_error());
}

void
client_close(struct client *client)
{
	client_disconnect(client);
	while (client->worker_count)
		weft_worker_destroy(client->workers[--client->worker_count]);
	weft_link_close(client->link.handle);
	client->link.handle = NULL;
}

void
client_disconnect(struct client *client)
{
	for (unsigned i = 0; i < client->connection_count; i++)
		if (client->connections[i].endpoint)
			weft_endpoint_free(client->connections[i].endpoint);
	client->connection_count = 0;
	client->error = 0;
	client->answers = client->damaged = client->answered_ns = client->longest_silence_ns = 0;
	memset(&client->round_trips_ns, 0, sizeof(client->round_trips_ns));
}

struct client_connection *
client_connect(struct client *client, unsigned worker, uint16_t local_port)
{
	const struct address *listener = &client->settings->listener;
	struct client_connection *connection = &client->connections[client->connection_count++];
	const struct weft_endpoint_options options = { sizeof(options), connection,
						       .tag = client->tag,
						       .local_port = local_port };

	*connection = (struct client_connection){ 0 };

	int status = weft_endpoint_create(client->workers[worker], client->link.handle,
					  address_format(listener->host, listener->port).text,
					  &options, &connection->endpoint);

	if (status < 0)
		connection->has_failed = !fail(client, status, weft_last_error());
	return connection;
}

bool
client_ask(struct client *client, struct client_connection *connection, uint32_t bytes,
	   struct message_header request)
{
	request.number = client->next_number++;
	connection->asked_ns = weft_now_ns();
	if (connection->has_failed || message_send(connection->endpoint, request, bytes, NULL) < 0)
		return false;
	connection->waiting++;
	return true;
}

/* The names go into the report, so they must be a counter's. */
static void
read_counters(struct client *client, const struct weft_event *event)
{
	char *text = strndup((const char *)event->data + sizeof(struct message_header),
			     event->length - sizeof(struct message_header));

	json_decref(client->remote_counters);
	client->remote_counters = json_object();
	for (char *rest = text, *line; text && (line = strtok_r(rest, "\n", &rest));) {
		size_t length = strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789_");

		json_object_setn_new(client->remote_counters, line, length,
				     json_integer(strtoll(line + length, NULL, 10)));
	}
	free(text);
}

static void
take_answer(struct client *client, struct client_connection *connection,
	    const struct weft_event *event)
{
	uint64_t now_ns = weft_now_ns(), elapsed_ns = now_ns - connection->asked_ns;
	struct message_header answer;
	bool is_whole = message_read(event, &answer);

	connection->waiting -= connection->waiting > 0;
	if (is_whole && answer.flags & MESSAGE_COUNTERS) {
		read_counters(client, event);
		return;
	}
	client->answers++;
	client->damaged += !is_whole || answer.flags & MESSAGE_DAMAGED;
	histogram_record(&client->round_trips_ns,
			 elapsed_ns - MIN(elapsed_ns, answer.delay_us * US_NS));
	if (client->answered_ns)
		client->longest_silence_ns =
			MAX(client->longest_silence_ns, now_ns - client->answered_ns);
	client->answered_ns = now_ns;
}

static int
poll_worker(struct client *client, struct weft_worker *worker)
{
	struct weft_event events[EVENTS];
	int count = weft_poll(worker, events, EVENTS);

	for (const struct weft_event *event = events; event < events + count; event++) {
		struct client_connection *connection = event->context;

		if (event->type == WEFT_EVENT_MESSAGE)
			take_answer(client, connection, event);
		else if (event->type == WEFT_EVENT_FAILED)
			connection->has_failed = !fail(client, event->status, event->data);
	}
	return count;
}

void
client_poll(struct client *client, bool may_sleep)
{
	int count = 0;

	for (unsigned i = 0; i < client->worker_count; i++)
		count += poll_worker(client, client->workers[i]);
	if (signals_interrupted())
		fail(client, -EINTR, "interrupted");
	if (count == 0 && may_sleep)
		weft_wait(client->workers[0], SECOND_NS);
	else if (count == 0)
		sched_yield();
}

struct weft_endpoint_info
client_connection_info(const struct client_connection *connection)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	if (connection->endpoint)
		weft_endpoint_info(connection->endpoint, &info);
	return info;
}

/* A connect has a limit of its own, which is longer while a switch's port may be blocked. */
static void
settle(struct client *client, struct client_connection *connection, bool may_sleep)
{
	uint64_t since_ns = weft_now_ns();

	while (connection->waiting && !connection->has_failed && client->error != -EINTR) {
		client_poll(client, may_sleep);
		if (weft_now_ns() - MAX(since_ns, client->answered_ns) < ANSWER_LIMIT_NS)
			continue;
		if (client_connection_info(connection).state == WEFT_STATE_CONNECTED)
			connection->has_failed =
				!fail(client, -ETIMEDOUT,
				      "the listener is alive, but messages do not get through");
		since_ns = weft_now_ns();
	}
}

bool
client_settle(struct client *client, bool may_sleep)
{
	for (unsigned i = 0; i < client->connection_count; i++)
		settle(client, &client->connections[i], may_sleep);
	return !client->error;
}

bool
client_echo(struct client *client, struct client_connection *connection, uint32_t bytes)
{
	client_ask(client, connection, bytes, (struct message_header){ .answer_bytes = bytes });
	return client_settle(client, false);
}

struct snapshot
client_snapshot(struct client *client, struct client_connection *connection)
{
	struct snapshot snapshot = { json_object() };
	struct counters counters;

	/* Nothing may be under way, or one end would count what the other does not. */
	client_settle(client, false);
	client_ask(client, connection, 0, (struct message_header){ MESSAGE_COUNTERS });
	client_settle(client, false);
	snapshot.remote = client->remote_counters;
	client->remote_counters = NULL;
	counters_of_both(&counters, client->link.handle, client->workers[0]);
	for (unsigned i = 0; i < counters.count; i++)
		if (counters.list[i].value)
			json_object_set_new(snapshot.local, counters.list[i].name,
					    json_integer((json_int_t)counters.list[i].value));
	return snapshot;
}

uint64_t
snapshot_rise(const json_t *before, const json_t *after, const char *name)
{
	uint64_t first = json_integer_value(json_object_get(before, name));
	uint64_t last = json_integer_value(json_object_get(after, name));

	return before && last > first ? last - first : 0;
}

void
snapshot_free(struct snapshot *snapshot)
{
	json_decref(snapshot->local);
	json_decref(snapshot->remote);
	*snapshot = (struct snapshot){ 0 };
}
