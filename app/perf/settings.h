/* What the user asked for, checked. */
#ifndef PERF_SETTINGS_H
#define PERF_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "pipeline/quantity.h"

#define STATUS_FAILED 1
#define STATUS_USAGE 2

/* Each takes two of DPDK's 32 ports. */
#define WORKERS_MAX 16

enum link_kind {
	LINK_RING,
	LINK_MEMIF,
	LINK_SOCKET,
};

enum mode {
	MODE_PINGPONG,
	MODE_RPC,
	MODE_STREAM,
};

enum send_mode {
	SEND_COPY,
	SEND_BUFFERED,
	SEND_DIRECT,
};

/* Indexed by the enums above; each ends with NULL. */
extern const char *const link_names[];
extern const char *const mode_names[];
extern const char *const send_names[];

struct settings {
	const char *const *eal_arguments;
	unsigned eal_argument_count;
	enum link_kind link;
	enum mode mode;
	enum send_mode send;
	uint32_t size_bytes;
	uint32_t window; /* in flight per endpoint; 0 leaves a stream to Weft's own back-pressure */
	uint32_t endpoints;
	uint32_t workers; /* lcores that each run both ends; 0 gives each end an lcore */
	double loss;
	uint64_t time_ns;
	bool lossy; /* --loss was given, even as 0 */
	bool encrypt;
	bool raw;
	bool json;
};

/* Exits after --help and --version, and with STATUS_USAGE and one line on bad usage. */
void settings_parse(struct settings *settings, int argc, char **argv);

/* The silence after which an endpoint fails. */
uint64_t settings_timeout_ns(const struct settings *settings);

#endif
