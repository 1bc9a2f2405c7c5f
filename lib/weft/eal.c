/* The public calls for setting up: the EAL and lcores. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <weft_eal.h>

#include "platform/eal/eal.h"
#include "platform/eal/lcores.h"
#include "support/error.h"
#include "support/sized.h"
#include "weft/link_options.h"

static bool
is_virtio_user(const char *device)
{
	return device && strstr(device, "virtio_user");
}

static int
gather_needs(const struct weft_eal_options *options, struct driver_needs *needs,
	     struct eal_plan *plan, bool *needs_eal)
{
	for (unsigned i = 0; i < options->link_count; i++) {
		struct link_options link;
		int status = link_options_read(&link, options->links[i], NULL);

		if (status < 0)
			return error_set(status, "link %u: %s", i, error_last());
		if (!driver_needs_eal(link.driver))
			continue;
		link.driver->plan(&link.config, &needs[i]);
		plan->has_virtio_user |= is_virtio_user(link.config.options.device);
		*needs_eal = true;
	}
	return 0;
}

/* Starts it, or with `text` only describes it. */
static int
carry_out(const struct weft_eal_options *options, char **text)
{
	struct weft_eal_options ours;
	int status = options_read(&ours, sizeof(ours), options);

	if (status < 0)
		return status;
	if ((ours.argument_count > 0 && !ours.arguments) || (ours.link_count > 0 && !ours.links))
		return error_set(-EINVAL, "the EAL options count an array that is NULL");

	struct driver_needs *needs = calloc((size_t)ours.link_count + 1, sizeof(*needs));
	struct eal_plan plan = {
		.arguments = ours.arguments,
		.argument_count = ours.argument_count,
		.links = needs,
		.link_count = ours.link_count,
		.lcores = ours.lcores,
		.lcore_count = ours.lcore_count,
		.only_described = text != NULL,
	};
	bool needs_eal = ours.argument_count > 0 || !ours.links;

	if (!needs)
		return error_set(-ENOMEM, "out of memory");
	status = gather_needs(&ours, needs, &plan, &needs_eal);
	if (status == 0 && text)
		status = eal_describe(needs_eal ? &plan : NULL, text);
	else if (status == 0)
		status = needs_eal ? eal_start(&plan) : eal_start_lcores_only(&plan);
	free(needs);
	return status;
}

int
weft_eal_start(const struct weft_eal_options *options)
{
	return carry_out(options, NULL);
}

int
weft_eal_describe(const struct weft_eal_options *options, char **text)
{
	return carry_out(options, text);
}

void
weft_eal_stop(void)
{
	eal_stop();
}

unsigned
weft_eal_lcores(unsigned *lcores, unsigned capacity)
{
	return lcores_list(lcores, capacity);
}

int
weft_eal_lcore_node(unsigned lcore)
{
	return lcores_node(lcore);
}

int
weft_eal_lcore_move(unsigned lcore, int node)
{
	return lcores_move(lcore, node);
}

int
weft_eal_run(void (*function)(unsigned lcore, void *argument), void *argument)
{
	return lcores_run(function, argument);
}
