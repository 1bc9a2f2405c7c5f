/* The near end's source: standard input goes out, and the replies are its output and errors. */
#ifndef RSH_STDIO_STAGE_H
#define RSH_STDIO_STAGE_H

#include "pipeline/stage.h"

struct stdio_outcome {
	bool was_answered; /* by the far end */
	bool has_exit_status;
	uint8_t exit_status;
	int output_error; /* the errno of a write to standard output, or 0 */
};

extern const struct stage_type stdio_stage;

/* Once the stage has closed. */
extern struct stdio_outcome stdio_outcome;

#endif
