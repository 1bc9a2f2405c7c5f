/* Driving a domain's worker: from the application's calls, or else from a progress thread. */
#ifndef FABRIC_OBJECTS_PROGRESS_H
#define FABRIC_OBJECTS_PROGRESS_H

#include "fabric/objects/domain.h"

/* These four are called under the domain's lock. */
void progress_poll(struct domain *domain);

/*
 * For a caller that spins. An MPI spins here while it waits for its own shared memory too, and a
 * poll is a system call, so polls thin out while there is no traffic. False if none was due.
 */
bool progress_poll_if_due(struct domain *domain);

/* The caller is about to sleep, so the progress thread takes over at once. */
void progress_hand_over(struct domain *domain);

/* Polls briefly, then sleeps. False if the deadline comes first. */
bool progress_until(struct domain *domain, struct wakeup *wakeup,
		    bool (*is_done)(const void *context), const void *context,
		    uint64_t deadline_ns);

int progress_start_thread(struct domain *domain);
void progress_stop_thread(struct domain *domain);

#endif
