/* The entry point, and the fabric object. */
#include <stdlib.h>

#include "fabric/objects/completion_queue.h"
#include "fabric/objects/counter.h"
#include "fabric/objects/event_queue.h"
#include "fabric/settings.h"

ssize_t
refuse_call(void)
{
	return -FI_ENOSYS;
}

static int
try_wait(struct fid_fabric *fabric, struct fid **objects, int count)
{
	int error = 0;

	(void)fabric;
	for (int i = 0; i < count && !error; i++)
		if (objects[i]->fclass == FI_CLASS_CQ)
			error = completion_queue_try_wait(objects[i]);
		else if (objects[i]->fclass == FI_CLASS_CNTR)
			error = counter_try_wait(objects[i]);
		else if (objects[i]->fclass == FI_CLASS_EQ)
			error = event_queue_try_wait(objects[i]);
		else
			error = -FI_EINVAL;
	return error;
}

static int
close_fabric(struct fid *fid)
{
	struct fabric *fabric = (struct fabric *)fid;

	if (is_inherited(fabric->process))
		return 0;
	if (fabric->users)
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

static int
open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **opened, void *context)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_fabric, UNSUPPORTED, UNSUPPORTED);
	static struct fi_ops_fabric calls = {
		.size = offsetof(struct fi_ops_fabric, domain2),
		.domain = domain_open,
		.passive_ep = UNSUPPORTED,
		.eq_open = event_queue_open,
		.wait_open = UNSUPPORTED,
		.trywait = try_wait,
	};
	struct fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid_fabric){ { FI_CLASS_FABRIC, context, &object_calls },
					   &calls,
					   attributes->api_version };
	fabric->process = getpid();
	*opened = &fabric->fid;
	return 0;
}

struct fi_provider provider = {
	.version = FI_VERSION(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
	.name = "weft",
	.getinfo = info_get,
	.fabric = open_fabric,
};

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	/*
	 * MPIs ask for the version that they were built with, and libfabric skips an older
	 * provider. What these versions have added is asked for by flags, which the provider
	 * refuses.
	 */
	provider.fi_version = MIN(fi_version(), FI_VERSION(2, UINT16_MAX));
	settings_define();
	return &provider;
}
