#include "fabric/protocol/operation.h"

#include <stdlib.h>

#include "fabric/objects/completion_queue.h"
#include "fabric/objects/counter.h"
#include "fabric/objects/endpoint.h"
#include "fabric/objects/region.h"

size_t
parts_length(const struct iovec *parts, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += parts[i].iov_len;
	return length;
}

unsigned
parts_slice(const struct iovec *parts, size_t count, size_t offset, size_t length,
	    struct iovec *slice)
{
	unsigned taken_count = 0;

	for (size_t i = 0; length && i < count; i++) {
		size_t skipped = MIN(offset, parts[i].iov_len),
		       taken = MIN(length, parts[i].iov_len - skipped);

		/* A region may start at NULL, to which C adds nothing. */
		if (taken)
			slice[taken_count++] =
				(struct iovec){ (void *)((uintptr_t)parts[i].iov_base + skipped),
						taken };
		offset -= skipped;
		length -= taken;
	}
	return taken_count;
}

void
parts_gather(const struct iovec *parts, size_t count, void *bytes)
{
	for (size_t i = 0; i < count; i++)
		if (parts[i].iov_len)
			bytes = mempcpy(bytes, parts[i].iov_base, parts[i].iov_len);
}

static size_t
operation_bytes(size_t part_count)
{
	return sizeof(struct operation) + part_count * sizeof(struct iovec);
}

struct operation *
operation_create(struct endpoint *endpoint, const struct request *request)
{
	struct pool *pool = &endpoint->domain->pool;
	struct operation *operation = pool_allocate(pool, operation_bytes(request->part_count));

	if (!operation)
		return NULL;
	*operation = (struct operation){
		.result = { request->context, request->flags & (OPERATION_KINDS | OPERATION_ROLES),
			    .tag = request->flags & FI_TAGGED ? request->tag : 0 },
		.pool = pool,
		.source = FI_ADDR_NOTAVAIL,
		.endpoint = endpoint,
		.flags = request->flags,
		.length = parts_length(request->parts, request->part_count),
		.ignore = request->ignore,
		.part_count = (unsigned)request->part_count,
	};
	for (size_t i = 0; i < request->part_count; i++)
		operation->parts[i] = request->parts[i];
	return operation;
}

static void
let_go_of_region(struct operation *operation)
{
	if (operation->region)
		region_release(operation->region);
	operation->region = NULL;
}

void
operation_free(struct operation *operation)
{
	let_go_of_region(operation);
	if (operation->reason)
		free(operation->reason);
	pool_release(operation->pool, operation, operation_bytes(operation->part_count));
}

void
operations_free(struct operation_list *list)
{
	for (struct operation *operation = TAILQ_FIRST(list), *next; operation; operation = next) {
		next = TAILQ_NEXT(operation, entry);
		operation_free(operation);
	}
	TAILQ_INIT(list);
}

void
operation_fail(struct operation *operation, int error, const char *reason)
{
	if (operation->error)
		return;
	operation->error = error;
	operation->reason = reason ? strdup(reason) : NULL;
}

static void
report(struct operation *operation, bool is_wanted)
{
	const struct endpoint *endpoint = operation->endpoint;
	struct completion_queue *queue = endpoint->directions[direction_of(operation->flags)].queue;

	if (!is_wanted || !queue || endpoint->closing) {
		operation_free(operation);
		return;
	}
	TAILQ_INSERT_TAIL(&queue->completed, operation, entry);
	wakeup_signal(&queue->wakeup);
}

void
operation_release_buffer(struct operation *buffer)
{
	if (--buffer->refs)
		return;
	buffer->result.flags = FI_MULTI_RECV | (buffer->error ? buffer->result.flags : 0);
	report(buffer, true);
}

void
operation_complete(struct operation *operation)
{
	const struct endpoint *endpoint = operation->endpoint;
	struct operation *buffer = operation->buffer;

	if (operation->excess_bytes)
		operation_fail(operation, FI_ETRUNC, NULL);

	/* Open MPI's MTL crashes on a message's error with no context. Later calls for that peer
	 * fail. */
	bool is_wanted = operation->flags & FI_COMPLETION ||
			 (operation->error && (operation->result.op_context ||
					       operation->flags & (FI_READ | FI_WRITE)));

	if (!(operation->flags & FI_PEEK) && !endpoint->closing)
		counter_add(endpoint->counters[role_index(operation->flags)], operation->error, 1);
	let_go_of_region(operation);
	if (buffer && buffer->refs == 1 && is_wanted && !operation->error && !buffer->error) {
		operation->result.flags |= FI_MULTI_RECV;
		operation_free(buffer);
		buffer = NULL;
	}
	report(operation, is_wanted);
	if (buffer)
		operation_release_buffer(buffer);
}

int
operation_refuse(struct endpoint *endpoint, const struct request *request, int error,
		 const char *reason)
{
	struct operation *operation = operation_create(endpoint, request);

	if (!operation)
		return -FI_ENOMEM;
	operation_fail(operation, error, reason);
	operation_complete(operation);
	return 0;
}

void
operation_write(const struct operation *operation, size_t offset, const void *bytes, size_t length)
{
	struct iovec slice[OPERATION_PARTS_MAX];
	unsigned count = operation_slice(operation, offset, length, slice);

	for (unsigned i = 0; i < count; i++) {
		/* Weft may have put the bytes in place already. */
		if (slice[i].iov_base != bytes)
			memmove(slice[i].iov_base, bytes, slice[i].iov_len);
		bytes = (const char *)bytes + slice[i].iov_len;
	}
}
