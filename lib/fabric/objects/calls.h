/* What the tables of data-transfer calls share. Each call becomes one request. */
#ifndef FABRIC_OBJECTS_CALLS_H
#define FABRIC_OBJECTS_CALLS_H

#include "fabric/objects/endpoint.h"

#define UNUSED __attribute__((unused))
#define PART(buffer, length) (&(struct iovec){ (void *)(buffer), (length) })

#define TRANSMIT_FLAGS (SEND_DEFAULT_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA | FI_FENCE)
#define INJECTED (FI_INJECT | FLAG_UNREPORTED)

extern struct fi_ops_msg untagged_calls;
extern struct fi_ops_tagged tagged_calls;
extern struct fi_ops_rma rma_calls;
extern struct fi_ops_atomic atomic_calls;

/* The flags of a call that takes none. */
uint64_t call_defaults(const struct fid_ep *fid, unsigned direction);

ssize_t call_post(struct fid_ep *fid, struct request request);

int atomic_calls_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		       struct fi_atomic_attr *attributes, uint64_t form);

#endif
