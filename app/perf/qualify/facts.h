/* What a bug report needs of the machine, the device and the settings. It has no secrets. */
#ifndef PERF_QUALIFY_FACTS_H
#define PERF_QUALIFY_FACTS_H

#include "app/perf/qualify/client.h"

/* An object of printable texts, in the order to show them. The link need not be open. */
json_t *facts_gather(const struct client *client);

/* All are false unless the link is open on a DPDK port. */
struct rte_eth_dev_info;
bool facts_inspect_port(const struct client *client, uint16_t *port, struct rte_eth_dev_info *info);
bool facts_has_offloads(const struct client *client);
bool facts_worker_naps(const struct client *client);
bool facts_device_refuses_frames(const struct client *client);

/* Adds to `totals` the open device's own counts of drops and errors. */
void facts_add_device_drops(const struct client *client, json_t *totals);

void facts_add_to(json_t *totals, const char *name, uint64_t value);

/* Makes a text fit for the report, in place. Returns it. */
char *facts_clean(char *text);

#endif
