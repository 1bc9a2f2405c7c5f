/* A reliable datagram endpoint: a port of the domain's worker, with its peers and its matching. */
#ifndef FABRIC_OBJECTS_ENDPOINT_H
#define FABRIC_OBJECTS_ENDPOINT_H

#include "fabric/objects/domain.h"
#include "fabric/protocol/operation.h"

enum {
	DIRECTION_SEND,
	DIRECTION_RECEIVE,
	DIRECTIONS
};

struct direction {
	struct completion_queue *queue;
	struct counter *counter;
	uint64_t default_flags;
	uint64_t forced_flags; /* FI_COMPLETION, unless completions are selective */
};

TAILQ_HEAD(message_list, message);

struct endpoint {
	struct fid_ep fid;
	struct domain *domain;
	struct direction directions[DIRECTIONS];
	struct address_vector *vector;
	struct event_queue *events;
	uint64_t caps;
	struct address address;
	bool enabled;
	bool closing;
	bool has_output; /* from the call that is being made */

	void *peers_by_address;
	struct peer **peers_by_index; /* filled on first use */
	size_t indexed_peers;
	LIST_HEAD(, peer_connection) connections;
	bool has_paused; /* some peer has been paused at some time */
	struct wakeup connection_ended;

	/* Each array is indexed by whether the messages are tagged. */
	struct operation_list posted[2];
	struct message_list unexpected[2];
	uint64_t unexpected_bytes;
	size_t multi_receive_min_bytes;

	/* With FI_WEFT_FAIL_ANY_SOURCE, the error of the first peer to die: 0 or positive. */
	int any_source_error;
	char any_source_reason[ERROR_TEXT_BYTES];

	LIST_ENTRY(endpoint) entry;
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
		  void *context);

/* The options of the connections that the endpoint makes or accepts. */
struct weft_endpoint_options endpoint_connection_options(const struct endpoint *endpoint);

static inline bool
endpoint_is_full(const struct endpoint *endpoint)
{
	return endpoint->unexpected_bytes >= endpoint->domain->settings.unexpected_limit_bytes;
}

extern struct fi_ops_msg untagged_calls;
extern struct fi_ops_tagged tagged_calls;

#endif
