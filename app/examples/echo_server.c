/*
 * Sends every message back to where it came from, until SIGINT or SIGTERM.
 *
 *   echo-server socket 127.0.0.1 7400
 *   echo-server net_memif0,role=server,socket=echo 198.18.0.2/24 7
 */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <weft.h>

#define EVENTS_PER_POLL 64

/* A signal ends a wait. This bounds the delay for one that comes just before it. */
#define WAIT_NS 200000000

/*
 * A message whose echo found the flow full. While it is retained it counts against the client's
 * credit, so a client that reads slowly is slowed down, and the backlog stays bounded.
 */
struct waiting {
	const void *data;
	uint32_t length;
	STAILQ_ENTRY(waiting) next;
};

struct client {
	struct weft_endpoint *endpoint;
	STAILQ_HEAD(, waiting) backlogs[2]; /* by priority */
	bool ended;
	LIST_ENTRY(client) all;
};

static LIST_HEAD(, client) clients;
static volatile sig_atomic_t stopping;

static void
stop(int signal_number)
{
	stopping = signal_number;
}

static void
welcome(struct weft_endpoint *endpoint)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client)
		err(1, "cannot accept a client");
	client->endpoint = endpoint;
	STAILQ_INIT(&client->backlogs[WEFT_LOW]);
	STAILQ_INIT(&client->backlogs[WEFT_HIGH]);
	LIST_INSERT_HEAD(&clients, client, all);
	weft_endpoint_set_context(endpoint, client);
}

/* Freeing the endpoint also releases what it retains. */
static void
forget(struct client *client)
{
	for (int priority = WEFT_LOW; priority <= WEFT_HIGH; priority++) {
		struct waiting *waiting;

		while ((waiting = STAILQ_FIRST(&client->backlogs[priority]))) {
			STAILQ_REMOVE_HEAD(&client->backlogs[priority], next);
			free(waiting);
		}
	}
	weft_endpoint_free(client->endpoint);
	LIST_REMOVE(client, all);
	free(client);
}

/* False if the message must wait for WEFT_EVENT_WRITABLE. A reset leads to WEFT_EVENT_FAILED. */
static bool
send_back(struct client *client, const void *data, uint32_t length, enum weft_priority priority)
{
	int error = weft_send(client->endpoint, data, length, WEFT_COPY | priority);

	if (error < 0 && error != -EAGAIN)
		weft_reset(client->endpoint, strerror(-error));
	return error != -EAGAIN;
}

static void
echo(struct client *client, struct weft_event *message)
{
	if (STAILQ_EMPTY(&client->backlogs[message->priority]) &&
	    send_back(client, message->data, message->length, message->priority))
		return;

	struct waiting *waiting = malloc(sizeof(*waiting));

	if (!waiting || weft_retain(message) < 0) {
		weft_reset(client->endpoint, "the server is out of memory");
		free(waiting);
		return;
	}
	waiting->data = message->data;
	waiting->length = message->length;
	STAILQ_INSERT_TAIL(&client->backlogs[message->priority], waiting, next);
}

static void
echo_backlog(struct client *client, enum weft_priority priority)
{
	struct waiting *waiting;

	while ((waiting = STAILQ_FIRST(&client->backlogs[priority])) &&
	       send_back(client, waiting->data, waiting->length, priority)) {
		STAILQ_REMOVE_HEAD(&client->backlogs[priority], next);
		weft_release(client->endpoint, waiting->data);
		free(waiting);
	}
}

/* Confirming says that every message was dealt with, so it waits for the last echo. */
static void
close_if_done(struct client *client)
{
	if (client->ended && STAILQ_EMPTY(&client->backlogs[WEFT_LOW]) &&
	    STAILQ_EMPTY(&client->backlogs[WEFT_HIGH])) {
		weft_confirm(client->endpoint);
		weft_close(client->endpoint);
	}
}

static void
handle(struct weft_event *event)
{
	struct client *client = event->context;

	switch (event->type) {
	case WEFT_EVENT_ACCEPTED:
		welcome(event->endpoint);
		break;
	case WEFT_EVENT_MESSAGE:
		echo(client, event);
		break;
	case WEFT_EVENT_WRITABLE:
		echo_backlog(client, event->priority);
		close_if_done(client);
		break;
	case WEFT_EVENT_END:
		client->ended = true;
		close_if_done(client);
		break;
	case WEFT_EVENT_FAILED:
		warnx("lost a client: %s", (const char *)event->data);
		forget(client);
		break;
	case WEFT_EVENT_CLOSED:
		forget(client);
		break;
	default: /* left alone, WEFT_EVENT_INCOMING has a long message delivered whole */
		break;
	}
}

static uint16_t
parse_port(const char *text)
{
	char *end;
	long port = strtol(text, &end, 10);

	if (end == text || *end || port < 0 || port > UINT16_MAX)
		errx(2, "expected a port from 0 to 65535, not '%s'", text);
	return port;
}

int
main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: echo-server socket|DEVICE ADDRESS PORT");

	const char *device = strcmp(argv[1], "socket") == 0 ? NULL : argv[1];
	struct weft_link_options options = {
		.size = sizeof(options),
		.driver = device ? "ethdev" : "socket",
		.device = device,
		.address = argv[2],
	};
	struct weft_link *link;
	struct weft_worker *worker;
	int port = parse_port(argv[3]);

	if (weft_link_open(&options, &link) < 0 || weft_worker_create(NULL, &worker) < 0)
		errx(1, "%s", weft_last_error());
	port = weft_listen(worker, link, port, NULL);
	if (port < 0)
		errx(1, "%s", weft_last_error());
	signal(SIGINT, stop);
	signal(SIGTERM, stop);
	warnx("listening on port %d", port);

	while (!stopping) {
		struct weft_event events[EVENTS_PER_POLL];
		int count = weft_poll(worker, events, EVENTS_PER_POLL);

		for (int i = 0; i < count; i++)
			handle(&events[i]);
		if (count == 0)
			weft_wait(worker, WAIT_NS);
	}
	while (!LIST_EMPTY(&clients))
		forget(LIST_FIRST(&clients));
	weft_worker_destroy(worker);
	return weft_link_close(link) < 0;
}
