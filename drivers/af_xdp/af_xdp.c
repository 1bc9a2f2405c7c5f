#include "drivers/af_xdp/af_xdp.h"

#include <dlfcn.h>

#include <rte_ethdev.h>

#include "drivers/ethdev/kind.h"

#define LEVEL_WARNING 0 /* the gravest, in both */

/* DPDK's plugin has loaded them, so Weft need not link against either. */
static const struct {
	const char *file, *setter;
} libraries[BPF_LOG_LIBRARIES] = {
	{ "libbpf.so.1", "libbpf_set_print" },
	{ "libxdp.so.1", "libxdp_set_print" },
};

static __rte_format_printf(2, 0) int print_to_log(int level, const char *format, va_list arguments)
{
	return rte_vlog(level == LEVEL_WARNING ? RTE_LOG_ERR : RTE_LOG_DEBUG, RTE_LOGTYPE_USER1,
			format, arguments);
}

struct bpf_log
bpf_log_divert(uint16_t port_id)
{
	char name[RTE_ETH_NAME_MAX_LEN];
	struct bpf_log log = { 0 };

	if (rte_eth_dev_get_name_by_port(port_id, name) < 0 || !quirks_is_af_xdp(name))
		return log;
	for (unsigned i = 0; i < BPF_LOG_LIBRARIES; i++) {
		void *library = dlopen(libraries[i].file, RTLD_LAZY | RTLD_NOLOAD);

		if (!library)
			continue;
		log.set_printer[i] = dlsym(library, libraries[i].setter);
		if (log.set_printer[i])
			log.before[i] = log.set_printer[i](print_to_log);
		dlclose(library);
	}
	return log;
}

void
bpf_log_restore(const struct bpf_log *log)
{
	for (unsigned i = 0; i < BPF_LOG_LIBRARIES; i++)
		if (log->set_printer[i])
			log->set_printer[i](log->before[i]);
}
