#include "app/perf/qualify/client.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "app/perf/run/counters.h"

#define EVENTS 64

/* The transport fails a silent path sooner. This is for a listener that lives and does not answer.
 */
#define ANSWER_LIMIT_NS (60 * SECOND_NS)

void
client_init(struct client *client, const struct settings *settings, unsigned workers)
{
	static const struct weft_impairment no_faults_yet = { .size = sizeof(no_faults_yet) };

	*client = (struct client){ .settings = settings };
	link_plan_remote(&client->link, settings);
	client->link.options.key_file = settings->key_file;
	client->link.options.impairment = &no_faults_yet;
	client->link.options.workers = workers;
}

static bool
fail(struct client *client, const char *reason)
{
	if (!*client->failure.text)
		error_text_set(&client->failure, "%s", reason);
	return false;
}

bool
client_open(struct client *client, unsigned workers, bool offloads)
{
	client_close(client);
	client->link.options.workers = workers;
	client->link.options.no_offloads = !offloads;
	if (link_open(&client->link) < 0)
		return fail(client, weft_last_error());
	for (; client->worker_count < workers; client->worker_count++)
		if (weft_worker_create(NULL, &client->workers[client->worker_count]) < 0)
			return fail(client, weft_last_error());
	return true;
}

void
client_close(struct client *client)
{
	client_hang_up(client);
	while (client->worker_count)
		weft_worker_destroy(client->workers[--client->worker_count]);
	weft_link_close(client->link.handle);
	client->link.handle = NULL;
}

void
client_hang_up(struct client *client)
{
	for (unsigned i = 0; i < client->call_count; i++)
		if (client->calls[i].endpoint)
			weft_endpoint_free(client->calls[i].endpoint);
	client->call_count = 0;
	client->failure.text[0] = '\0';
	client->answers = client->damaged = client->answered_ns = client->longest_silence_ns = 0;
	memset(&client->round_trips_ns, 0, sizeof(client->round_trips_ns));
}

struct call *
client_call(struct client *client, unsigned worker, uint16_t local_port)
{
	const struct address *listener = &client->settings->listener;
	struct call *call = &client->calls[client->call_count++];
	const struct weft_endpoint_options options = { sizeof(options), call, .tag = QUALIFY_TAG,
						       .local_port = local_port };

	*call = (struct call){ 0 };
	if (weft_endpoint_create(client->workers[worker], client->link.handle,
				 address_format(listener->host, listener->port).text, &options,
				 &call->endpoint) < 0)
		call->has_failed = !fail(client, weft_last_error());
	return call;
}

bool
client_ask(struct client *client, struct call *call, uint32_t bytes, struct message_header request)
{
	request.number = client->next_number++;
	call->asked_ns = weft_now_ns();
	if (call->has_failed || message_send(call->endpoint, request, bytes, NULL) < 0)
		return false;
	call->waiting++;
	return true;
}

/* The names go into the report, so they must be a counter's. */
static void
read_counters(struct client *client, const struct weft_event *event)
{
	char *text = strndup((const char *)event->data + sizeof(struct message_header),
			     event->length - sizeof(struct message_header));

	json_decref(client->far_counters);
	client->far_counters = json_object();
	for (char *rest = text, *line; text && (line = strtok_r(rest, "\n", &rest));) {
		size_t length = strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789_");

		json_object_setn_new(client->far_counters, line, length,
				     json_integer(strtoll(line + length, NULL, 10)));
	}
	free(text);
}

static void
take_answer(struct client *client, struct call *call, const struct weft_event *event)
{
	uint64_t now_ns = weft_now_ns(), elapsed_ns = now_ns - call->asked_ns;
	struct message_header answer;
	bool is_whole = message_read(event, &answer);

	call->waiting -= call->waiting > 0;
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
		struct call *call = event->context;

		if (event->type == WEFT_EVENT_MESSAGE)
			take_answer(client, call, event);
		else if (event->type == WEFT_EVENT_FAILED)
			call->has_failed = !fail(client, event->data);
	}
	return count;
}

void
client_poll(struct client *client, bool may_sleep)
{
	int count = 0;

	for (unsigned i = 0; i < client->worker_count; i++)
		count += poll_worker(client, client->workers[i]);
	if (count == 0 && may_sleep)
		weft_wait(client->workers[0], SECOND_NS);
	else if (count == 0)
		sched_yield();
}

bool
client_settle(struct client *client, bool may_sleep)
{
	uint64_t deadline_ns = weft_now_ns() + ANSWER_LIMIT_NS;

	for (struct call *call = client->calls; call < client->calls + client->call_count; call++) {
		while (call->waiting && !call->has_failed) {
			client_poll(client, may_sleep);
			if (weft_now_ns() > deadline_ns)
				call->has_failed = !fail(client, "the listener does not answer");
		}
	}
	return !*client->failure.text;
}

bool
client_echo(struct client *client, struct call *call, uint32_t bytes)
{
	client_ask(client, call, bytes, (struct message_header){ .answer_bytes = bytes });
	return client_settle(client, false);
}

struct snapshot
client_snapshot(struct client *client, struct call *call)
{
	struct snapshot snapshot = { json_object() };
	struct counters counters;

	/* Nothing may be under way, or one end would count what the other does not. */
	client_settle(client, false);
	client_ask(client, call, 0, (struct message_header){ MESSAGE_COUNTERS });
	client_settle(client, false);
	snapshot.far = client->far_counters;
	client->far_counters = NULL;
	counters_of_both(&counters, client->link.handle, client->workers[0]);
	for (unsigned i = 0; i < counters.count; i++)
		if (counters.list[i].value)
			json_object_set_new(snapshot.near, counters.list[i].name,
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
	json_decref(snapshot->near);
	json_decref(snapshot->far);
	*snapshot = (struct snapshot){ 0 };
}
