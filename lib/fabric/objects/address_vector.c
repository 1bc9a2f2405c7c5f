#include "fabric/objects/address_vector.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabric/objects/event_queue.h"
#include "fabric/protocol/peer.h"

fi_addr_t
address_vector_index(const struct address_vector *vector, const struct address *address)
{
	struct address_vector_entry **found = tfind(address, &vector->by_address, address_compare);

	return found ? (*found)->index : FI_ADDR_NOTAVAIL;
}

static bool
make_room(struct address_vector *vector)
{
	while (vector->first_hole < vector->count && vector->entries[vector->first_hole])
		vector->first_hole++;
	if (vector->first_hole < vector->capacity)
		return true;

	size_t capacity = 2 * vector->capacity + 16;
	struct address_vector_entry **entries =
		reallocarray(vector->entries, capacity, sizeof(struct address_vector_entry *));

	if (!entries)
		return false;
	vector->entries = entries;
	vector->capacity = capacity;
	return true;
}

/* Returns 0 or a positive error. */
static int
insert_one(struct address_vector *vector, struct address address, fi_addr_t *index)
{
	struct address_vector_entry *entry = malloc(sizeof(*entry));

	*index = FI_ADDR_NOTAVAIL;
	if (!entry)
		return FI_ENOMEM;
	entry->address = address;

	int error = !entry->address.port_be ? FI_EADDRNOTAVAIL
		    : !make_room(vector) || !tsearch(entry, &vector->by_address, address_compare)
			    ? FI_ENOMEM
			    : 0;

	if (error) {
		free(entry);
		return error;
	}
	*index = entry->index = vector->first_hole;
	vector->has_twins |= address_vector_index(vector, &entry->address) != entry->index;
	vector->entries[entry->index] = entry;
	vector->count = MAX(vector->count, entry->index + 1);
	return 0;
}

static int
insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indexes, uint64_t flags,
       void *context)
{
	struct address_vector *vector = (struct address_vector *)fid;
	uint32_t format = vector->domain->address_format;
	size_t inserted = 0;

	if (flags & ~(FI_MORE | (vector->is_asynchronous ? 0 : FI_SYNC_ERR)))
		return -FI_EBADFLAGS;
	if (vector->is_asynchronous && !vector->events)
		return -FI_ENOEQ;
	domain_lock(vector->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index;
		int error = insert_one(
			vector,
			address_import(format, (const char *)addresses + i * address_bytes(format)),
			&index);

		inserted += !error;
		if (indexes)
			indexes[i] = index;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = error;
		if (error && vector->is_asynchronous)
			event_queue_report(vector->events, FI_AV_COMPLETE,
					   (struct fi_eq_entry){ &fid->fid, context, i }, error);
	}
	domain_unlock(vector->domain);
	if (!vector->is_asynchronous)
		return (int)inserted;
	return event_queue_report(vector->events, FI_AV_COMPLETE,
				  (struct fi_eq_entry){ &fid->fid, context, inserted }, 0);
}

static int
insert_service(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
	       uint64_t flags, void *context)
{
	struct address address = { 0 }; /* which is refused in the usual way */

	address_look_up(node, service, 0, &address);

	const union exported_address exported =
		address_export(((struct address_vector *)fid)->domain->address_format, &address);

	return insert(fid, &exported, 1, index, flags, context);
}

/* An address may have been inserted more than once, and then its other index stands for it. */
static void
remove_one(struct address_vector *vector, struct address_vector_entry *entry)
{
	struct address_vector_entry **found = tfind(entry, &vector->by_address, address_compare);

	peers_forget_index(vector, entry->index);
	vector->entries[entry->index] = NULL;
	vector->first_hole = MIN(vector->first_hole, entry->index);
	if (found && *found == entry)
		tdelete(entry, &vector->by_address, address_compare);
	for (size_t i = 0; vector->has_twins && i < vector->count; i++)
		if (vector->entries[i] && address_compare(vector->entries[i], entry) == 0)
			tsearch(vector->entries[i], &vector->by_address, address_compare);
	free(entry);
}

static int
remove_indexes(struct fid_av *fid, fi_addr_t *indexes, size_t count, uint64_t flags)
{
	struct address_vector *vector = (struct address_vector *)fid;
	int error = 0;

	if (flags)
		return -FI_EBADFLAGS;
	domain_lock(vector->domain);
	for (size_t i = 0; i < count; i++)
		if (address_vector_address(vector, indexes[i]))
			remove_one(vector, vector->entries[indexes[i]]);
		else
			error = -FI_EINVAL;
	domain_unlock(vector->domain);
	return error;
}

static int
look_up(struct fid_av *fid, fi_addr_t index, void *buffer, size_t *length)
{
	struct address_vector *vector = (struct address_vector *)fid;

	domain_lock(vector->domain);

	const struct address *address = address_vector_address(vector, index);
	uint32_t format = vector->domain->address_format;

	if (address && *length) {
		const union exported_address exported = address_export(format, address);

		memcpy(buffer, &exported, MIN(*length, address_bytes(format)));
	}
	domain_unlock(vector->domain);
	*length = address_bytes(format);
	return address ? 0 : -FI_EINVAL;
}

static const char *
describe(struct fid_av *fid, const void *bytes, char *buffer, size_t *length)
{
	const struct address address =
		address_import(((struct address_vector *)fid)->domain->address_format, bytes);

	*length =
		1 + (size_t)snprintf(buffer, *length, "weft://%s/%" PRIx64,
				     address_text(&address).text, le64toh(address.incarnation_le));
	return buffer;
}

static int
bind_events(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct address_vector *vector = (struct address_vector *)fid;

	if (other->fclass != FI_CLASS_EQ || flags || vector->events)
		return -FI_EINVAL;
	vector->events = (struct event_queue *)other;
	vector->events->users++;
	return 0;
}

static void
leave_entry(void *entry)
{
	(void)entry;
}

static int
close_vector(struct fid *fid)
{
	struct address_vector *vector = (struct address_vector *)fid;

	if (is_inherited(vector->domain->process))
		return 0;
	if (domain_release(vector->domain, &vector->users))
		return -FI_EBUSY;
	if (vector->events)
		vector->events->users--;
	tdestroy(vector->by_address, leave_entry);
	for (size_t i = 0; i < vector->count; i++)
		free(vector->entries[i]);
	free(vector->entries);
	free(vector);
	return 0;
}

int
address_vector_open(struct fid_domain *domain, struct fi_av_attr *attributes,
		    struct fid_av **opened, void *context)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_vector, bind_events, UNSUPPORTED);
	static struct fi_ops_av calls = { sizeof(calls),  insert,  insert_service, UNSUPPORTED,
					  remove_indexes, look_up, describe,	   UNSUPPORTED };

	if (attributes->name || attributes->rx_ctx_bits ||
	    attributes->flags & ~(FI_EVENT | FI_SYMMETRIC))
		return -FI_ENOSYS;
	if (attributes->type == FI_AV_UNSPEC)
		attributes->type = FI_AV_TABLE;

	struct address_vector *vector = malloc(sizeof(*vector));

	if (!vector)
		return -FI_ENOMEM;
	*vector = (struct address_vector){
		.fid = { { FI_CLASS_AV, context, &object_calls }, &calls },
		.domain = (struct domain *)domain,
		.is_asynchronous = attributes->flags & FI_EVENT,
	};
	domain_hold(vector->domain);
	*opened = &vector->fid;
	return 0;
}
