#include "app/perf/run/end_state.h"

#include "app/perf/run/meter.h"
#include "app/perf/run/rounds.h"

/* What a listener allows a test beyond twice its time, for connecting and for long messages. */
#define OVERTIME_NS (300 * SECOND_NS)

/* Slices */

static bool
lead_slice(void *context, const struct control_message *plan, struct slice *slice)
{
	struct end *end = context;

	if (!end_exchange(end, *plan) || !end_run_slice(end, plan, slice))
		return false;
	if (plan->slice_kind == SLICE_HEADLINE && !plan->warm_up)
		histogram_add(&end->records[ROLE_CLIENT].round_trips_ns, slice->round_trips_ns);
	return true;
}

static bool
all_lcores_connected(struct end *end)
{
	const struct stop_flags *stop_flags = end->test->stop_flags;

	return stop_flags->stopped || stop_flags->connected == end->test->settings->lcores;
}

static bool
lead(struct end *end)
{
	const struct test_context *test = end->test;

	if (test->stop_flags) {
		test->stop_flags->connected++;
		if (!end_wait_until(end, all_lcores_connected, "its other lcores"))
			return false;
	}
	return rounds_run(test->settings, test->control, lead_slice, end,
			  end->records[ROLE_CLIENT].figures) &&
	       end_exchange(end, (struct control_message){ .slice_kind = NO_MORE_SLICES });
}

static bool
follow(struct end *end)
{
	const struct settings *settings = end->test->settings;

	while (end_barrier(end)) {
		struct control_message plan = end->peer_message;

		if (plan.slice_kind == NO_MORE_SLICES)
			return true;
		if (plan.slice_kind > NO_MORE_SLICES ||
		    !slice_kind_wanted(settings, plan.slice_kind) ||
		    plan.duration_ns > settings->time_ns ||
		    (plan.slice_kind == SLICE_RAW && plan.duration_ns > SECOND_NS))
			return control_fail(end->test->control, STATUS_FAILED,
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
open_weft(struct end *end, const struct test_context *test, struct carrier **carrier)
{
	uint16_t port = 0;

	if (test->role == ROLE_SERVER)
		*carrier = weft_carrier_create(test, &end->traffic, &port);
	if (control_failed(test->control) ||
	    !end_exchange(end, (struct control_message){ .port = port }))
		return false;
	port = end->peer_message.port;
	if (test->role == ROLE_CLIENT)
		*carrier = weft_carrier_create(test, &end->traffic, &port);
	return *carrier && end_barrier(end) &&
	       end_finish_together(end, *carrier, connected, "its connections");
}

static bool
open_raw(struct end *end)
{
	const struct test_context *test = end->test;
	struct traffic *traffic = &end->traffic;
	uint16_t port = 0;

	if (test->settings->shared)
		return control_fail(test->control, STATUS_FAILED,
				    "raw cannot run on a shared link");
	if (test->raw_channel)
		end->raw = raw_channel_create(test, traffic);
	else if (!test->channel)
		end->raw = test->on_device ? raw_port_create(test, traffic)
					   : raw_socket_create(test, traffic);
	else
		end->raw = test->on_device ? raw_routed_create(test, traffic, &port)
					   : raw_socket_create_remote(test, traffic, &port);
	if (!end->raw || !end_exchange(end, (struct control_message){ .port = port }))
		return false;
	if (test->channel)
		end->raw->ops->set_peer_port(end->raw, end->peer_message.port);
	return true;
}

static bool
open_end(struct end *end)
{
	const struct test_context *test = end->test;

	if (!traffic_init(&end->traffic, test->settings, test->role))
		return control_fail(test->control, STATUS_FAILED,
				    "out of memory for the messages' buffers");
	end->plain_test = *test;
	end->plain_test.link = test->plain_link;
	/* Filling the buffers can take seconds, which must not count against the connects. */
	return end_barrier(end) && open_weft(end, test, &end->weft) &&
	       (!test->settings->raw || open_raw(end)) &&
	       (!test->plain_link || open_weft(end, &end->plain_test, &end->plain));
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
	const struct test_context *test = end->test;

	test->meter->weft = end->weft;

	bool finished = test->role == ROLE_CLIENT ? lead(end) : follow(end);

	test->meter->began_ns = 0;
	test->meter->weft = NULL;
	if (test->sets_loss)
		weft_carrier_set_loss(end->weft, 0);
	if (test->sets_loss && end->plain)
		weft_carrier_set_loss(end->plain, 0);
	if (finished && close_connections(end, end->weft) && end->plain)
		close_connections(end, end->plain);
	end->records[test->role].measured = true;
	if (test->channel)
		end->records[!test->role].measured = finished;
}

void
end_run(const struct test_context *test, struct end_record records[ROLES])
{
	struct end end = {
		.test = test,
		.records = records,
		.expiry_ns = weft_now_ns() + 2 * test->settings->time_ns + OVERTIME_NS,
	};

	if (open_end(&end))
		take_part(&end);

	struct carrier *const carriers[] = { end.raw, end.plain, end.weft };

	for (size_t i = 0; i < COUNT_OF(carriers); i++)
		if (carriers[i])
			carriers[i]->ops->destroy(carriers[i]);
	traffic_free(&end.traffic);
}
