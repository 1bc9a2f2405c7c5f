/*
 * The library caches which flows are steady, when each timer is due, and who waits to transmit.
 * None of that may go stale.
 */
#include "engine/endpoint.h"
#include "test/sim/model/internal.h"
#include "transport/tx/output.h"

/* The check would double the time of crowds and of long transfers. */
#define ENDPOINTS_CHECKED 16
#define POLLS_CHECKED 5000

void
app_check_caches(const struct app *app)
{
	const struct weft_worker *worker = app->host->worker;

	if (!worker || app->poll_count > POLLS_CHECKED || worker->table.touched > ENDPOINTS_CHECKED)
		return;
	ENDPOINT_FOREACH(endpoint, worker) {
		struct connection afresh = endpoint->connection;
		uint64_t now_ns = worker->transport.now_ns;
		uint64_t set_ns =
			deadlines_get_ns(&worker->deadlines, endpoint_timer(worker, endpoint));

		steady_update(&afresh);
		expect_that(endpoint->connection.steady_flows & ~afresh.steady_flows, ==, 0);
		if (endpoint->touched)
			continue;
		expect(set_ns <= MAX(timers_review(&afresh), now_ns));
		for (unsigned priority = 0; priority < PRIORITIES; priority++)
			expect(!output_has_segments(&afresh, priority) ||
			       endpoint->in_tx_queue[priority] || set_ns <= now_ns);
	}
}
