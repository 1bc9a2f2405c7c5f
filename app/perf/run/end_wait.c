#include "app/perf/run/end_state.h"

#include <sched.h>

#include "app/perf/control/control_channel.h"
#include "app/perf/run/meter.h"
#include "app/perf/run/rounds.h"
#include "app/perf/run/stall_watchdog.h"

/* How often raw's slices poll the control channel: seldom enough to cost raw nothing. */
#define CHANNEL_POLL_NS MS_NS

#define CONNECT_WAIT_NS (10 * MS_NS)

static void
poll_control_channel(struct end *end, uint64_t now_ns)
{
	struct carrier *carrier = end->carrier;

	if (carrier && (carrier == end->weft || now_ns < end->next_poll_ns))
		return;
	if (end->weft)
		weft_carrier_poll(end->weft);
	else
		control_channel_poll(end->test->channel);
	if (carrier && carrier->ops->after_poll)
		carrier->ops->after_poll(carrier);
	end->next_poll_ns = now_ns + CHANNEL_POLL_NS;
}

void
end_housekeeping(struct end *end)
{
	const struct test_context *test = end->test;

	meter_serve(test->meter);
	if (!test->channel)
		return;

	uint64_t now_ns = weft_now_ns();

	poll_control_channel(end, now_ns);
	if (end->seen_messages != end->traffic.tally.received) {
		end->seen_messages = end->traffic.tally.received;
		end->arrival_ns = now_ns;
	}
	if (test->role == ROLE_SERVER && test->stop_flags->stopped)
		control_fail(test->control, STATUS_FAILED, "it has been stopped");
	if (test->role == ROLE_SERVER && now_ns > end->expiry_ns)
		control_fail(test->control, STATUS_FAILED, "the test has far outlasted its time");
}

bool
end_wait_until(struct end *end, end_condition *met, const char *what)
{
	struct stall_watchdog watchdog = stall_watchdog_start(&end->traffic.tally);

	for (;;) {
		end_housekeeping(end);
		if (!stall_watchdog_check(&watchdog, end->test, what))
			return false;
		if (met(end))
			return true;
		if (end->carrier)
			for (unsigned i = 0; i < TURNS_PER_CHECK; i++)
				end->carrier->ops->turn(end->carrier);
		else if (end->test->channel && !end->weft)
			weft_wait(end->test->channel->worker, CONNECT_WAIT_NS);
		else
			sched_yield();
	}
}

void
end_set_carrier(struct end *end, struct carrier *carrier)
{
	end->carrier = carrier;
	end->next_poll_ns = 0;
}

void
end_send(struct end *end, struct control_message message)
{
	const struct test_context *test = end->test;

	if (test->channel)
		control_channel_send(test->channel, &message);
	else
		control_post(test->control, test->role, &message);
	end->next_poll_ns = 0;
}

static bool
message_came(struct end *end)
{
	return control_take(end->test->control, end->test->role, &end->peer_message);
}

bool
end_receive(struct end *end)
{
	return end_wait_until(end, message_came, "the other end");
}

bool
end_exchange(struct end *end, struct control_message message)
{
	end_send(end, message);
	return end_receive(end);
}

bool
end_barrier(struct end *end)
{
	return end_exchange(end, (struct control_message){ 0 });
}

bool
end_finish_together(struct end *end, struct carrier *carrier, end_condition *met, const char *what)
{
	end_set_carrier(end, carrier);

	bool finished = end_wait_until(end, met, what) && end_barrier(end);

	end_set_carrier(end, NULL);
	return finished;
}
