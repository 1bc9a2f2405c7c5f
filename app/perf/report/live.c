#include "app/perf/report/live.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <weft.h>

#include "app/perf/report/results.h"

#define PAUSE_MAX_NS (20 * MS_NS)
#define PERIOD_MIN_NS (10 * MS_NS)

struct live {
	struct meter *meters;
	unsigned count;
	uint64_t period_ns;
	pthread_t thread;
	atomic_bool stopping;
	struct reading before;
	struct reading interval;
};

static void
pause_for(uint64_t duration_ns)
{
	usleep(MIN(duration_ns, PAUSE_MAX_NS) / US_NS);
}

static void
print_heading(void)
{
	fprintf(stderr, "%15s %11s %8s %11s %8s %9s %9s %8s\n", "seconds", "sent/s", "Gb/s",
		"received/s", "Gb/s", "p50 us", "p99 us", "retrans");
}

static void
print_interval(const struct reading *interval, uint64_t from_ns, uint64_t to_ns)
{
	const struct tally *tally = &interval->tally;
	struct rate sent =
		rate_of((struct volume){ tally->sent, tally->sent_bytes }, interval->running_ns);
	struct rate received = rate_of((struct volume){ tally->received, tally->received_bytes },
				       interval->running_ns);
	struct figures figures;
	char round_trips[64];

	figures_set_round_trips(&figures, &interval->round_trips_ns);
	if (histogram_count(&interval->round_trips_ns) > 0)
		snprintf(round_trips, sizeof(round_trips), "%9.2f %9.2f",
			 (double)figures.rtt_p50_ns / US_NS, (double)figures.rtt_p99_ns / US_NS);
	else
		snprintf(round_trips, sizeof(round_trips), "%9s %9s", "-", "-");
	fprintf(stderr, "%7.2f-%-7.2f %11.0f %8.3f %11.0f %8.3f %s %8" PRIu64 "\n",
		(double)from_ns / SECOND_NS, (double)to_ns / SECOND_NS, sent.msgs_per_s,
		sent.gbit_per_s, received.msgs_per_s, received.gbit_per_s, round_trips,
		interval->retransmissions);
}

static void
follow_test(struct live *live, uint64_t began_ns)
{
	uint64_t printed_ns = 0;

	meters_read(live->meters, live->count, &live->before);
	while (!live->stopping && live->meters->began_ns == began_ns) {
		uint64_t age_ns = weft_now_ns() - began_ns;
		uint64_t due_ns = (printed_ns / live->period_ns + 1) * live->period_ns;

		if (age_ns < due_ns) {
			pause_for(due_ns - age_ns);
			continue;
		}
		meters_read(live->meters, live->count, &live->interval);
		reading_subtract(&live->interval, &live->before);
		reading_add(&live->before, &live->interval);
		/* A test's verdict waits for this lock, so no line can follow the verdict. */
		flockfile(stderr);
		if (live->meters->began_ns == began_ns) {
			if (printed_ns == 0)
				print_heading();
			print_interval(&live->interval, printed_ns, age_ns);
		}
		funlockfile(stderr);
		printed_ns = age_ns;
	}
}

static void *
run(void *argument)
{
	struct live *live = argument;

	while (!live->stopping) {
		uint64_t began_ns = live->meters->began_ns;

		if (began_ns)
			follow_test(live, began_ns);
		else
			pause_for(live->period_ns);
	}
	return NULL;
}

struct live *
live_start(struct meter *meters, unsigned count, uint64_t period_ns)
{
	if (period_ns == 0)
		return NULL;

	struct live *live = calloc(1, sizeof(*live));

	if (live) {
		live->meters = meters;
		live->count = count;
		live->period_ns = MAX(period_ns, PERIOD_MIN_NS);
		if (pthread_create(&live->thread, NULL, run, live) == 0)
			return live;
	}
	free(live);
	warnx("cannot start a thread for the live figures");
	return NULL;
}

void
live_stop(struct live *live)
{
	if (!live)
		return;
	live->stopping = true;
	pthread_join(live->thread, NULL);
	free(live);
}
