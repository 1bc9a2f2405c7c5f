/* The FI_WEFT_ parameters. */
#ifndef FABRIC_SETTINGS_H
#define FABRIC_SETTINGS_H

#include "fabric/protocol/address.h"

#define SETTING_BYTES_MAX 1024

/* A peer is dead once its host has reported errors for this long, or for the timeout if less. */
#define DENIAL_TIMEOUT_NS (20 * SECOND_NS)

struct settings {
	const char *interface; /* each of these is NULL if it is not set */
	const char *shared;
	const char *gateway;
	const char *eal_arguments;
	const char *key_file;
	char device[SETTING_BYTES_MAX]; /* this rank's, or "" for sockets */
	struct address device_address;
	unsigned prefix_length;
	unsigned mtu; /* or 0 */
	struct weft_impairment impairment; /* its size is 0 for none */
	uint64_t timeout_ns;
	uint64_t unexpected_limit_bytes;
	uint64_t batch_bytes; /* or 0 */
	bool uses_shm;
	bool inject_complete;
	bool fail_any_source;
};

void settings_define(void);

/* -FI_EINVAL, with the cause logged. */
int settings_read(struct settings *settings);

#endif
