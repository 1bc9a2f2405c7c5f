/* What all of the libfabric provider shares. */
#ifndef FABRIC_PROVIDER_H
#define FABRIC_PROVIDER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <weft.h>

#include "support/count_of.h"
#include "support/error_text.h"
#include "support/units.h"

#define PARTS_MAX 8
#define ERROR_TEXT_BYTES 256

#define COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define SEND_DEFAULT_FLAGS (FI_COMPLETION | FI_INJECT | COMPLETION_LEVELS)
#define RECEIVE_DEFAULT_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* The modes of API 1.4, which programs still ask for. libfabric 2 warns of their names. */
#define MR_MODE_BASIC 1
#define MR_MODE_SCALABLE 2

extern struct fi_provider provider;

struct fabric {
	struct fid_fabric fid;
	atomic_uint users;
	pid_t process;
};

/*
 * A forked child closes nothing of its parent's: the connections are not its own, and a lock may be
 * held by a thread that it does not have.
 */
static inline bool
is_inherited(pid_t opener)
{
	return opener != getpid();
}

#define warn(...) FI_WARN(&provider, FI_LOG_FABRIC, __VA_ARGS__)

/* Fills the places in a table of calls that libfabric would otherwise jump through as NULL. */
ssize_t refuse_call(void);
#define UNSUPPORTED ((void *)refuse_call)

#define OBJECT_CALLS(close, bind, control) \
	{ \
		sizeof(struct fi_ops), close, bind, control, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED \
	}

bool info_has_caps(uint64_t caps);

/* A kind of transfer for which no role is named has all of its roles. */
uint64_t info_complete_caps(uint64_t caps);

/* The DSCP for a traffic class, as in struct weft_link_options; or -1 for an unknown class. */
int info_dscp(uint32_t traffic_class);

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *given, struct fi_info **info);

#endif
