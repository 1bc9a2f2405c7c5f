/*
 * What a stage is, and what it may call.
 *
 * Stages are joined by streams. A stream is one sender's messages on their way from one stage to
 * the next. The earlier stage opens it, pushes batches and ends it. The later stage answers it,
 * once: with success when everything downstream has finished with it, or at any time with a
 * failure. So ends travel forward, and back-pressure and outcomes travel back.
 *
 * Everything here runs on the pipeline's lcore and must not block, except where it says otherwise.
 */
#ifndef PIPELINE_STAGE_H
#define PIPELINE_STAGE_H

#include <sched.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <weft_counters.h>

#include "pipeline/config/option.h"
#include "pipeline/stream_format.h"
#include "pipeline/wakeup.h"

#define BATCH_MAX 256u

/* A whole message, or a piece of one. In a stream nothing comes between a message's pieces. */
struct message {
	const void *data;
	uint32_t length; /* of `data` */
	uint32_t offset; /* of `data` in the message */
	uint32_t total; /* the message's length */
	uint8_t priority;
};

static inline bool
message_is_whole(const struct message *message)
{
	return message->length == message->total;
}

static inline bool
message_ends(const struct message *message)
{
	return message->offset + message->length == message->total;
}

/* How long the data of a pushed message stays as it is. */
enum data_life {
	DATA_TRANSIENT, /* until the push returns */
	DATA_LENT, /* while the stream's `borrowed` covers it */
	DATA_CONSTANT, /* until the stream is answered */
};

struct reply_path;
struct stream;

/* As a stage's functions of the same names. The path takes one stream, and answers it. */
struct reply_ops {
	void (*open)(struct reply_path *path, struct stream *stream);
	unsigned (*push)(struct reply_path *path, const struct message *messages, unsigned count);
	void (*end)(struct reply_path *path);
};

/* The way back to a sender, which is part of a source's connection. */
struct reply_path {
	const struct reply_ops *ops;
};

struct origin {
	char sender[WEFT_ADDRESS_TEXT_BYTES]; /* an address, or the name of a pipeline */
	enum data_life life;
	struct stream_format stream_format;
	struct reply_path *reply_path; /* or NULL */
};

/* Messages that were dropped somewhere upstream, in all. */
struct drops {
	uint64_t lost;
	uint64_t allowed; /* by the user, and so no failure */
};

/* Ties a count of the messages that a stage has taken to a later event. See relay.h. */
struct checkpoint {
	uint64_t taken;
	uint64_t awaited;
};

struct stream {
	struct origin origin;
	struct stage *from;
	struct stage *to;
	void *from_state; /* the earlier stage's own */
	void *to_state; /* the later stage's own: `stream_state_bytes`, zeroed */
	/* How many of the last messages that it took the later stage still reads. */
	unsigned borrowed;
	uint64_t taken; /* whole messages */
	uint64_t consumed; /* as stream_consumed() last said */
	struct drops drops;

	/* Where the pieces of a message meet, if the later stage wants it whole. */
	char *assembly;
	uint32_t assembly_bytes;
	bool assembled; /* and refused */
	bool wants_whole;

	/* See wait_queue.h. */
	struct stream *first; /* of those that middle stages have joined to it; or itself */
	bool parked;
	struct wait_queue *wait_queue; /* or NULL */
	TAILQ_ENTRY(stream) wait_entry;

	bool ended;
	bool answered;
	bool failed;
	bool may_be_retried; /* the failure is the peer's or the network's, and was not reported */
	struct error_text failure;
	TAILQ_ENTRY(stream) entry;
};

/* The places that a stage may take in a pipeline. */
enum stage_role {
	STAGE_SOURCE = 1 << 0,
	STAGE_MIDDLE = 1 << 1,
	STAGE_SINK = 1 << 2,
};

enum stop_cause {
	STOP_SIGNAL,
	STOP_FAILURE,
};

/* What the plan can tell of the messages that pass between two stages. */
struct traffic {
	uint64_t senders_min;
	bool has_open_listener; /* a recv without `peers`, so any number of senders may come */
	uint32_t message_bytes_max; /* of those made in this process */
	bool may_be_longer; /* some come from the network, or from a file that decides */
	unsigned contents; /* a CONTENT_BIT() for each that is known to come; none from a recv */
};

/* For a stage that passes on bytes of its own, in messages of at most this length. */
static inline void
traffic_make_bytes(struct traffic *traffic, uint32_t message_bytes_max)
{
	traffic->message_bytes_max = message_bytes_max;
	traffic->may_be_longer = false;
	traffic->contents = CONTENT_BIT(CONTENT_BYTES);
}

