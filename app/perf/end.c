#include "end.h"

#include <sched.h>

#include "patience.h"
#include "rounds.h"

struct end {
	const struct station *station;
	struct end_record *record;
	struct station plain_station;
	struct carrier *weft;
	struct carrier *plain;
	struct carrier *raw;
	struct carrier *carrier; /* the one that is turned while waiting, or NULL */
	struct note heard; /* the other end's last note */
	struct tally before; /* as the slice began */
	uint64_t deadline_ns;
	uint64_t awaited_messages;
	struct traffic traffic;
};

/* Waiting. Each function returns false if the run has failed. */

typedef bool condition(struct end *end);

static bool
wait_until(struct end *end, condition *met, const char *what)
{
	struct patience patience = patience_begin(&end->traffic.tally);

	while (patience_lasts(&patience, end->station, what)) {
		if (met(end))
			return true;
		if (end->carrier)
			for (unsigned i = 0; i < TURNS_PER_LOOK; i++)
				end->carrier->ops->turn(end->carrier);
		else
			sched_yield();
	}
	return false;
}

static bool
note_came(struct end *end)
{
	return control_take(end->station->control, end->station->role, &end->heard);
}

static bool
time_is_up(struct end *end)
{
	return end->traffic.tally.sent > end->before.sent && weft_now_ns() >= end->deadline_ns;
}

static bool
all_arrived(struct end *end)
{
	return end->traffic.tally.received - end->before.received >= end->awaited_messages;
}

static bool
settled(struct end *end)
{
	return end->carrier->ops->settled(end->carrier);
}

static bool
connected(struct end *end)
{
	return weft_carrier_connected(end->carrier);
}

static bool
closed(struct end *end)
{
	return weft_carrier_closed(end->carrier);
}

static void
tell(struct end *end, struct note note)
{
	control_post(end->station->control, end->station->role, &note);
}

static bool
hear(struct end *end)
{
	return wait_until(end, note_came, "the other end");
}

static bool
meet(struct end *end)
{
	tell(end, (struct note){ 0 });
	return hear(end);
}

/* Turns a carrier until a condition holds at both ends, since each may need the other's answers. */
static bool
finish_together(struct end *end, struct carrier *carrier, condition *met, const char *what)
{
	end->carrier = carrier;

	bool finished = wait_until(end, met, what) && meet(end);

	end->carrier = NULL;
	return finished;
}

/* One slice. Its time runs from the start until the receiver has the last message. */

static bool
lead_traffic(struct end *end, uint64_t duration_ns, struct slice *slice)
{
	uint64_t start_ns = weft_now_ns();

	end->deadline_ns = start_ns + duration_ns;
	end->traffic.sending = true;
	end->carrier->ops->start(end->carrier, start_ns);
	if (!wait_until(end, time_is_up, "room to send"))
		return false;
	end->traffic.sending = false;
	end->awaited_messages = end->traffic.tally.sent - end->before.sent;
	tell(end, (struct note){ .messages = end->awaited_messages });

	if (end->station->settings->mode == MODE_STREAM) {
		if (!hear(end))
			return false;
		slice->messages = end->heard.messages;
		slice->elapsed_ns = end->heard.duration_ns;
		return true;
	}
	if (!wait_until(end, all_arrived, "replies"))
		return false;
	slice->messages = end->awaited_messages;
	slice->elapsed_ns = weft_now_ns() - start_ns;
	return hear(end);
}

static bool
follow_traffic(struct end *end)
{
	uint64_t start_ns = weft_now_ns();

	if (!hear(end))
		return false;
	end->awaited_messages = end->heard.messages;
	if (!wait_until(end, all_arrived, "messages"))
		return false;
	tell(end, (struct note){
			  .messages = end->traffic.tally.received - end->before.received,
			  .duration_ns = weft_now_ns() - start_ns,
		  });
	return true;
}

static void
record_tally(struct end *end, enum slice_kind kind)
{
	struct tally *sum = &end->record->tallies[kind];

	sum->sent += end->traffic.tally.sent - end->before.sent;
	sum->received += end->traffic.tally.received - end->before.received;
	sum->wrong += end->traffic.tally.wrong - end->before.wrong;
}

/*
 * Both ends know the kind and have stopped polling, so whatever the last slice left on the link is
 * there to be cleared. The server's `duration_ns` and `slice` are unused.
 */
