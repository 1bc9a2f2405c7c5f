/*
 * A peer for scripts/soak. It listens, and keeps a few connections to the other hosts going until
 * UNTIL_NS. Then it closes them, and exits on SIGTERM. It listens at the port of the ADDRESS with
 * the index HOST. DEVICE and OWN_ADDRESS are the link's, and may be empty.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft_eal.h>

#include "end.h"

#define OUTGOING_CONNECTIONS 4
#define TICK_NS (20 * MS_NS)
#define STALL_NS (TICK_NS + 30 * MS_NS)

#define BUDGET_BYTES (4 * MESSAGE_LIMIT_BYTES)
#define ARENA_BYTES (MESSAGE_LIMIT_BYTES + MIB)
#define WINDOW_BYTES (256 * KIB)
#define QUEUE_BYTES (64 * KIB)
/* For the link's buffers, code that is paged in, the records, and holes in the heap. */
#define SLACK_BYTES (24 * MIB)

enum argument {
	RECORDS_FD = 1,
	PROCESS,
	SEED,
	TIMEOUT_NS,
	UNTIL_NS,
	DRIVER,
	DEVICE,
	OWN_ADDRESS,
	HOST,
	ADDRESSES,
};

static struct peer peer;
static struct weft_link *network_link;
static struct weft_worker *worker;
static struct weft_endpoint_options endpoint_options;
static char **addresses;
static unsigned host, host_count;
static uint64_t resident_at_start_bytes;
static volatile sig_atomic_t terminated;

static void
note_termination(int signal_number)
{
	terminated = signal_number;
}

static void
must(int status)
{
	if (status < 0)
		errx(1, "%s", weft_last_error());
}

static uint64_t
number(const char *text)
{
	return strtoull(text, NULL, 10);
}

/* getrusage() would count what the parent held before the exec. */
static uint64_t
peak_resident_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	uint64_t kib = 0;

	while (status && !kib && fgets(line, sizeof(line), status))
		if (strncmp(line, "VmHWM:", 6) == 0)
			kib = number(line + 6);
	if (!kib || fclose(status) != 0)
		errx(1, "cannot read VmHWM in /proc/self/status");
	return kib * KIB;
}

static void
record_memory(void)
{
	uint64_t flow_bytes = WINDOW_BYTES + QUEUE_BYTES + SHORT_MESSAGE_BYTES;
	/* The one message more is the original that a send is copying. */
	uint64_t allowed = BUDGET_BYTES + ARENA_BYTES + LOAN_LIMIT_BYTES + MESSAGE_LIMIT_BYTES +
			   2 * flow_bytes * peer.open_count + SLACK_BYTES;

#ifdef __SANITIZE_ADDRESS__
	allowed *= 3; /* shadow, red zones, quarantine, and a heap for each size */
#endif
	if ((int64_t)allowed > peer.records->allowed_bytes)
		peer.records->allowed_bytes = (int64_t)allowed;
	peer.records->grown_bytes = (int64_t)(peak_resident_bytes() - resident_at_start_bytes);
}

static void
record_poll(uint64_t now_ns)
{
	volatile struct records *records = peer.records;

	if (now_ns - records->polled_ns > STALL_NS) {
		if (records->stall_count == RECORDS_MAX)
			errx(1, "no room to record another stall");
		records->stalls[records->stall_count].from_ns = records->polled_ns;
		records->stalls[records->stall_count].to_ns = (int64_t)now_ns;
		records->stall_count++;
	}
	records->polled_ns = (int64_t)now_ns;
}

