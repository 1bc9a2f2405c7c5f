/*
 * A key-value store in memory, with one shard on each lcore. A shard has its own worker, port and
 * keys, and clients go straight to the right one, so the lcores need no lock. Runs until SIGINT or
 * SIGTERM.
 *
 *   kv-server socket 127.0.0.1 7400 4
 *   kv-server net_memif0,role=server,socket=kv 198.18.0.2/24 7400 4
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <errno.h>
#include <search.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include <weft_eal.h>

#include "kv.h"

#define EVENTS_PER_POLL 64
#define SHARD_BYTES_MAX (256u << 20)

/* What the tree and malloc() spend on an item, roughly. */
#define ITEM_OVERHEAD_BYTES 96

struct item {
	const char *key;
	const char *value;
	size_t value_bytes;
	size_t charged_bytes;
	char text[]; /* both point here once the item is stored */
};

struct shard {
	_Alignas(64) struct weft_worker *worker; /* no cache line is shared between lcores */
	void *items; /* a tsearch() tree */
	size_t item_count;
	size_t stored_bytes;
};

static struct shard shards[KV_SHARDS_MAX];
static unsigned shard_count;
static atomic_bool stopping;

static int
compare_keys(const void *one, const void *other)
{
	return strcmp(((const struct item *)one)->key, ((const struct item *)other)->key);
}

static struct item *
find(struct shard *shard, const char *key)
{
	struct item **node = tfind(&(struct item){ .key = key }, &shard->items, compare_keys);

	return node ? *node : NULL;
}

/* `text` is the key, a zero byte and the value. If there is no room, the old value stays. */
static enum kv_result
store(struct shard *shard, const char *text, size_t bytes, struct item *old)
{
	size_t others_bytes = shard->stored_bytes - (old ? old->charged_bytes : 0);
	size_t key_bytes = strlen(text) + 1;

	if (others_bytes + bytes + ITEM_OVERHEAD_BYTES > SHARD_BYTES_MAX)
		return KV_FULL;

	struct item *item = malloc(sizeof(*item) + bytes);

	if (!item)
		return KV_FULL;
	item->key = memcpy(item->text, text, bytes);
	item->value = item->text + key_bytes;
	item->value_bytes = bytes - key_bytes;
	item->charged_bytes = bytes + ITEM_OVERHEAD_BYTES;

	struct item **node = tsearch(item, &shard->items, compare_keys);

	if (!node) {
		free(item);
		return KV_FULL;
	}
	*node = item;
	shard->stored_bytes = others_bytes + item->charged_bytes;
	shard->item_count += !old;
	free(old);
	return KV_DONE;
}

static void
erase(struct shard *shard, struct item *item)
{
	tdelete(item, &shard->items, compare_keys);
	shard->stored_bytes -= item->charged_bytes;
	shard->item_count--;
	free(item);
}

static void
reply(struct weft_endpoint *client, char result, const struct item *found)
{
	struct iovec parts[2] = { { &result, 1 } };
	struct weft_message message = { .parts = parts, .part_count = 1, .flags = WEFT_COPY };

	if (found)
		parts[message.part_count++] =
			(struct iovec){ (void *)found->value, found->value_bytes };

	int error = weft_send_burst(client, &message, 1);

	/* The queue holds a whole window, so a client that fills it has broken the rules. */
	if (error < 0)
		weft_reset(client, error == -EAGAIN ? "too many unread replies" : strerror(-error));
}

/* Returns what is wrong with the request, or NULL once it is answered. */
static const char *
answer(struct shard *shard, struct weft_endpoint *client, const char *request, size_t bytes)
{
	if (bytes < 2 || !memchr(request + 1, '\0', bytes - 1))
		return "a request has no key";

	const char *key = request + 1;

	if (shard != &shards[kv_shard_of(key, shard_count)])
		return "the key belongs to another shard: is this the server's first port?";

	struct item *item = find(shard, key);

	switch (request[0]) {
	case KV_GET:
		reply(client, item ? KV_DONE : KV_MISSING, item);
		return NULL;
	case KV_SET:
		reply(client, store(shard, key, bytes - 1, item), NULL);
		return NULL;
	case KV_DELETE:
		reply(client, item ? KV_DONE : KV_MISSING, NULL);
		if (item)
			erase(shard, item);
		return NULL;
	default:
		return "a request has an unknown operation";
	}
}

