#include "fabric/objects/event_queue.h"

#include <stdio.h>
#include <stdlib.h>

struct event {
	STAILQ_ENTRY(event) entry;
	uint32_t type;
	int error;
	size_t length;
	char bytes[];
};

static int
add(struct event_queue *queue, uint32_t type, const void *bytes, size_t length, int error)
{
	struct event *event = malloc(sizeof(*event) + length);

	if (!event)
		return -FI_ENOMEM;
	*event = (struct event){ .type = type, .error = error, .length = length };
	if (length)
		memcpy(event->bytes, bytes, length);
	pthread_mutex_lock(&queue->lock);
	STAILQ_INSERT_TAIL(&queue->events, event, entry);
	wakeup_signal(&queue->wakeup);
	pthread_mutex_unlock(&queue->lock);
	return 0;
}

int
event_queue_report(struct event_queue *queue, uint32_t type, struct fi_eq_entry entry, int error)
{
	return add(queue, type, &entry, sizeof(entry), error);
}

static ssize_t
write_event(struct fid_eq *fid, uint32_t type, const void *bytes, size_t length, uint64_t flags)
{
	struct event_queue *queue = (struct event_queue *)fid;
	int error = flags	      ? -FI_EBADFLAGS
		    : queue->writable ? add(queue, type, bytes, length, 0)
				      : -FI_EOPNOTSUPP;

	return error ? error : (ssize_t)length;
}

static void
drop_first(struct event_queue *queue)
{
	struct event *event = STAILQ_FIRST(&queue->events);

	STAILQ_REMOVE_HEAD(&queue->events, entry);
	free(event);
}

static ssize_t
take(struct event_queue *queue, uint32_t *type, void *buffer, size_t capacity, uint64_t flags)
{
	const struct event *event = STAILQ_FIRST(&queue->events);

	if (!event || event->error)
		return event ? -FI_EAVAIL : -FI_EAGAIN;

	size_t length = event->length;

	if (length > capacity)
		return -FI_ETOOSMALL;
	*type = event->type;
	if (length)
		memcpy(buffer, event->bytes, length);
	if (!(flags & FI_PEEK))
		drop_first(queue);
	return (ssize_t)length;
}

static ssize_t
wait_and_read(struct fid_eq *fid, uint32_t *type, void *buffer, size_t capacity, int timeout_ms,
	      uint64_t flags)
{
	struct event_queue *queue = (struct event_queue *)fid;
	uint64_t deadline_ns = wakeup_deadline_ns(timeout_ms);
	ssize_t result;

	pthread_mutex_lock(&queue->lock);
	while ((result = take(queue, type, buffer, capacity, flags)) == -FI_EAGAIN &&
	       weft_now_ns() < deadline_ns)
		wakeup_wait(&queue->wakeup, &queue->lock, deadline_ns);
	pthread_mutex_unlock(&queue->lock);
	return result;
}

static ssize_t
read_event(struct fid_eq *fid, uint32_t *type, void *buffer, size_t capacity, uint64_t flags)
{
	return wait_and_read(fid, type, buffer, capacity, 0, flags);
}

static ssize_t
read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct event_queue *queue = (struct event_queue *)fid;
	bool is_sized = queue->fabric->fid.api_version >= FI_VERSION(1, 5);
	ssize_t result = -FI_EAGAIN;

	pthread_mutex_lock(&queue->lock);

	const struct event *event = STAILQ_FIRST(&queue->events);

	if (event && event->error) {
		memcpy(entry, event->bytes, sizeof(struct fi_eq_entry));
		entry->err = entry->prov_errno = event->error;
		/* Before 1.5 an entry had no size for its data. */
		if (!is_sized || !entry->err_data_size)
			entry->err_data = NULL;
		if (is_sized)
			entry->err_data_size = 0;
		result =
			is_sized ? sizeof(*entry) : offsetof(struct fi_eq_err_entry, err_data_size);
		if (!(flags & FI_PEEK))
			drop_first(queue);
	}
	pthread_mutex_unlock(&queue->lock);
	return result;
}

static const char *
describe_error(struct fid_eq *fid, int error, const void *data, char *buffer, size_t capacity)
{
	(void)fid, (void)data;
	if (buffer)
		snprintf(buffer, capacity, "%s", fi_strerror(error));
	return fi_strerror(error);
}

int
event_queue_try_wait(struct fid *fid)
{
	struct event_queue *queue = (struct event_queue *)fid;

	pthread_mutex_lock(&queue->lock);

	int error = STAILQ_EMPTY(&queue->events) ? wakeup_arm(&queue->wakeup) : -FI_EAGAIN;

	pthread_mutex_unlock(&queue->lock);
	return error;
}

static int
control(struct fid *fid, int command, void *argument)
{
	return wakeup_control(&((struct event_queue *)fid)->wakeup, command, argument);
}

static int
close_queue(struct fid *fid)
{
	struct event_queue *queue = (struct event_queue *)fid;

	if (is_inherited(queue->fabric->process))
		return 0;
	if (queue->users)
		return -FI_EBUSY;
	while (!STAILQ_EMPTY(&queue->events))
		drop_first(queue);
	wakeup_destroy(&queue->wakeup);
	queue->fabric->users--;
	free(queue);
	return 0;
}

int
event_queue_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes, struct fid_eq **opened,
		 void *context)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_queue, UNSUPPORTED, control);
	static struct fi_ops_eq calls = { sizeof(calls), read_event,	read_error,
					  write_event,	 wait_and_read, describe_error };
	struct event_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return -FI_ENOMEM;
	*queue = (struct event_queue){
		.fid = { { FI_CLASS_EQ, context, &object_calls }, &calls },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.events = STAILQ_HEAD_INITIALIZER(queue->events),
		.fabric = (struct fabric *)fabric,
		.writable = attributes->flags & FI_WRITE,
	};

	int error = wakeup_init(&queue->wakeup, attributes->wait_obj);

	if (error) {
		free(queue);
		return error;
	}
	queue->fabric->users++;
	*opened = &queue->fid;
	return 0;
}
