#include "fabric/objects/endpoint.h"

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "fabric/objects/address_vector.h"
#include "fabric/objects/calls.h"
#include "fabric/objects/completion_queue.h"
#include "fabric/objects/counter.h"
#include "fabric/objects/event_queue.h"
#include "fabric/objects/progress.h"
#include "fabric/protocol/connection.h"
#include "fabric/protocol/receive.h"

#define MULTI_RECEIVE_MIN_DEFAULT_BYTES 64

/* What waits in one flow to a peer, past which a send says -FI_EAGAIN. */
#define QUEUE_BYTES (4u << 20)

static const uint64_t side_flags[DIRECTIONS] = { FI_SEND, FI_RECV };

struct weft_endpoint_options
endpoint_connection_options(struct endpoint *endpoint, enum domain_link link)
{
	return (struct weft_endpoint_options){
		.size = sizeof(struct weft_endpoint_options),
		.context = &endpoint->listeners[link],
		.timeout_ns = endpoint->domain->settings.timeout_ns,
		.connect_timeout_ns = MIN(endpoint->domain->settings.timeout_ns, DENIAL_TIMEOUT_NS),
		.awaits_stopped_peer = true,
		.queue_bytes = QUEUE_BYTES,
		.tag = le64toh(endpoint->address.incarnation_le),
	};
}

static int
bind_queue(struct endpoint *endpoint, struct completion_queue *queue, uint64_t flags)
{
	if (flags & ~(FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_SEND | FI_RECV)))
		return -FI_EBADFLAGS;
	for (unsigned i = 0; i < DIRECTIONS; i++)
		if (queue->domain != endpoint->domain ||
		    (flags & side_flags[i] && endpoint->directions[i].queue))
			return -FI_EINVAL;
	for (unsigned i = 0; i < DIRECTIONS; i++)
		if (flags & side_flags[i]) {
			endpoint->directions[i].queue = queue;
			endpoint->directions[i].forced_flags =
				flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
			queue->users++;
		}
	return 0;
}

static int
bind_counter(struct endpoint *endpoint, struct counter *counter, uint64_t flags)
{
	if (flags & ~OPERATION_ROLES)
		return -FI_EBADFLAGS;
	for (unsigned i = 0; i < ROLE_COUNT; i++)
		if (counter->domain != endpoint->domain ||
		    (flags & FI_READ << i && endpoint->counters[i]))
			return -FI_EINVAL;
	for (unsigned i = 0; i < ROLE_COUNT; i++)
		if (flags & FI_READ << i) {
			endpoint->counters[i] = counter;
			counter->users++;
		}
	return 0;
}

static int
bind_object(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int error = 0;

	domain_lock(endpoint->domain);
	if (endpoint->enabled) {
		error = -FI_EOPBADSTATE;
	} else if (other->fclass == FI_CLASS_CQ) {
		error = bind_queue(endpoint, (struct completion_queue *)other, flags);
	} else if (other->fclass == FI_CLASS_CNTR) {
		error = bind_counter(endpoint, (struct counter *)other, flags);
	} else if (other->fclass == FI_CLASS_AV && !endpoint->vector &&
		   ((struct address_vector *)other)->domain == endpoint->domain) {
		endpoint->vector = (struct address_vector *)other;
		endpoint->vector->users++;
	} else if (other->fclass == FI_CLASS_EQ && !endpoint->events) {
		endpoint->events = (struct event_queue *)other;
		endpoint->events->users++;
	} else {
		error = -FI_EINVAL;
	}
	domain_unlock(endpoint->domain);
	return error;
}

static int
enable(struct endpoint *endpoint)
{
	if (!endpoint->vector)
		return -FI_ENOAV;
	for (unsigned i = 0; i < DIRECTIONS; i++)
		if (endpoint->caps & side_flags[i] && !endpoint->directions[i].queue &&
		    !endpoint->counters[role_index(side_flags[i])])
			return -FI_ENOCQ;
	endpoint->enabled = true;
	return 0;
}

