#include "fabric/protocol/operation.h"

#include <stdlib.h>

#include "fabric/objects/completion_queue.h"
#include "fabric/objects/counter.h"
#include "fabric/objects/endpoint.h"

size_t
parts_length(const struct iovec *parts, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += parts[i].iov_len;
	return length;
}

struct operation *
operation_create(struct endpoint *endpoint, const struct request *request)
{
	struct operation *operation =
		malloc(sizeof(*operation) + request->part_count * sizeof(struct iovec));

	if (!operation)
		return NULL;
	*operation = (struct operation){
		.result = { request->context,
			    request->flags & (FI_SEND | FI_RECV | FI_MSG | FI_TAGGED),
			    .tag = request->tag },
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

void
operation_free(struct operation *operation)
{
	free(operation->reason);
	free(operation);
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
	struct completion_queue *queue =
		endpoint->directions[operation->flags & FI_SEND ? DIRECTION_SEND
								: DIRECTION_RECEIVE]
			.queue;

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
	/* Open MPI's MTL crashes on an error with no context. Later calls for that peer fail. */
	bool is_wanted = operation->flags & FI_COMPLETION ||
			 (operation->error && operation->result.op_context);

	if (!(operation->flags & FI_PEEK) && !endpoint->closing)
		counter_add(endpoint->directions[operation->flags & FI_SEND ? DIRECTION_SEND
									    : DIRECTION_RECEIVE]
				    .counter,
			    operation->error, 1);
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

unsigned
operation_slice(const struct operation *operation, size_t offset, size_t length,
		struct iovec *slice)
{
	unsigned count = 0;

	for (const struct iovec *part = operation->parts;
	     length && part < operation->parts + operation->part_count; part++) {
		size_t skipped = MIN(offset, part->iov_len),
		       taken = MIN(length, part->iov_len - skipped);

		if (taken)
			slice[count++] = (struct iovec){ (char *)part->iov_base + skipped, taken };
		offset -= skipped;
		length -= taken;
	}
	return count;
}

void
operation_write(const struct operation *operation, size_t offset, const void *bytes, size_t length)
{
	struct iovec slice[PARTS_MAX];
	unsigned count = operation_slice(operation, offset, length, slice);

	for (unsigned i = 0; i < count; i++) {
		/* Weft may have put the bytes in place already. */
		if (slice[i].iov_base != bytes)
			memcpy(slice[i].iov_base, bytes, slice[i].iov_len);
		bytes = (const char *)bytes + slice[i].iov_len;
	}
}
