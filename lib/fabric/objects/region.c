#include "fabric/objects/region.h"

#include <stdlib.h>

#include "fabric/objects/domain.h"

struct region {
	struct fid_mr fid;
	struct domain *domain;
};

static int
close_region(struct fid *fid)
{
	struct domain *domain = ((struct region *)fid)->domain;

	if (is_inherited(domain->process))
		return 0;
	domain_release(domain, NULL);
	free(fid);
	return 0;
}

static int
register_attributes(struct fid *domain, const struct fi_mr_attr *attributes, uint64_t flags,
		    struct fid_mr **opened)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_region, UNSUPPORTED, UNSUPPORTED);

	if (flags)
		return -FI_EBADFLAGS;

	struct region *region = malloc(sizeof(*region));

	if (!region)
		return -FI_ENOMEM;
	*region = (struct region){ { { FI_CLASS_MR, attributes->context, &object_calls },
				     NULL,
				     attributes->requested_key },
				   (struct domain *)domain };
	domain_hold(region->domain);
	*opened = &region->fid;
	return 0;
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
