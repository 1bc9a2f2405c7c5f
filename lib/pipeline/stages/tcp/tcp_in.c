#include <errno.h>
#include <unistd.h>

#include "pipeline/plan/plan.h"
#include "pipeline/stages/tcp/tcp_connection.h"

#define LISTENERS_MAX 8

/* Each costs the next stage a handshake. */
#define ACCEPTS_PER_TURN 8

/* After an accept has failed for lack of descriptors or memory. */
#define ACCEPT_PAUSE_NS SECOND_NS

struct tcp_in_options {
	const char *listen;
	uint64_t connections_max;
	uint64_t stop_timeout_ns;
};

static const struct option_spec tcp_in_options[] = {
	{ "listen", OPTION_TEXT, offsetof(struct tcp_in_options, listen), .required = true,
	  .help = "the address and port to accept on, as in 0.0.0.0:8080; or a port on loopback" },
	{ "max_connections", OPTION_COUNT, offsetof(struct tcp_in_options, connections_max),
	  .fallback = "16384", .min = 1, .max = 100000,
	  .help = "how many may be open at once; further ones wait to be accepted" },
	{ "stop_timeout", OPTION_DURATION, offsetof(struct tcp_in_options, stop_timeout_ns),
	  .fallback = "5s", .max = 3600 * SECOND_NS,
	  .help = "how long connections have to finish once it is stopped" },
	{ 0 },
};

struct tcp_in {
	struct tcp_set connections;
	struct watch listeners[LISTENERS_MAX];
	unsigned listener_count;
	uint64_t accept_ns; /* no accept before then */
	uint64_t cut_ns; /* when the connections that are still open are reset, or 0 */
};

static int
tcp_in_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	const struct tcp_in_options *options = stage->options;

	stage->is_tcp = stage->has_reply_path = true;
	traffic->has_open_listener = true;
	traffic_make_bytes(traffic, FD_SOURCE_READ_BYTES);
	return tcp_address_check(options->listen, json_path_key(stage->path, "listen"), problem);
}

/* Returns 0 or -errno. */
static int
listen_at(struct stage *stage, const struct addrinfo *address)
{
	struct tcp_in *tcp_in = stage->state;
	struct watch *listener = &tcp_in->listeners[tcp_in->listener_count];
	int has_copies = stage->plan->pipeline->copies > 1;
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error = watch_open(listener, stage, fd);

	if (!error && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
		       setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &has_copies, sizeof(int)) ||
		       bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, INT_MAX)))
		error = -errno;
	if (error)
		watch_close(listener);
	else
		tcp_in->listener_count++;
	return error;
}

/* A name such as localhost may have an address of a family that this host lacks. */
static int
listen_at_all(struct stage *stage, const struct addrinfo *address, bool *is_public)
{
	const struct tcp_in *tcp_in = stage->state;
	int error = 0;

	for (; address && tcp_in->listener_count < LISTENERS_MAX; address = address->ai_next) {
		error = listen_at(stage, address);
		if (error && error != -EADDRNOTAVAIL && error != -EAFNOSUPPORT)
			return error;
		*is_public |= !error && !tcp_address_is_loopback(address->ai_addr);
	}
	return tcp_in->listener_count ? 0 : error;
}

static int
tcp_in_start(struct stage *stage, struct error_text *problem)
{
	const struct tcp_in_options *options = stage->options;
	struct tcp_in *tcp_in = stage->state;
	struct addrinfo *addresses = tcp_address_lookup(options->listen, problem);
	bool is_public = false;

	tcp_set_init(&tcp_in->connections, stage);
	if (!addresses)
		return -1;

	int error = listen_at_all(stage, addresses, &is_public);

	freeaddrinfo(addresses);
	if (error)
		return error_text_set(problem, "cannot listen on %s: %s", options->listen,
				      strerror(-error));
	if (stage->plan->pipeline->copy == 0)
		stage_note(stage, "listening on %s%s", options->listen,
			   is_public ? "; anyone who can reach that may connect, with no key" : "");
	return 0;
}

/* Returns whether more may be waiting. */
static bool
accept_one(struct stage *stage, struct watch *listener)
{
	const struct tcp_in_options *options = stage->options;
	struct tcp_in *tcp_in = stage->state;
	struct sockaddr_storage address;
	socklen_t bytes = sizeof(address);
	char peer[WEFT_ADDRESS_TEXT_BYTES];

	if (!listener->is_readable ||
	    tcp_in->connections.sources.count >= options->connections_max ||
	    !stage_time_has_come(stage, tcp_in->accept_ns))
		return false;

	int fd = accept4(listener->fd, (struct sockaddr *)&address, &bytes,
			 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		tcp_address_format((struct sockaddr *)&address, bytes, peer);
		stage_event(stage, EVENT_ROUTINE, "connection from %s", peer);
		tcp_set_adopt(&tcp_in->connections, fd, peer);
	} else if (errno == EAGAIN) {
		listener->is_readable = false;
	} else if (errno != ECONNABORTED) {
		stage_event(stage, EVENT_TROUBLE, "cannot accept beyond %u connections: %s",
			    tcp_in->connections.sources.count, strerror(errno));
		tcp_in->accept_ns = stage_now_ns(stage) + ACCEPT_PAUSE_NS;
	}
	return listener->is_readable;
}

static bool
tcp_in_poll(struct stage *stage)
{
	struct tcp_in *tcp_in = stage->state;
	bool busy = false;

	for (unsigned i = 0; i < tcp_in->listener_count; i++)
		for (int left = ACCEPTS_PER_TURN; left && accept_one(stage, &tcp_in->listeners[i]);
		     left--)
			busy = true;
	if (tcp_in->cut_ns && stage_time_has_come(stage, tcp_in->cut_ns)) {
		tcp_in->cut_ns = UINT64_MAX;
		tcp_set_reset_all(&tcp_in->connections, "tcp_in was stopped");
	}
	return tcp_set_poll(stage) || busy;
}

static void
stop_listening(struct tcp_in *tcp_in)
{
	while (tcp_in->listener_count)
		watch_close(&tcp_in->listeners[--tcp_in->listener_count]);
}

static void
tcp_in_stop(struct stage *stage, enum stop_cause cause)
{
	const struct tcp_in_options *options = stage->options;
	struct tcp_in *tcp_in = stage->state;

	(void)cause;
	if (tcp_in->cut_ns)
		return;
	tcp_in->cut_ns = stage_now_ns(stage) + options->stop_timeout_ns;
	stop_listening(tcp_in);
	stage_unref(stage);
}

static void
tcp_in_close(struct stage *stage)
{
	stop_listening(stage->state);
	tcp_set_close(stage);
}

const struct stage_type tcp_in_stage = {
	.name = "tcp_in",
	.help = "a source of the bytes of TCP connections that it accepts, each a sender",
	.roles = STAGE_SOURCE,
	.options = tcp_in_options,
	.options_bytes = sizeof(struct tcp_in_options),
	.state_bytes = sizeof(struct tcp_in),
	.check = tcp_in_check,
	.start = tcp_in_start,
	.close = tcp_in_close,
	.poll = tcp_in_poll,
	.stop = tcp_in_stop,
	.answered = tcp_connection_answered,
	.woken = tcp_connection_woken,
	.counters = tcp_set_counters,
};
