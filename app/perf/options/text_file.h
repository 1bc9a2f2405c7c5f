/* A short text file that a person wrote, line by line. */
#ifndef PERF_TEXT_FILE_H
#define PERF_TEXT_FILE_H

#include "app/perf/options/reject.h"

typedef bool line_reader(void *context, char *line, struct error_text *error);

/*
 * Calls `read_line` for each line that holds more than blanks and a # comment, without those. Stops
 * at the first error, and puts the file's name and the line's number before its text.
 */
bool text_file_read(const char *path, line_reader *read_line, void *context,
		    struct error_text *error);

#endif
