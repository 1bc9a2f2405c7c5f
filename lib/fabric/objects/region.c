#include "fabric/objects/region.h"

#include <stdlib.h>

#include "fabric/objects/counter.h"
#include "fabric/objects/progress.h"
#include "fabric/protocol/operation.h"

struct region *
region_find(const struct domain *domain, uint64_t key)
{
	TABLE_FOREACH(entry, &domain->regions, table_hash(key, 0))
		if (TABLE_OWNER(struct region, entry)->fid.key == key)
			return TABLE_OWNER(struct region, entry);
	return NULL;
}

void
region_release(struct region *region)
{
	if (--region->users == 0)
		wakeup_signal(&region->domain->region_released);
}

static bool
is_unused(const void *region)
{
	return ((const struct region *)region)->users == 0;
}

/* The caller may free the memory next, so a long transfer that has begun ends first. */
static int
close_region(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	struct domain *domain = region->domain;

	if (is_inherited(domain->process))
		return 0;
	domain_lock(domain);
	if (region->access)
		table_remove(&domain->regions, &region->indexed);
	progress_until(domain, &domain->region_released, is_unused, region, UINT64_MAX);
	if (region->counter)
		region->counter->users--;
	domain->users--;
	domain_unlock(domain);
	free(region);
	return 0;
}

/* A region serves all of its domain's endpoints, so binding one changes nothing. */
static int
bind_object(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct region *region = (struct region *)fid;
	struct counter *counter = (struct counter *)other;

	if (other->fclass == FI_CLASS_EP)
		return flags ? -FI_EBADFLAGS : 0;
	if (other->fclass != FI_CLASS_CNTR || counter->domain != region->domain || region->counter)
		return -FI_EINVAL;
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	domain_lock(region->domain);
	region->counter = counter;
	counter->users++;
	domain_unlock(region->domain);
	return 0;
}

static int
control(struct fid *fid, int command, void *argument)
{
	(void)fid;
	(void)argument;
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int
publish(struct region *region)
{
	struct domain *domain = region->domain;

	domain_lock(domain);
	if (domain->has_basic_regions) {
		region->fid.key = ++domain->last_key;
		region->first_offset = (uintptr_t)region->parts[0].iov_base;
	}

	bool is_taken = region->access && region_find(domain, region->fid.key);

	if (region->access && !is_taken)
		table_insert(&domain->regions, &region->indexed, table_hash(region->fid.key, 0));
	domain->users += !is_taken;
	domain_unlock(domain);
	return is_taken ? -FI_ENOKEY : 0;
}

static int
register_attributes(struct fid *fid, const struct fi_mr_attr *attributes, uint64_t flags,
		    struct fid_mr **opened)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_region, bind_object, control);
	struct domain *domain = (struct domain *)fid;

	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;
	if (attributes->iov_count > PARTS_MAX)
		return -FI_EINVAL;

	struct region *region = malloc(sizeof(*region));

	if (!region)
		return -FI_ENOMEM;
	*region = (struct region){
		.fid = { { FI_CLASS_MR, attributes->context, &object_calls },
			 NULL,
			 attributes->requested_key },
		.domain = domain,
		.access = domain->is_one_sided
				  ? attributes->access & (FI_REMOTE_READ | FI_REMOTE_WRITE)
				  : 0,
		.length = parts_length(attributes->mr_iov, attributes->iov_count),
		.part_count = attributes->iov_count,
	};
	for (size_t i = 0; i < region->part_count; i++)
		region->parts[i] = attributes->mr_iov[i];

	int error = publish(region);

	if (error)
		free(region);
	else
		*opened = &region->fid;
	return error;
}

static int
register_parts(struct fid *domain, const struct iovec *parts, size_t count, uint64_t access,
	       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **opened, void *context)
{
	return register_attributes(domain,
				   &(struct fi_mr_attr){ .mr_iov = parts,
							 .iov_count = count,
							 .access = access,
							 .offset = offset,
							 .requested_key = key,
							 .context = context },
				   flags, opened);
}

static int
register_buffer(struct fid *domain, const void *buffer, size_t length, uint64_t access,
		uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **opened,
		void *context)
{
	return register_parts(domain, &(struct iovec){ (void *)buffer, length }, 1, access, offset,
			      key, flags, opened, context);
}

struct fi_ops_mr region_calls = { sizeof(region_calls), register_buffer, register_parts,
				  register_attributes };
