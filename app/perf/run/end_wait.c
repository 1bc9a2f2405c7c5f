#include "app/perf/run/end_state.h"

#include <sched.h>

#include "app/perf/control/line.h"
#include "app/perf/run/meter.h"
#include "app/perf/run/patience.h"
#include "app/perf/run/rounds.h"

/* Seldom enough to cost raw nothing. */
#define LINE_POLL_NS MS_NS

#define CONNECT_WAIT_NS (10 * MS_NS)

static void
keep_line_going(struct end *end, uint64_t now_ns)
{
	struct carrier *carrier = end->carrier;

	if (carrier && (carrier == end->weft || now_ns < end->next_poll_ns))
		return;
	if (end->weft)
		weft_carrier_poll(end->weft);
	else
		line_poll(end->station->line);
	if (carrier && carrier->ops->after_poll)
		carrier->ops->after_poll(carrier);
	end->next_poll_ns = now_ns + LINE_POLL_NS;
}

void
end_look_around(struct end *end)
{
	const struct station *station = end->station;

	meter_serve(station->meter);
	if (!station->line)
		return;

	uint64_t now_ns = weft_now_ns();

	keep_line_going(end, now_ns);
	if (end->seen_messages != end->traffic.tally.received) {
		end->seen_messages = end->traffic.tally.received;
		end->arrival_ns = now_ns;
	}
	if (station->role == ROLE_SERVER && station->crew->stopped)
		control_fail(station->control, STATUS_FAILED, "it has been stopped");
	if (station->role == ROLE_SERVER && now_ns > end->expiry_ns)
		control_fail(station->control, STATUS_FAILED,
			     "the test has far outlasted its time");
}

bool
end_wait_until(struct end *end, end_condition *met, const char *what)
{
	struct patience patience = patience_begin(&end->traffic.tally);

	for (;;) {
		end_look_around(end);
		if (!patience_lasts(&patience, end->station, what))
			return false;
		if (met(end))
			return true;
		if (end->carrier)
			for (unsigned i = 0; i < TURNS_PER_LOOK; i++)
				end->carrier->ops->turn(end->carrier);
		else if (end->station->line && !end->weft)
			weft_wait(end->station->line->worker, CONNECT_WAIT_NS);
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
end_tell(struct end *end, struct note note)
{
	const struct station *station = end->station;

	if (station->line)
		line_tell(station->line, &note);
	else
		control_post(station->control, station->role, &note);
	end->next_poll_ns = 0;
}

static bool
note_came(struct end *end)
{
	return control_take(end->station->control, end->station->role, &end->heard);
}

bool
end_hear(struct end *end)
{
	return end_wait_until(end, note_came, "the other end");
}

bool
end_swap(struct end *end, struct note note)
{
	end_tell(end, note);
	return end_hear(end);
}

bool
end_meet(struct end *end)
{
	return end_swap(end, (struct note){ 0 });
}

bool
end_finish_together(struct end *end, struct carrier *carrier, end_condition *met, const char *what)
{
	end_set_carrier(end, carrier);

	bool finished = end_wait_until(end, met, what) && end_meet(end);

	end_set_carrier(end, NULL);
	return finished;
}
