#include "pipeline/stage.h"

/* Each is defined as NAME_stage in NAME.c. */
#define STAGES(X) \
	X(read) \
	X(write) \
	X(run) \
	X(generate) \
	X(verify) \
	X(send) \
	X(recv) \
	X(reply) \
	X(serve) \
	X(tcp_in) \
	X(tcp_out) \
	X(udp_in) \
	X(udp_out) \
	X(capture) \
	X(inject) \
	X(enqueue) \
	X(dequeue) \
	X(tee) \
	X(balance) \
	X(filter) \
	X(limit) \
	X(discard)

#define DECLARE(name) extern const struct stage_type name##_stage;
#define LIST(name) &name##_stage,

STAGES(DECLARE)

const struct stage_type *const stage_types[] = { STAGES(LIST) NULL };
