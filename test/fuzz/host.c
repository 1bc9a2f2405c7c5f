#include "test/fuzz/host.h"

#include <errno.h>

#include "engine/worker.h"

/* The least that a worker takes, so that a short input can fill it. */
#define BUDGET_BYTES (256 * KIB)
#define MESSAGE_LIMIT_BYTES (BUDGET_BYTES / 2)
#define ARENA_BYTES (32 * KIB)
/* The worker itself, its tables, its endpoints and the free blocks of its pool. */
#define OVERHEAD_BYTES (512 * KIB)
/* The most that a message which waits to be sent takes beyond its length. */
#define SEND_OVERHEAD_BYTES (16 * KIB)
#define EVENTS_MAX 64

uint64_t virtual_now_ns;

static uint64_t tick_ns;

/* Every message is a start of this. */
static uint8_t content[MESSAGE_LIMIT_BYTES + 1];

static uint64_t
read_clock(struct environment *environment __rte_unused)
{
	return virtual_now_ns += tick_ns;
}

static void
fill_random(struct environment *environment, void *bytes, size_t length)
{
	uint64_t *state = &container_of(environment, struct host, environment)->random_state;

	for (size_t i = 0; i < length; i++) {
		*state = *state * UINT64_C(6364136223846793005) + 1;
		((uint8_t *)bytes)[i] = *state >> 56;
	}
}

void
host_start(struct host *host)
{
	const struct weft_worker_options options = {
		.size = sizeof(options),
		.budget_bytes = BUDGET_BYTES,
		.message_limit_bytes = MESSAGE_LIMIT_BYTES,
		.endpoint_limit = HOST_ENDPOINTS + 2,
	};

	if (!content[1])
		for (size_t i = 0; i < sizeof(content); i++)
			content[i] = i % 251;
	host->memory = counting_allocator_make();
	host->environment =
		(struct environment){ read_clock, fill_random, &host->memory.allocator };
	host->arena = malloc(ARENA_BYTES);
	require(worker_create(&host->environment, &options, &host->worker) == 0);
	require(weft_arena_attach(host->worker, host->arena, ARENA_BYTES) == 0);
	host_listen(host, 0);
}

static void
forget(struct handle *handle)
{
	free(handle->buffers[WEFT_LOW]);
	free(handle->buffers[WEFT_HIGH]);
	*handle = (struct handle){ 0 };
}

void
host_stop(struct host *host, bool crashes)
{
	/* Winding down polls until timers run out. */
	tick_ns = 20 * MS_NS;
	(crashes ? worker_destroy : weft_worker_destroy)(host->worker);
	tick_ns = 0;
	require(host->memory.live_bytes == 0 && !host->is_claimed);
	for (unsigned i = 0; i < HOST_ENDPOINTS; i++)
		forget(&host->handles[i]);
	free(host->arena);
}

static struct weft_endpoint_options
options_from(unsigned choices)
{
	return (struct weft_endpoint_options){
		.size = sizeof(struct weft_endpoint_options),
		.connect_now = choices & 1,
		.channel = choices >> 1 & 1,
		.local_port = choices & 2 ? HOST_PORT : 0,
		.window_bytes = choices & 4 ? 64 * KIB : 0,
		.queue_bytes = choices & 8 ? 4 * KIB : 0,
		.timeout_ns = choices & 16 ? 10 * MS_NS : SECOND_NS,
	};
}

/* Or stops listening, if it does. */
void
host_listen(struct host *host, unsigned choices)
{
	const struct weft_endpoint_options options = options_from(choices & ~3u);

	if (weft_unlisten(host->worker, &host->link, HOST_PORT))
		weft_listen(host->worker, &host->link, HOST_PORT, &options);
}

void
host_connect(struct host *host, struct handle *handle, unsigned choices)
{
	const struct weft_endpoint_options options = options_from(choices);
	struct weft_endpoint *endpoint;
	int status = weft_endpoint_create(host->worker, &host->link,
					  choices & 0x80 ? "alias:1,other:1" : "other:1", &options,
					  &endpoint);

	/* A harness that could make no endpoint would pass every input. */
	require(status != -EINVAL);
	if (!status)
		handle->endpoint = endpoint;
}

void
host_send(struct host *host, struct handle *handle, size_t length, unsigned flags)
{
	length = MIN(length, sizeof(content));
	if (weft_send(handle->endpoint, content, length, flags) == 0)
		host->sent_bytes += length + SEND_OVERHEAD_BYTES;
}

