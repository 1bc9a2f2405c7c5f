/*
 * Sends each MESSAGE to an echo server, and prints the replies, one to a line.
 *
 *   echo-client socket 127.0.0.1 127.0.0.1:7400 hello world
 *   echo-client net_memif0,role=client,socket=echo 198.18.0.1/24 198.18.0.2:7 hello world
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <weft.h>

int
main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: echo-client socket|DEVICE ADDRESS SERVER:PORT [MESSAGE]...");

	const char *device = strcmp(argv[1], "socket") == 0 ? NULL : argv[1];
	const char *driver = device ? "ethdev" : "socket";
	struct weft_link_options options = { sizeof(options), driver, argv[2], device };
	struct weft_link *link;
	struct weft_worker *worker;
	struct weft_endpoint *server;
	struct weft_event event = { 0 };

	if (weft_link_open(&options, &link) < 0 || weft_worker_create(NULL, &worker) < 0 ||
	    weft_endpoint_create(worker, link, argv[3], NULL, &server) < 0)
		errx(1, "%s", weft_last_error());

	for (char **next = argv + 4; event.type != WEFT_EVENT_CLOSED && !event.status;) {
		/* After -EAGAIN the next round offers the message again. */
		int error = *next ? weft_send(server, *next, strlen(*next), WEFT_COPY) : 0;

		if (error < 0 && error != -EAGAIN && error != -ENOTCONN)
			errx(1, "cannot send: %s", strerror(-error));
		if (*next && error == 0)
			next++;
		if (!*next)
			weft_close(server);
		if (weft_wait(worker, UINT64_MAX) < 0 || weft_poll(worker, &event, 1) != 1)
			continue;
		if (event.type == WEFT_EVENT_MESSAGE)
			printf("%.*s\n", (int)event.length, (const char *)event.data);
		else if (event.type == WEFT_EVENT_END)
			weft_confirm(server);
		else if (event.type == WEFT_EVENT_FAILED)
			warnx("%s", (const char *)event.data);
	}
	weft_worker_destroy(worker);
	return weft_link_close(link) < 0 || event.status;
}
