/* Standard input, output and error, any of which the process may have been started without. */
#ifndef PIPELINE_FILE_STANDARD_FDS_H
#define PIPELINE_FILE_STANDARD_FDS_H

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

/*
 * Keeps a later socket or file from taking the number of one that is closed. The stand-in is a
 * directory, so that it cannot be used through a name like /dev/stdout either.
 */
static inline void
standard_fds_reserve(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/", O_PATH);
}

static inline bool
standard_fd_is_usable(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags >= 0 && !(flags & O_PATH) &&
	       (flags & O_ACCMODE) != (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

#endif
