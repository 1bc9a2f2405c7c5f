/* Tells whether what was read from a regular file is that file, or a mixture of two versions. */
#ifndef PIPELINE_FILE_INPUT_CHECK_H
#define PIPELINE_FILE_INPUT_CHECK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "pipeline/config/problem.h"

struct input_check {
	int fd;
	struct stat before;
	bool may_be_mapped; /* by a writer, whose stores need not change the times */
	off_t start;
	uint64_t read_bytes;
	uint64_t crc; /* of those */
};

void input_check_begin(struct input_check *check, int fd, const struct stat *status);
void input_check_add(struct input_check *check, const void *data, size_t length);

/*
 * At the end of the file. Returns 0 if it is as it was, INPUT_GREW if it has only been added to, or
 * -1 with the change. It blocks, and may read the file again.
 */
#define INPUT_GREW 1
int input_check_end(const struct input_check *check, struct error_text *problem);

#endif
