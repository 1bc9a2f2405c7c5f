/* A reliable datagram endpoint: a port of the domain's worker, with its peers and its matching. */
#ifndef FABRIC_OBJECTS_ENDPOINT_H
#define FABRIC_OBJECTS_ENDPOINT_H

#include "fabric/objects/domain.h"
#include "fabric/protocol/matching.h"

enum {
	DIRECTION_SEND,
	DIRECTION_RECEIVE,
	DIRECTIONS
};

struct direction {
	struct completion_queue *queue;
	uint64_t default_flags;
	uint64_t forced_flags; /* FI_COMPLETION, unless completions are selective */
};

/* A write's data reaches its target's queue for receives. */
static inline unsigned
direction_of(uint64_t flags)
{
	return flags & TRANSMIT_ROLES ? DIRECTION_SEND : DIRECTION_RECEIVE;
}

#define ROLE_COUNT 6

_Static_assert(OPERATION_ROLES == ((1 << ROLE_COUNT) - 1) * FI_READ,
	       "the roles' bits are in a row");

static inline unsigned
role_index(uint64_t flags)
{
	return (unsigned)__builtin_ctzll((flags & OPERATION_ROLES) / FI_READ);
}

/* The context of an endpoint's port on one link. */
struct listener {
	struct endpoint *endpoint;
	bool is_open;
};

struct endpoint {
	struct fid_ep fid;
	struct domain *domain;
	struct direction directions[DIRECTIONS];
	struct counter *counters[ROLE_COUNT];
	struct listener listeners[LINKS];
	struct address_vector *vector;
	struct event_queue *events;
	uint64_t caps;
	struct address address;
	bool enabled;
	bool closing;

	void *peers_by_address;
	struct peer **peers_by_index; /* filled on first use */
	size_t indexed_peers;
	LIST_HEAD(, peer_connection) connections;
	struct table sends_by_id;
	struct wakeup connection_ended;

	struct matching matching[2]; /* by whether the messages are tagged */
	uint64_t unexpected_bytes;
	bool is_full; /* those have reached their limit */
	bool was_ever_full;
	size_t multi_receive_min_bytes;

	/* With FI_WEFT_FAIL_ANY_SOURCE, the error of the first peer to die: 0 or positive. */
	int any_source_error;
	char any_source_reason[ERROR_TEXT_BYTES];

	LIST_ENTRY(endpoint) entry;
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
		  void *context);

/* The options of the connections that the endpoint makes or accepts. */
struct weft_endpoint_options endpoint_connection_options(struct endpoint *endpoint,
							 enum domain_link link);

#endif
