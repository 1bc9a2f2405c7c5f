/* When a worker may be left alone. */
#ifndef ENGINE_SLEEP_H
#define ENGINE_SLEEP_H

#include "engine/worker.h"

/* Whether the worker may have events, or other work that weft_progress() does not do. */
bool worker_awaits_poll(const struct weft_worker *worker);

/*
 * Readies the links to wake the worker, and returns when it must make progress anyway: within
 * `nap_ns` if a link cannot wake it.
 */
uint64_t worker_prepare_sleep(struct weft_worker *worker, uint64_t nap_ns);

/* Call it in the first poll after worker_prepare_sleep(). */
void worker_on_waking(struct weft_worker *worker);

#endif
