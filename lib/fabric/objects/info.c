/* fi_getinfo(): what the provider has, narrowed to the caller's hints. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "fabric/objects/link_choice.h"
#include "fabric/protocol/wire.h"

#define KINDS (FI_MSG | FI_TAGGED)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define ONE_SIDED (FI_RMA | FI_ATOMIC)
#define ACCESSES (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define SEND_CAPS (FI_SEND | FI_READ | FI_WRITE | FI_FENCE)
#define RECEIVE_CAPS \
	(FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MULTI_RECV | FI_DIRECTED_RECV | \
	 FI_SOURCE | FI_RMA_EVENT)
#define ALL_CAPS (KINDS | ONE_SIDED | SEND_CAPS | RECEIVE_CAPS | REACH)

/* Reads, writes and atomics of up to EAGER_BYTES_MAX take effect in the order of their posting. */
#define ORDERS \
	(FI_ORDER_SAS | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | \
	 FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | \
	 FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Queues and tables grow, so this is advice and not a limit. */
#define AMPLE 16384

#define ALL_TAG_BITS UINT64_C(0xaaaaaaaaaaaaaaaa)

/* Some programs ask for remote data here and not by its size. */
bool
info_has_caps(uint64_t caps)
{
	return !(caps & ~(ALL_CAPS | FI_REMOTE_CQ_DATA));
}

uint64_t
info_complete_caps(uint64_t caps)
{
	caps |= caps & (KINDS | ONE_SIDED) ? 0 : KINDS;
	caps |= caps & KINDS && !(caps & DIRECTIONS) ? DIRECTIONS : 0;
	return caps | (caps & ONE_SIDED && !(caps & ACCESSES) ? ACCESSES : 0);
}

/* The labels have the code points of RFC 4594, and the scavenger that of RFC 8622. */
int
info_dscp(uint32_t traffic_class)
{
	static const uint8_t labels[] = {
		[FI_TC_BEST_EFFORT - FI_TC_LABEL] = WEFT_DSCP_ZERO,
		[FI_TC_LOW_LATENCY - FI_TC_LABEL] = 46,
		[FI_TC_DEDICATED_ACCESS - FI_TC_LABEL] = 34,
		[FI_TC_BULK_DATA - FI_TC_LABEL] = 10,
		[FI_TC_SCAVENGER - FI_TC_LABEL] = 1,
		[FI_TC_NETWORK_CTRL - FI_TC_LABEL] = 48,
	};
	uint32_t label = traffic_class - FI_TC_LABEL, dscp = traffic_class - FI_TC_DSCP;

	if (label < COUNT_OF(labels))
		return labels[label];
	if (dscp < WEFT_DSCP_ZERO)
		return dscp ? (int)dscp : WEFT_DSCP_ZERO;
	return traffic_class == FI_TC_UNSPEC ? 0 : -1;
}

/* MPIs try hints that they can do without, so a refusal is no warning. */
static bool
allow(bool is_possible, const char *name, uint64_t value)
{
	if (!is_possible)
		FI_INFO(&provider, FI_LOG_FABRIC,
			"cannot honour the hint %s: %" PRIu64 " (%#" PRIx64 ")\n", name, value,
			value);
	return is_possible;
}

/* A refusal shows only the bits that are too many. */
#define WITHIN(member, bits) allow(!(hints->member & ~(bits)), #member, hints->member & ~(bits))
#define UP_TO(member, most) allow((uint64_t)hints->member <= (most), #member, hints->member)
#define IF(member, condition) \
	allow(!hints->member || (condition), #member, (uintptr_t)hints->member)

static bool
can_transfer(const struct fi_info *hints)
{
	const uint64_t caps = ALL_CAPS | FI_REMOTE_CQ_DATA;

	return WITHIN(caps, caps) && WITHIN(tx_attr->caps, caps) && WITHIN(rx_attr->caps, caps) &&
	       WITHIN(tx_attr->op_flags, SEND_DEFAULT_FLAGS) &&
	       WITHIN(rx_attr->op_flags, RECEIVE_DEFAULT_FLAGS) &&
	       WITHIN(tx_attr->msg_order, ORDERS) && WITHIN(rx_attr->msg_order, ORDERS) &&
	       UP_TO(tx_attr->comp_order, 0) && UP_TO(rx_attr->comp_order, 0) &&
	       UP_TO(tx_attr->iov_limit, PARTS_MAX) && UP_TO(rx_attr->iov_limit, PARTS_MAX) &&
	       UP_TO(tx_attr->inject_size, EAGER_BYTES_MAX) && UP_TO(tx_attr->rma_iov_limit, 1) &&
	       IF(tx_attr->tclass, info_dscp(hints->tx_attr->tclass) >= 0);
}

static bool
has_endpoint(const struct fi_info *hints)
{
	return IF(ep_attr->type, hints->ep_attr->type == FI_EP_RDM) &&
	       UP_TO(ep_attr->protocol, 0) && UP_TO(ep_attr->protocol_version, WIRE_VERSION) &&
	       UP_TO(ep_attr->max_msg_size, SSIZE_MAX) &&
	       UP_TO(ep_attr->max_order_raw_size, EAGER_BYTES_MAX) &&
	       UP_TO(ep_attr->max_order_war_size, EAGER_BYTES_MAX) &&
	       UP_TO(ep_attr->max_order_waw_size, EAGER_BYTES_MAX) &&
	       UP_TO(ep_attr->tx_ctx_cnt, 1) && UP_TO(ep_attr->rx_ctx_cnt, 1) &&
	       UP_TO(ep_attr->auth_key_size, 0);
}

static bool
has_domain(const struct fi_info *hints)
{
	return WITHIN(domain_attr->caps, REACH) &&
	       UP_TO(domain_attr->cq_data_size, sizeof(uint64_t)) &&
	       UP_TO(domain_attr->mr_key_size, sizeof(uint64_t)) &&
	       UP_TO(domain_attr->max_ep_tx_ctx, 1) && UP_TO(domain_attr->max_ep_rx_ctx, 1) &&
	       UP_TO(domain_attr->max_ep_stx_ctx, 0) && UP_TO(domain_attr->max_ep_srx_ctx, 0) &&
	       UP_TO(domain_attr->ep_cnt, AMPLE) && UP_TO(domain_attr->tx_ctx_cnt, AMPLE) &&
	       UP_TO(domain_attr->rx_ctx_cnt, AMPLE) &&
	       UP_TO(domain_attr->max_err_data, ERROR_TEXT_BYTES) &&
	       UP_TO(domain_attr->mr_iov_limit, PARTS_MAX) &&
	       UP_TO(domain_attr->auth_key_size, 0) &&
	       IF(domain_attr->tclass, info_dscp(hints->domain_attr->tclass) >= 0);
}

/* With FI_SOCKADDR, an address's length tells its family. */
static uint32_t
format_of(const struct fi_info *hints, size_t bytes)
{
	if (hints->addr_format != FI_SOCKADDR)
		return hints->addr_format;
	return bytes == sizeof(struct sockaddr_in) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
}

static bool
can_honour(const struct fi_info *hints)
{
	return can_transfer(hints) && has_endpoint(hints) && has_domain(hints) &&
	       IF(handle, false) && IF(addr_format, address_bytes(format_of(hints, 0))) &&
	       allow(!hints->src_addr || hints->src_addrlen == address_bytes(format_of(
								       hints, hints->src_addrlen)),
		     "src_addrlen", hints->src_addrlen) &&
	       allow(!hints->dest_addr ||
			     hints->dest_addrlen ==
				     address_bytes(format_of(hints, hints->dest_addrlen)),
		     "dest_addrlen", hints->dest_addrlen) &&
	       IF(fabric_attr->name, strcmp(hints->fabric_attr->name, provider.name) == 0);
}

/* The two sides' hints add to the whole. To name FI_SEND for sending does not give up receiving. */
static uint64_t
caps_for(const struct fi_info *hints)
{
	uint64_t sides = hints->tx_attr->caps | hints->rx_attr->caps;
	uint64_t caps =
		(info_complete_caps(hints->caps | (sides & (KINDS | ONE_SIDED))) | sides | REACH) &
		ALL_CAPS;

	return caps | (caps & FI_MSG && caps & FI_RECV ? FI_MULTI_RECV : 0);
}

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
		.tclass = hints->tclass,
	};
}