static void
handle(struct shard *shard, const struct weft_event *event)
{
	const char *mistake;

	switch (event->type) {
	case WEFT_EVENT_MESSAGE:
		mistake = answer(shard, event->endpoint, event->data, event->length);
		if (mistake)
			weft_reset(event->endpoint, mistake);
		break;
	case WEFT_EVENT_END:
		weft_confirm(event->endpoint);
		weft_close(event->endpoint);
		break;
	case WEFT_EVENT_CLOSED:
	case WEFT_EVENT_FAILED:
		weft_endpoint_free(event->endpoint);
		break;
	default:
		break;
	}
}

/* Weft numbers the lcores from 0 unless EAL arguments say otherwise. */
static void
serve(unsigned lcore, void *all_shards)
{
	struct shard *shard = (struct shard *)all_shards + lcore;

	while (!stopping) {
		struct weft_event events[EVENTS_PER_POLL];
		int count = weft_poll(shard->worker, events, EVENTS_PER_POLL);

		for (int i = 0; i < count; i++)
			handle(shard, &events[i]);
		if (count == 0)
			weft_wait(shard->worker, UINT64_MAX);
	}
}

static void
stop(int signal_number)
{
	stopping = signal_number;
	for (unsigned i = 0; i < shard_count; i++)
		weft_wake(shards[i].worker); /* NOLINT(*-sig*): made for signal handlers */
}

static void
on_stop_signals(void (*handler)(int))
{
	signal(SIGINT, handler);
	signal(SIGTERM, handler);
}

static void
open_shard(struct shard *shard, struct weft_link *link, unsigned port)
{
	struct weft_worker_options limits = {
		.size = sizeof(limits),
		.message_limit_bytes = KV_MESSAGE_MAX,
	};
	struct weft_endpoint_options clients = {
		.size = sizeof(clients),
		.queue_bytes = KV_WINDOW * (KV_MESSAGE_MAX + 64),
		.tag = shard_count,
	};

	if (weft_worker_create(&limits, &shard->worker) < 0 ||
	    weft_listen(shard->worker, link, port, &clients) < 0)
		errx(1, "%s", weft_last_error());
}

int
main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: kv-server socket|DEVICE ADDRESS FIRST_PORT SHARDS");
	shard_count = kv_parse_number(argv[4], "a number of shards", KV_SHARDS_MAX);

	unsigned port = kv_parse_number(argv[3], "a port", UINT16_MAX + 1 - shard_count);
	const char *device = strcmp(argv[1], "socket") == 0 ? NULL : argv[1];
	const struct weft_link_options options = {
		.size = sizeof(options),
		.driver = device ? "ethdev" : "socket",
		.device = device,
		.address = argv[2],
		.workers = shard_count,
	};
	const struct weft_link_options *links[] = { &options };
	struct weft_eal_options eal = {
		.size = sizeof(eal),
		.links = links,
		.link_count = 1,
		.lcore_count = shard_count,
	};
	struct weft_link *link;

	if (weft_eal_start(&eal) < 0 || weft_link_open(&options, &link) < 0)
		errx(1, "%s", weft_last_error());
	for (unsigned i = 0; i < shard_count; i++)
		open_shard(&shards[i], link, port + i);
	on_stop_signals(stop);
	warnx("listening on ports %u to %u", port, port + shard_count - 1);

	int error = weft_eal_run(serve, shards);

	if (error < 0)
		errx(1, "cannot run the lcores: %s", strerror(-error));
	on_stop_signals(SIG_IGN);
	for (unsigned i = 0; i < shard_count; i++) {
		warnx("shard %u held %zu keys", i, shards[i].item_count);
		weft_worker_destroy(shards[i].worker);
		tdestroy(shards[i].items, free);
	}
	error = weft_link_close(link);
	weft_eal_stop();
	return error < 0;
}
