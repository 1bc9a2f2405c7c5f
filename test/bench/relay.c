/* An emulated path between two TUN devices, for kernels without netem. doc/paths.md has the model.
 *
 * The relay makes the devices `near` and `far`. Its clock starts at the first byte of its input, so
 * that the caller can first move them to their namespaces. It stops when its input ends, or after
 * SECONDS. For each packet from near to far it prints three times in ns: when the packet came, how
 * long it queued (-1 if the queue was full), and how late the relay delivered it. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "support/random.h"

#define NS_PER_SECOND INT64_C(1000000000)
#define MTU 1500
/* Packets read or written in one turn, so that a burst one way does not hold up the other way. */
#define BATCH 16
/* The shortest sleep. A wakeup for each packet would take a whole core at 500 Mb/s. */
#define TICK_NS 50000

/* The arguments, in order. Rates count IP packets. */
enum setting {
	SECONDS,
	SEED,
	BITS_PER_SECOND,
	RTT_SECONDS,
	QUEUE_BYTES,
	JITTER_SECONDS,
	LOSS,
	STEP_SECONDS,
	LATER_BITS_PER_SECOND,
	LATER_RTT_SECONDS,
	SETTINGS
};

struct packet {
	struct packet *next;
	int64_t arrival_ns, queued_ns, due_ns;
	size_t length;
	uint8_t bytes[];
};

struct direction {
	int from, to;
	bool logs;
	struct random random;
	/* When the bottleneck will have sent all that is in its queue. */
	int64_t idle_ns;
	/* The packets on their way, oldest first. */
	struct packet *head, *tail;
};

static double settings[SETTINGS];
static int64_t start_ns;

static int64_t
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec - start_ns;
}

static int64_t
to_ns(double seconds)
{
	return (int64_t)(seconds * NS_PER_SECOND);
}

static double
random_fraction(struct random *random)
{
	return (double)(random_next(random) >> 11) * 0x1p-53;
}

static void
log_packet(const struct direction *direction, int64_t arrival_ns, int64_t queued_ns,
	   int64_t late_ns)
{
	if (direction->logs)
		printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", arrival_ns, queued_ns, late_ns);
}

/* A packet's whole schedule is fixed as it arrives, so a late wakeup costs the path no capacity. */
static void
admit(struct direction *direction, const uint8_t *bytes, size_t length)
{
	int64_t arrival_ns = now_ns();
	bool stepped = arrival_ns >= to_ns(settings[STEP_SECONDS]);
	double bytes_per_second = settings[stepped ? LATER_BITS_PER_SECOND : BITS_PER_SECOND] / 8;
	double delay_seconds = settings[stepped ? LATER_RTT_SECONDS : RTT_SECONDS] / 2;
	int64_t queued_ns = MAX(direction->idle_ns - arrival_ns, 0);
	/* Both are drawn for every packet, so that the nth packet of any run draws the same. */
	bool lost = random_fraction(&direction->random) < settings[LOSS];
	double jitter_seconds = random_fraction(&direction->random) * settings[JITTER_SECONDS];

	if (lost)
		return;
	if (queued_ns > to_ns(settings[QUEUE_BYTES] / bytes_per_second)) {
		log_packet(direction, arrival_ns, -1, 0);
		return;
	}

	struct packet *packet = malloc(sizeof(*packet) + length);

	if (!packet)
		err(EXIT_FAILURE, NULL);
	direction->idle_ns = arrival_ns + queued_ns + to_ns((double)length / bytes_per_second);
	*packet = (struct packet){
		.arrival_ns = arrival_ns,
		.queued_ns = queued_ns,
		.due_ns = direction->idle_ns + to_ns(delay_seconds + jitter_seconds),
		.length = length,
	};
	memcpy(packet->bytes, bytes, length);
	if (direction->head) {
		packet->due_ns = MAX(packet->due_ns, direction->tail->due_ns);
		direction->tail->next = packet;
	} else {
		direction->head = packet;
	}
	direction->tail = packet;
}