static int
access_default_flags(struct endpoint *endpoint, bool sets, uint64_t *flags)
{
	uint64_t direction = *flags & (FI_SEND | FI_RECV);
	struct direction *side =
		&endpoint->directions[direction == FI_SEND ? DIRECTION_SEND : DIRECTION_RECEIVE];

	if (direction != FI_SEND && direction != FI_RECV)
		return -FI_EINVAL;
	if (sets && *flags & ~(direction |
			       (direction == FI_SEND ? SEND_DEFAULT_FLAGS : RECEIVE_DEFAULT_FLAGS)))
		return -FI_EBADFLAGS;
	if (sets)
		side->default_flags = *flags & ~direction;
	else
		*flags = side->default_flags;
	return 0;
}

static int
control(struct fid *fid, int command, void *argument)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int error = -FI_ENOSYS;

	domain_lock(endpoint->domain);
	if (command == FI_ENABLE)
		error = enable(endpoint);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		error = access_default_flags(endpoint, command == FI_SETOPSFLAG, argument);
	domain_unlock(endpoint->domain);
	return error;
}

static int
get_option(struct fid *fid, int level, int name, void *value, size_t *length)
{
	size_t capacity = *length;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	*length = sizeof(size_t);
	if (capacity < *length)
		return -FI_ETOOSMALL;
	*(size_t *)value = ((struct endpoint *)fid)->multi_receive_min_bytes;
	return 0;
}

static int
set_option(struct fid *fid, int level, int name, const void *value, size_t length)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (length != sizeof(size_t))
		return -FI_EINVAL;
	domain_lock(endpoint->domain);
	endpoint->multi_receive_min_bytes = *(const size_t *)value;
	domain_unlock(endpoint->domain);
	return 0;
}

static int
get_name(struct fid *fid, void *name, size_t *length)
{
	const struct endpoint *endpoint = (const struct endpoint *)fid;
	const union exported_address own =
		address_export(endpoint->domain->address_format, &endpoint->address);
	size_t capacity = *length;

	*length = address_bytes(endpoint->domain->address_format);
	if (capacity)
		memcpy(name, &own, MIN(capacity, *length));
	return capacity < *length ? -FI_ETOOSMALL : 0;
}

static ssize_t
cancel(struct fid *fid, void *context)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	domain_lock(endpoint->domain);
	receive_cancel(endpoint, context);
	domain_unlock(endpoint->domain);
	return 0;
}

static bool
has_drained(const void *endpoint)
{
	return LIST_EMPTY(&((const struct endpoint *)endpoint)->connections);
}

/* Messages that have completed may not have arrived yet, so they get up to one timeout. */
static void
drain(struct endpoint *endpoint)
{
	struct domain *domain = endpoint->domain;

	endpoint->closing = true;
	for (enum domain_link link = 0; link < LINKS; link++)
		if (endpoint->listeners[link].is_open)
			weft_unlisten(domain->worker, domain->links[link],
				      ntohs(endpoint->address.port_be));
	connections_close(endpoint);
	receive_discard_all(endpoint);
	progress_until(domain, &endpoint->connection_ended, has_drained, endpoint,
		       weft_now_ns() + domain->settings.timeout_ns);
	connections_abandon(endpoint);
	peers_free(endpoint);
	table_destroy(&endpoint->sends_by_id);
	for (unsigned tagged = 0; tagged < 2; tagged++)
		matching_destroy(&endpoint->matching[tagged]);
}

static int
close_endpoint(struct fid *fid)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (is_inherited(endpoint->domain->process))
		return 0;
	domain_lock(endpoint->domain);
	drain(endpoint);
	for (unsigned i = 0; i < DIRECTIONS; i++)
		if (endpoint->directions[i].queue)
			endpoint->directions[i].queue->users--;
	for (unsigned i = 0; i < ROLE_COUNT; i++)
		if (endpoint->counters[i])
			endpoint->counters[i]->users--;
	if (endpoint->vector)
		endpoint->vector->users--;
	if (endpoint->events)
		endpoint->events->users--;
	LIST_REMOVE(endpoint, entry);
	endpoint->domain->users--;
	domain_unlock(endpoint->domain);
	wakeup_destroy(&endpoint->connection_ended);
	free(endpoint);
	return 0;
}

