/* The counters in DPDK's telemetry, under /weft/. */
#ifndef MONITOR_TELEMETRY_H
#define MONITOR_TELEMETRY_H

/* Once, before or after an EAL starts. */
void telemetry_register(void);

#endif
