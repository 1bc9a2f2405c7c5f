/*
 * Writing a file so that its name never shows a part of it. The data goes to PATH.partial, which is
 * renamed once it is complete and on disk. Pipes, devices and appends are written in place.
 *
 * These calls block. Those that return int give 0, or -1 with the cause in `problem`.
 */
#ifndef PIPELINE_OUTPUT_H
#define PIPELINE_OUTPUT_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "pipeline/problem.h"

#define OUTPUT_PARTIAL_BYTES (PATH_MAX + 32)

struct output {
	int fd;
	bool named_on_disk; /* its directory has been synced */
	bool displaced; /* PATH.partial was taken, so `partial` has a number too */
	uint64_t written_bytes;
	char name[PATH_MAX]; /* for messages */
	char target[PATH_MAX]; /* after symbolic links */
	char partial[OUTPUT_PARTIAL_BYTES]; /* empty if it is written in place */
};

/* Whether output_open() is likely to succeed. Changes nothing. */
int output_check(const char *path, bool append, struct problem *problem);

/* "-" is standard output. Unless this fails, end with a commit that succeeds or an abandon. */
int output_open(struct output *output, const char *path, bool append, struct problem *problem);

int output_write(struct output *output, const void *data, size_t length, struct problem *problem);

/* What has been written is on disk, and with `publish` under the final name. More may follow. */
int output_sync(struct output *output, bool publish, struct problem *problem);

/* Publishes and closes. */
int output_commit(struct output *output, struct problem *problem);

/* Keeps what was written as PATH.partial, and appends where it is to `problem`. */
void output_abandon(struct output *output, struct problem *problem);

/*
 * Follows symbolic links, even to a file that does not exist yet, into PATH_MAX bytes at `target`.
 * Returns 0, OUTPUT_DESCRIPTOR for a name of an open descriptor such as /dev/stdout, or -errno.
 */
#define OUTPUT_DESCRIPTOR 1
int output_follow_links(const char *path, char *target);

/* The directory that holds `path`, into PATH_MAX bytes. */
void output_directory(const char *path, char *directory);

#endif