static void
map_records(int fd)
{
	if (ftruncate(fd, sizeof(struct records)) < 0)
		err(1, "cannot size the records");
	peer.records =
		mmap(NULL, sizeof(struct records), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (peer.records == MAP_FAILED)
		err(1, "cannot map the records");
}

/* A tag has the process's number above, and below it a count of its connects. */
static void
start(const char *driver, const char *device, const char *address, uint64_t process)
{
	static uint8_t arena[ARENA_BYTES];
	struct weft_impairment faults = {
		.size = sizeof(faults),
		.loss = 0.01,
		.reorder = 0.01,
		.duplicate = 0.005,
		.corrupt = 0.002,
		.seed = random_next(&peer.random),
	};
	struct weft_link_options link_options = {
		.size = sizeof(link_options),
		.driver = driver,
		.device = *device ? device : NULL,
		.address = *address ? address : NULL,
		/* An impairment would keep its connections from being lossless. */
		.impairment = strcmp(driver, "shm") != 0 ? &faults : NULL,
	};
	struct weft_worker_options worker_options = {
		.size = sizeof(worker_options),
		.budget_bytes = BUDGET_BYTES,
		.message_limit_bytes = MESSAGE_LIMIT_BYTES,
	};

	endpoint_options = (struct weft_endpoint_options){
		.size = sizeof(endpoint_options),
		.timeout_ns = peer.timeout_ns,
		.window_bytes = WINDOW_BYTES,
		.queue_bytes = QUEUE_BYTES,
		.tag = process << 32,
	};
	must(weft_link_open(&link_options, &network_link));
	must(weft_worker_create(&worker_options, &worker));
	must(weft_arena_attach(worker, arena, sizeof(arena)));
	must(weft_listen(worker, network_link, number(strchr(addresses[host], ':') + 1),
			 &endpoint_options));
}

static void
connect_to_another_host(void)
{
	unsigned target = (host + 1 + random_below(&peer.random, host_count - 1)) % host_count;
	struct weft_endpoint *endpoint;

	endpoint_options.tag++;
	must(weft_endpoint_create(worker, network_link, addresses[target], &endpoint_options,
				  &endpoint));
	end_open(&peer, endpoint, endpoint_options.tag, (int)target);
}

static void
tick(uint64_t now_ns)
{
	if (now_ns < peer.until_ns && peer.outgoing_count < OUTGOING_CONNECTIONS)
		connect_to_another_host();
	for (struct end *end = LIST_FIRST(&peer.ends); end; end = LIST_NEXT(end, entry))
		end_act(end, now_ns);
	record_memory();
	if (now_ns >= peer.until_ns && peer.open_count == 0)
		peer.records->finished_ns = (int64_t)now_ns;
}

static int
poll_once(void)
{
	struct weft_event events[64];
	int count = weft_poll(worker, events, 64);

	for (int i = 0; i < count; i++) {
		if (events[i].type == WEFT_EVENT_ACCEPTED) {
			struct weft_endpoint_info info = { .size = sizeof(info) };

			must(weft_endpoint_info(events[i].endpoint, &info));
			end_open(&peer, events[i].endpoint, info.peer_tag, -1);
		} else {
			end_handle(&events[i]);
		}
	}
	return count;
}

static void
run(void)
{
	uint64_t tick_ns = 0;

	resident_at_start_bytes = peak_resident_bytes();
	peer.records->polled_ns = (int64_t)weft_now_ns();
	peer.records->ready_ns = peer.records->polled_ns;
	while (!terminated || peer.open_count > 0) {
		uint64_t now_ns = weft_now_ns();

		record_poll(now_ns);
		if (now_ns >= tick_ns) {
			tick(now_ns);
			tick_ns = now_ns + TICK_NS;
		}
		if (poll_once() == 0)
			weft_wait(worker, tick_ns - now_ns);
	}
}

int
main(int argc, char **argv)
{
	if (argc < ADDRESSES + 2 || number(argv[HOST]) >= (unsigned)argc - ADDRESSES)
		errx(2,
		     "usage: soak-peer RECORDS_FD PROCESS SEED TIMEOUT_NS UNTIL_NS DRIVER DEVICE "
		     "OWN_ADDRESS HOST ADDRESS ADDRESS...");
	signal(SIGTERM, note_termination);
	addresses = argv + ADDRESSES;
	host_count = argc - ADDRESSES;
	host = number(argv[HOST]);
	peer.random.state = number(argv[SEED]);
	peer.timeout_ns = number(argv[TIMEOUT_NS]);
	peer.until_ns = number(argv[UNTIL_NS]);
	map_records((int)number(argv[RECORDS_FD]));
	make_pattern();

	start(argv[DRIVER], argv[DEVICE], argv[OWN_ADDRESS], number(argv[PROCESS]));
	run();
	weft_worker_destroy(worker);
	must(weft_link_close(network_link));
	weft_eal_stop();
	return 0;
}
