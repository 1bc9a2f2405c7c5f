#include "engine/sleep.h"

#include "engine/scheduler.h"
#include "transport/rx/long_message.h"

/* How long the kernel may take from a packet's arrival to running the thread that it wakes. */
#define WAKING_NS (100 * US_NS)

/* When weft_progress() next has work if no packet arrives and no full link drains, or 0 for now. */
static uint64_t
progress_deadline_ns(struct weft_worker *worker)
{
	if (worker->touched || long_message_can_admit(&worker->transport))
		return 0;
	for (const struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		if (attachment_has_input(attachment) || attachment->backlogged ||
		    (!scheduler_is_idle(attachment) && attachment->queue->slot_count))
			return 0;
	return deadlines_earliest_ns(&worker->deadlines);
}

bool
worker_awaits_poll(const struct weft_worker *worker)
{
	return worker->unsettled || !TAILQ_EMPTY(&worker->with_events);
}

uint64_t
worker_deadline_ns(struct weft_worker *worker)
{
	/* The caller knows when a full link has room again, and waits for that itself. */
	for (const struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		if (!scheduler_is_idle(attachment))
			return 0;
	return worker_awaits_poll(worker) ? 0 : progress_deadline_ns(worker);
}

uint64_t
worker_prepare_sleep(struct weft_worker *worker, uint64_t nap_ns)
{
	uint64_t now_ns = worker->transport.now_ns;
	uint64_t deadline_ns = progress_deadline_ns(worker);

	if (!deadline_ns)
		return 0;
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next) {
		struct link_queue *queue = attachment->queue;

		if (queue->ops->prepare_sleep)
			deadline_ns =
				RTE_MIN(deadline_ns, queue->ops->prepare_sleep(queue, now_ns));
		/* Nothing tells when a full device has room again. */
		attachment->naps = queue->must_poll || !attachment->watched ||
				   queue->slot_count < queue->slot_capacity;
		if (attachment->naps)
			deadline_ns = MIN(deadline_ns, now_ns + nap_ns);
	}
	worker_end_busy_time(worker);
	worker->slept = true;
	worker->has_leftovers = true;
	return deadline_ns;
}

void
worker_note_sleep(struct weft_worker *worker, uint64_t until_ns)
{
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next)
		if (!attachment_has_input(attachment) && !attachment->naps)
			attachment->arrival.at_ns = MAX(attachment->arrival.at_ns, until_ns);
}

void
worker_on_waking(struct weft_worker *worker)
{
	worker->slept = false;
	worker_note_sleep(worker, worker->transport.now_ns - WAKING_NS);
}
