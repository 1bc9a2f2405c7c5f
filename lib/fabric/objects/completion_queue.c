#include "fabric/objects/completion_queue.h"

#include <stdio.h>
#include <stdlib.h>

#include "fabric/objects/progress.h"

/* So many reads in a row of a quiet queue may cost neither the lock nor the clock. */
#define QUIET_READS_MAX 7

static bool
skips_read(struct completion_queue *queue)
{
	unsigned left = atomic_load_explicit(&queue->quiet_reads, memory_order_relaxed);

	if (!left ||
	    atomic_load_explicit(&queue->domain->quiet_queue, memory_order_relaxed) != queue)
		return false;
	atomic_store_explicit(&queue->quiet_reads, left - 1, memory_order_relaxed);
	return true;
}

/* Only a caller that spins earns many quiet reads: another would poll that many turns late. */
static void
poll_or_mark_quiet(struct completion_queue *queue)
{
	if (progress_poll_if_due(queue->domain)) {
		queue->earned_reads = 0;
		return;
	}
	atomic_store_explicit(&queue->quiet_reads, queue->earned_reads, memory_order_relaxed);
	atomic_store_explicit(&queue->domain->quiet_queue, queue, memory_order_relaxed);
	queue->earned_reads += queue->earned_reads < QUIET_READS_MAX;
}

static ssize_t
take(struct completion_queue *queue, char *entries, size_t capacity, fi_addr_t *sources)
{
	struct operation *first = TAILQ_FIRST(&queue->completed);
	size_t count = 0;

	if (!first || first->error)
		return first ? -FI_EAVAIL : -FI_EAGAIN;
	for (struct operation *next; count < capacity && first && !first->error;
	     count++, first = next) {
		next = TAILQ_NEXT(first, entry);
		memcpy(entries + count * queue->entry_bytes, &first->result, queue->entry_bytes);
		if (sources)
			sources[count] = first->source;
		TAILQ_REMOVE(&queue->completed, first, entry);
		operation_free(first);
	}
	return (ssize_t)count;
}

static ssize_t
read_from(struct fid_cq *fid, void *entries, size_t capacity, fi_addr_t *sources)
{
	struct completion_queue *queue = (struct completion_queue *)fid;

	if (capacity && skips_read(queue))
		return -FI_EAGAIN;
	domain_lock(queue->domain);
	/*
	 * Programs read until the queue is empty, and only then answer. A poll in that last read
	 * would send an acknowledgement by itself, which the answer could have carried.
	 */
	if (!capacity)
		progress_poll(queue->domain);
	else if (TAILQ_EMPTY(&queue->completed) && !queue->was_just_read)
		poll_or_mark_quiet(queue);

	ssize_t result = take(queue, entries, capacity, sources);

	queue->was_just_read = result > 0;
	domain_unlock(queue->domain);
	return result;
}

static ssize_t
read_entries(struct fid_cq *fid, void *entries, size_t capacity)
{
	return read_from(fid, entries, capacity, NULL);
}

static bool
has_news(const void *context)
{
	const struct completion_queue *queue = context;

	return !TAILQ_EMPTY(&queue->completed) || queue->signalled;
}

/* A threshold is only a hint, and is ignored. */
static ssize_t
wait_and_read_from(struct fid_cq *fid, void *entries, size_t capacity, fi_addr_t *sources,
		   const void *threshold, int timeout_ms)
{
	struct completion_queue *queue = (struct completion_queue *)fid;

	(void)threshold;
	domain_lock(queue->domain);
	progress_until(queue->domain, &queue->wakeup, has_news, queue,
		       wakeup_deadline_ns(timeout_ms));

	ssize_t result = take(queue, entries, capacity, sources);

	/* A signal is for every sleeper, so the last to leave with nothing else takes it. */
	if (result == -FI_EAGAIN && !queue->wakeup.sleepers)
		queue->signalled = false;
	domain_unlock(queue->domain);
	return result;
}

static ssize_t
wait_and_read(struct fid_cq *fid, void *entries, size_t capacity, const void *threshold,
	      int timeout_ms)
{
	return wait_and_read_from(fid, entries, capacity, NULL, threshold, timeout_ms);
}

