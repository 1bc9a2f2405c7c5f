/* Two workers on lossy links connect, send in every way, use a tap and close. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <weft_eal.h>
#include <weft_tap.h>

#include "support/util.h"
#include "test/unit/allocation/trial.h"

#define PORT 27400
#define TAP_PORT 27401
#define LONGEST_BYTES 40000

static const uint32_t lengths[] = { 0, 100, 3000, LONGEST_BYTES };
static const unsigned modes[] = { WEFT_COPY, WEFT_BUFFERED, WEFT_DIRECT };

#define MESSAGES (RTE_DIM(lengths) * RTE_DIM(modes))

static uint8_t content[LONGEST_BYTES];

static struct side {
	struct weft_link *link;
	struct weft_worker *worker;
	struct weft_endpoint *endpoint;
	struct weft_tap *tap;
	const void *retained;
	unsigned sent, received;
	bool has_closed, has_failed;
	uint8_t arena[8 * LONGEST_BYTES];
} sides[2];

/* An error must name its cause. */
static bool
refused(int result)
{
	if (result >= 0)
		return false;
	if (result != -ENOMEM && result != -EAGAIN)
		fprintf(stderr, "error %d: %s\n", result, weft_last_error());
	require(result == -ENOMEM || result == -EAGAIN);
	require(strcasestr(weft_last_error(), "memory") || strstr(weft_last_error(), "thread"));
	return true;
}

/* What was refused for want of memory is offered again. */
static void
send_more(struct side *side)
{
	for (; side->endpoint && side->sent < MESSAGES; side->sent++)
		if (weft_send(side->endpoint, content, lengths[side->sent % RTE_DIM(lengths)],
			      modes[side->sent / RTE_DIM(lengths)]))
			return;
	if (side->endpoint)
		weft_close(side->endpoint);
}

static void
take_event(struct side *side, struct weft_event *event)
{
	if (event->type == WEFT_EVENT_ACCEPTED)
		side->endpoint = event->endpoint;
	side->has_closed |= event->type == WEFT_EVENT_CLOSED;
	side->has_failed |= event->type == WEFT_EVENT_FAILED;
	if (event->type != WEFT_EVENT_MESSAGE && event->type != WEFT_EVENT_END)
		return;
	if (side->retained)
		weft_release(side->endpoint, side->retained);
	side->retained = NULL;
	if (event->type == WEFT_EVENT_END) {
		require(side->received == MESSAGES);
		weft_confirm(side->endpoint);
		return;
	}
	if (weft_retain(event) == 0)
		side->retained = event->data;
	require(event->length == lengths[side->received++ % RTE_DIM(lengths)]);
	require(event->length == 0 || memcmp(event->data, content, event->length) == 0);
}

static bool
converse(void)
{
	struct weft_event events[16];

	while (!sides[0].has_closed || !sides[1].has_closed)
		for (struct side *side = sides; side < sides + 2; side++) {
			send_more(side);

			int count = weft_poll(side->worker, events, RTE_DIM(events));

			for (int i = 0; i < count; i++)
				take_event(side, &events[i]);
			if (side->has_failed)
				return false;
			if (count == 0)
				usleep(50);
		}
	return true;
}

static bool
use_taps(const char *host)
{
	struct weft_packet packet = { content, .length = 3000 };
	char to[WEFT_ADDRESS_TEXT_BYTES];
	const struct weft_tap_options options[] = {
		{ sizeof(*options), .to = to },
		{ sizeof(*options), .buffer_bytes = 128 * KIB, .port = TAP_PORT },
	};
	int sent = -EAGAIN;

	snprintf(to, sizeof(to), "%s:%d", host, TAP_PORT);
	for (unsigned i = 0; i < 2; i++)
		if (refused(weft_tap_open(sides[i].worker, sides[i].link, &options[i],
					  &sides[i].tap)))
			return false;
	do {
		if (sent == -EAGAIN)
			sent = weft_tap_send(sides[0].tap, &packet, 1);
		require(sent == 1 || sent == -EAGAIN);
		weft_poll(sides[0].worker, NULL, 0);
		weft_poll(sides[1].worker, NULL, 0);
	} while (!weft_tap_receive(sides[1].tap, &packet, 1));
	require(packet.length == 3000 && memcmp(packet.data, content, packet.length) == 0);
	return true;
}

