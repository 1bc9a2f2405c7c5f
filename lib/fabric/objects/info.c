/* fi_getinfo(): what the provider has, narrowed to the caller's hints. */
#include <limits.h>
#include <stdlib.h>

#include "fabric/objects/link_choice.h"
#include "fabric/protocol/wire.h"

#define KINDS (FI_MSG | FI_TAGGED)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ON_REQUEST (FI_DIRECTED_RECV | FI_SOURCE)
#define SEND_CAPS (KINDS | FI_SEND)
#define RECEIVE_CAPS (KINDS | FI_RECV | FI_MULTI_RECV | ON_REQUEST)
#define ALL_CAPS (FI_SEND | RECEIVE_CAPS | REACH)

/* Queues and tables grow, so this is advice and not a limit. */
#define AMPLE 16384

#define ALL_TAG_BITS UINT64_C(0xaaaaaaaaaaaaaaaa)

/* Some programs ask for remote data here and not by its size. */
bool
info_has_caps(uint64_t caps)
{
	return !(caps & ~(ALL_CAPS | FI_REMOTE_CQ_DATA));
}

static bool
can_send(const struct fi_tx_attr *hints)
{
	return info_has_caps(hints->caps) && !(hints->op_flags & ~SEND_DEFAULT_FLAGS) &&
	       !(hints->msg_order & ~FI_ORDER_SAS) && !hints->comp_order &&
	       hints->inject_size <= EAGER_BYTES_MAX && hints->iov_limit <= PARTS_MAX &&
	       !hints->rma_iov_limit && !hints->tclass;
}

static bool
can_receive(const struct fi_rx_attr *hints)
{
	return info_has_caps(hints->caps) && !(hints->op_flags & ~RECEIVE_DEFAULT_FLAGS) &&
	       !(hints->msg_order & ~FI_ORDER_SAS) && !hints->comp_order &&
	       hints->iov_limit <= PARTS_MAX;
}

static bool
has_endpoint(const struct fi_ep_attr *hints)
{
	return (!hints->type || hints->type == FI_EP_RDM) && !hints->protocol &&
	       hints->protocol_version <= WIRE_VERSION && hints->max_msg_size <= SSIZE_MAX &&
	       !hints->max_order_raw_size && !hints->max_order_war_size &&
	       !hints->max_order_waw_size && hints->tx_ctx_cnt <= 1 && hints->rx_ctx_cnt <= 1 &&
	       !hints->auth_key_size;
}

static bool
has_domain(const struct fi_domain_attr *hints)
{
	return !(hints->caps & ~REACH) && hints->cq_data_size <= sizeof(uint64_t) &&
	       hints->mr_key_size <= sizeof(uint64_t) && hints->max_ep_tx_ctx <= 1 &&
	       hints->max_ep_rx_ctx <= 1 && !hints->max_ep_stx_ctx && !hints->max_ep_srx_ctx &&
	       MAX(hints->ep_cnt, MAX(hints->tx_ctx_cnt, hints->rx_ctx_cnt)) <= AMPLE &&
	       hints->max_err_data <= ERROR_TEXT_BYTES && hints->mr_iov_limit <= PARTS_MAX &&
	       !hints->auth_key_size && !hints->tclass;
}

static bool
can_honour(const struct fi_info *hints)
{
	return info_has_caps(hints->caps) && hints->addr_format == FI_FORMAT_UNSPEC &&
	       !hints->handle &&
	       (!hints->src_addr || hints->src_addrlen == sizeof(struct address)) &&
	       (!hints->dest_addr || hints->dest_addrlen == sizeof(struct address)) &&
	       can_send(hints->tx_attr) && can_receive(hints->rx_attr) &&
	       has_endpoint(hints->ep_attr) && has_domain(hints->domain_attr) &&
	       (!hints->fabric_attr->name || strcmp(hints->fabric_attr->name, provider.name) == 0);
}

/* The two sides' hints add to the whole. To name FI_SEND for sending does not give up receiving. */
static uint64_t
caps_for(const struct fi_info *hints)
{
	uint64_t caps =
		((hints->caps | hints->tx_attr->caps | hints->rx_attr->caps) & ALL_CAPS) | REACH;

	caps |= (caps & KINDS ? 0 : KINDS) | (hints->caps & DIRECTIONS ? 0 : DIRECTIONS);
	return caps | (caps & FI_MSG && caps & FI_RECV ? FI_MULTI_RECV : 0);
}

/* The modes of API 1.4, which programs still ask for. libfabric 2 warns of their names. */
#define MR_MODE_BASIC 1
#define MR_MODE_SCALABLE 2

