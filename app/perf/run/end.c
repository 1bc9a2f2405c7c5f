#include "app/perf/run/end_state.h"

#include "app/perf/run/meter.h"
#include "app/perf/run/rounds.h"

/* What a listener allows a test beyond twice its time, for connecting and for long messages. */
#define OVERTIME_NS (300 * SECOND_NS)

/* Slices */

static bool
lead_slice(void *context, const struct note *plan, struct slice *slice)
{
	struct end *end = context;

	if (!end_swap(end, *plan) || !end_run_slice(end, plan, slice))
		return false;
	if (plan->slice_kind == SLICE_HEADLINE && !plan->warm_up)
		histogram_add(&end->records[ROLE_CLIENT].round_trips_ns, slice->round_trips_ns);
	return true;
}

static bool
crew_is_connected(struct end *end)
{
	const struct crew *crew = end->station->crew;

	return crew->stopped || crew->connected == end->station->settings->lcores;
}

static bool
lead(struct end *end)
{
	const struct station *station = end->station;

	if (station->crew) {
		station->crew->connected++;
		if (!end_wait_until(end, crew_is_connected, "its other lcores"))
			return false;
	}
	return rounds_run(station->settings, station->control, lead_slice, end,
			  end->records[ROLE_CLIENT].figures) &&
	       end_swap(end, (struct note){ .slice_kind = NO_MORE_SLICES });
}

static bool
follow(struct end *end)
{
	const struct settings *settings = end->station->settings;

	while (end_meet(end)) {
		struct note plan = end->heard;

		if (plan.slice_kind == NO_MORE_SLICES)
			return true;
		if (plan.slice_kind > NO_MORE_SLICES ||
		    !slice_kind_wanted(settings, plan.slice_kind) ||
		    plan.duration_ns > settings->time_ns ||
		    (plan.slice_kind == SLICE_RAW && plan.duration_ns > SECOND_NS))
			return control_fail(end->station->control, STATUS_FAILED,
					    "the client planned a slice that is not in its test");
		if (!end_run_slice(end, &plan, NULL))
			break;
	}
	return false;
}

/* Opening and closing */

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

static bool
open_weft(struct end *end, const struct station *station, struct carrier **carrier)
{
	uint16_t port = 0;

	if (station->role == ROLE_SERVER)
		*carrier = weft_carrier_create(station, &end->traffic, &port);
	if (control_failed(station->control) || !end_swap(end, (struct note){ .port = port }))
		return false;
	port = end->heard.port;
	if (station->role == ROLE_CLIENT)
		*carrier = weft_carrier_create(station, &end->traffic, &port);
	return *carrier && end_meet(end) &&
	       end_finish_together(end, *carrier, connected, "its connections");
}

static bool
open_raw(struct end *end)
{
	const struct station *station = end->station;
	struct traffic *traffic = &end->traffic;
	uint16_t port = 0;

	if (!station->line)
		end->raw = station->on_device ? raw_port_create(station, traffic)
					      : raw_socket_create(station, traffic);
	else
		end->raw = station->on_device ? raw_routed_create(station, traffic, &port)
					      : raw_socket_create_remote(station, traffic, &port);
	if (!end->raw || !end_swap(end, (struct note){ .port = port }))
		return false;
	if (station->line)
		end->raw->ops->aim(end->raw, end->heard.port);
	return true;
}

static bool
open_end(struct end *end)
{
	const struct station *station = end->station;

	if (!traffic_init(&end->traffic, station->settings, station->role))
		return control_fail(station->control, STATUS_FAILED,
				    "out of memory for the messages' buffers");
	end->plain_station = *station;
	end->plain_station.link = station->plain_link;
	/* Filling the buffers can take seconds, which must not count against the connects. */
	return end_meet(end) && open_weft(end, station, &end->weft) &&
	       (!station->settings->raw || open_raw(end)) &&
	       (!station->plain_link || open_weft(end, &end->plain_station, &end->plain));
}

static bool
close_connections(struct end *end, struct carrier *carrier)
{
	weft_carrier_close(carrier);
	return end_finish_together(end, carrier, closed, "its connections to close");
}

static void
take_part(struct end *end)
{
	const struct station *station = end->station;

	station->meter->weft = end->weft;

	bool finished = station->role == ROLE_CLIENT ? lead(end) : follow(end);

	station->meter->began_ns = 0;
	station->meter->weft = NULL;
	if (station->sets_loss)
		weft_carrier_set_loss(end->weft, 0);
	if (station->sets_loss && end->plain)
		weft_carrier_set_loss(end->plain, 0);
	if (finished && close_connections(end, end->weft) && end->plain)
		close_connections(end, end->plain);
	end->records[station->role].measured = true;
	if (station->line)
		end->records[!station->role].measured = finished;
}

void
end_run(const struct station *station, struct end_record records[ROLES])
{
	struct end end = {
		.station = station,
		.records = records,
		.expiry_ns = weft_now_ns() + 2 * station->settings->time_ns + OVERTIME_NS,
	};

	if (open_end(&end))
		take_part(&end);

	struct carrier *const carriers[] = { end.raw, end.plain, end.weft };

	for (size_t i = 0; i < sizeof(carriers) / sizeof(*carriers); i++)
		if (carriers[i])
			carriers[i]->ops->destroy(carriers[i]);
	traffic_free(&end.traffic);
}
