/* All that a worker takes from the outside world, besides its links. */
#ifndef ENGINE_ENVIRONMENT_H
#define ENGINE_ENVIRONMENT_H

#include <stdint.h>

#include <weft.h>

#include "support/allocator.h"

/* Embed an environment in the state that its functions need. It must outlive its workers. */
struct environment {
	uint64_t (*now_ns)(struct environment *environment);
	void (*fill_random)(struct environment *environment, void *bytes, size_t length);
	struct allocator *allocator;
	/*
	 * weft_worker_destroy() calls `detach` before its work, and `destroy` after. Each may be
	 * NULL.
	 */
	void (*detach)(struct environment *environment);
	void (*destroy)(struct environment *environment);
	/* For calls that wait for a peer, as worker_sleep(). If it is NULL, they spin. */
	void (*sleep)(struct weft_worker *worker, uint64_t timeout_ns);
};

/* weft_worker_create(), with full-sized options. */
int worker_create(struct environment *environment, const struct weft_worker_options *options,
		  struct weft_worker **worker);

/* When the worker next needs a poll if no packet arrives: 0 for now, UINT64_MAX for never. */
uint64_t worker_deadline_ns(struct weft_worker *worker);

/* The caller slept until woken, so no packet has waited for the next poll since before this. */
void worker_note_sleep(struct weft_worker *worker, uint64_t until_ns);

/* Frees everything at once and tells no peer, as if the process had died. */
void worker_destroy(struct weft_worker *worker);

#endif
