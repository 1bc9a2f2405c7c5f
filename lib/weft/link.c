/* The public calls on links. */
#include <errno.h>

#include <weft_eal.h>

#include "drivers/impair/impair_link.h"
#include "drivers/serve/serve.h"
#include "drivers/steering/steering.h"
#include "engine/attachment.h"
#include "link/prefix.h"
#include "monitor/registry.h"
#include "platform/clock.h"
#include "platform/eal/eal.h"
#include "platform/entropy.h"
#include "support/error.h"
#include "support/sized.h"
#include "weft/drivers.h"
#include "weft/key.h"
#include "weft/link_options.h"

const char *
weft_last_error(void)
{
	return error_last();
}

uint64_t
weft_now_ns(void)
{
	return clock_now_ns();
}

static int
read_impairment(struct weft_impairment *ours, const struct weft_impairment *theirs,
		const char **member)
{
	int status = options_read(ours, sizeof(*ours), theirs);

	*member = "impairment";
	return status < 0 ? status : impair_check(ours, member);
}

int
link_options_read(struct link_options *ours, const struct weft_link_options *theirs,
		  const char **member)
{
	struct weft_link_options options;
	const char *culprit = "size";
	int status = options_read(&options, sizeof(options), theirs);

	if (status == 0)
		status = drivers_configure(&options, &ours->driver, &ours->config, &culprit);
	if (status == 0)
		status = read_impairment(&ours->impairment, options.impairment, &culprit);
	if (status == 0 && options.name && strlen(options.name) > WEFT_NAME_MAX) {
		culprit = "name";
		status = error_set(-EINVAL, "expected a name of at most %u bytes", WEFT_NAME_MAX);
	}
	if (status != 0 && member)
		*member = culprit;
	return status;
}

int
weft_link_check(const struct weft_link_options *options, const char **member)
{
	struct link_options checked;

	return link_options_read(&checked, options, member);
}

int
weft_prefix_check(const char *prefix)
{
	struct link_prefix parsed;

	return link_prefix_parse(prefix, &parsed);
}

int
weft_link_open(const struct weft_link_options *options, struct weft_link **link)
{
	struct link_options checked;
	struct driver_link *opened;
	int status = link_options_read(&checked, options, NULL);

	if (status != 0)
		return status;
	struct keyring *keyring;

	status = keyring_load(&checked.config.options, &keyring);
	if (status != 0)
		return status;
	entropy_fill(&checked.config.port_seed, sizeof(checked.config.port_seed));
	status = eal_open_link(checked.driver, &checked.config, &opened);
	if (status != 0) {
		keyring_free(keyring);
		return status;
	}

	unsigned workers = checked.config.options.workers;

	if (checked.config.options.address && link_address_is_any(&opened->address))
		link_address_parse_local(checked.config.options.address, &opened->address);
	/* A server passes datagrams between its own ports as it does between workers. */
	if (workers > 1 || checked.config.options.serve)
		status = steering_wrap(&opened, workers, checked.config.port_seed);
	if (status == 0 && checked.config.options.serve)
		status = serve_wrap(&opened, &checked.config);
	if (status == 0 && checked.config.options.impairment)
		status = impair_link_wrap(&opened, workers, &checked.impairment);
	opened->link.keyring = keyring;
	if (status == 0)
		status = registry_add_link(&opened->link, checked.config.options.name
								  ? checked.config.options.name
								  : checked.driver->name);
	if (status < 0)
		weft_link_close(&opened->link);
	else
		*link = &opened->link;
	return status;
}

int
weft_link_impair(struct weft_link *link, const struct weft_impairment *impairment)
{
	struct weft_impairment checked;
	const char *member;

	if (!impair_link_is(link))
		return error_set(-EINVAL, "the link was opened without an impairment");

	int status = read_impairment(&checked, impairment, &member);

	if (status == 0)
		impair_link_set(link, &checked);
	return status;
}

int
weft_link_address(const struct weft_link *link, char address[WEFT_ADDRESS_TEXT_BYTES])
{
	const struct link_address *own = &((const struct driver_link *)link)->address;

	if (link_address_is_any(own))
		return error_set(-EADDRNOTAVAIL, "the link has no single address");
	link_address_format_ip(own, address, WEFT_ADDRESS_TEXT_BYTES);
	return 0;
}

int
weft_serve(struct weft_worker *worker, struct weft_link *link)
{
	struct server *server = ((struct driver_link *)link)->server;
	struct attachment *attachment;

	if (!server)
		return error_set(-EINVAL, "the link was opened without a socket to serve at");

	int status = attachment_get(worker, link, &attachment);

	if (status == 0)
		serve_start(server, attachment->queue->id);
	return status;
}

int
weft_link_close(struct weft_link *link)
{
	if (!link)
		return 0;

	struct keyring *keyring = link->keyring;
	uintptr_t address = (uintptr_t)link;

	registry_lock();

	int status = eal_close_link((struct driver_link *)link);

	if (status == 0) {
		registry_remove(address);
		keyring_free(keyring);
	}
	registry_unlock();
	return status;
}

int
weft_link_status(const struct weft_link *link)
{
	const struct driver_link *device = ((const struct driver_link *)link)->device;

	return device->status ? device->status(device) : 0;
}

int
weft_link_node(const struct weft_link *link)
{
	return ((const struct driver_link *)link)->node;
}
