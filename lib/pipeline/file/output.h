/*
 * Writing a file so that its name never shows a part of it. The data goes to PATH.partial, which is
 * renamed once it is complete and on disk. Pipes, devices and appends are written in place.
 *
 * These calls block. Those that return int give 0, or -1 with the cause in `problem`.
 */
#ifndef PIPELINE_FILE_OUTPUT_H
#define PIPELINE_FILE_OUTPUT_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "pipeline/config/problem.h"

/* A path and a suffix of Weft's. */
#define OUTPUT_PATH_BYTES (PATH_MAX + 32)

/* What becomes of a file that is there. */
enum output_policy {
	OUTPUT_REPLACE,
	OUTPUT_APPEND,
	OUTPUT_CONTINUE, /* as OUTPUT_APPEND if it has content, otherwise as OUTPUT_REPLACE */
};

struct output {
	int fd;
	struct stat opened; /* of `fd` */
	bool has_path; /* it is a regular file, and was not opened through a descriptor's name */
	bool named_on_disk; /* its directory has been synced */
	bool displaced; /* PATH.partial was taken, so `partial` has a number too */
	uint64_t written_bytes;
	const atomic_bool *cancelled; /* if not NULL, it ends a wait for a pipe's reader */
	char name[PATH_MAX]; /* as it was given */
	char target[PATH_MAX]; /* after symbolic links */
	char partial[OUTPUT_PATH_BYTES]; /* empty if it is written in place */
};

/* Whether output_open() is likely to succeed. Changes nothing. */
int output_check(const char *path, enum output_policy policy, struct error_text *problem);

/*
 * "-" is standard output. A new file gets `mode` less the umask. Unless this fails, end with a
 * commit that succeeds, an abandon, or by closing `fd`.
 */
int output_open(struct output *output, const char *path, enum output_policy policy, mode_t mode,
		struct error_text *problem);

int output_write(struct output *output, const void *data, size_t length,
		 struct error_text *problem);

/* What has been written is on disk, and with `publish` under the final name. More may follow. */
int output_sync(struct output *output, bool publish, struct error_text *problem);

/* Waits until a pipe or a socket has been read empty, and fails if its reader leaves first. */
int output_drain(struct output *output, struct error_text *problem);

/* Publishes and closes. */
int output_commit(struct output *output, struct error_text *problem);

/* Keeps what was written as PATH.partial, and appends where it is to `problem`. */
void output_abandon(struct output *output, struct error_text *problem);

/* False once a file that `has_path` has been renamed, removed or replaced. */
bool output_has_its_name(const struct output *output);

/* Returns -1. */
int output_explain_lost_name(const struct output *output, struct error_text *problem);

/* Copies the `bytes` before the position of `from`, a file that `has_path`. */
int output_copy_end(const struct output *from, uint64_t bytes, struct output *to,
		    struct error_text *problem);

/* Cuts those bytes off, unless someone else has appended to them. Returns whether it did. */
bool output_take_back(struct output *output, uint64_t bytes);

/*
 * Follows symbolic links, even to a file that does not exist yet, into PATH_MAX bytes at `target`.
 * Returns 0, OUTPUT_DESCRIPTOR for a name of an open descriptor such as /dev/stdout, or -errno.
 */
#define OUTPUT_DESCRIPTOR 1
int output_follow_links(const char *path, char *target);

/* The directory that holds `path`, into PATH_MAX bytes. */
void output_directory(const char *path, char *directory);

#endif
