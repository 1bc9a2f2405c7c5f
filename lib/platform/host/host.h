/*
 * What a machine offers DPDK, and the command that would supply what it lacks. These checks only
 * read files, and use no DPDK. `weft-ctl doctor` runs them all; a failed start runs those that may
 * explain it.
 */
#ifndef PLATFORM_HOST_HOST_H
#define PLATFORM_HOST_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct host {
	const char *root; /* goes before every path */
	const char *driver_directory; /* where the EAL finds its plugins */
	bool unpacks_firmware; /* DPDK was built with libarchive */
};

extern const struct host host_here;

enum host_verdict {
	HOST_OK,
	HOST_ADVICE, /* matters only to a kind of link that nothing shows to be wanted */
	HOST_PROBLEM, /* a NIC that has been handed to DPDK cannot work */
};

/* The texts are printable ASCII. No name that a user chose goes into a command. */
struct host_finding {
	const char *check;
	enum host_verdict verdict;
	char subject[64]; /* a device, or "" */
	char text[320];
	char caution[240]; /* the harm that the fix may do, or "". Always show it with the fix */
	char fix[240]; /* a shell command, or "" */
};

/* Runs every check. */
void host_survey(const struct host *host, void (*report)(const struct host_finding *, void *),
		 void *context);

/* Each of these fills in the finding, and returns whether all is well. */
bool host_check_hugepages(const struct host *host, uint64_t needed_bytes, struct host_finding *);
bool host_check_node_hugepages(const struct host *host, long node, uint64_t needed_bytes,
			       struct host_finding *);
bool host_check_memlock(const struct host *host, uint64_t needed_bytes, struct host_finding *);
/* Whether DPDK can drive the PCI device with this address, spelt in full. */
bool host_check_nic(const struct host *host, const char *address, struct host_finding *);
bool host_check_vmbus_nic(const struct host *host, const char *uuid, struct host_finding *);
/* `name` is like "net_af_xdp0". `interface` is its iface argument, or NULL. */
bool host_check_virtual_device(const struct host *host, const char *name, const char *interface,
			       struct host_finding *);
/* `driver` is like "mempool_ring". */
bool host_check_driver(const struct host *host, const char *driver, struct host_finding *);

/* A finding as one line. False, and nothing written, if there is no room for all of it. */
bool host_finding_format(const struct host_finding *finding, char *line, size_t capacity);

#endif