static bool
run_slice(struct end *end, enum slice_kind kind, uint64_t duration_ns, struct slice *slice)
{
	const struct settings *settings = end->station->settings;
	struct carrier *carrier = kind == SLICE_RAW	? end->raw
				  : kind == SLICE_PLAIN ? end->plain
							: end->weft;

	end->before = end->traffic.tally;
	memset(&end->traffic.round_trips_ns, 0, sizeof(end->traffic.round_trips_ns));
	if (settings->lossy && kind != SLICE_RAW)
		weft_carrier_set_loss(carrier, kind == SLICE_LOSS_FREE ? 0 : settings->loss);
	carrier->ops->prepare(carrier);
	if (!meet(end))
		return false;

	end->carrier = carrier;

	bool finished = end->station->role == ROLE_CLIENT ? lead_traffic(end, duration_ns, slice)
							  : follow_traffic(end);

	/* Only after this meeting does the server know that it has no more replies to send. */
	finished =
		finished && meet(end) && finish_together(end, carrier, settled, "acknowledgements");
	record_tally(end, kind);
	return finished;
}

/* The run */

static bool
run_counted_slice(struct end *end, const struct note *plan, struct slice *slice)
{
	uint64_t before = weft_carrier_retransmissions(end->weft);
	bool finished = run_slice(end, plan->slice_kind, plan->duration_ns, slice);

	if (plan->slice_kind == SLICE_HEADLINE && !plan->warm_up)
		end->record->retransmissions += weft_carrier_retransmissions(end->weft) - before;
	return finished;
}

static bool
lead_slice(void *context, const struct note *plan, struct slice *slice)
{
	struct end *end = context;

	slice->round_trips_ns = &end->traffic.round_trips_ns;
	tell(end, *plan);
	return hear(end) && run_counted_slice(end, plan, slice);
}

static bool
lead(struct end *end)
{
	if (!rounds_run(end->station->settings, end->station->control, lead_slice, end,
			end->record->figures))
		return false;
	tell(end, (struct note){ .slice_kind = NO_MORE_SLICES });
	return hear(end);
}

static bool
follow(struct end *end)
{
	while (meet(end)) {
		struct note plan = end->heard;
		struct slice unused;

		if (plan.slice_kind == NO_MORE_SLICES)
			return true;
		if (!run_counted_slice(end, &plan, &unused))
			break;
	}
	return false;
}

static bool
open_carrier(struct end *end, const struct station *station, struct carrier **carrier)
{
	uint16_t port = 0;

	if (station->role == ROLE_SERVER)
		*carrier = weft_carrier_create(station, &end->traffic, &port);
	tell(end, (struct note){ .port = port });
	if (!hear(end))
		return false;
	if (station->role == ROLE_CLIENT)
		*carrier = weft_carrier_create(station, &end->traffic, &end->heard.port);
	return meet(end) && finish_together(end, *carrier, connected, "its connections");
}

static bool
open_end(struct end *end)
{
	const struct station *station = end->station;

	if (!traffic_init(&end->traffic, station->settings, station->role))
		return control_fail(station->control, STATUS_FAILED,
				    "out of memory for the messages' buffers");
	/* Filling the buffers can take seconds, which must not count against the connects. */
	if (!meet(end))
		return false;

	if (!open_carrier(end, station, &end->weft))
		return false;
	if (station->settings->raw)
		end->raw = station->settings->link == LINK_SOCKET
				   ? raw_socket_create(station, &end->traffic)
				   : raw_port_create(station, &end->traffic);
	end->plain_station = *station;
	end->plain_station.link = station->plain_link;
	return meet(end) &&
	       (!station->plain_link || open_carrier(end, &end->plain_station, &end->plain));
}

static bool
close_connections(struct end *end, struct carrier *carrier)
{
	if (end->station->settings->lossy)
		weft_carrier_set_loss(carrier, 0);
	weft_carrier_close(carrier);
	return finish_together(end, carrier, closed, "its connections to close");
}

void
end_run(const struct station *station, struct end_record *record)
{
	struct end end = { .station = station, .record = record };

	if (open_end(&end)) {
		if ((station->role == ROLE_CLIENT ? lead(&end) : follow(&end)) &&
		    close_connections(&end, end.weft) && end.plain)
			close_connections(&end, end.plain);
		record->measured = true;
	}

	struct carrier *const carriers[] = { end.raw, end.plain, end.weft };

	for (size_t i = 0; i < sizeof(carriers) / sizeof(*carriers); i++)
		if (carriers[i])
			carriers[i]->ops->destroy(carriers[i]);
	traffic_free(&end.traffic);
}
