/* The links, workers and published counters of the process. No poll ever takes its lock. */
#ifndef MONITOR_REGISTRY_H
#define MONITOR_REGISTRY_H

#include <string.h>
#include <sys/queue.h>

#include <weft_counters.h>

/* Room for a number that tells equal names apart. */
#define SUBJECT_NAME_BYTES (WEFT_NAME_MAX + 8)
#define SUBJECT_KIND_BYTES 32

struct subject {
	TAILQ_ENTRY(subject) entry;
	uint32_t id; /* they rise along the list */
	struct weft_worker *worker; /* on whose thread it must be read, or NULL for any */
	weft_counter_reader *reader;
	const void *context;
	char kind[SUBJECT_KIND_BYTES];
	char name[SUBJECT_NAME_BYTES];
};

/* The functions below set the last error when they fail. */
int registry_check_name(const char *name);
int registry_add_link(const struct weft_link *link, const char *name);
int registry_add_worker(struct weft_worker *worker, const char *name);

/* The rest is called between these two. */
void registry_lock(void);
void registry_unlock(void);

/* Forgets a link, or a worker and what it published. The address is only compared. */
void registry_remove(uintptr_t link_or_worker);

/* The first subject with this id or a higher one, or NULL. */
const struct subject *registry_from(uint32_t id);

static inline bool
subject_is_worker(const struct subject *subject)
{
	return strcmp(subject->kind, "worker") == 0;
}

#endif