static struct fi_domain_attr
domain_for(uint32_t version, const struct fi_domain_attr *hints)
{
	bool has_old_mode = hints->mr_mode == MR_MODE_BASIC || hints->mr_mode == MR_MODE_SCALABLE;

	return (struct fi_domain_attr){
		.domain = hints->domain,
		.threading = hints->threading ? hints->threading : FI_THREAD_SAFE,
		.control_progress =
			hints->control_progress ? hints->control_progress : FI_PROGRESS_AUTO,
		.data_progress = hints->data_progress ? hints->data_progress : FI_PROGRESS_AUTO,
		.resource_mgmt = FI_RM_ENABLED,
		.av_type = hints->av_type,
		.mr_mode = has_old_mode			? hints->mr_mode
			   : version < FI_VERSION(1, 5) ? MR_MODE_SCALABLE
							: 0,
		.mr_key_size = sizeof(uint64_t),
		.cq_data_size = sizeof(uint64_t),
		.cq_cnt = MAX(hints->cq_cnt, AMPLE),
		.ep_cnt = AMPLE,
		.tx_ctx_cnt = AMPLE,
		.rx_ctx_cnt = AMPLE,
		.max_ep_tx_ctx = 1,
		.max_ep_rx_ctx = 1,
		.cntr_cnt = MAX(hints->cntr_cnt, AMPLE),
		.mr_iov_limit = PARTS_MAX,
		.caps = REACH,
		.max_err_data = ERROR_TEXT_BYTES,
		.mr_cnt = MAX(hints->mr_cnt, AMPLE),
	};
}

static int
describe(uint32_t version, const struct fi_info *hints, const struct settings *settings,
	 struct link_choice *place, struct address *destination, struct fi_info **info)
{
	uint64_t caps = caps_for(hints);
	struct fi_domain_attr domain = domain_for(version, hints->domain_attr);

	domain.name = place->name;
	*info = fi_dupinfo(&(struct fi_info){
		.caps = caps,
		.src_addrlen = sizeof(struct address),
		.dest_addrlen = destination ? sizeof(struct address) : 0,
		.src_addr = &place->address,
		.dest_addr = destination,
		.tx_attr =
			&(struct fi_tx_attr){
				.caps = caps & SEND_CAPS,
				.op_flags = hints->tx_attr->op_flags,
				.msg_order = FI_ORDER_SAS,
				.inject_size = EAGER_BYTES_MAX,
				.size = MAX(hints->tx_attr->size, AMPLE),
				.iov_limit = PARTS_MAX,
			},
		.rx_attr =
			&(struct fi_rx_attr){
				.caps = caps & RECEIVE_CAPS,
				.op_flags = hints->rx_attr->op_flags,
				.msg_order = FI_ORDER_SAS,
				.total_buffered_recv = settings->unexpected_limit_bytes,
				.size = MAX(hints->rx_attr->size, AMPLE),
				.iov_limit = PARTS_MAX,
			},
		.ep_attr =
			&(struct fi_ep_attr){
				.type = FI_EP_RDM,
				.protocol_version = WIRE_VERSION,
				.max_msg_size = SSIZE_MAX,
				.mem_tag_format = hints->ep_attr->mem_tag_format
							  ? hints->ep_attr->mem_tag_format
							  : ALL_TAG_BITS,
				.tx_ctx_cnt = 1,
				.rx_ctx_cnt = 1,
			},
		.domain_attr = &domain,
		.fabric_attr = &(struct fi_fabric_attr){ .fabric = hints->fabric_attr->fabric,
							 .name = (char *)provider.name,
							 .prov_version = provider.version },
	});
	return *info ? 0 : -FI_ENOMEM;
}

/* Hints that are missing ask for nothing. With none at all, everything is shown. */
static struct fi_info
completed(const struct fi_info *hints)
{
	static struct fi_tx_attr sending;
	static struct fi_rx_attr receiving;
	static struct fi_ep_attr endpoint;
	static struct fi_domain_attr domain;
	static struct fi_fabric_attr fabric;
	struct fi_info whole = hints ? *hints : (struct fi_info){ .caps = ALL_CAPS };

	whole.tx_attr = whole.tx_attr ? whole.tx_attr : &sending;
	whole.rx_attr = whole.rx_attr ? whole.rx_attr : &receiving;
	whole.ep_attr = whole.ep_attr ? whole.ep_attr : &endpoint;
	whole.domain_attr = whole.domain_attr ? whole.domain_attr : &domain;
	whole.fabric_attr = whole.fabric_attr ? whole.fabric_attr : &fabric;
	return whole;
}

int
info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	 const struct fi_info *given, struct fi_info **info)
{
	const struct fi_info hints = completed(given);
	bool names_source = flags & FI_SOURCE && (node || service),
	     names_destination = !(flags & FI_SOURCE) && (node || service);
	struct address source = { 0 }, destination, named;
	struct settings settings;
	struct link_choice place;

	if (!can_honour(&hints) || settings_read(&settings) ||
	    ((node || service) && address_look_up(node, service, flags, &named)))
		return -FI_ENODATA;
	if (names_source || hints.src_addr)
		memcpy(&source, names_source ? &named : hints.src_addr, sizeof(source));
	if (names_destination || hints.dest_addr)
		memcpy(&destination, names_destination ? &named : hints.dest_addr,
		       sizeof(destination));
	if (link_choice_find(&settings, hints.domain_attr->name,
			     (names_source ? node : hints.src_addr) ? &source : NULL, &place))
		return -FI_ENODATA;
	place.address.port_be = source.port_be;
	return describe(version, &hints, &settings, &place,
			names_destination || hints.dest_addr ? &destination : NULL, info);
}
