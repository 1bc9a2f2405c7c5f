/* The sizes of messages: one, a sweep over several, or a mix from a file. */
#ifndef PERF_SIZES_H
#define PERF_SIZES_H

#include <stdint.h>

#include "app/perf/options/reject.h"

#define SWEEP_MAX 64
#define MIX_MAX 1024

struct sweep {
	unsigned count;
	uint32_t sizes_bytes[SWEEP_MAX];
};

/* The shares add up to PAYLOAD_POSITIONS. A count of 0 stands for no mix. */
struct mix {
	unsigned count;
	struct {
		uint32_t size_bytes;
		uint32_t share;
	} entries[MIX_MAX];
};

/* Whether the text starts as "1,500" does, with `mark` for the comma. */
bool looks_grouped(const char *text, char mark);

bool size_parse(const char *text, uint32_t *size_bytes, struct error_text *error);

/* Sizes between commas, where FROM:TO stands for FROM, its doublings, and TO. */
bool sweep_parse(struct sweep *sweep, const char *text, struct error_text *error);

/* In size_file.c. Each line has a size, and all or none of them a weight. */
bool mix_read(struct mix *mix, const char *path, struct error_text *error);

double mix_mean_bytes(const struct mix *mix);
uint32_t mix_largest_bytes(const struct mix *mix);

/* The size of the message at each payload position, or NULL. The caller frees it. */
uint32_t *mix_sizes(const struct mix *mix);

#endif
