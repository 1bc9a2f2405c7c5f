/* A send or a receive, from its call until its completion is read. All under the domain's lock. */
#ifndef FABRIC_PROTOCOL_OPERATION_H
#define FABRIC_PROTOCOL_OPERATION_H

#include "fabric/protocol/wire.h"
#include "fabric/provider.h"

/* Beside libfabric's flags, in its range for providers: the call never has a completion. */
#define FLAG_UNREPORTED (UINT64_C(1) << 60)

/* What any form of a call asks for. Its flags have FI_SEND or FI_RECV, and FI_MSG or FI_TAGGED. */
struct request {
	const struct iovec *parts;
	size_t part_count;
	fi_addr_t address;
	uint64_t tag;
	uint64_t ignore;
	uint64_t data;
	void *context;
	uint64_t flags;
};

struct operation {
	TAILQ_ENTRY(operation) entry;
	struct fi_cq_tagged_entry result;
	fi_addr_t source;
	size_t excess_bytes;
	char *reason; /* of the error, or NULL */
	int error; /* 0 or positive */

	struct endpoint *endpoint;
	uint64_t flags; /* FI_COMPLETION only if a success is to be reported */
	size_t length; /* of the parts */
	size_t wanted_bytes; /* of an announced message */
	size_t moved_bytes; /* of those; or what messages have taken of a multi-receive buffer */
	/* How many things must still happen before a send or a multi-receive buffer completes. */
	unsigned refs;
	struct header header; /* a send's; or for a receive, that of its message */

	/* Receives */
	struct peer *peer; /* or NULL for any */
	uint64_t ignore;
	struct operation *buffer; /* the multi-receive that this is a message of */

	/* Sends */
	struct peer_connection *connection;
	STAILQ_ENTRY(operation) stream_entry;
	uint8_t awaited; /* the type of the answer that it waits for, or 0 */
	bool is_copied; /* Weft has taken its header, and any payload that goes with it */

	unsigned part_count;
	struct iovec parts[];
};

TAILQ_HEAD(operation_list, operation);

size_t parts_length(const struct iovec *parts, size_t count);

/* Returns NULL without memory. */
struct operation *operation_create(struct endpoint *endpoint, const struct request *request);
void operation_free(struct operation *operation);

/* Frees an operation without reporting a completion. */
void operations_free(struct operation_list *list);

/* Keeps the first error. `reason` may be NULL. */
void operation_fail(struct operation *operation, int error, const char *reason);

/* Completes an operation that is on no list. It goes to its completion queue, or is freed. */
void operation_complete(struct operation *operation);

/* Completes a request with an error at once. -FI_ENOMEM. */
int operation_refuse(struct endpoint *endpoint, const struct request *request, int error,
		     const char *reason);

/* Drops a reference to a multi-receive buffer, and reports the buffer after the last. */
void operation_release_buffer(struct operation *buffer);

/* The parts that hold a range of its bytes. Returns how many. */
unsigned operation_slice(const struct operation *operation, size_t offset, size_t length,
			 struct iovec *slice);

/* Bytes that do not fit the buffer are left out. */
void operation_write(const struct operation *operation, size_t offset, const void *bytes,
		     size_t length);

#endif
