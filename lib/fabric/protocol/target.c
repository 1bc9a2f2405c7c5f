#include "fabric/protocol/target.h"

#include "fabric/objects/address_vector.h"
#include "fabric/objects/counter.h"
#include "fabric/objects/region.h"
#include "fabric/protocol/high_flow.h"
#include "fabric/protocol/low_flow.h"

const char *
target_explain(int error)
{
	switch (error) {
	case FI_ENOKEY:
		return "the target has no region of this key";
	case FI_EACCES:
		return "the target's region or endpoint does not allow this access";
	case FI_EPERM:
		return "the target does not know this endpoint: insert its address there, or use a "
		       "key";
	case FI_EFAULT:
		return "the access is not within the target's region, or is an atomic across two "
		       "of its iovecs";
	default:
		return fi_strerror(error);
	}
}

static uint64_t
rights_needed(const struct header *header)
{
	if (header->type != HEADER_ATOMIC)
		return header->type == HEADER_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;
	return (header->flags & HEADER_FETCHES ? FI_REMOTE_READ : 0) |
	       (header->op != FI_ATOMIC_READ ? FI_REMOTE_WRITE : 0);
}

static bool
is_sound_atomic(const struct header *header)
{
	size_t element_bytes = arithmetic_element_bytes(header->datatype, header->op);

	return element_bytes && header->length % element_bytes == 0 &&
	       header->length <= ATOMIC_BYTES_MAX && rights_needed(header);
}

/* Returns 0, with the memory that is asked for as the request's parts, or a positive error. */
static int
check(const struct endpoint *endpoint, const struct header *header, const struct region *region,
      struct iovec *parts, size_t *count)
{
	bool is_atomic = header->type == HEADER_ATOMIC;
	uint64_t rights = rights_needed(header), kind = is_atomic ? FI_ATOMIC : FI_RMA;

	if (is_atomic && !is_sound_atomic(header))
		return FI_EOPNOTSUPP;
	if (!region)
		return FI_ENOKEY;
	if ((rights | kind) & ~endpoint->caps || rights & ~region->access)
		return FI_EACCES;

	uint64_t offset = header->offset - region->first_offset;

	if (offset > region->length || header->length > region->length - offset)
		return FI_EFAULT;
	*count = parts_slice(region->parts, region->part_count, offset, header->length, parts);
	return is_atomic && *count > 1 ? FI_EFAULT : 0;
}

/* Programs choose keys that are easy to guess, so to have found the port must not be enough. */
static bool
is_trusted(const struct peer *peer)
{
	const struct endpoint *endpoint = peer->endpoint;

	return peer->is_self || endpoint->domain->settings.key_file ||
	       (endpoint->vector &&
		address_vector_index(endpoint->vector, &peer->address) != FI_ADDR_NOTAVAIL);
}

/* Makes an operation for a request. One that is refused has an error, and no bytes. */
static struct operation *
admit(struct peer *peer, const struct header *header)
{
	struct endpoint *endpoint = peer->endpoint;
	struct region *region = region_find(endpoint->domain, header->tag);
	bool reads = rights_needed(header) & FI_REMOTE_READ;
	struct iovec parts[PARTS_MAX];
	struct request request = { parts,
				   .flags = (header->type == HEADER_ATOMIC ? FI_ATOMIC : FI_RMA) |
					    (reads ? FI_REMOTE_READ : FI_REMOTE_WRITE) };
	int error = is_trusted(peer) ? check(endpoint, header, region, parts, &request.part_count)
				     : FI_EPERM;
	struct operation *access = operation_create(endpoint, &request);

	if (!access)
		return NULL;
	access->header = *header;
	access->peer = peer;
	access->error = error;
	if (!error) {
		access->region = region;
		region->users++;
	}
	return access;
}

