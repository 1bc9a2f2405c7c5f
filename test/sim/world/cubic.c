#include "test/sim/world/cubic.h"

#include <math.h>
#include <stdlib.h>

#include "test/sim/world/host.h"

#define RING_PACKETS 65536
#define INITIAL_PACKETS 10
#define BETA 0.7
#define C 0.4
#define HYSTART_DELAY_NS (4 * MS_NS)

struct cubic {
	struct timer timer;
	struct line *bottleneck;
	uint64_t path_rtt_ns;
	double cwnd; /* packets */
	double packet_ns; /* the pace */
	uint64_t next_send_ns;
	double peak; /* the cwnd before the last cut; 0 in slow start */
	double reno_cwnd;
	uint64_t cut_ns;
	double plateau_s; /* from the cut until the cwnd is back at its peak */
	uint64_t oldest;
	uint64_t end;
	struct cubic_packet {
		uint64_t sent_ns;
		uint64_t news_ns; /* when the sender learns its fate */
		bool lost;
	} ring[RING_PACKETS];
};

static void
cut(struct cubic *cubic, double share)
{
	cubic->peak = cubic->cwnd;
	cubic->cut_ns = world.now_ns;
	cubic->plateau_s = cbrt(cubic->cwnd * (1 - share) / C);
	cubic->cwnd = cubic->reno_cwnd = MAX(2, cubic->cwnd * share);
}

static void
grow(struct cubic *cubic)
{
	double age_s = (double)(world.now_ns - cubic->cut_ns) / SECOND_NS;
	double target = cubic->peak + C * pow(age_s - cubic->plateau_s, 3);

	cubic->reno_cwnd += 3 * (1 - BETA) / (1 + BETA) / cubic->cwnd;
	target = MIN(MAX(target, cubic->reno_cwnd), 1.5 * cubic->cwnd);
	cubic->cwnd += MAX(0, target - cubic->cwnd) / cubic->cwnd;
}

static void
take_news(struct cubic *cubic)
{
	const struct cubic_packet *packet = &cubic->ring[cubic->oldest++ % RING_PACKETS];
	uint64_t rtt_ns = world.now_ns - packet->sent_ns;

	if (packet->lost) {
		if (packet->sent_ns > cubic->cut_ns)
			cut(cubic, BETA);
	} else if (cubic->peak) {
		grow(cubic);
	} else if (rtt_ns > cubic->path_rtt_ns + MAX(HYSTART_DELAY_NS, cubic->path_rtt_ns / 8)) {
		cut(cubic, 1);
	} else {
		cubic->cwnd++;
	}
	cubic->packet_ns = (double)rtt_ns / cubic->cwnd / (cubic->peak ? 1.2 : 2);
}

static void
send_packet(struct cubic *cubic)
{
	struct line *line = cubic->bottleneck;
	bool lost = !line_has_room(line, DATAGRAM_BYTES);
	uint64_t left_ns = lost ? line->free_at_ns : line_pass(line, DATAGRAM_BYTES);

	cubic->ring[cubic->end++ % RING_PACKETS] =
		(struct cubic_packet){ world.now_ns, left_ns + cubic->path_rtt_ns, lost };
	/* An uneven pace keeps flows from locking into a phase in which one takes every loss. */
	cubic->next_send_ns =
		world.now_ns + (uint64_t)(cubic->packet_ns * (double)between(50, 150) / 100);
}

static uint64_t
next_send_ns(const struct cubic *cubic)
{
	bool has_window = (double)(cubic->end - cubic->oldest) < MIN(cubic->cwnd, RING_PACKETS);

	return has_window ? cubic->next_send_ns : NEVER;
}

static uint64_t
next_news_ns(const struct cubic *cubic)
{
	return cubic->oldest == cubic->end ? NEVER
					   : cubic->ring[cubic->oldest % RING_PACKETS].news_ns;
}

static void
take_turn(struct timer *timer)
{
	struct cubic *cubic = container_of(timer, struct cubic, timer);

	while (next_news_ns(cubic) <= world.now_ns)
		take_news(cubic);
	if (next_send_ns(cubic) <= world.now_ns)
		send_packet(cubic);
	timer_set(timer, RTE_MIN(next_news_ns(cubic), next_send_ns(cubic)));
}

struct cubic *
cubic_start(struct line *bottleneck, uint64_t rtt_ns)
{
	struct cubic *cubic = new_zeroed(sizeof(*cubic));

	cubic->timer.fire = take_turn;
	cubic->bottleneck = bottleneck;
	cubic->path_rtt_ns = rtt_ns;
	cubic->cwnd = INITIAL_PACKETS;
	timer_set(&cubic->timer, world.now_ns);
	return cubic;
}

void
cubic_stop(struct cubic *cubic)
{
	timer_set(&cubic->timer, NEVER);
	free(cubic);
}
