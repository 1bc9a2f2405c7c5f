#include "app/perf/run/meter.h"

#include <string.h>
#include <unistd.h>

#define REQUEST_POLL_US 500

void
meter_init(struct meter *meter)
{
	memset(meter, 0, sizeof(*meter));
	pthread_mutex_init(&meter->owner, NULL);
	pthread_mutex_init(&meter->requester, NULL);
}

void
meter_claim(struct meter *meter)
{
	pthread_mutex_lock(&meter->owner);
}

void
meter_release(struct meter *meter)
{
	pthread_mutex_unlock(&meter->owner);
}

void
meter_request(struct meter *meter, lcore_request *function, void *argument)
{
	pthread_mutex_lock(&meter->requester);
	meter->argument = argument;
	meter->request = function;
	while (meter->request) {
		if (pthread_mutex_trylock(&meter->owner) == 0) {
			meter_serve(meter);
			pthread_mutex_unlock(&meter->owner);
		} else {
			usleep(REQUEST_POLL_US);
		}
	}
	pthread_mutex_unlock(&meter->requester);
}

static void
add_to_sum(struct meter *meter, void *sum)
{
	reading_add(sum, &meter->finished);
	if (meter->add_current)
		meter->add_current(meter->end, sum);
}

void
meters_read(struct meter *meters, unsigned count, struct reading *sum)
{
	memset(sum, 0, sizeof(*sum));
	while (count-- > 0) {
		sum->running_ns = 0;
		meter_request(&meters[count], add_to_sum, sum);
	}
}

void
reading_add(struct reading *sum, const struct reading *part)
{
	tally_add(&sum->tally, part->tally);
	sum->retransmissions += part->retransmissions;
	sum->running_ns += part->running_ns;
	histogram_add(&sum->round_trips_ns, &part->round_trips_ns);
}

void
reading_subtract(struct reading *sum, const struct reading *part)
{
	sum->tally = tally_since(sum->tally, part->tally);
	sum->retransmissions -= part->retransmissions;
	sum->running_ns -= part->running_ns;
	histogram_subtract(&sum->round_trips_ns, &part->round_trips_ns);
}
