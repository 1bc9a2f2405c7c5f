/* Every form of atomic, turned into one request. */
#include "fabric/objects/calls.h"

#define ELEMENTS(buffer, count) (&(struct fi_ioc){ (void *)(buffer), (count) })

/* A call is plain (0), FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC, and each form has its operations. */
int
atomic_calls_query(struct fid_domain *domain UNUSED, enum fi_datatype datatype, enum fi_op op,
		   struct fi_atomic_attr *attributes, uint64_t form)
{
	size_t element_bytes = arithmetic_element_bytes(datatype, op);

	if (form && form != FI_FETCH_ATOMIC && form != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;
	if (!element_bytes || (form == FI_COMPARE_ATOMIC) != (op >= FI_CSWAP) ||
	    (op == FI_ATOMIC_READ && !form))
		return -FI_EOPNOTSUPP;
	*attributes = (struct fi_atomic_attr){ ATOMIC_BYTES_MAX / element_bytes, element_bytes };
	return 0;
}

struct element_list {
	const struct fi_ioc *parts;
	size_t count;
};

/* Adds a list to the request's parts. The first sets the length, and any other must have it too. */
static int
add_list(struct request *request, struct iovec *parts, struct element_list list,
	 const struct fi_atomic_attr *limits)
{
	size_t elements = 0;
	bool is_first = request->part_count == 0;

	if (list.count == 0 || list.count > PARTS_MAX)
		return -FI_EINVAL;
	for (size_t i = 0; i < list.count; i++) {
		if (list.parts[i].count > limits->count - elements)
			return -FI_EMSGSIZE;
		elements += list.parts[i].count;
		parts[request->part_count++] =
			(struct iovec){ list.parts[i].addr, list.parts[i].count * limits->size };
	}
	if (is_first)
		request->target_bytes = elements * limits->size;
	return request->target_bytes == elements * limits->size ? 0 : -FI_EINVAL;
}

static ssize_t
post(struct fid_ep *fid, const struct fi_msg_atomic *message, uint64_t form,
     struct element_list comparands, struct element_list results, uint64_t flags)
{
	struct fi_atomic_attr limits;
	int error = atomic_calls_query(NULL, message->datatype, message->op, &limits, form);

	if (error || message->rma_iov_count != 1)
		return error ? error : -FI_EINVAL;
	if (flags & ~(TRANSMIT_FLAGS | FLAG_UNREPORTED))
		return -FI_EBADFLAGS;

	struct iovec parts[OPERATION_PARTS_MAX];
	struct request request = {
		parts,
		.address = message->addr,
		.tag = message->rma_iov->key,
		.data = message->data,
		.context = message->context,
		.flags = FI_ATOMIC | (form ? FI_READ : FI_WRITE) | flags,
		.offset = message->rma_iov->addr,
		.datatype = (uint8_t)message->datatype,
		.op = (uint8_t)message->op,
	};

	if (message->op != FI_ATOMIC_READ)
		error = add_list(&request, parts,
				 (struct element_list){ message->msg_iov, message->iov_count },
				 &limits);
	if (!error && form == FI_COMPARE_ATOMIC)
		error = add_list(&request, parts, comparands, &limits);
	if (!error && form)
		error = add_list(&request, parts, results, &limits);
	if (!error && message->rma_iov->count < request.target_bytes / limits.size)
		error = -FI_EINVAL;
	return error ? error : call_post(fid, request);
}

static const struct element_list none;

/* The message that a call without one stands for. Its own lists give the length. */
#define MESSAGE(parts, count, to, offset, key, datatype, op, context) \
	(&(struct fi_msg_atomic){ parts, NULL, count, to, \
				  &(struct fi_rma_ioc){ offset, SIZE_MAX, key }, 1, datatype, op, \
				  context })

static ssize_t
write_message(struct fid_ep *fid, const struct fi_msg_atomic *message, uint64_t flags)
{
	return post(fid, message, 0, none, none, flags);
}

static ssize_t
write_parts(struct fid_ep *fid, const struct fi_ioc *parts, void **regions UNUSED, size_t count,
	    fi_addr_t to, uint64_t offset, uint64_t key, enum fi_datatype datatype, enum fi_op op,
	    void *context)
{
	return write_message(fid, MESSAGE(parts, count, to, offset, key, datatype, op, context),
			     call_defaults(fid, DIRECTION_SEND));
}

static ssize_t
write_buffer(struct fid_ep *fid, const void *buffer, size_t count, void *region UNUSED,
	     fi_addr_t to, uint64_t offset, uint64_t key, enum fi_datatype datatype, enum fi_op op,
	     void *context)
{
	return write_parts(fid, ELEMENTS(buffer, count), NULL, 1, to, offset, key, datatype, op,
			   context);
}

static ssize_t
inject(struct fid_ep *fid, const void *buffer, size_t count, fi_addr_t to, uint64_t offset,
       uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	return write_message(
		fid, MESSAGE(ELEMENTS(buffer, count), 1, to, offset, key, datatype, op, NULL),
		INJECTED);
}

static ssize_t
fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *message, struct fi_ioc *results,
	      void **regions UNUSED, size_t result_count, uint64_t flags)
{
	return post(fid, message, FI_FETCH_ATOMIC, none,
		    (struct element_list){ results, result_count }, flags);
}

