/*
 * What udp_in and capture share: a source on a tap. It cannot hold the network back, so what does
 * not fit is dropped, and every loss is counted and told.
 */
#ifndef PIPELINE_STAGES_TAP_TAP_SOURCE_H
#define PIPELINE_STAGES_TAP_TAP_SOURCE_H

#include <weft_tap.h>

#include "pipeline/drop_report.h"

/* The first member of the stage's options. */
struct tap_source_options {
	const char *link;
	uint64_t buffer_bytes;
	bool allow_drops;
	uint64_t count;
	uint64_t duration_ns;
};

/* clang-format off */
#define TAP_SOURCE_OPTIONS \
	{ "buffer", OPTION_SIZE, offsetof(struct tap_source_options, buffer_bytes), .fallback = "16MiB", \
	  .min = 128 * KIB, .max = 64 * GIB, \
	  .help = "holds what the next stage cannot take yet; when full the newest is dropped" }, \
	{ "allow_drops", OPTION_FLAG, offsetof(struct tap_source_options, allow_drops), \
	  .fallback = "false", .help = "report drops, but do not give status 1 for them" }, \
	{ "count", OPTION_COUNT, offsetof(struct tap_source_options, count), \
	  .help = "end after this many messages (default no limit)" }, \
	{ "duration", OPTION_DURATION, offsetof(struct tap_source_options, duration_ns), \
	  .help = "end after this long (default no limit)" }
/* clang-format on */

/* The start of the stage's state. */
struct tap_source {
	struct weft_tap *tap;
	struct stream_format stream_format;
	struct stream *stream;
	bool began;
	bool has_received;
	bool stopped; /* the tap has, and the buffer is being emptied */
	uint64_t left;
	uint64_t end_ns;
	uint64_t review_ns; /* when to read the losses again */
	struct weft_tap_losses losses;
	struct drop_report report;
};

/* For any stage on a tap: the library's verdict, under the stage's own keys. */
int tap_source_check_tap(const struct plan_stage *stage, const struct weft_tap_options *tap,
			 struct error_text *problem);

/* For the stage's functions of the same names. A tap that captures makes packets. */
int tap_source_check(struct plan_stage *stage, struct weft_tap_options tap, struct traffic *traffic,
		     struct error_text *problem);
int tap_source_start(struct stage *stage, struct weft_tap_options tap, struct error_text *problem);

bool tap_source_poll(struct stage *stage);
void tap_source_stop(struct stage *stage, enum stop_cause cause);
void tap_source_answered(struct stage *stage, struct stream *stream);
unsigned tap_source_counters(const struct stage *stage, struct weft_counter *counters);
void tap_source_close(struct stage *stage);

#endif
