/* A completion queue. Its entries are the operations themselves, so it can never overflow. */
#ifndef FABRIC_OBJECTS_COMPLETION_QUEUE_H
#define FABRIC_OBJECTS_COMPLETION_QUEUE_H

#include "fabric/objects/domain.h"
#include "fabric/protocol/operation.h"

struct completion_queue {
	struct fid_cq fid;
	struct domain *domain;
	struct operation_list completed;
	size_t entry_bytes; /* each format is the start of the next */
	struct wakeup wakeup;
	atomic_uint quiet_reads; /* left to skip, while it is the domain's quiet queue */
	unsigned earned_reads; /* the next value of that */
	bool was_just_read;
	bool signalled;
	unsigned users;
	char error_text[ERROR_TEXT_BYTES];
};

int completion_queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes,
			  struct fid_cq **opened, void *context);
int completion_queue_try_wait(struct fid *fid);

#endif