static void
receive(struct direction *direction)
{
	uint8_t bytes[MTU];
	ssize_t length;

	for (int i = 0; i < BATCH && (length = read(direction->from, bytes, MTU)) > 0; i++)
		admit(direction, bytes, (size_t)length);
}

/* Returns when the next packet is due. */
static int64_t
deliver(struct direction *direction)
{
	for (int i = 0; direction->head; i++) {
		struct packet *packet = direction->head;
		int64_t late_ns = now_ns() - packet->due_ns;

		if (late_ns < 0 || i == BATCH)
			return packet->due_ns;
		if (write(direction->to, packet->bytes, packet->length) < 0)
			err(EXIT_FAILURE, "cannot deliver a packet");
		log_packet(direction, packet->arrival_ns, packet->queued_ns, late_ns);
		direction->head = packet->next;
		free(packet);
	}
	return INT64_MAX;
}

static void
relay(struct direction *forward, struct direction *back)
{
	struct pollfd inputs[] = {
		{ forward->from, POLLIN },
		{ back->from, POLLIN },
		{ STDIN_FILENO, POLLHUP },
	};
	int64_t end_ns = to_ns(settings[SECONDS]);

	while (now_ns() < end_ns && !inputs[2].revents) {
		int64_t forward_ns = deliver(forward), back_ns = deliver(back);
		int64_t left_ns = MIN(MIN(forward_ns, back_ns), end_ns) - now_ns();
		int64_t wait_ns = left_ns > 0 ? MAX(left_ns, TICK_NS) : 0;
		struct timespec wait = { wait_ns / NS_PER_SECOND, wait_ns % NS_PER_SECOND };

		if (ppoll(inputs, 3, &wait, NULL) < 0)
			err(EXIT_FAILURE, "ppoll");
		if ((inputs[0].revents | inputs[1].revents) & POLLERR)
			errx(EXIT_FAILURE, "a device is down");
		if (inputs[0].revents)
			receive(forward);
		if (inputs[1].revents)
			receive(back);
	}
}

/* The device offers no offloads, so the kernel cuts every batch into packets before the relay. */
static int
make_device(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };
	int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (device < 0 || ioctl(device, TUNSETIFF, &request) < 0)
		err(EXIT_FAILURE, "cannot make the TUN device %s", name);
	return device;
}

static void
read_settings(int argc, char **argv)
{
	if (argc != SETTINGS + 1)
		errx(2, "usage: relay SECONDS SEED RATE RTT QUEUE JITTER LOSS STEP LATER_RATE "
			"LATER_RTT, in seconds, bits a second and bytes");
	for (int i = 0; i < SETTINGS; i++) {
		const char *word = argv[i + 1];
		double least = i == BITS_PER_SECOND || i == LATER_BITS_PER_SECOND ? 1 : 0;
		char *end;

		settings[i] = strtod(word, &end);
		if (end == word || *end || !(settings[i] >= least))
			errx(2, "%s is not a number of at least %g", word, least);
	}
}

static void
discard_packets(struct direction *direction)
{
	while (direction->head) {
		struct packet *packet = direction->head;

		direction->head = packet->next;
		free(packet);
	}
}

int
main(int argc, char **argv)
{
	read_settings(argc, argv);

	int near = make_device("near"), far = make_device("far");
	struct random seeds = { (uint64_t)settings[SEED] };
	struct direction forward = { near, far, true, { random_next(&seeds) } };
	struct direction back = { far, near, false, { random_next(&seeds) } };

	/* A path does not wait for a CPU. Where this is refused, the log shows what it costs. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	prctl(PR_SET_TIMERSLACK, 1);
	getchar();
	start_ns = now_ns();
	relay(&forward, &back);
	discard_packets(&forward);
	discard_packets(&back);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
