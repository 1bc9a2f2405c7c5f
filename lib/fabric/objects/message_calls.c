/* Every form of send and receive, turned into one request. */
#include "fabric/objects/calls.h"

/* Programs repeat the direction among the flags, and that does no harm. */
#define SEND_FLAGS (TRANSMIT_FLAGS | FI_SEND)
#define RECEIVE_FLAGS \
	(FI_COMPLETION | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MORE | \
	 FI_REMOTE_CQ_DATA | FI_RECV)

static ssize_t
receive_parts(struct fid_ep *fid, const struct iovec *parts, void **regions UNUSED, size_t count,
	      fi_addr_t from, void *context)
{
	return call_post(
		fid, (struct request){ parts, count, from, 0, 0, 0, context,
				       FI_RECV | FI_MSG | call_defaults(fid, DIRECTION_RECEIVE) });
}

static ssize_t
receive_buffer(struct fid_ep *fid, void *buffer, size_t length, void *region UNUSED, fi_addr_t from,
	       void *context)
{
	return receive_parts(fid, PART(buffer, length), NULL, 1, from, context);
}

static ssize_t
receive_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	if (flags & ~(RECEIVE_FLAGS | FI_MULTI_RECV))
		return -FI_EBADFLAGS;
	return call_post(fid,
			 (struct request){ message->msg_iov, message->iov_count, message->addr, 0,
					   0, 0, message->context, FI_RECV | FI_MSG | flags });
}

static ssize_t
send_parts(struct fid_ep *fid, const struct iovec *parts, void **regions UNUSED, size_t count,
	   fi_addr_t to, void *context)
{
	return call_post(fid,
			 (struct request){ parts, count, to, 0, 0, 0, context,
					   FI_SEND | FI_MSG | call_defaults(fid, DIRECTION_SEND) });
}

static ssize_t
send_buffer(struct fid_ep *fid, const void *buffer, size_t length, void *region UNUSED,
	    fi_addr_t to, void *context)
{
	return send_parts(fid, PART(buffer, length), NULL, 1, to, context);
}

static ssize_t
send_with_data(struct fid_ep *fid, const void *buffer, size_t length, void *region UNUSED,
	       uint64_t data, fi_addr_t to, void *context)
{
	return call_post(fid, (struct request){ PART(buffer, length), 1, to, 0, 0, data, context,
						FI_SEND | FI_MSG | FI_REMOTE_CQ_DATA |
							call_defaults(fid, DIRECTION_SEND) });
}

static ssize_t
send_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	if (flags & ~SEND_FLAGS)
		return -FI_EBADFLAGS;
	return call_post(fid, (struct request){ message->msg_iov, message->iov_count, message->addr,
						0, 0, message->data, message->context,
						FI_SEND | FI_MSG | flags });
}

static ssize_t
inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t to)
{
	return call_post(fid, (struct request){ PART(buffer, length), 1, to, 0, 0, 0, NULL,
						INJECTED | FI_SEND | FI_MSG });
}

static ssize_t
inject_with_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data, fi_addr_t to)
{
	return call_post(fid, (struct request){ PART(buffer, length), 1, to, 0, 0, data, NULL,
						INJECTED | FI_SEND | FI_MSG | FI_REMOTE_CQ_DATA });
}

struct fi_ops_msg untagged_calls = {
	.size = sizeof(untagged_calls),
	.recv = receive_buffer,
	.recvv = receive_parts,
	.recvmsg = receive_message,
	.send = send_buffer,
	.sendv = send_parts,
	.sendmsg = send_message,
	.inject = inject,
	.senddata = send_with_data,
	.injectdata = inject_with_data,
};

static ssize_t
receive_tagged_parts(struct fid_ep *fid, const struct iovec *parts, void **regions UNUSED,
		     size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return call_post(fid, (struct request){ parts, count, from, tag, ignore, 0, context,
						FI_RECV | FI_TAGGED |
							(call_defaults(fid, DIRECTION_RECEIVE) &
							 ~FI_MULTI_RECV) });
}

static ssize_t
receive_tagged_buffer(struct fid_ep *fid, void *buffer, size_t length, void *region UNUSED,
		      fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return receive_tagged_parts(fid, PART(buffer, length), NULL, 1, from, tag, ignore, context);
}

static ssize_t
receive_tagged_message(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
	if (flags & ~(RECEIVE_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD))
		return -FI_EBADFLAGS;

	size_t count = flags & (FI_PEEK | FI_DISCARD) ? 0 : message->iov_count;

	return call_post(fid, (struct request){ message->msg_iov, count, message->addr,
						message->tag, message->ignore, 0, message->context,
						FI_RECV | FI_TAGGED | flags });
}

static ssize_t
send_tagged_parts(struct fid_ep *fid, const struct iovec *parts, void **regions UNUSED,
		  size_t count, fi_addr_t to, uint64_t tag, void *context)
{
	return call_post(
		fid, (struct request){ parts, count, to, tag, 0, 0, context,
				       FI_SEND | FI_TAGGED | call_defaults(fid, DIRECTION_SEND) });
}

static ssize_t
send_tagged_buffer(struct fid_ep *fid, const void *buffer, size_t length, void *region UNUSED,
		   fi_addr_t to, uint64_t tag, void *context)
{
	return send_tagged_parts(fid, PART(buffer, length), NULL, 1, to, tag, context);
}

static ssize_t
send_tagged_with_data(struct fid_ep *fid, const void *buffer, size_t length, void *region UNUSED,
		      uint64_t data, fi_addr_t to, uint64_t tag, void *context)
{
	return call_post(fid, (struct request){ PART(buffer, length), 1, to, tag, 0, data, context,
						FI_SEND | FI_TAGGED | FI_REMOTE_CQ_DATA |
							call_defaults(fid, DIRECTION_SEND) });
}

static ssize_t
send_tagged_message(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
	if (flags & ~SEND_FLAGS)
		return -FI_EBADFLAGS;
	return call_post(fid, (struct request){ message->msg_iov, message->iov_count, message->addr,
						message->tag, 0, message->data, message->context,
						FI_SEND | FI_TAGGED | flags });
}

static ssize_t
inject_tagged(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t to, uint64_t tag)
{
	return call_post(fid, (struct request){ PART(buffer, length), 1, to, tag, 0, 0, NULL,
						INJECTED | FI_SEND | FI_TAGGED });
}

static ssize_t
inject_tagged_with_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
			fi_addr_t to, uint64_t tag)
{
	return call_post(fid,
			 (struct request){ PART(buffer, length), 1, to, tag, 0, data, NULL,
					   INJECTED | FI_SEND | FI_TAGGED | FI_REMOTE_CQ_DATA });
}

struct fi_ops_tagged tagged_calls = {
	.size = sizeof(tagged_calls),
	.recv = receive_tagged_buffer,
	.recvv = receive_tagged_parts,
	.recvmsg = receive_tagged_message,
	.send = send_tagged_buffer,
	.sendv = send_tagged_parts,
	.sendmsg = send_tagged_message,
	.inject = inject_tagged,
	.senddata = send_tagged_with_data,
	.injectdata = inject_tagged_with_data,
};
