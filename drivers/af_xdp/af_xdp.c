#include "drivers/af_xdp/af_xdp.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include <rte_log.h>

#include "drivers/ethdev/port.h"
#include "support/error.h"

#define LEVEL_WARNING 0 /* the gravest in both libbpf and libxdp */

typedef int bpf_printer(int level, const char *format, va_list arguments);

/* DPDK's plugin has loaded these libraries, so Weft need not link against either. */
static const struct {
	const char *file, *setter;
} libraries[] = {
	{ "libbpf.so.1", "libbpf_set_print" },
	{ "libxdp.so.1", "libxdp_set_print" },
};

static __rte_format_printf(2, 0) int print_to_log(int level, const char *format, va_list arguments)
{
	return rte_vlog(level == LEVEL_WARNING ? RTE_LOG_ERR : RTE_LOG_DEBUG, RTE_LOGTYPE_USER1,
			format, arguments);
}

/*
 * The libraries print as a port starts and closes. That goes to DPDK's log instead, but only for so
 * long, since the application may use them too.
 */
static void
divert_log(bool diverted)
{
	static _Thread_local bpf_printer *before[RTE_DIM(libraries)];

	for (size_t i = 0; i < RTE_DIM(libraries); i++) {
		void *library = dlopen(libraries[i].file, RTLD_LAZY | RTLD_NOLOAD);

		if (!library)
			continue;

		bpf_printer *(*set_printer)(bpf_printer *) = dlsym(library, libraries[i].setter);

		if (set_printer)
			before[i] = set_printer(diverted ? print_to_log : before[i]);
		dlclose(library);
	}
}

/* DPDK reports any failure to bind as -EINVAL. */
static int
open_link(const struct device *device, const struct driver_config *config,
	  struct driver_link **link)
{
	int status = port_open_default(device, config, link);

	if (status != -EINVAL || !strstr(error_last(), "queues"))
		return status;
	return error_set(status,
			 "%s; AF_XDP needs root, and a queue that no other process and no "
			 "earlier link of this one has bound",
			 error_last());
}

const struct device_kind af_xdp_kind = {
	.prefix = "net_af_xdp",
	.open = open_link,
	.queue_count_key = "queue_count",
	/* The device's rings have 2,048 entries whatever is asked for. */
	.extra_lane_weight = 1,
	/* Before 24.07 DPDK maps only the mbufs' count times their size, ignoring any gaps. */
	.maps_pool = true,
	.divert_log = divert_log,
};