struct plan_fifo;
struct plan_stage;

/* Every function may be NULL, except `push` for a stage that is not only a source. */
struct stage_type {
	const char *name;
	const char *help;
	unsigned roles;
	const struct option_spec *options;
	size_t options_bytes;
	size_t state_bytes;
	size_t stream_state_bytes;

	/*
	 * While planning, upstream stages first. Refuses what cannot work, says in `stage` what it
	 * will need, and changes `traffic` from what comes in to what goes out. Touches nothing.
	 */
	int (*check)(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem);

	/*
	 * Every stage starts before any is polled, and closes after the last poll of all, sinks
	 * first. These two run on the main thread and may block. `close` also follows a `start`
	 * that failed, and must let go of streams that were never answered.
	 */
	int (*start)(struct stage *stage, struct error_text *problem);
	void (*close)(struct stage *stage);

	/*
	 * Called once in each turn of the loop. Returns whether the stage got anything done. If no
	 * stage did, the loop may sleep until a packet, a signal of stage_wakeup() or a time from
	 * stage_time_has_come().
	 */
	bool (*poll)(struct stage *stage);
	/*
	 * A source should end soon; at most once for each cause. Stopped or not, it calls
	 * stage_unref() when it will open no more streams.
	 */
	void (*stop)(struct stage *stage, enum stop_cause cause);
	/* The pipeline has finished, and the stage is not polled again. */
	void (*finish)(struct stage *stage);

	/* These are called on the later stage of a stream, until it has answered. */
	void (*open)(struct stage *stage, struct stream *stream);
	/*
	 * Returns how many it took. The rest are offered again, unchanged and first, unless the
	 * stream fails. So it may already have begun on them.
	 */
	unsigned (*push)(struct stage *stage, struct stream *stream, const struct message *messages,
			 unsigned count);
	/* If NULL, the stream is answered at once. */
	void (*end)(struct stage *stage, struct stream *stream);
	/* The stream's `drops` have risen. */
	void (*dropped)(struct stage *stage, struct stream *stream);

	/* For stream_consumed(). If NULL, a message is consumed when it is taken. */
	uint64_t (*consumed)(struct stage *stage, struct stream *stream);

	/* Whether it must be given whole messages only. If NULL it takes pieces. */
	bool (*wants_whole)(const struct stage *stage);

	/* The CONTENT_BIT()s that it takes with these options. Others are refused. If NULL, any. */
	unsigned (*contents)(const void *options);

	/*
	 * Called on the earlier stage with the stream's answer, never from inside a call of its
	 * own. The stream is freed on return.
	 */
	void (*answered)(struct stage *stage, struct stream *stream);
	/*
	 * Called on the earlier stage when a stream is no longer `parked`. It must not push from
	 * here.
	 */
	void (*woken)(struct stage *stage, struct stream *stream);

	/* Adds to the report. Returns how many it filled, at most STAGE_COUNTERS_MAX. */
	unsigned (*counters)(const struct stage *stage, struct weft_counter *counters);
};

#define STAGE_COUNTERS_MAX 16

struct stage {
	const struct stage_type *type;
	const struct plan_stage *plan;
	const void *options;
	void *state; /* `state_bytes`, zeroed */
	struct pipeline *pipeline;
	struct stage *next; /* NULL for the last */
	struct weft_worker *worker; /* with `link`, if the stage names one */
	struct weft_link *link;
	/* What it has taken from the stage before. */
	uint64_t messages;
	uint64_t bytes;
	uint64_t first_ns;
	uint64_t last_ns;
};

/* Every type of stage, then NULL. */
extern const struct stage_type *const stage_types[];

/* Opens a stream to the next stage. NULL once it has failed the pipeline for lack of memory. */
struct stream *stream_open(struct stage *from, const struct origin *origin, void *from_state);

/* Opens a stream from a stage to itself, which is then both its earlier and its later stage. */
struct stream *stream_open_within(struct stage *stage, const struct origin *origin,
				  void *from_state);

/* Opens a stream to the next stage for the bytes that `cause` draws from a command or a server. */
struct stream *stream_open_bytes(struct stage *from, const struct stream *cause, bool unvouched,
				 void *from_state);

/* Up to BATCH_MAX. Returns how many were taken. A stream that has failed swallows them all. */
unsigned stream_push(struct stream *stream, const struct message *messages, unsigned count);

/* `failure` is NULL if the stream is complete. Does nothing a second time, or once answered. */
void stream_end(struct stream *stream, const char *failure);

/*
 * `failure` may be NULL only after the end, and a stream that ended in failure stays failed. The
 * later stage must not use the stream again once it has returned to the loop.
 */
void stream_answer(struct stream *stream, const char *failure);