/* Reads all of it even if it may be forged, so that a sanitizer sees memory that is not there. */
static void
check_content(const struct host *host, const void *data, size_t offset, size_t length)
{
	static uint8_t copy[MESSAGE_LIMIT_BYTES];

	require(offset + length <= MESSAGE_LIMIT_BYTES);
	if (length)
		memcpy(copy, data, length);
	require(!host->trusts_peer || memcmp(copy, content + offset, length) == 0);
}

void
host_release(struct handle *handle)
{
	while (handle->retained_count)
		weft_release(handle->endpoint, handle->retained[--handle->retained_count]);
}

void
host_free(struct handle *handle)
{
	weft_endpoint_free(handle->endpoint);
	forget(handle);
}

static void
take_data(struct host *host, struct handle *handle, struct weft_event *event)
{
	void **buffer = &handle->buffers[event->priority];

	require(event->number == handle->delivered[event->priority]);
	require((uint64_t)event->offset + event->length <= event->total);
	require(event->type == WEFT_EVENT_PIECE || event->length == event->total);
	check_content(host, event->data, event->offset, event->length);
	handle->delivered[event->priority] += event->offset + event->length == event->total;
	if (*buffer) {
		require(event->data == *buffer);
		free(*buffer);
		*buffer = NULL;
	} else if (host->habits & HABIT_RETAIN && handle->retained_count < HOST_RETAINED_MAX &&
		   weft_retain(event) == 0) {
		check_content(host, event->data, event->offset, event->length);
		handle->retained[handle->retained_count++] = event->data;
	}
}

static void
answer_incoming(struct host *host, struct handle *handle, const struct weft_event *event)
{
	require(event->total <= MESSAGE_LIMIT_BYTES && !handle->buffers[event->priority]);
	check_content(host, event->data, 0, event->length);
	if (host->habits & HABIT_INTO) {
		void *buffer = malloc(event->total);

		if (weft_receive_into(handle->endpoint, event->priority, buffer))
			free(buffer);
		else
			handle->buffers[event->priority] = buffer;
	} else if (host->habits & HABIT_PIECES) {
		weft_receive_pieces(handle->endpoint, event->priority);
	}
}

static struct handle *
find_handle(struct host *host, const struct weft_endpoint *endpoint)
{
	for (unsigned i = 0; i < HOST_ENDPOINTS; i++)
		if (host->handles[i].endpoint == endpoint)
			return &host->handles[i];
	return NULL;
}

static void
take_event(struct host *host, struct weft_event *event)
{
	struct handle *handle = find_handle(host, event->endpoint);
	struct weft_endpoint_info info = { .size = sizeof(info) };

	if (event->type == WEFT_EVENT_ACCEPTED) {
		require(!handle);
		if ((handle = find_handle(host, NULL)))
			handle->endpoint = event->endpoint;
		else
			weft_endpoint_free(event->endpoint);
		return;
	}
	require(handle && !handle->has_ended && event->priority <= WEFT_HIGH);
	if (event->type == WEFT_EVENT_MESSAGE || event->type == WEFT_EVENT_PIECE) {
		take_data(host, handle, event);
	} else if (event->type == WEFT_EVENT_INCOMING) {
		answer_incoming(host, handle, event);
	} else if (event->type == WEFT_EVENT_END && !(host->habits & HABIT_NO_CONFIRM)) {
		weft_confirm(event->endpoint);
	} else if (event->type == WEFT_EVENT_CLOSED || event->type == WEFT_EVENT_FAILED) {
		handle->has_ended = true;
		require(weft_endpoint_info(event->endpoint, &info) == 0);
		require((event->type == WEFT_EVENT_FAILED) == (strlen(info.reason) > 0));
		for (unsigned priority = 0; priority < 2; priority++)
			require(info.consumed[priority] <= info.accepted[priority] &&
				info.received[priority] <= info.accepted[priority]);
	}
}

void
host_poll(struct host *host, unsigned capacity)
{
	const struct budget *budget = &host->worker->transport.budget;
	struct weft_event events[EVENTS_MAX];
	int count = weft_poll(host->worker, events, MIN(capacity, EVENTS_MAX));

	for (int i = 0; i < count; i++)
		take_event(host, &events[i]);
	require(budget_used_bytes(budget) <= BUDGET_BYTES);
	require(host->memory.live_bytes <= BUDGET_BYTES + OVERHEAD_BYTES + host->sent_bytes);
}
