#include "fabric/objects/calls.h"

#include "fabric/objects/progress.h"
#include "fabric/protocol/receive.h"
#include "fabric/protocol/send.h"

uint64_t
call_defaults(const struct fid_ep *fid, unsigned direction)
{
	const struct endpoint *endpoint = (const struct endpoint *)fid;
	uint64_t flags = endpoint->directions[direction].default_flags;

	if (direction == DIRECTION_SEND && endpoint->domain->settings.inject_complete)
		return (flags & ~COMPLETION_LEVELS) | FI_INJECT_COMPLETE;
	return flags;
}

ssize_t
call_post(struct fid_ep *fid, struct request request)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	bool sends = request.flags & TRANSMIT_ROLES;

	if (!endpoint->enabled)
		return -FI_EOPBADSTATE;
	if (request.flags & (OPERATION_ROLES | FI_RMA | FI_ATOMIC) & ~endpoint->caps)
		return -FI_EOPNOTSUPP;
	if (request.part_count > PARTS_MAX && !(request.flags & FI_ATOMIC))
		return -FI_EINVAL;
	if (!(request.flags & FLAG_UNREPORTED))
		request.flags |= endpoint->directions[direction_of(request.flags)].forced_flags;
	domain_lock(endpoint->domain);

	int error = sends ? send_post(endpoint, &request) : receive_post(endpoint, &request);

	/*
	 * The caller may now compute for a long time, so what it has queued leaves at once. A
	 * caller that only peeks never finds its completion queue empty, so its reads do not poll.
	 */
	if (error == -FI_EAGAIN || request.flags & FI_PEEK ||
	    (endpoint->domain->has_output && !(request.flags & FI_MORE)))
		progress_poll(endpoint->domain);
	domain_unlock(endpoint->domain);
	return error;
}