/* Returns the port, or an error. */
static int
listen_on(struct endpoint *endpoint, enum domain_link link, uint16_t port)
{
	const struct domain *domain = endpoint->domain;
	const struct weft_endpoint_options options = endpoint_connection_options(endpoint, link);
	int result = weft_listen(domain->worker, domain->links[link], port, &options);

	endpoint->listeners[link] = (struct listener){ endpoint, result > 0 };
	return result;
}

/* An endpoint listens from the start, so that it has a name before it is enabled. */
static int
start_listening(struct endpoint *endpoint, const struct fi_info *info)
{
	struct domain *domain = endpoint->domain;
	struct address wanted = { 0 };

	if (info->src_addr && info->src_addrlen == address_bytes(domain->address_format))
		wanted = address_import(domain->address_format, info->src_addr);
	while (!endpoint->address.incarnation_le)
		if (getentropy(&endpoint->address.incarnation_le, sizeof(uint64_t)))
			return -errno;
	domain_lock(domain);

	int port = listen_on(endpoint, LINK_NETWORK, ntohs(wanted.port_be));

	if (port < 0) {
		warn("%s\n", weft_last_error());
	} else {
		endpoint->address.port_be = htons((uint16_t)port);
		/* If another program has the same port of shm, local peers use the network. */
		if (domain->links[LINK_SHM] && listen_on(endpoint, LINK_SHM, (uint16_t)port) > 0)
			link_choice_locality(&endpoint->address);
		LIST_INSERT_HEAD(&domain->endpoints, endpoint, entry);
		domain->users++;
	}
	domain_unlock(domain);
	return MIN(port, 0);
}

int
endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
	      void *context)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_endpoint, bind_object, control);
	static struct fi_ops_ep calls = { sizeof(calls), cancel,      get_option,  set_option,
					  UNSUPPORTED,	 UNSUPPORTED, UNSUPPORTED, UNSUPPORTED };
	static struct fi_ops_cm naming_calls = { sizeof(naming_calls), UNSUPPORTED, get_name,
						 UNSUPPORTED,	       UNSUPPORTED, UNSUPPORTED,
						 UNSUPPORTED,	       UNSUPPORTED, UNSUPPORTED,
						 UNSUPPORTED };

	if (!info->ep_attr || info->ep_attr->type != FI_EP_RDM || !info->tx_attr ||
	    !info->rx_attr || !info_has_caps(info->caps))
		return -FI_EINVAL;

	struct endpoint *endpoint = malloc(sizeof(*endpoint));

	if (!endpoint)
		return -FI_ENOMEM;
	*endpoint = (struct endpoint){
		.fid = { { FI_CLASS_EP, context, &object_calls },
			 &calls,
			 &naming_calls,
			 &untagged_calls,
			 &rma_calls,
			 &tagged_calls,
			 &atomic_calls },
		.domain = (struct domain *)domain,
		.directions = { { .default_flags = info->tx_attr->op_flags & SEND_DEFAULT_FLAGS },
				{ .default_flags =
					  info->rx_attr->op_flags & RECEIVE_DEFAULT_FLAGS } },
		.caps = info_complete_caps(info->caps),
		.address.host = ((struct domain *)domain)->place.address.host,
		.multi_receive_min_bytes = MULTI_RECEIVE_MIN_DEFAULT_BYTES,
	};
	for (unsigned tagged = 0; tagged < 2; tagged++)
		matching_init(&endpoint->matching[tagged]);
	table_init(&endpoint->sends_by_id);
	wakeup_init(&endpoint->connection_ended, FI_WAIT_UNSPEC);

	int error = start_listening(endpoint, info);

	if (error)
		free(endpoint);
	else
		*opened = &endpoint->fid;
	return error;
}
