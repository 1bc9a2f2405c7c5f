#include "tap/reassembly.h"

#include "support/util.h"

static void
give_up(struct partial *partial, struct reassembly_callback callback)
{
	if (partial->in_use)
		callback.lost(callback.context, &partial->source, &partial->destination);
	partial->in_use = false;
}

static bool
is_overdue(const struct partial *partial, uint64_t now_ns)
{
	return partial->started_ns + REASSEMBLY_TIMEOUT_NS < now_ns;
}

void
reassembly_expire(struct reassembly *reassembly, struct reassembly_callback callback,
		  uint64_t now_ns)
{
	for (unsigned i = 0; i < REASSEMBLY_DATAGRAMS; i++)
		if (is_overdue(&reassembly->partials[i], now_ns))
			give_up(&reassembly->partials[i], callback);
}

static bool
belongs(const struct partial *partial, const struct packet *fragment)
{
	return partial->in_use && partial->id == fragment->fragment.id &&
	       link_address_same_host(&partial->source, &fragment->source) &&
	       link_address_same_host(&partial->destination, &fragment->destination);
}

/* The fragment's own datagram, or else the first free place, or else the oldest. */
static unsigned
find_place(const struct reassembly *reassembly, const struct packet *fragment)
{
	const struct partial *partials = reassembly->partials;
	unsigned best = 0;

	for (unsigned i = 0; i < REASSEMBLY_DATAGRAMS; i++) {
		if (belongs(&partials[i], fragment))
			return i;
		if (partials[best].in_use &&
		    (!partials[i].in_use || partials[i].started_ns < partials[best].started_ns))
			best = i;
	}
	return best;
}

static unsigned
units(unsigned bytes)
{
	return (bytes + FRAGMENT_UNIT_BYTES - 1) / FRAGMENT_UNIT_BYTES;
}

static bool
is_repeat(const struct partial *partial, const struct partial_data *data,
	  const struct packet *fragment)
{
	unsigned offset = fragment->fragment.offset;

	return offset + fragment->payload_bytes <= partial->end &&
	       !memchr(data->received + units(offset), false, units(fragment->payload_bytes)) &&
	       memcmp(data->bytes + offset, fragment->payload, fragment->payload_bytes) == 0;
}

static bool
fits(const struct partial *partial, const struct partial_data *data, const struct packet *fragment)
{
	unsigned offset = fragment->fragment.offset;
	unsigned end = offset + fragment->payload_bytes;

	if (fragment->fragment.more ? partial->has_last && end > partial->end
				    : partial->has_last || end < partial->end)
		return false;
	return !memchr(data->received + units(offset), true, units(fragment->payload_bytes));
}

static void
begin(struct partial *partial, struct partial_data *data, const struct packet *fragment)
{
	memset(data->received, false, units(partial->end));
	*partial = (struct partial){
		.in_use = true,
		.source = fragment->source,
		.destination = fragment->destination,
		.id = fragment->fragment.id,
		.started_ns = fragment->now_ns,
	};
}

bool
reassembly_add(struct reassembly *reassembly, struct reassembly_callback callback,
	       const struct packet *fragment, struct packet *whole)
{
	unsigned offset = fragment->fragment.offset;
	unsigned bytes = fragment->payload_bytes;

	/* The rest of its datagram, if there is any, will be overdue. */
	if (bytes == 0 || offset + bytes > UINT16_MAX ||
	    (fragment->fragment.more && bytes % FRAGMENT_UNIT_BYTES))
		return false;

	unsigned place = find_place(reassembly, fragment);
	struct partial *partial = &reassembly->partials[place];
	struct partial_data *data = &reassembly->data[place];
	bool continues = belongs(partial, fragment) && !is_overdue(partial, fragment->now_ns);

	if (continues && is_repeat(partial, data, fragment))
		return false;
	/* A fragment that contradicts the others is of a later datagram with the same id. */
	if (!continues || !fits(partial, data, fragment)) {
		give_up(partial, callback);
		begin(partial, data, fragment);
	}
	memcpy(data->bytes + offset, fragment->payload, bytes);
	memset(data->received + units(offset), true, units(bytes));
	partial->received_bytes += bytes;
	partial->end = MAX(partial->end, offset + bytes);
	partial->has_last |= !fragment->fragment.more;
	if (offset == 0)
		partial->destination.port =
			rte_be_to_cpu_16(((const struct rte_udp_hdr *)data->bytes)->dst_port);
	if (!partial->has_last || partial->received_bytes < partial->end)
		return false;
	partial->in_use = false;
	*whole = *fragment;
	whole->payload = data->bytes;
	whole->payload_bytes = partial->end;
	whole->fragment = (struct fragment){ 0 };
	return true;
}
