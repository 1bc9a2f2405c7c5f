/*
 * A transfer, from its call or its peer's request until its completion is read. All under the
 * domain's lock.
 */
#ifndef FABRIC_PROTOCOL_OPERATION_H
#define FABRIC_PROTOCOL_OPERATION_H

#include "fabric/protocol/table.h"
#include "fabric/protocol/wire.h"
#include "fabric/provider.h"

/* Beside libfabric's flags, in its range for providers: the call never has a completion. */
#define FLAG_UNREPORTED (UINT64_C(1) << 60)

/* An atomic has operands, comparands and results. */
#define OPERATION_PARTS_MAX (3 * PARTS_MAX)

/* An operation's flags have one of each of these. */
#define OPERATION_KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define OPERATION_ROLES (FI_READ | FI_WRITE | FI_RECV | FI_SEND | FI_REMOTE_READ | FI_REMOTE_WRITE)

#define TRANSMIT_ROLES (FI_READ | FI_WRITE | FI_SEND)

/* What any form of a call asks for. */
struct request {
	const struct iovec *parts; /* those that are sent, and then those that are filled */
	size_t part_count;
	fi_addr_t address;
	uint64_t tag; /* or a region's key */
	uint64_t ignore;
	uint64_t data;
	void *context;
	uint64_t flags;

	/* One-sided calls */
	uint64_t offset;
	size_t target_bytes;
	uint8_t datatype;
	uint8_t op;
};

struct operation {
	TAILQ_ENTRY(operation) entry;
	struct fi_cq_tagged_entry result;
	fi_addr_t source;
	size_t excess_bytes;
	char *reason; /* of the error, or NULL */
	int error; /* 0 or positive */

	struct pool *pool; /* the domain's, as a completion may outlive the endpoint */
	struct endpoint *endpoint;
	uint64_t flags; /* FI_COMPLETION only if a success is to be reported */
	size_t length; /* of the parts */
	size_t wanted_bytes; /* of those, in chunks */
	size_t moved_bytes; /* of those; or what messages have taken of a multi-receive buffer */
	/* How many things must still happen before a send or a multi-receive buffer completes. */
	unsigned refs;
	struct header header; /* a send's; or that of the message or request that it serves */
	struct table_entry indexed; /* a posted receive by its tag, or a send by its id */
	STAILQ_ENTRY(operation) chunk_entry;
	struct peer_connection *connection;

	/* Receives */
	struct peer *peer; /* or NULL for any */
	uint64_t ignore;
	uint64_t turn; /* among the posted receives */
	struct operation *buffer; /* the multi-receive that this is a message of */
	uint8_t mask_index; /* see struct matching */

	/* Sends, which include one-sided calls */
	uint8_t awaited; /* the type of the answer that it waits for, or 0 */
	bool is_copied; /* Weft has taken its header, and any payload that goes with it */

	struct region *region; /* that a peer's request uses, or NULL */

	unsigned part_count;
	struct iovec parts[];
};

TAILQ_HEAD(operation_list, operation);
STAILQ_HEAD(operation_queue, operation);

size_t parts_length(const struct iovec *parts, size_t count);

/* The parts that hold a range of their bytes. Returns how many. */
unsigned parts_slice(const struct iovec *parts, size_t count, size_t offset, size_t length,
		     struct iovec *slice);

void parts_gather(const struct iovec *parts, size_t count, void *bytes);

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

static inline unsigned
operation_slice(const struct operation *operation, size_t offset, size_t length,
		struct iovec *slice)
{
	return parts_slice(operation->parts, operation->part_count, offset, length, slice);
}

/* Bytes that do not fit the buffer are left out. */
void operation_write(const struct operation *operation, size_t offset, const void *bytes,
		     size_t length);

#endif