static ssize_t
fetch_parts(struct fid_ep *fid, const struct fi_ioc *parts, void **regions UNUSED, size_t count,
	    struct fi_ioc *results, void **result_regions UNUSED, size_t result_count, fi_addr_t to,
	    uint64_t offset, uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return fetch_message(fid, MESSAGE(parts, count, to, offset, key, datatype, op, context),
			     results, NULL, result_count, call_defaults(fid, DIRECTION_SEND));
}

static ssize_t
fetch_buffer(struct fid_ep *fid, const void *buffer, size_t count, void *region UNUSED,
	     void *result, void *result_region UNUSED, fi_addr_t to, uint64_t offset, uint64_t key,
	     enum fi_datatype datatype, enum fi_op op, void *context)
{
	return fetch_parts(fid, ELEMENTS(buffer, count), NULL, 1, ELEMENTS(result, count), NULL, 1,
			   to, offset, key, datatype, op, context);
}

static ssize_t
compare_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
		const struct fi_ioc *comparands, void **regions UNUSED, size_t comparand_count,
		struct fi_ioc *results, void **result_regions UNUSED, size_t result_count,
		uint64_t flags)
{
	return post(fid, message, FI_COMPARE_ATOMIC,
		    (struct element_list){ comparands, comparand_count },
		    (struct element_list){ results, result_count }, flags);
}

static ssize_t
compare_parts(struct fid_ep *fid, const struct fi_ioc *parts, void **regions UNUSED, size_t count,
	      const struct fi_ioc *comparands, void **comparand_regions UNUSED,
	      size_t comparand_count, struct fi_ioc *results, void **result_regions UNUSED,
	      size_t result_count, fi_addr_t to, uint64_t offset, uint64_t key,
	      enum fi_datatype datatype, enum fi_op op, void *context)
{
	return compare_message(fid, MESSAGE(parts, count, to, offset, key, datatype, op, context),
			       comparands, NULL, comparand_count, results, NULL, result_count,
			       call_defaults(fid, DIRECTION_SEND));
}

static ssize_t
compare_buffer(struct fid_ep *fid, const void *buffer, size_t count, void *region UNUSED,
	       const void *comparand, void *comparand_region UNUSED, void *result,
	       void *result_region UNUSED, fi_addr_t to, uint64_t offset, uint64_t key,
	       enum fi_datatype datatype, enum fi_op op, void *context)
{
	return compare_parts(fid, ELEMENTS(buffer, count), NULL, 1, ELEMENTS(comparand, count),
			     NULL, 1, ELEMENTS(result, count), NULL, 1, to, offset, key, datatype,
			     op, context);
}

static int
count_for(enum fi_datatype datatype, enum fi_op op, uint64_t form, size_t *count)
{
	struct fi_atomic_attr limits = { 0 };
	int error = atomic_calls_query(NULL, datatype, op, &limits, form);

	*count = limits.count;
	return error;
}

static int
can_write(struct fid_ep *fid UNUSED, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return count_for(datatype, op, 0, count);
}

static int
can_fetch(struct fid_ep *fid UNUSED, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return count_for(datatype, op, FI_FETCH_ATOMIC, count);
}

static int
can_compare(struct fid_ep *fid UNUSED, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return count_for(datatype, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic atomic_calls = {
	.size = sizeof(atomic_calls),
	.write = write_buffer,
	.writev = write_parts,
	.writemsg = write_message,
	.inject = inject,
	.readwrite = fetch_buffer,
	.readwritev = fetch_parts,
	.readwritemsg = fetch_message,
	.compwrite = compare_buffer,
	.compwritev = compare_parts,
	.compwritemsg = compare_message,
	.writevalid = can_write,
	.readwritevalid = can_fetch,
	.compwritevalid = can_compare,
};
