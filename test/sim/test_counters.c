/* What an endpoint's counters say of why its sender is slow. */
#include <string.h>

#include <weft_counters.h>

#include "test/sim/scenario.h"

#define PHASE_NS (20 * MS_NS)

static uint64_t
own(const struct party *party, const char *name)
{
	struct weft_counter counters[64];
	unsigned count = weft_endpoint_counters(party->endpoint, counters, RTE_DIM(counters)),
		 i = 0;

	while (i < count && strcmp(counters[i].name, name) != 0)
		i++;
	require(i < count, "there is no counter %s", name);
	return counters[i].value;
}

/* A worker knows the time only when it polls, which a message makes it do. */
static void
expect_mostly(struct party *party, const char *name)
{
	uint64_t before_ns = own(party, name);

	run_for(PHASE_NS);
	expect_that(party_send(party->peer, 1, WEFT_COPY), ==, 0);
	run_for(PHASE_NS / 20);
	expect_that(own(party, name) - before_ns, >, PHASE_NS / 10 * 9);
	expect_that(own(party, name) - before_ns, <, PHASE_NS / 10 * 11);
}

static void
each_hold_is_timed_and_outlasts_an_idle_spell(void)
{
	for (unsigned priority = 0; priority < 2; priority++, start_over()) {
		struct party *party = connected_pair(ENDPOINT());

		party->peer_host->bottleneck =
			(struct line){ .bits_per_second = GBIT, .queue_bytes = MIB };
		expect_mostly(party, "held_by_application_ns");
		STREAM(party, .count = 10000, .length = 1000, .flags = priority);
		expect_mostly(party, "held_by_congestion_ns");
		party->peer->habits.dawdle_ns = NEVER;
		party_pause(party->peer, priority);
		run_until(own(party, "held_by_credit_ns") > MS_NS, SECOND_NS);
		expect_that(own(party->peer, priority ? "high_unread_bytes" : "low_unread_bytes"),
			    >, 10000);

		uint64_t credit_ns = own(party, "held_by_credit_ns");

		run_for(PHASE_NS);
		party_resume(party->peer, priority);
		run_until(party_delivered(party), SECOND_NS);
		expect_that(own(party, "held_by_credit_ns") - credit_ns, >=, PHASE_NS);
		credit_ns = own(party, "held_by_credit_ns");
		run_for(TIMEOUT_NS);
		expect(!own(party, "low_window_bytes") && !own(party, "high_window_bytes"));
		expect_that(own(party, "held_by_credit_ns") - credit_ns, <=, MS_NS);
		expect_that(own(party, "held_by_application_ns"), >, TIMEOUT_NS / 2);
	}
}

static void
retransmissions_are_the_endpoints_own(void)
{
	struct party *lossy = connected_pair(ENDPOINT());
	struct party *clean = connected(lossy->app, lossy->peer->app, ENDPOINT());

	RULE(DROP, .types = SEGMENTS, .limit = 3);
	expect_that(party_send(lossy, 100, WEFT_COPY), ==, 0);
	run_until(party_delivered(lossy), SECOND_NS);
	expect(own(lossy, "retransmissions") == 3 && own(clean, "retransmissions") == 0);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(each_hold_is_timed_and_outlasts_an_idle_spell, 2),
		SCENARIO(retransmissions_are_the_endpoints_own, 1),
	};

	return scenarios_run("counters", scenarios, RTE_DIM(scenarios));
}
