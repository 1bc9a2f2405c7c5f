/* Runs the one pipeline of either end, on a socket link with a key. */
#ifndef RSH_SESSION_H
#define RSH_SESSION_H

#include "pipeline/stage.h"

/* How long a host may report the peer's port closed, and how long a connect may take. */
#define CLOSED_TIMEOUT "5s"

/*
 * `types` ends with NULL, and adds to or replaces the built-in stages. It takes the reference to
 * `stages`. Returns 0, or -1 with the cause. A signal that would end the process ends the session,
 * and then the process.
 */
int session_run(const struct stage_type *const *types, json_t *stages, const char *key,
		struct error_text *problem);

/* Lets go of a standard stream, and keeps its number in use. */
void session_detach_fd(int standard_fd);

#endif