static int
describe(uint32_t version, const struct fi_info *hints, const struct settings *settings,
	 struct link_choice *place, const struct address *destination, struct fi_info **info)
{
	uint64_t caps = caps_for(hints);
	struct fi_domain_attr domain = domain_for(version, hints->domain_attr);
	uint32_t format = format_of(
		hints, IN6_IS_ADDR_V4MAPPED(&place->address.host) ? sizeof(struct sockaddr_in) : 0);
	union exported_address own = address_export(format, &place->address),
			       peer = address_export(format,
						     destination ? destination : &place->address);

	domain.name = place->name;
	*info = fi_dupinfo(&(struct fi_info){
		.caps = caps,
		.addr_format = format,
		.src_addrlen = address_bytes(format),
		.dest_addrlen = destination ? address_bytes(format) : 0,
		.src_addr = &own,
		.dest_addr = destination ? &peer : NULL,
		.tx_attr =
			&(struct fi_tx_attr){
				.caps = caps & (KINDS | ONE_SIDED | SEND_CAPS),
				.op_flags = hints->tx_attr->op_flags,
				.msg_order = ORDERS,
				/* MPIs inject all they may, and an inject cannot be announced. */
				.inject_size = MAX(hints->tx_attr->inject_size, ALWAYS_EAGER_BYTES),
				.size = MAX(hints->tx_attr->size, AMPLE),
				.iov_limit = PARTS_MAX,
				.rma_iov_limit = 1,
				.tclass = hints->tx_attr->tclass,
			},
		.rx_attr =
			&(struct fi_rx_attr){
				.caps = caps & (KINDS | ONE_SIDED | RECEIVE_CAPS),
				.op_flags = hints->rx_attr->op_flags,
				.msg_order = ORDERS,
				.total_buffered_recv = settings->unexpected_limit_bytes,
				.size = MAX(hints->rx_attr->size, AMPLE),
				.iov_limit = PARTS_MAX,
			},
		.ep_attr =
			&(struct fi_ep_attr){
				.type = FI_EP_RDM,
				.protocol_version = WIRE_VERSION,
				.max_msg_size = SSIZE_MAX,
				.max_order_raw_size = EAGER_BYTES_MAX,
				.max_order_war_size = EAGER_BYTES_MAX,
				.max_order_waw_size = EAGER_BYTES_MAX,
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
	struct link_wishes wishes = { hints.domain_attr->name,
				      .address_format = hints.addr_format };
	struct address source = { 0 }, destination, named;
	struct settings settings;
	struct link_choice place;

	if (!can_honour(&hints) || settings_read(&settings))
		return -FI_ENODATA;
	if (hints.src_addr) {
		source = address_import(format_of(&hints, hints.src_addrlen), hints.src_addr);
		wishes.source = &source;
	}
	if (hints.dest_addr) {
		destination =
			address_import(format_of(&hints, hints.dest_addrlen), hints.dest_addr);
		wishes.destination = &destination;
	}
	if ((node || service) && address_look_up(node, service, flags, &named)) {
		FI_INFO(&provider, FI_LOG_FABRIC, "cannot look up the node or the service\n");
		return -FI_ENODATA;
	}
	if ((node || service) && flags & FI_SOURCE) {
		source = named;
		wishes.source = node ? &source : NULL;
	} else if (node || service) {
		wishes.destination = &named;
	}
	if (link_choice_find(&settings, &wishes, &place)) {
		FI_INFO(&provider, FI_LOG_FABRIC,
			"no link has the domain's name, source address and address format of the "
			"hints\n");
		return -FI_ENODATA;
	}
	place.address.port_be = source.port_be;
	return describe(version, &hints, &settings, &place, wishes.destination, info);
}
