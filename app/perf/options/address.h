/* A host and a port, as people write them. */
#ifndef PERF_ADDRESS_H
#define PERF_ADDRESS_H

#include <stdint.h>

#include "app/perf/options/reject.h"

#define HOST_BYTES 256

struct address {
	char host[HOST_BYTES]; /* a name, or an address without brackets */
	uint16_t port;
};

struct address_text {
	char text[HOST_BYTES + sizeof("[]:65535")];
};

/* HOST, HOST:PORT, [IPV6]:PORT, :PORT or PORT. What is left out stays as it was. */
bool address_parse(struct address *address, const char *text, struct error_text *error);

struct address_text address_format(const char *host, unsigned port);

#endif
