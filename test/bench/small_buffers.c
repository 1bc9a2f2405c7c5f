/* Preloaded, this gives a process the socket buffers that most hosts allow an ordinary user.
 * net.core.rmem_max and wmem_max cannot be set for one network namespace alone. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define USUAL_MAX_BYTES 212992U

int
setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
	unsigned bytes;

	if (level == SOL_SOCKET && (optname == SO_RCVBUFFORCE || optname == SO_SNDBUFFORCE)) {
		errno = EPERM;
		return -1;
	}
	if (level == SOL_SOCKET && (optname == SO_RCVBUF || optname == SO_SNDBUF) &&
	    optlen == sizeof(bytes)) {
		memcpy(&bytes, optval, sizeof(bytes));
		bytes = MIN(bytes, USUAL_MAX_BYTES);
		optval = &bytes;
	}
	return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}
