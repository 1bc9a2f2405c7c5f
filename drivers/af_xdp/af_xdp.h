/* libbpf and libxdp print as af_xdp opens and closes. This sends that to DPDK's log instead. */
#ifndef DRIVERS_AF_XDP_AF_XDP_H
#define DRIVERS_AF_XDP_AF_XDP_H

#include <stdarg.h>
#include <stdint.h>

#define BPF_LOG_LIBRARIES 2

typedef int bpf_printer(int level, const char *format, va_list arguments);

struct bpf_log {
	bpf_printer *(*set_printer[BPF_LOG_LIBRARIES])(bpf_printer *printer);
	bpf_printer *before[BPF_LOG_LIBRARIES];
};

/* Does nothing for a port of another kind. The application may use those libraries too. */
struct bpf_log bpf_log_divert(uint16_t port_id);
void bpf_log_restore(const struct bpf_log *log);

#endif
