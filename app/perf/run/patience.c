#include "app/perf/run/patience.h"

/* Beyond the endpoints' timeout, which has the better explanation where it applies. */
#define PATIENCE_NS (15 * SECOND_NS)

struct patience
patience_begin(const struct tally *tally)
{
	return (struct patience){ tally, tally->sent + tally->received, weft_now_ns() };
}

bool
patience_lasts(struct patience *patience, const struct station *station, const char *what)
{
	uint64_t limit_ns = settings_timeout_ns(station->settings) + PATIENCE_NS;
	struct patience now = patience_begin(patience->tally);

	if (now.progress != patience->progress)
		*patience = now;
	else if (now.progress_ns - patience->progress_ns > limit_ns)
		control_fail(station->control, STATUS_FAILED,
			     "the %s gave up waiting for %s after %.0f s",
			     role_names[station->role], what, (double)limit_ns / SECOND_NS);
	return !control_failed(station->control);
}
