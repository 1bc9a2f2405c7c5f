/*
 * Weft inside a DPDK application, which starts the EAL and launches its lcores by itself.
 * Its second lcore times messages to an echo server, on the first port that the EAL found.
 *
 *   own-eal -l 0,1 --no-huge --no-pci --vdev net_memif0,role=client,socket=echo -- \
 *           198.18.0.1/24 198.18.0.2:7
 *
 * It calls DPDK, so it is compiled with `pkg-config --cflags --libs weft libdpdk`.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include <weft.h>

#define ECHOES 100

struct job {
	struct weft_link *link;
	const char *server;
};

static struct weft_event
await(struct weft_worker *worker, enum weft_event_type type)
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

static int
time_echoes(void *argument)
{
	const struct job *job = argument;
	struct weft_worker *worker;
	struct weft_endpoint *server;
	uint64_t best_cycles = UINT64_MAX;

	if (weft_worker_create(NULL, &worker) < 0 ||
	    weft_endpoint_create(worker, job->link, job->server, NULL, &server) < 0)
		errx(1, "%s", weft_last_error());
	for (int i = 0; i < ECHOES; i++) {
		uint64_t sent = rte_get_tsc_cycles();
		int error = weft_send(server, &sent, sizeof(sent), WEFT_COPY);

		if (error < 0)
			errx(1, "cannot send: %s", strerror(-error));

		struct weft_event echo = await(worker, WEFT_EVENT_MESSAGE);
		uint64_t cycles = rte_get_tsc_cycles() - sent;

		if (echo.length != sizeof(sent) || memcmp(echo.data, &sent, sizeof(sent)) != 0)
			errx(1, "the reply is not an echo");
		best_cycles = RTE_MIN(best_cycles, cycles);
	}
	weft_close(server);
	await(worker, WEFT_EVENT_CLOSED);
	weft_worker_destroy(worker);
	printf("%d echoes on lcore %u, the fastest in %.1f us\n", ECHOES, rte_lcore_id(),
	       1e6 * (double)best_cycles / (double)rte_get_tsc_hz());
	return 0;
}

int
main(int argc, char **argv)
{
	int taken = rte_eal_init(argc, argv);

	if (taken < 0)
		errx(1, "the EAL cannot start: %s", rte_strerror(rte_errno));
	if (argc - taken != 3)
		errx(2, "usage: own-eal EAL_OPTION... -- ADDRESS SERVER:PORT");

	unsigned lcore = rte_get_next_lcore(rte_lcore_id(), true, true);
	char device[RTE_ETH_NAME_MAX_LEN];

	if (rte_lcore_count() < 2 || rte_eth_dev_count_avail() == 0 ||
	    rte_eth_dev_get_name_by_port(rte_eth_find_next(0), device) < 0)
		errx(2, "the EAL's options must give two lcores and a port");

	/* Weft finds the EAL running. It configures and starts the port, which must be unused. */
	struct weft_link_options options = {
		.size = sizeof(options),
		.driver = "ethdev",
		.device = device,
		.address = argv[taken + 1],
	};
	struct job job = { .server = argv[taken + 2] };

	if (weft_link_open(&options, &job.link) < 0)
		errx(1, "%s", weft_last_error());
	if (rte_eal_remote_launch(time_echoes, &job, lcore) < 0)
		errx(1, "cannot launch lcore %u", lcore);
	rte_eal_mp_wait_lcore();

	/*
	 * Weft never stops an EAL that it did not start. This leaves that to the exit too, as DPDK
	 * 22.11's rte_eal_cleanup() can crash its interrupt thread just after a port has closed.
	 */
	return weft_link_close(job.link) < 0;
}
