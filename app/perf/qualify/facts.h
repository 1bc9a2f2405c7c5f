/* What a bug report needs to know of the machine, the device and the settings. It has no secrets.
 */
#ifndef PERF_QUALIFY_FACTS_H
#define PERF_QUALIFY_FACTS_H

#include "app/perf/qualify/client.h"

/* An object of printable texts, in the order to show them. The link need not be open. */
json_t *facts_gather(const struct client *client);

/* Adds to `totals` the open device's own counts of drops and errors. */
void facts_add_device_drops(const struct client *client, json_t *totals);

void facts_add_to(json_t *totals, const char *name, uint64_t value);

/* Makes a text fit for the report, in place. Returns it. */
char *facts_clean(char *text);

#endif