/* The target hears only of an access that has succeeded. */
static void
conclude(struct operation *access)
{
	const struct endpoint *endpoint = access->endpoint;

	if (access->error) {
		operation_free(access);
		return;
	}
	if (rights_needed(&access->header) & FI_REMOTE_WRITE)
		counter_add(access->region->counter, false, 1);
	if (access->header.flags & HEADER_HAS_DATA) {
		access->flags |= FI_COMPLETION;
		access->result.flags |= FI_REMOTE_CQ_DATA;
		access->result.data = access->header.data;
		access->result.len = access->length;
		if (endpoint->caps & FI_SOURCE && endpoint->vector)
			access->source =
				address_vector_index(endpoint->vector, &access->peer->address);
	}
	operation_complete(access);
}

static void
answer(struct operation *access, const struct iovec *reply, size_t reply_count)
{
	const struct header done = { HEADER_DONE, .id = access->header.id,
				     .data = (uint64_t)access->error,
				     .length = parts_length(reply, reply_count) };

	high_flow_send_answer(access->connection, done, reply, reply_count);
	conclude(access);
}

void
target_finish(struct operation *access)
{
	answer(access, NULL, 0);
}

static void
apply_atomic(const struct operation *access, const void *operands, void *results)
{
	if (access->length)
		arithmetic_apply(access->header.datatype, access->header.op,
				 access->parts[0].iov_base, access->length, operands, results);
}

void
target_on_request(struct peer_connection *connection, const struct header *header,
		  const void *payload)
{
	struct operation *access = admit(connection->peer, header);
	bool is_long = header->length > EAGER_BYTES_MAX;

	if (!access) {
		connection_break(connection, "out of memory");
		return;
	}
	access->connection = connection;
	if (header->type == HEADER_READ && is_long) {
		/* DONE waits for the last ack, since until then Weft may read the memory again. */
		access->refs = 1;
		TAILQ_INSERT_TAIL(&connection->served_reads, access, entry);
		low_flow_send(connection, access, access->length);
	} else if (access->error) {
		target_finish(access);
	} else if (header->type == HEADER_READ) {
		answer(access, access->parts, access->part_count);
	} else if (header->type == HEADER_ATOMIC) {
		const struct iovec results = { connection->peer->endpoint->domain->scratch,
					       access->length };

		apply_atomic(access, payload, results.iov_base);
		answer(access, &results, header->flags & HEADER_FETCHES ? 1 : 0);
	} else if (is_long) {
		high_flow_send_header(connection, (struct header){ HEADER_READY, .id = header->id,
								   .length = header->length });
		low_flow_expect(connection, access, access->length);
	} else {
		operation_write(access, 0, payload, access->length);
		target_finish(access);
	}
}

static void
copy(const struct operation *from, const struct operation *to)
{
	size_t offset = 0;

	for (unsigned i = 0; i < from->part_count; offset += from->parts[i++].iov_len)
		operation_write(to, offset, from->parts[i].iov_base, from->parts[i].iov_len);
}

static void
apply_own_atomic(const struct operation *call, const struct operation *access)
{
	char *results = call->endpoint->domain->scratch, *operands = results + ATOMIC_BYTES_MAX;
	size_t payload_bytes = header_payload_bytes(&access->header);
	struct iovec payload[OPERATION_PARTS_MAX];

	parts_gather(payload, operation_slice(call, 0, payload_bytes, payload), operands);
	apply_atomic(access, operands, results);
	operation_write(call, payload_bytes, results, access->length);
}

int
target_serve_self(struct peer *self, const struct request *request, const struct header *header)
{
	struct operation *call = operation_create(self->endpoint, request);
	struct operation *access = call ? admit(self, header) : NULL;

	if (!access) {
		if (call)
			operation_free(call);
		return -FI_ENOMEM;
	}
	if (access->error)
		operation_fail(call, access->error, target_explain(access->error));
	else if (header->type == HEADER_ATOMIC)
		apply_own_atomic(call, access);
	else if (header->type == HEADER_READ)
		copy(access, call);
	else
		copy(call, access);
	conclude(access);
	operation_complete(call);
	return 0;
}
