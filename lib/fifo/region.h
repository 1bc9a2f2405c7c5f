/* A FIFO's one region: its handle, ring, metadata and segments, in that order. */
#ifndef FIFO_REGION_H
#define FIFO_REGION_H

#include <weft_fifo.h>

#define FIFO_ELEMENT_BYTES 8

/* Offsets are from the region's first whole cache line, where the handle is. */
struct fifo_plan {
	struct weft_fifo_options options; /* with defaults filled in and sizes rounded */
	size_t ring_offset;
	size_t metadata_offset;
	size_t metadata_end;
	size_t needed_bytes; /* wherever the region starts */
};

struct fifo_region {
	uint8_t *start;
	uint8_t *segments;
	size_t mapped_bytes; /* 0 if the memory is the caller's */
};

/* Failures set the last error. */
int fifo_plan(const struct weft_fifo_options *given, size_t handle_bytes, struct fifo_plan *plan);
int fifo_region_open(const struct fifo_plan *plan, struct fifo_region *region);

/* By value, as the original lies in the region. */
void fifo_region_close(struct fifo_region region);

#endif
