/*
 * Running pipeline files from a program, with stages of its own. The conventions are those of
 * weft.h. These calls are in libweft-pipeline.
 */
#ifndef WEFT_PIPELINE_H
#define WEFT_PIPELINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Stages */

struct weft_stage;

enum weft_key_type {
	WEFT_KEY_COUNT, /* uint64_t */
	WEFT_KEY_SIZE, /* uint64_t, in bytes */
	WEFT_KEY_DURATION, /* uint64_t, in nanoseconds */
	WEFT_KEY_RATE, /* uint64_t, in bits per second */
	WEFT_KEY_FLAG, /* bool */
	WEFT_KEY_TEXT, /* const char *, valid as long as the stage */
};

/* A JSON key. Its value is checked with the file, and is in the stage's state from the start. */
struct weft_stage_key {
	const char *name; /* NULL ends the table */
	enum weft_key_type type;
	size_t offset; /* in the state */
	const char *fallback; /* as the user would write it; NULL if the key is required */
	const char *help;
	uint64_t min;
	uint64_t max; /* 0 for no limit */
};

/* A whole message, valid during the call. Later releases may add members. */
struct weft_stage_message {
	const void *data;
	size_t length;
	const char *sender; /* an address, or the name of a pipeline */

	/* Of a packet or a datagram, otherwise 0. */
	uint64_t time_ns; /* since 1970 */
	uint32_t original_length;
	uint32_t link_type; /* of a packet, as in a pcap file's header */
};

enum weft_stage_role {
	WEFT_SOURCE = 1,
	WEFT_MIDDLE,
	WEFT_SINK,
};

#define WEFT_STAGE_END 1

/*
 * Each use in a file, and each copy of a pipeline, has a zeroed state of its own. The functions
 * return 0, or a negative errno to fail; weft_stage_fail() gives that a reason. `start` and `close`
 * run on the caller's thread and may block. The others run on the pipeline's lcore and must not.
 */
struct weft_stage_type {
	size_t size;
	const char *name; /* it replaces any of Weft's stages with this name */
	const char *help;
	enum weft_stage_role role;
	size_t state_bytes;
	const struct weft_stage_key *keys; /* at most 32, or NULL */

	/* May be NULL. `close` also follows a `start` that failed. */
	int (*start)(struct weft_stage *stage, void *state);
	void (*close)(void *state);

	/*
	 * A source emits what it has, and returns WEFT_STAGE_END after its last. If it had nothing,
	 * it is asked again within a millisecond. A signal ends it as if it had said so.
	 */
	int (*produce)(struct weft_stage *stage, void *state);

	/*
	 * The others take a message, and a middle stage emits any number for it. After -EAGAIN it
	 * is offered again within a millisecond. For `reconnect`, it is consumed once they are.
	 */
	int (*take)(struct weft_stage *stage, void *state,
		    const struct weft_stage_message *message);

	/*
	 * May be NULL. A sender has ended in good order, and is confirmed only after this returns
	 * 0. It may emit, and say -EAGAIN, as `take` does.
	 */
	int (*end)(struct weft_stage *stage, void *state, const char *sender);
};

/*
 * Copies a message for the next stage. It has the sender, and a packet's time, of the one in hand.
 * -EINVAL in a sink, in `start` or in `close`; -EMSGSIZE over 64 MiB; -ENOMEM.
 */
int weft_stage_emit(struct weft_stage *stage, const void *data, size_t length);

/* Keeps a reason for the user and the peers, and returns -ECANCELED for the caller to return. */
int weft_stage_fail(struct weft_stage *stage, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Running */

/*
 * The `weft` command, with these stages beside its own: a list that ends with NULL, or NULL. It
 * prints, handles signals, and returns the exit status.
 */
int weft_pipeline_main(int argc, char **argv, const struct weft_stage_type *const *stages);

struct weft_pipelines;

/* What it points to must stay until weft_pipelines_free(). */
struct weft_pipelines_options {
	size_t size;
	const char *path; /* of the JSON file */
	/* Each is a list that ends with NULL, or NULL. */
	const char *const *settings; /* "NAME=VALUE" */
	const char *const *eal_arguments;
	const struct weft_stage_type *const *stages;
	/* Gets each error and note as one line, on any thread. Default: nobody does. */
	void (*log)(void *context, const char *line);
	void *log_context;
};

/* Reads and checks the file, and touches nothing else. -EINVAL, with the cause logged; -ENOMEM. */
int weft_pipelines_load(const struct weft_pipelines_options *options,
			struct weft_pipelines **pipelines);

/*
 * Starts the EAL or the lcores, so it works once in a process, and not beside another user of
 * weft_eal_start(). Returns when every pipeline has ended: 0 if all was delivered, -EIO after a
 * failure, or -EINVAL if the set-up cannot work.
 */
int weft_pipelines_run(struct weft_pipelines *pipelines);

/*
 * The first ends the sources and drains, the second stops at once. Any thread, and signal handlers.
 */
void weft_pipelines_stop(struct weft_pipelines *pipelines);

/*
 * Each `write` whose file has been renamed or removed opens its path again now, and not at its next
 * message. Any thread, and signal handlers.
 */
void weft_pipelines_reopen(struct weft_pipelines *pipelines);

/*
 * After a run: what `weft --report` writes, for the caller to free(). NULL without memory or a run.
 */
char *weft_pipelines_report(const struct weft_pipelines *pipelines);

void weft_pipelines_free(struct weft_pipelines *pipelines);

#ifdef __cplusplus
}
#endif

#endif
