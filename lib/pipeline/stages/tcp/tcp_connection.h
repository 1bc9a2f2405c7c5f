/*
 * A TCP socket with a stream in each direction. The end of a stream is a FIN, and a failure of
 * either is a reset. It frees itself once both are answered.
 */
#ifndef PIPELINE_STAGES_TCP_TCP_CONNECTION_H
#define PIPELINE_STAGES_TCP_TCP_CONNECTION_H

#include "pipeline/fd/fd_sink.h"
#include "pipeline/fd/fd_source.h"
#include "pipeline/stages/tcp/tcp_address.h"

/* A stage's connections, and the start of its state. */
struct tcp_set {
	struct stage *stage;
	LIST_HEAD(, tcp_connection) all;
	TAILQ_HEAD(, tcp_connection) due; /* those that have more to do than wait for an event */
	unsigned due_count;
	uint64_t total_count;
	uint64_t reset_count;
	struct fd_source_set sources; /* one for each connection */
};

/* The set must be zeroed. Raises the process's limit on descriptors as far as it may. */
void tcp_set_init(struct tcp_set *set, struct stage *stage);

/* Takes over a socket, and opens a stream of what it reads. Its `reply` is written to it. */
void tcp_set_adopt(struct tcp_set *set, int fd, const char *peer);

/*
 * Connects to the first of the addresses that accepts, and writes `stream` to it. That is answered
 * after the stream of what it reads. The list must outlive the connection.
 */
void tcp_set_connect(struct tcp_set *set, const struct addrinfo *addresses, struct stream *stream);

void tcp_set_reset_all(struct tcp_set *set, const char *cause);

/* A stage's table takes each of these as the function of the same name. */
bool tcp_set_poll(struct stage *stage);
void tcp_set_close(struct stage *stage);
unsigned tcp_set_counters(const struct stage *stage, struct weft_counter *counters);
void tcp_connection_answered(struct stage *stage, struct stream *stream);
void tcp_connection_woken(struct stage *stage, struct stream *stream);

/* So do these, for the stream of tcp_set_connect(). Its state is one pointer. */
unsigned tcp_connection_push(struct stage *stage, struct stream *stream,
			     const struct message *messages, unsigned count);
void tcp_connection_end(struct stage *stage, struct stream *stream);

#endif
