/* What enqueue, tee and balance share: a sink that passes each stream into one or more FIFOs. */
#ifndef PIPELINE_FIFO_FANOUT_H
#define PIPELINE_FIFO_FANOUT_H

#include "pipeline/drop_report.h"
#include "pipeline/fifo/named_fifo.h"
#include "pipeline/wait_queue.h"

enum on_full {
	ON_FULL_BLOCK,
	ON_FULL_DROP,
};

/* The start of the options of tee and balance. */
struct fanout_options {
	json_t *to;
	uint64_t on_full;
};

extern const char *const on_full_choices[];

#define FANOUT_TO_OPTION \
	{ \
		"to", OPTION_OUTPUT_FIFOS, offsetof(struct fanout_options, to), \
			.required = true, .help = "the names of the FIFOs, each a branch" \
	}
#define FANOUT_ON_FULL_OPTION \
	{ \
		"on_full", OPTION_CHOICE, offsetof(struct fanout_options, on_full), \
			.choices = on_full_choices, .fallback = "block", \
			.help = "what a full branch does" \
	}

/* What waits for room in one of the stage's FIFOs. */
struct fanout_output {
	struct wait_queue streams;
	TAILQ_HEAD(, branch) owing; /* a record that is not data */
	bool is_broken;
};

/* The start of the stage's state. */
struct fanout {
	bool drops_when_full;
	bool drops_are_losses; /* and so make the exit status 1 */
	bool outlives_branches; /* a stream goes on while it has a branch that has not failed */

	/* The branch for a whole message, which is asked once. If NULL, every branch gets it. */
	unsigned (*choose)(struct stage *stage, struct stream *stream,
			   const struct message *message);

	/* The rest is fanout.c's. */
	struct completions completions;
	struct fanout_output outputs[PLAN_BRANCHES_MAX];
	unsigned broken_count;
	uint64_t lost_branches;
	uint64_t dropped;
	struct drop_report report;
	LIST_HEAD(, fork) forks;
};

/* The start of its state for a stream. */
struct fanout_stream {
	struct fork *fork;
};

/* A stage's table takes each of these as the function of the same name. */
int fanout_start(struct stage *stage, struct error_text *problem);
void fanout_close(struct stage *stage);
bool fanout_poll(struct stage *stage);
void fanout_finish(struct stage *stage);
void fanout_open(struct stage *stage, struct stream *stream);
unsigned fanout_push(struct stage *stage, struct stream *stream, const struct message *messages,
		     unsigned count);
void fanout_end(struct stage *stage, struct stream *stream);
void fanout_dropped(struct stage *stage, struct stream *stream);
uint64_t fanout_consumed(struct stage *stage, struct stream *stream);
bool fanout_wants_whole(const struct stage *stage);

unsigned fanout_counters(const struct stage *stage, struct weft_counter *counters);

#define FANOUT_FUNCTIONS \
	.close = fanout_close, .poll = fanout_poll, .finish = fanout_finish, .open = fanout_open, \
	.push = fanout_push, .end = fanout_end, .dropped = fanout_dropped, \
	.consumed = fanout_consumed, .wants_whole = fanout_wants_whole

#endif
