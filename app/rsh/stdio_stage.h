/* The near end's source: standard input goes out, and the replies are its output and errors. */
#ifndef RSH_STDIO_STAGE_H
#define RSH_STDIO_STAGE_H

#include "pipeline/stage.h"

struct stdio_outcome {
	bool has_begun; /* else this end could not start */
	bool was_answered; /* by the far end */
	bool has_exit_status;
	uint8_t exit_status;
	int input_error; /* the errno of a read, or 0 */
	int output_error; /* and of a write to standard output */
};

extern const struct stage_type stdio_stage;

/* After the session: waits until its output is written. */
struct stdio_outcome stdio_finish(void);

#endif
