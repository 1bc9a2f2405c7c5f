#include "monitor/page.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "drivers/serve/serve.h"
#include "engine/endpoint.h"

#define ANSWER_WITHIN_NS (500 * MS_NS)

/* These bound how long a visit keeps a worker from its traffic. */
#define VISIT_ROWS 16
#define VISIT_SLOTS 4096

struct reading {
	struct visit visit;
	sem_t done;
	enum topic topic;
	const struct subject *subject; /* and `slot`: the next to be read */
	uint32_t slot;
	struct page *page;
	unsigned capacity;
};

static struct row *
add_row(struct page *page, const char *kind, const char *name)
{
	struct row *row = &page->rows[page->count++];

	memccpy(row->kind, kind, '\0', sizeof(row->kind));
	memccpy(row->name, name, '\0', sizeof(row->name));
	return row;
}

static void
advance(struct reading *reading)
{
	reading->subject = TAILQ_NEXT(reading->subject, entry);
	reading->slot = 0;
}

static void
read_subject(struct reading *reading)
{
	const struct subject *subject = reading->subject;
	struct row *row = add_row(reading->page, subject->kind, subject->name);

	row->counter_count =
		RTE_MIN(subject->reader(subject->context, row->counters, ROW_COUNTERS_MAX),
			(unsigned)ROW_COUNTERS_MAX);
	if (subject_is_worker(subject))
		reading->slot = 1;
	else
		advance(reading);
}

/* The worker's client with the lowest id from this one on, whichever link it is of; or NULL. */
static const struct client_info *
client_from(const struct weft_worker *worker, uint32_t id)
{
	const struct client_info *first = NULL;

	for (const struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next) {
		const struct server *server =
			((const struct driver_link *)attachment->link)->server;
		const struct client_info *client =
			server ? serve_client_from(server, attachment->queue->id, id) : NULL;

		if (client && (!first || client->id < first->id))
			first = client;
	}
	return first;
}

/* A worker's clients follow its own row, and `slot` is then the next one's id. */
static void
read_client(struct reading *reading, const struct weft_worker *worker)
{
	const struct client_info *client = client_from(worker, reading->slot);
	char name[SUBJECT_NAME_BYTES];

	if (!client) {
		advance(reading);
		return;
	}
	snprintf(name, sizeof(name), "%s[%d]#%u", client->program, client->process, client->id);

	struct row *row = add_row(reading->page, "client", name);

#define X(identifier, name) \
	row->counters[row->counter_count++] = \
		(struct weft_counter){ name, client->counters[identifier] };
	CLIENT_COUNTERS(X)
#undef X
	row->counters[row->counter_count++] =
		(struct weft_counter){ "user", client->user, .is_level = true };
	row->port_count = client->port_count;
	memcpy(row->ports, client->ports, client->port_count * sizeof(*row->ports));
	reading->slot = client->id + 1;
}

static void
read_endpoint(struct reading *reading, const struct weft_endpoint *endpoint)
{
	static const char *const states[] = {
		[WEFT_STATE_CLOSED] = "closed",		  [WEFT_STATE_CONNECTING] = "connecting",
		[WEFT_STATE_CONNECT_ACK] = "connect_ack", [WEFT_STATE_CONNECTED] = "connected",
		[WEFT_STATE_CLOSING] = "closing",	  [WEFT_STATE_FAILED] = "failed",
	};
	struct weft_endpoint_info info;

	connection_describe(&endpoint->connection, &info);

	struct row *row = add_row(reading->page, "endpoint", info.peer);

	memcpy(row->worker, reading->subject->name, sizeof(row->worker));
	row->state = states[info.state];
	row->id = reading->slot;
	row->port = endpoint->connection.path.addresses.local_port;
	row->counter_count = weft_endpoint_counters(endpoint, row->counters, ROW_COUNTERS_MAX);
}

static void
on_worker(struct visit *visit, struct weft_worker *worker)
{
	struct reading *reading = container_of(visit, struct reading, visit);
	const struct page *page = reading->page;
	unsigned end_row = MIN(reading->capacity, page->count + VISIT_ROWS);

	if (reading->topic == TOPIC_STATS) {
		while (page->count < end_row && reading->subject &&
		       reading->subject->worker == worker) {
			if (reading->slot)
				read_client(reading, worker);
			else
				read_subject(reading);
		}
	} else {
		uint64_t end_slot =
			MIN(worker->table.touched, (uint64_t)reading->slot + VISIT_SLOTS);

		for (; reading->slot < end_slot && page->count < end_row; reading->slot++)
			if (worker->table.slots[reading->slot].entry)
				read_endpoint(reading, worker->table.slots[reading->slot].entry);
		if (reading->slot >= worker->table.touched)
			advance(reading);
	}
	sem_post(&reading->done);
}

/* Returns false if the worker does not poll in time. The registry's lock keeps the worker alive. */
static bool
visit_worker(struct reading *reading, struct weft_worker *worker)
{
	struct timespec deadline;
	int result;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += ANSWER_WITHIN_NS;
	deadline.tv_sec += deadline.tv_nsec / (long)SECOND_NS;
	deadline.tv_nsec %= (long)SECOND_NS;
	atomic_store(&worker->visit, &reading->visit);
	weft_wake(worker);
	do
		result = sem_timedwait(&reading->done, &deadline);
	while (result && errno == EINTR);
	if (result && atomic_exchange(&worker->visit, NULL))
		return false;
	while (result)
		result = sem_wait(&reading->done);
	return true;
}

static void
fill(struct reading *reading)
{
	const struct weft_worker *silent = NULL;

	while (reading->subject && reading->page->count < reading->capacity) {
		const struct subject *subject = reading->subject;

		if (reading->topic == TOPIC_ENDPOINTS && !subject_is_worker(subject)) {
			advance(reading);
		} else if (!subject->worker) {
			read_subject(reading);
		} else if (silent && subject->worker != silent) {
			return; /* so that no page takes long */
		} else if (silent || !visit_worker(reading, subject->worker)) {
			silent = subject->worker;
			add_row(reading->page, subject->kind, subject->name)->state = "silent";
			advance(reading);
		}
	}
}

struct page *
page_read(enum topic topic, uint64_t cursor, unsigned capacity)
{
	struct page *page = calloc(1, sizeof(*page) + capacity * sizeof(struct row));
	struct reading reading = {
		{ on_worker }, .topic = topic, .page = page, .capacity = capacity
	};

	if (!page)
		return NULL;
	sem_init(&reading.done, 0, 0);
	registry_lock();
	reading.subject = registry_from((uint32_t)(cursor >> 32));
	if (reading.subject && reading.subject->id == cursor >> 32)
		reading.slot = (uint32_t)cursor;
	fill(&reading);
	if (reading.subject)
		page->next = (uint64_t)reading.subject->id << 32 | reading.slot;
	registry_unlock();
	sem_destroy(&reading.done);
	return page;
}
