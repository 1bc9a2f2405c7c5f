#include "fabric/objects/counter.h"

#include <stdlib.h>

#include "fabric/objects/progress.h"

static uint64_t
read_value(struct fid_cntr *fid, bool errors)
{
	struct counter *counter = (struct counter *)fid;

	domain_lock(counter->domain);
	progress_poll(counter->domain);

	uint64_t value = counter->values[errors];

	counter->unread = false;
	domain_unlock(counter->domain);
	return value;
}

static uint64_t
read_successes(struct fid_cntr *fid)
{
	return read_value(fid, false);
}

static uint64_t
read_errors(struct fid_cntr *fid)
{
	return read_value(fid, true);
}

static int
change(struct fid_cntr *fid, bool errors, uint64_t value, bool replaces)
{
	struct counter *counter = (struct counter *)fid;

	domain_lock(counter->domain);
	counter_add(counter, errors, replaces ? value - counter->values[errors] : value);
	domain_unlock(counter->domain);
	return 0;
}

static int
add_successes(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, false, value, false);
}

static int
set_successes(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, false, value, true);
}

static int
add_errors(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, true, value, false);
}

static int
set_errors(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, true, value, true);
}

struct goal {
	const struct counter *counter;
	uint64_t threshold;
	uint64_t errors;
};

static bool
is_settled(const void *context)
{
	const struct goal *goal = context;

	return goal->counter->values[false] >= goal->threshold ||
	       goal->counter->values[true] != goal->errors;
}

static int
wait_for(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct counter *counter = (struct counter *)fid;
	int error = -FI_ETIMEDOUT;

	domain_lock(counter->domain);

	const struct goal goal = { counter, threshold, counter->values[true] };

	if (progress_until(counter->domain, &counter->wakeup, is_settled, &goal,
			   wakeup_deadline_ns(timeout_ms)))
		error = counter->values[false] >= threshold ? 0 : -FI_EAVAIL;
	domain_unlock(counter->domain);
	return error;
}

int
counter_try_wait(struct fid *fid)
{
	struct counter *counter = (struct counter *)fid;

	domain_lock(counter->domain);

	int error = counter->unread ? -FI_EAGAIN : wakeup_arm(&counter->wakeup);

	counter->unread = false;
	if (!error)
		progress_hand_over(counter->domain);
	domain_unlock(counter->domain);
	return error;
}

static int
control(struct fid *fid, int command, void *argument)
{
	return wakeup_control(&((struct counter *)fid)->wakeup, command, argument);
}

static int
close_counter(struct fid *fid)
{
	struct counter *counter = (struct counter *)fid;

	if (is_inherited(counter->domain->process))
		return 0;
	if (domain_release(counter->domain, &counter->users))
		return -FI_EBUSY;
	wakeup_destroy(&counter->wakeup);
	free(counter);
	return 0;
}

int
counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes, struct fid_cntr **opened,
	     void *context)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_counter, UNSUPPORTED, control);
	static struct fi_ops_cntr calls = { sizeof(calls), read_successes, read_errors,
					    add_successes, set_successes,  wait_for,
					    add_errors,	   set_errors };

	if (attributes->events != FI_CNTR_EVENTS_COMP || attributes->flags)
		return -FI_EINVAL;

	struct counter *counter = malloc(sizeof(*counter));

	if (!counter)
		return -FI_ENOMEM;
	*counter = (struct counter){ { { FI_CLASS_CNTR, context, &object_calls }, &calls },
				     (struct domain *)domain };

	int error = wakeup_init(&counter->wakeup, attributes->wait_obj);

	if (error) {
		free(counter);
		return error;
	}
	domain_hold(counter->domain);
	*opened = &counter->fid;
	return 0;
}
