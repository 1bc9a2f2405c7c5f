#include "monitor/registry.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "monitor/telemetry.h"
#include "support/error.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, subject) subjects = TAILQ_HEAD_INITIALIZER(subjects);
static uint32_t last_id;

void
registry_lock(void)
{
	pthread_mutex_lock(&lock);
}

void
registry_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

int
registry_check_name(const char *name)
{
	errno = 0;

	json_t *text = strlen(name) <= WEFT_NAME_MAX ? json_string(name) : NULL;

	if (!text && errno == ENOMEM)
		return error_set(-ENOMEM, "out of memory");
	if (!text)
		return error_set(-EINVAL, "expected a name of at most %u bytes of UTF-8",
				 WEFT_NAME_MAX);
	json_decref(text);
	return 0;
}

static bool
has_twin(const struct subject *fresh)
{
	const struct subject *subject;

	TAILQ_FOREACH(subject, &subjects, entry)
		if (strcmp(subject->kind, fresh->kind) == 0 &&
		    strcmp(subject->name, fresh->name) == 0)
			return true;
	return false;
}

static int
add(struct subject model, const char *kind, const char *name)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int error = registry_check_name(name);

	if (error)
		return error;

	struct subject *fresh = malloc(sizeof(*fresh));

	if (!fresh)
		return error_set(-ENOMEM, "out of memory");
	pthread_once(&once, telemetry_register);
	*fresh = model;
	snprintf(fresh->kind, sizeof(fresh->kind), "%s", kind);
	snprintf(fresh->name, sizeof(fresh->name), "%s", name);
	registry_lock();
	for (uint16_t number = 2; number && has_twin(fresh); number++)
		snprintf(fresh->name, sizeof(fresh->name), "%s#%u", name, number);
	fresh->id = ++last_id;
	TAILQ_INSERT_TAIL(&subjects, fresh, entry);
	registry_unlock();
	return 0;
}

static unsigned
read_link(const void *link, struct weft_counter *counters, unsigned capacity)
{
	return weft_link_counters(link, counters, capacity);
}

static unsigned
read_worker(const void *worker, struct weft_counter *counters, unsigned capacity)
{
	return weft_worker_counters(worker, counters, capacity);
}

int
registry_add_link(const struct weft_link *link, const char *name)
{
	return add((struct subject){ .reader = read_link, .context = link }, "link", name);
}

int
registry_add_worker(struct weft_worker *worker, const char *name)
{
	return add((struct subject){ .worker = worker, .reader = read_worker, .context = worker },
		   "worker", name);
}

int
weft_worker_publish(struct weft_worker *worker, const char *kind, const char *name,
		    weft_counter_reader *reader, const void *context)
{
	size_t length = strspn(kind, "abcdefghijklmnopqrstuvwxyz0123456789_");

	if (!length || kind[length] || length >= SUBJECT_KIND_BYTES ||
	    strcmp(kind, "worker") == 0 || strcmp(kind, "link") == 0 ||
	    strcmp(kind, "endpoint") == 0)
		return error_set(-EINVAL,
				 "expected a kind of your own, of up to %u of a-z, 0-9 and _",
				 SUBJECT_KIND_BYTES - 1);
	return add((struct subject){ .worker = worker, .reader = reader, .context = context }, kind,
		   name);
}

void
registry_remove(uintptr_t link_or_worker)
{
	for (struct subject *subject = TAILQ_FIRST(&subjects), *next; subject; subject = next) {
		next = TAILQ_NEXT(subject, entry);
		if ((uintptr_t)(subject->worker ? subject->worker : subject->context) ==
		    link_or_worker) {
			TAILQ_REMOVE(&subjects, subject, entry);
			free(subject);
		}
	}
}

const struct subject *
registry_from(uint32_t id)
{
	const struct subject *subject;

	TAILQ_FOREACH(subject, &subjects, entry)
		if (subject->id >= id)
			break;
	return subject;
}
