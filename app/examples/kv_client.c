/*
 * Gives commands to a kv-server, one after another, and prints the values that it gets.
 *
 *   kv-client socket 127.0.0.1 127.0.0.1 7400 set colour red get colour delete colour
 *   kv-client net_memif0,role=client,socket=kv 198.18.0.1/24 198.18.0.2 7400 get colour
 */
#include <stdio.h>
#include <string.h>

#include <weft.h>

#include "kv.h"

#define USAGE "usage: kv-client socket|DEVICE ADDRESS SERVER FIRST_PORT COMMAND..."

struct command {
	char operation;
	char *key;
	char *value;
};

static struct weft_link *link;
static struct weft_worker *worker;
static struct weft_endpoint *shards[KV_SHARDS_MAX]; /* made on first use */
static const char *server;
static unsigned first_port;

/* Returns the words that follow the command. */
static char **
parse_command(char **words, struct command *command)
{
	bool sets = strcmp(words[0], "set") == 0;

	if ((!sets && strcmp(words[0], "get") != 0 && strcmp(words[0], "delete") != 0) ||
	    !words[1] || (sets && !words[2]))
		errx(2, "expected get KEY, set KEY VALUE or delete KEY at '%s'", words[0]);
	*command = (struct command){ words[0][0], words[1], sets ? words[2] : "" };
	if (strlen(command->key) + strlen(command->value) > KV_MESSAGE_MAX - 2)
		errx(2, "a key and its value may have %d bytes together", KV_MESSAGE_MAX - 2);
	return words + 2 + sets;
}

static struct weft_endpoint *
shard(unsigned index)
{
	struct weft_endpoint_options options = { .size = sizeof(options), .connect_now = true };
	char peer[300];

	if (shards[index])
		return shards[index];
	snprintf(peer, sizeof(peer), strchr(server, ':') ? "[%s]:%u" : "%s:%u", server,
		 first_port + index);
	if (weft_endpoint_create(worker, link, peer, &options, &shards[index]) < 0)
		errx(1, "%s", weft_last_error());
	return shards[index];
}

static struct weft_event
await(enum weft_event_type type)
{
	struct weft_event event;

	for (;;) {
		if (weft_poll(worker, &event, 1) != 1)
			weft_wait(worker, UINT64_MAX);
		else if (event.type == type)
			return event;
		else if (event.type == WEFT_EVENT_END)
			weft_confirm(event.endpoint);
		else if (event.type == WEFT_EVENT_FAILED)
			errx(1, "%s", (const char *)event.data);
	}
}

static unsigned
ask_shard_count(void)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };
	struct weft_endpoint *first = shard(0);

	await(WEFT_EVENT_CONNECTED);
	weft_endpoint_info(first, &info);
	if (info.peer_tag < 1 || info.peer_tag > KV_SHARDS_MAX)
		errx(1, "%s is not a kv-server", info.peer);
	return info.peer_tag;
}

static bool
run(struct command *command, unsigned shard_count)
{
	struct iovec parts[] = {
		{ &command->operation, 1 },
		{ command->key, strlen(command->key) + 1 },
		{ command->value, strlen(command->value) },
	};
	struct weft_message request = { .parts = parts, .part_count = 3, .flags = WEFT_COPY };
	int error = weft_send_burst(shard(kv_shard_of(command->key, shard_count)), &request, 1);

	if (error < 0)
		errx(1, "cannot send: %s", strerror(-error));

	struct weft_event event = await(WEFT_EVENT_MESSAGE);
	const char *reply = event.data;

	if (event.length == 0)
		errx(1, "the server's reply is empty");
	if (reply[0] != KV_DONE)
		warnx("%s: %s", command->key, reply[0] == KV_FULL ? "no room" : "no such key");
	else if (command->operation == KV_GET)
		printf("%.*s\n", (int)event.length - 1, reply + 1);
	return reply[0] == KV_DONE;
}

int
main(int argc, char **argv)
{
	if (argc < 6)
		errx(2, USAGE);

	const char *device = strcmp(argv[1], "socket") == 0 ? NULL : argv[1];
	struct weft_link_options options = {
		.size = sizeof(options),
		.driver = device ? "ethdev" : "socket",
		.device = device,
		.address = argv[2],
	};
	struct command command;
	bool all_done = true;

	server = argv[3];
	first_port = kv_parse_number(argv[4], "a port", UINT16_MAX);
	/* A mistake in the last command must not leave the others half done. */
	for (char **words = argv + 5; *words;)
		words = parse_command(words, &command);
	if (weft_link_open(&options, &link) < 0 || weft_worker_create(NULL, &worker) < 0)
		errx(1, "%s", weft_last_error());

	unsigned shard_count = ask_shard_count();

	for (char **words = argv + 5; *words;) {
		words = parse_command(words, &command);
		all_done &= run(&command, shard_count);
	}
	for (unsigned i = 0; i < shard_count; i++)
		if (shards[i] && weft_close(shards[i]) == 0)
			await(WEFT_EVENT_CLOSED);
	weft_worker_destroy(worker);
	return weft_link_close(link) < 0 || !all_done;
}
