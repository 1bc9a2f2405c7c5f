#include "drivers/mlx5/devargs.h"

#include <errno.h>
#include <stdio.h>

#include <rte_common.h>
#include <rte_kvargs.h>

#include "support/error.h"

/* Multi-packet receive queues are left out: they hand over buffers that the device still owns. */
static const struct {
	const char *tuning, *key, *value;
} settings[] = {
	/* Short frames travel inside the descriptor, which saves the device a read of memory. */
	{ "latency", "txqs_min_inline", "0" },
	/* The doorbell is write-combining memory, and carries a short descriptor whole. */
	{ "latency", "sq_db_nc", "0" },
	{ "latency", "rxq_cqe_comp_en", "0" },

	/* Only acknowledgements are worth the copy into the descriptor. */
	{ "throughput", "txqs_min_inline", "0" },
	{ "throughput", "txq_inline_mpw", "128" },
	/* Fewer writes over PCIe, and only of whole cache lines. */
	{ "throughput", "rxq_cqe_comp_en", "1" },
	{ "throughput", "rxq_pkt_pad_en", "1" },
};

int
mlx5_compose_device(const char *pci_address, const char *tuning, const char *user_arguments,
		    char text[DRIVER_DEVICE_TEXT_BYTES])
{
	struct rte_kvargs *given = rte_kvargs_parse(user_arguments, NULL);

	if (!given)
		return error_set(-EINVAL, "expected at most %u device arguments like key=value",
				 RTE_KVARGS_MAX);

	size_t length = snprintf(text, DRIVER_DEVICE_TEXT_BYTES, "%s", pci_address);

	for (size_t i = 0; tuning && i < RTE_DIM(settings); i++)
		if (strcmp(settings[i].tuning, tuning) == 0 &&
		    rte_kvargs_count(given, settings[i].key) == 0)
			length += snprintf(text + length, DRIVER_DEVICE_TEXT_BYTES - length,
					   ",%s=%s", settings[i].key, settings[i].value);
	rte_kvargs_free(given);
	if (*user_arguments)
		length += snprintf(text + length, DRIVER_DEVICE_TEXT_BYTES - length, ",%s",
				   user_arguments);
	if (length >= DRIVER_DEVICE_TEXT_BYTES)
		return error_set(-EINVAL, "expected a device string of at most %u characters",
				 DRIVER_DEVICE_TEXT_BYTES - 1);
	return 0;
}
