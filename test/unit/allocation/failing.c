#include "test/unit/allocation/failing.h"

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define LIVE_MAX 16384

/* The linker sends Weft's calls of `name` to __wrap_name. */
#define WRAP(type, name, ...) \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

static atomic_uint calls;
static unsigned fatal_call;

/* A list, not a count: free() also gets what libc allocated for itself. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *live[LIVE_MAX];
static unsigned live_count;

static bool
fails(void)
{
	if (atomic_fetch_add(&calls, 1) + 1 != fatal_call)
		return false;
	errno = ENOMEM;
	return true;
}

static void *
track(void *memory)
{
	pthread_mutex_lock(&lock);
	if (live_count == LIVE_MAX)
		abort();
	if (memory)
		live[live_count++] = memory;
	pthread_mutex_unlock(&lock);
	return memory;
}

static void *
forget(void *memory)
{
	pthread_mutex_lock(&lock);
	for (unsigned i = live_count; memory && i-- > 0;)
		if (live[i] == memory) {
			live[i] = live[--live_count];
			break;
		}
	pthread_mutex_unlock(&lock);
	return memory;
}

WRAP(void, free, void *memory)
{
	__real_free(forget(memory));
}

WRAP(void *, malloc, size_t bytes)
{
	return fails() ? NULL : track(__real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
	return fails() ? NULL : track(__real_calloc(count, bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
	return fails() ? NULL : track(__real_aligned_alloc(alignment, bytes));
}

WRAP(void *, realloc, void *memory, size_t bytes)
{
	return fails() ? NULL : track(__real_realloc(forget(memory), bytes));
}

WRAP(void *, reallocarray, void *memory, size_t count, size_t bytes)
{
	return fails() ? NULL : track(__real_reallocarray(forget(memory), count, bytes));
}

WRAP(char *, strdup, const char *text)
{
	return fails() ? NULL : track(__real_strdup(text));
}

WRAP(int, vasprintf, char **text, const char *format, va_list arguments)
{
	int length = fails() ? -1 : __real_vasprintf(text, format, arguments);

	if (length >= 0)
		track(*text);
	return length;
}

WRAP(int, asprintf, char **text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);

	int length = __wrap_vasprintf(text, format, arguments);

	va_end(arguments);
	return length;
}

/* The rest can fail for want of memory, but what they make does not go to free(). */

WRAP(FILE *, fmemopen, void *buffer, size_t bytes, const char *mode)
{
	return fails() ? NULL : __real_fmemopen(buffer, bytes, mode);
}

WRAP(FILE *, open_memstream, char **text, size_t *length)
{
	return fails() ? NULL : __real_open_memstream(text, length);
}

WRAP(FILE *, fopencookie, void *cookie, const char *mode, cookie_io_functions_t functions)
{
	return fails() ? NULL : __real_fopencookie(cookie, mode, functions);
}

WRAP(void *, mmap64, void *at, size_t bytes, int protection, int flags, int file, off_t offset)
{
	return fails() ? MAP_FAILED : __real_mmap64(at, bytes, protection, flags, file, offset);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument)
{
	return fails() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}

void
failing_start(unsigned nth)
{
	json_set_alloc_funcs(__wrap_malloc, __wrap_free);
	fatal_call = nth;
	calls = 0;
}

bool
failing_has_struck(void)
{
	return fatal_call && calls >= fatal_call;
}

unsigned
failing_live_count(void)
{
	return live_count;
}