static int
send_signal(struct fid_cq *fid)
{
	struct completion_queue *queue = (struct completion_queue *)fid;

	domain_lock(queue->domain);
	queue->signalled = true;
	wakeup_signal(&queue->wakeup);
	domain_unlock(queue->domain);
	return 0;
}

/* The data of an error is its cause in words. Before 1.5 an entry had no size for it. */
static void
give_reason(struct completion_queue *queue, const char *reason, struct fi_cq_err_entry *entry)
{
	bool is_sized = queue->domain->fabric->fid.api_version >= FI_VERSION(1, 5);
	size_t capacity = is_sized ? entry->err_data_size : 0;

	if (!capacity) {
		entry->err_data = queue->error_text;
		capacity = sizeof(queue->error_text);
	}
	snprintf(entry->err_data, capacity, "%s", reason);
	if (is_sized)
		entry->err_data_size = strlen(entry->err_data) + 1;
}

static ssize_t
read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct completion_queue *queue = (struct completion_queue *)fid;
	ssize_t result = -FI_EAGAIN;

	(void)flags;
	domain_lock(queue->domain);

	struct operation *first = TAILQ_FIRST(&queue->completed);

	if (first && first->error) {
		memcpy(entry, &first->result, sizeof(first->result));
		entry->olen = first->excess_bytes;
		entry->err = entry->prov_errno = first->error;
		give_reason(queue, first->reason ? first->reason : fi_strerror(first->error),
			    entry);
		TAILQ_REMOVE(&queue->completed, first, entry);
		operation_free(first);
		result = 1;
	}
	domain_unlock(queue->domain);
	return result;
}

static const char *
describe_error(struct fid_cq *fid, int error, const void *data, char *buffer, size_t capacity)
{
	const char *text = data ? data : fi_strerror(error);

	(void)fid;
	if (buffer && buffer != text)
		snprintf(buffer, capacity, "%s", text);
	return text;
}

int
completion_queue_try_wait(struct fid *fid)
{
	struct completion_queue *queue = (struct completion_queue *)fid;

	domain_lock(queue->domain);

	int error = TAILQ_EMPTY(&queue->completed) ? wakeup_arm(&queue->wakeup) : -FI_EAGAIN;

	if (!error)
		progress_hand_over(queue->domain);
	domain_unlock(queue->domain);
	return error;
}

static int
control(struct fid *fid, int command, void *argument)
{
	return wakeup_control(&((struct completion_queue *)fid)->wakeup, command, argument);
}

static int
close_queue(struct fid *fid)
{
	struct completion_queue *queue = (struct completion_queue *)fid;

	if (is_inherited(queue->domain->process))
		return 0;
	if (domain_release(queue->domain, &queue->users))
		return -FI_EBUSY;
	domain_lock(queue->domain);
	operations_free(&queue->completed);
	domain_unlock(queue->domain);
	wakeup_destroy(&queue->wakeup);
	free(queue);
	return 0;
}

int
completion_queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes,
		      struct fid_cq **opened, void *context)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_queue, UNSUPPORTED, control);
	static struct fi_ops_cq calls = { sizeof(calls), read_entries,	read_from,
					  read_error,	 wait_and_read, wait_and_read_from,
					  send_signal,	 describe_error };
	static const size_t entry_bytes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};

	if (attributes->format == FI_CQ_FORMAT_UNSPEC)
		attributes->format = FI_CQ_FORMAT_CONTEXT;
	if (attributes->format >= COUNT_OF(entry_bytes) || attributes->flags & ~FI_AFFINITY)
		return -FI_EINVAL;

	struct completion_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return -FI_ENOMEM;
	*queue = (struct completion_queue){
		.fid = { { FI_CLASS_CQ, context, &object_calls }, &calls },
		.domain = (struct domain *)domain,
		.completed = TAILQ_HEAD_INITIALIZER(queue->completed),
		.entry_bytes = entry_bytes[attributes->format],
	};

	int error = wakeup_init(&queue->wakeup, attributes->wait_obj);

	if (error) {
		free(queue);
		return error;
	}
	domain_hold(queue->domain);
	*opened = &queue->fid;
	return 0;
}