/* From the later stage's `open`: answers with an error that names the sender. */
void stream_refuse(struct stream *stream, const char *cause);

/* Tells the later stage of drops, as totals. Only if the stream_format says `may_drop`. */
void stream_set_drops(struct stream *stream, struct drops drops);

/*
 * How many of the messages that it took every sink downstream is done with, so that they would
 * outlive this process. Only if the stream_format `wants_receipts`. Ask in every turn until it is
 * all.
 */
uint64_t stream_consumed(struct stream *stream);

/* A message or piece without what it has of the stream's envelope. */
static inline struct message
stream_payload(const struct stream *stream, const struct message *message)
{
	uint32_t envelope_bytes = stream_format_envelope_bytes(&stream->origin.stream_format);
	uint32_t before = MIN(message->offset, envelope_bytes);
	uint32_t within = MIN(message->length, envelope_bytes - before);

	return (struct message){ (const char *)message->data + within, message->length - within,
				 message->offset - before, message->total - envelope_bytes,
				 message->priority };
}

/* Why it failed, or NULL. */
static inline const char *
stream_failure(const struct stream *stream)
{
	return stream->failed ? stream->failure.text : NULL;
}

/* Tells the user something. */
void stage_note(const struct stage *stage, const char *format, ...) PRINTF_LIKE(2);

enum stage_event {
	EVENT_ROUTINE,
	EVENT_TROUBLE, /* or the end of it */
};

/* Likewise, of an event on one connection. Of a flood of one kind, most are only counted. */
void stage_event(const struct stage *stage, enum stage_event kind, const char *format, ...)
	PRINTF_LIKE(3);

/*
 * Tells the user of a failure where it first shows, and makes the exit status 1. Returns the text,
 * to be passed on to streams; it is valid until the pipeline's next error.
 */
const char *stage_error(struct stage *stage, const char *format, ...) PRINTF_LIKE(2);

/* Tells the user of data that is gone. It makes the exit status 1, but fails no stream. */
void stage_loss(struct stage *stage, const char *format, ...) PRINTF_LIKE(2);

/* Whether the stage's pipeline has had an error. */
bool stage_has_failed(const struct stage *stage);

/* The pipeline can do no more: its source is stopped, and new streams fail with this reason. */
void stage_break(struct stage *stage, const char *reason);

/* The reason given to stage_break(), or NULL. */
const char *stage_breakage(const struct stage *stage);

/* Whether the first signal has come. */
bool stage_is_stopping(const struct stage *stage);

/* How often the user has asked for outputs to be opened again. */
unsigned stage_reopens(const struct stage *stage);

/* A pipeline runs while it has a stream or a reference. Its source begins with one reference. */
void stage_ref(struct stage *stage);
void stage_unref(struct stage *stage);

/* The time at the start of this turn of the loop. */
uint64_t stage_now_ns(const struct stage *stage);

/*
 * Returns whether the time has come. If not, the loop will wake for it, provided that the stage
 * asks again in every turn.
 */
bool stage_time_has_come(const struct stage *stage, uint64_t time_ns);

/* For other threads, to wake the stage's loop. */
struct wakeup *stage_wakeup(const struct stage *stage);

/* The CPUs that a thread of the stage's may run on. */
const cpu_set_t *stage_thread_cpus(const struct stage *stage);

/* One of the FIFOs that the plan gives the stage. */
struct named_fifo *stage_fifo(const struct stage *stage, const struct plan_fifo *fifo);

/* The `state` of this stage in the first copy of its pipeline, for what the copies share. */
void *stage_first_copy_state(const struct stage *stage);

/* The other pipelines of this file that send to a stage that listens. */
struct local_senders {
	bool are_running; /* any of them */
	const char *failed; /* the name of one that has failed, or NULL */
};

struct local_senders stage_local_senders(const struct stage *stage);

/* An origin that is named after the stage's pipeline, for plain messages. */
struct origin stage_origin(const struct stage *stage, enum data_life life);

/* Returns true, for use as `wants_whole`. */
bool stage_always(const struct stage *stage);

/* For a source that knows how many bytes it will make: the progress line shows the share. */
void stage_expect_bytes(struct stage *stage, uint64_t bytes);

/* Whether the stages after this one would rather not have pieces. */
bool stage_next_wants_whole(const struct stage *stage);

/*
 * Every context given to the worker, an endpoint's or a message's, points to one of these.
 * `handle` gets the rest of a poll's events, the first of which is its own, and returns how many
 * it has dealt with.
 */
struct event_handler {
	unsigned (*handle)(struct event_handler *handler, struct weft_event *events,
			   unsigned count);
};

#endif
