#include "app/perf/run/stall_watchdog.h"

/* Added to the endpoints' timeout, so that their more exact error comes first. */
#define STALL_MARGIN_NS (15 * SECOND_NS)

struct stall_watchdog
stall_watchdog_start(const struct tally *tally)
{
	return (struct stall_watchdog){ tally, tally->sent + tally->received, weft_now_ns() };
}

bool
stall_watchdog_check(struct stall_watchdog *watchdog, const struct test_context *test,
		     const char *what)
{
	uint64_t limit_ns = settings_timeout_ns(test->settings) + STALL_MARGIN_NS;
	struct stall_watchdog now = stall_watchdog_start(watchdog->tally);

	if (now.progress != watchdog->progress)
		*watchdog = now;
	else if (now.progress_ns - watchdog->progress_ns > limit_ns)
		control_fail(test->control, STATUS_FAILED,
			     "the %s gave up waiting for %s after %.0f s", role_names[test->role],
			     what, (double)limit_ns / SECOND_NS);
	return !control_failed(test->control);
}
