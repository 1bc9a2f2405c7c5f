/* Descriptors that a stage uses without blocking. The loop watches them, and wakes for them. */
#ifndef PIPELINE_WATCH_H
#define PIPELINE_WATCH_H

#include "pipeline/stage.h"

/* The loop only sets the flags. Their user clears each when a call says EAGAIN. */
struct watch {
	struct loop *loop; /* NULL unless it is open */
	int fd;
	bool is_readable;
	bool is_writable;
	bool has_error;
	/* May be NULL. It follows a change of the flags, and must not close or free any watch. */
	void (*on_event)(struct watch *watch);
};

static inline bool
watch_is_open(const struct watch *watch)
{
	return watch->loop != NULL;
}

/*
 * Takes over `fd`, and closes it after a failure too. Returns 0 or -errno: for an `fd` of -1, that
 * of the call which gave it. A regular file is always ready.
 */
int watch_open(struct watch *watch, struct stage *stage, int fd);

/* Does nothing unless it is open. */
void watch_close(struct watch *watch);

#endif