static bool
admit_a_client(const char *path)
{
	const struct weft_link_options options = { sizeof(options), "shared", .device = path };
	struct weft_link *link;

	return !refused(weft_serve(sides[1].worker, sides[1].link)) &&
	       !refused(weft_link_open(&options, &link)) && weft_link_close(link) == 0;
}

static bool
work(struct weft_link_options *links, const char *host, bool converses)
{
	const struct weft_impairment loss = { sizeof(loss), .loss = 0.05, .reorder = 0.05,
					      .seed = 1 };
	const struct weft_endpoint_options options = { sizeof(options) };
	bool is_shm = strcmp(links->driver, "shm") == 0;
	char peer[WEFT_ADDRESS_TEXT_BYTES];

	for (size_t i = 0; i < sizeof(content); i++)
		content[i] = i % 251;
	if (!is_shm) {
		links[0].impairment = &loss;
		links[1].workers = 2;
	}
	for (struct side *side = sides; side < sides + 2; side++) {
		if (refused(weft_link_open(&links[side - sides], &side->link)) ||
		    refused(weft_worker_create(NULL, &side->worker)))
			return false;
		require(weft_arena_attach(side->worker, side->arena, sizeof(side->arena)) == 0);
	}
	snprintf(peer, sizeof(peer), "%s:%d", host, PORT);
	return !refused(weft_listen(sides[1].worker, sides[1].link, PORT, &options)) &&
	       !refused(weft_endpoint_create(sides[0].worker, sides[0].link, peer, &options,
					     &sides[0].endpoint)) &&
	       (!converses || converse()) && (is_shm || use_taps(host)) &&
	       (!links[1].serve || admit_a_client(links[1].serve));
}

static bool
talk(struct weft_link_options *links, const char *host, bool converses)
{
	bool succeeded = work(links, host, converses);

	for (unsigned i = 0; i < 2; i++)
		weft_endpoint_free(sides[i].endpoint);
	/* So that each hears the other's reset, and neither waits for it while being destroyed. */
	for (unsigned i = 0; i < 16 && sides[0].worker && sides[1].worker; i++)
		weft_poll(sides[i % 2].worker, NULL, 0);
	for (unsigned i = 0; i < 2; i++)
		weft_worker_destroy(sides[i].worker);
	for (unsigned i = 0; i < 2; i++)
		require(!sides[i].link || weft_link_close(sides[i].link) == 0);
	return succeeded;
}

bool
talk_over_sockets(unsigned nth)
{
	char host[WEFT_ADDRESS_TEXT_BYTES - 8];
	struct weft_link_options links[] = { { sizeof(*links), "socket", host },
					     { sizeof(*links), "socket", host } };

	snprintf(host, sizeof(host), TRIAL_ADDRESS, TRIAL_ADDRESS_BYTES);
	failing_start(nth);
	return talk(links, host, true);
}

bool
talk_over_shm(unsigned nth)
{
	char folder[] = "/tmp/weft-test-XXXXXX";
	struct weft_link_options links[] = { { sizeof(*links), "shm", .device = folder },
					     { sizeof(*links), "shm", .device = folder } };

	require(mkdtemp(folder));
	failing_start(nth);

	bool succeeded = talk(links, "localhost", true);

	require(rmdir(folder) == 0);
	return succeeded;
}

bool
talk_over_rings(unsigned nth)
{
	char folder[] = "/tmp/weft-test-XXXXXX", path[64];
	struct weft_link_options links[] = {
		{ sizeof(*links), "ring", "198.18.0.1/24", .name = "a", .peer = "b" },
		{ sizeof(*links), "ring", "198.18.0.2/24", .name = "b", .peer = "a",
		  .serve = path },
	};

	require(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/nic", folder);
	failing_start(nth);

	/* An EAL is slow to start, and messages allocate the same on every link. */
	bool succeeded = talk(links, "198.18.0.2", false);

	weft_eal_stop();
	snprintf(path, sizeof(path), "%s/nic.ports", folder);
	unlink(path);
	require(rmdir(folder) == 0);
	return succeeded;
}
