#include "app/perf/prompt/session.h"

#include <err.h>

#include "app/perf/report/outcome.h"
#include "app/perf/report/report.h"
#include "app/perf/run/signals.h"

void
session_notice(const struct session *session, const char *what, const struct settings *test)
{
	if (!session->wanted.interactive)
		return;
	fputs(what, stdout);
	if (test)
		report_describe(stdout, test, settings_link_name(test));
	putchar('\n');
}

/* False if the test had failed. */
static bool
finish(struct session *session, struct error_text *error)
{
	session->started = false;
	if (controller_finish_test(session->host, session->records, error))
		return true;
	session->status = STATUS_FAILED;
	return false;
}

static void
conclude(struct session *session)
{
	if (report_conclude(session->results, &session->host->step, session->records, 1, NULL) != 0)
		session->status = STATUS_FAILED;
}

static bool
begin(struct session *session, const char *what, struct error_text *error)
{
	struct settings complete = session->wanted;
	struct settings step;

	if (!complete.timed)
		complete.time_ns = TIME_MAX_NS;
	if (!settings_complete(&complete, error))
		return false;
	settings_step(&complete, 0, &step);
	controller_start_test(session->host, &step);
	session->started = session->ever_started = true;
	if (session->host->roles[ROLE_CLIENT].stop_flags.stopped)
		return finish(session, error);
	session_notice(session, what, &step);
	return true;
}

bool
session_start(struct session *session, struct error_text *error)
{
	return begin(session, "Started ", error);
}

bool
session_restart(struct session *session, struct error_text *error)
{
	if (!finish(session, error))
		return false;
	if (outcome_all_errors(&session->host->step, session->records) > 0)
		conclude(session);
	return begin(session, "Restarted ", error);
}

void
session_stop(struct session *session)
{
	struct error_text error;

	if (!session->started)
		return;
	if (!finish(session, &error))
		warnx("%s", error.text);
	else
		conclude(session);
}

void
session_sleep(struct session *session, uint64_t duration_ns)
{
	uint64_t start_ns = weft_now_ns();

	while (weft_now_ns() - start_ns < duration_ns && !signals_interrupted() &&
	       (!session->started || controller_test_running(session->host)))
		controller_pause();
}
