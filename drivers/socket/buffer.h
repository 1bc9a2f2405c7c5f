/* Apart from socket.h, because the host checks that read it use no DPDK. */
#ifndef DRIVERS_SOCKET_BUFFER_H
#define DRIVERS_SOCKET_BUFFER_H

/* What a socket link asks of the kernel, in each direction. */
#define SOCKET_BUFFER_BYTES (8 << 20)

#endif
