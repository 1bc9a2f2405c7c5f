/* Every form of read and write, turned into one request. */
#include "fabric/objects/calls.h"

static ssize_t
post(struct fid_ep *fid, const struct iovec *parts, size_t count, fi_addr_t peer, uint64_t offset,
     uint64_t key, uint64_t data, void *context, uint64_t flags)
{
	/* A read has nothing to inject, and no data for its target. */
	if (flags & FI_READ)
		flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	return call_post(fid,
			 (struct request){ parts, count, peer, key, 0, data, context,
					   FI_RMA | flags, offset, parts_length(parts, count) });
}

static ssize_t
post_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t role, uint64_t flags)
{
	if (flags & ~(TRANSMIT_FLAGS | role))
		return -FI_EBADFLAGS;
	if (message->rma_iov_count != 1 ||
	    message->rma_iov->len < parts_length(message->msg_iov, message->iov_count))
		return -FI_EINVAL;
	return post(fid, message->msg_iov, message->iov_count, message->addr,
		    message->rma_iov->addr, message->rma_iov->key, message->data, message->context,
		    role | flags);
}

static ssize_t
read_parts(struct fid_ep *fid, const struct iovec *parts, void **regions UNUSED, size_t count,
	   fi_addr_t from, uint64_t offset, uint64_t key, void *context)
{
	return post(fid, parts, count, from, offset, key, 0, context,
		    FI_READ | call_defaults(fid, DIRECTION_SEND));
}

static ssize_t
read_buffer(struct fid_ep *fid, void *buffer, size_t length, void *region UNUSED, fi_addr_t from,
	    uint64_t offset, uint64_t key, void *context)
{
	return read_parts(fid, PART(buffer, length), NULL, 1, from, offset, key, context);
}

static ssize_t
read_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_message(fid, message, FI_READ, flags);
}

static ssize_t
write_parts(struct fid_ep *fid, const struct iovec *parts, void **regions UNUSED, size_t count,
	    fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
	return post(fid, parts, count, to, offset, key, 0, context,
		    FI_WRITE | call_defaults(fid, DIRECTION_SEND));
}

static ssize_t
write_buffer(struct fid_ep *fid, const void *buffer, size_t length, void *region UNUSED,
	     fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
	return write_parts(fid, PART(buffer, length), NULL, 1, to, offset, key, context);
}

static ssize_t
write_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_message(fid, message, FI_WRITE, flags);
}

static ssize_t
write_with_data(struct fid_ep *fid, const void *buffer, size_t length, void *region UNUSED,
		uint64_t data, fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
	return post(fid, PART(buffer, length), 1, to, offset, key, data, context,
		    FI_WRITE | FI_REMOTE_CQ_DATA | call_defaults(fid, DIRECTION_SEND));
}

static ssize_t
inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t to, uint64_t offset,
       uint64_t key)
{
	return post(fid, PART(buffer, length), 1, to, offset, key, 0, NULL, FI_WRITE | INJECTED);
}

static ssize_t
inject_with_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data, fi_addr_t to,
		 uint64_t offset, uint64_t key)
{
	return post(fid, PART(buffer, length), 1, to, offset, key, data, NULL,
		    FI_WRITE | FI_REMOTE_CQ_DATA | INJECTED);
}

struct fi_ops_rma rma_calls = {
	.size = sizeof(rma_calls),
	.read = read_buffer,
	.readv = read_parts,
	.readmsg = read_message,
	.write = write_buffer,
	.writev = write_parts,
	.writemsg = write_message,
	.inject = inject,
	.writedata = write_with_data,
	.injectdata = inject_with_data,
};
